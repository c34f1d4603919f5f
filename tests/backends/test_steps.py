"""A flow's calls, fan-outs and loops."""

import json

import pytest

from support import EXAMPLES, Answer, agent_task, eventually, openai
from support.agents import put_flow
from support.commands import as_json, command
from support.models import failure_of, output_of, start_steps


def http(id, url, **keys):
    return {"id": id, "type": "http", "url": url, "retries": 0, **keys}


def each(items, *steps, **keys):
    return {"id": "each", "type": "for_each", "items": items, "steps": steps, **keys}


def echo(call):
    return Answer(call.json())


def test_the_research_example(convoke, mock):
    folder = EXAMPLES / "research"
    for entry in reversed(json.loads((folder / "offline.json").read_text())["replies"]):
        mock.model(openai(entry["reply"]), contains=entry["when"])
    mock.model(Answer({"error": {"message": "no"}}, 400), contains="sentence: How loud")
    for file in (folder / "researcher.yaml", folder / "research.yaml"):
        text = file.read_text().replace("anthropic/claude-haiku-5-5, ", "")
        put_flow(convoke, file.stem, text.replace('"{{item}}" }', '"{{item}}", retries: 0 }'))

    run = convoke.ended(convoke.start("research", json.loads((folder / "input.json").read_text())))

    assert run["output"]["drafts"] == 2
    assert "cost more to install" in run["output"]["content"]
    [gathered] = (it["outputData"] for it in run["tasks"] if it["taskType"] == "FOR_EACH")
    assert (gathered["succeeded"], [it["index"] for it in gathered["failed"]]) == (4, [4])


def test_items_keep_their_order_and_their_own_steps_however_they_nest(convoke, mock):
    url = mock.http("/echo", echo).url
    body = {"row": "{{steps.each.index}}", "cell": "{{item}}"}
    pick = {"id": "pick", "type": "jq", "program": '.steps.say.output.body | "\\(.row)\\(.cell)"'}
    inner = each("{{item}}", http("say", url, body=body), pick) | {"id": "inner"}
    done = {"id": "row", "type": "jq", "program": "[.steps.inner.output.results[].result]"}

    output = output_of(convoke, each([["a", "b"], [], ["c"]], inner, done, concurrency=2))

    assert [it["result"] for it in output["results"]] == [["0a", "0b"], [], ["2c"]]


def test_a_retry_pays_only_for_the_items_that_had_not_succeeded(convoke, mock):
    good = mock.http("/pay", echo)
    bad = mock.http("/pay", Answer(status=422), echo, contains='"b"')
    pay = http("pay", good.url, body={"to": "{{item}}"})
    run_id = start_steps(convoke, each(["a", "b", "c"], pay, concurrency=1))
    assert "it needs 3 of its 3 items" in convoke.ended(run_id, "FAILED")["reasonForIncompletion"]

    convoke.api("POST", f"/workflow/{run_id}/retry")

    assert convoke.ended(run_id)["output"]["succeeded"] == 3
    assert ([it.json()["to"] for it in good.calls], len(bad.calls)) == (["a", "c"], 2)


def test_a_fork_in_one_item_lists_its_calls_and_makes_only_those(convoke, mock):
    pay, mail = mock.http("/pay", echo), mock.http("/mail", Answer())
    steps = each(["a", "b", "c"], http("pay", pay.url, body={"to": "{{item}}"}))
    original = start_steps(convoke, steps, http("mail", mail.url))
    convoke.ended(original)

    listed = as_json(convoke, "fork", original, "--from", "pay__2", "--dry-run")
    assert ([it["reference"] for it in listed], len(pay.calls)) == (["pay__2", "mail"], 3)
    assert "makes 2 calls again" in command(
        convoke, "fork", original, "--from", "pay__2", "--watch"
    )

    assert ([it.json()["to"] for it in pay.calls[3:]], len(mail.calls)) == (["b"], 2)


def test_stop_early_cancels_the_remote_tasks_that_it_does_not_need(convoke, mock):
    slow = mock.agent("/slow", agent_task("working"))
    cancels = next(it for it in mock.routes if "tasks/cancel" in it.contains)
    quick = mock.http("/quick", Answer()).hold()
    ask = {"id": "ask", "type": "a2a", "url": slow.url, "text": "Go."}
    branches = {"slow": [ask], "quick": [http("get", quick.url)]}
    race = {"id": "race", "type": "parallel", "branches": branches, "need": 1, "stop_early": True}
    run_id = start_steps(convoke, race)
    slow.called()
    quick.release()

    output = convoke.ended(run_id)["output"]
    assert (output["slow"], output["quick"]["status"]) == (None, 200)
    cancels.called()


def test_a_missed_deadline_leaves_its_partial_output_to_on_error(convoke):
    wait = {"id": "nap", "type": "wait", "for": "1h", "when": ".item > 1"}
    fan_out = each([1, 2], wait, deadline="1s", on_error="mend", next="end")
    mend = {"id": "mend", "type": "return", "output": "{{steps.each.output}}"}
    output = output_of(convoke, fan_out, mend, {"id": "end", "type": "return"})
    assert output == {"results": [None, None], "succeeded": 1, "failed": []}


@pytest.mark.parametrize(("most", "expected"), [(5, [3, True, 3]), (2, [2, False, 2])])
def test_a_loop_ends_at_its_condition_or_its_max(convoke, most, expected):
    add = {"id": "add", "type": "jq", "program": ".previous.add.output.result + 1"}
    until = ".steps.add.output.result >= 3"
    loop = {"id": "count", "type": "loop", "max": most, "until": until, "steps": [add]}
    program = ".steps | [.count.output.passes, .count.output.met, .add.output.result]"
    assert output_of(convoke, loop, {"id": "all", "type": "jq", "program": program}) == {
        "result": expected
    }


def test_a_return_that_is_skipped_lets_the_flow_go_on(convoke):
    early = {"id": "early", "type": "return", "when": ".trigger.stop", "output": "early"}
    late = {"id": "late", "type": "return", "output": {"early": "{{steps.early.output}}"}}
    assert output_of(convoke, early, late) == {"early": None}
    assert output_of(convoke, early, late, input={"stop": 0}) == {"content": "early"}


def test_a_reference_in_a_url_stays_in_its_place(convoke, mock):
    order = mock.http("/orders/x%2F..%2Fy%3Fz", Answer())
    get = http("get", mock.url + "/orders/{{trigger.id}}?by={{trigger.by}}", query={"n": [1, 2]})

    output_of(convoke, get, input={"id": "x/../y?z", "by": "a&b=c#d"})

    assert order.called().target.endswith("?by=a%26b%3Dc%23d&n=1&n=2")
    for id in ("..", "", None, {"id": 1}):
        assert "trigger.id" in failure_of(convoke, get, input={"id": id})
    assert mock.unmatched == []


def test_a_question_fails_its_step_and_is_cancelled_unless_the_step_expects_one(convoke, mock):
    question = {"kind": "message", "messageId": "q", "role": "agent"}
    question["parts"] = [{"kind": "text", "text": "Which class?"}]
    asking = agent_task("input-required")
    asking["status"]["message"] = question
    agent = mock.agent("/cars", asking)
    cancels = next(it for it in mock.routes if "tasks/cancel" in it.contains)
    ask = {"id": "car", "type": "a2a", "url": agent.url, "text": "A car."}

    output = output_of(convoke, ask | {"on_question": "continue"})
    assert (output["content"], output["task_id"], cancels.calls) == ("Which class?", "task-1", [])

    assert "Which class?" in failure_of(convoke, ask)
    cancels.called()
    assert len(agent.calls) == 2


def test_an_approver_changes_only_what_is_editable(convoke, mock):
    pay = mock.http("/pay", echo)
    check = {"id": "check", "type": "approval", "prompt": "Pay?", "editable": ["amount"]}
    check |= {"args": {"to": "A-17", "amount": 240}, "allow_self": True}
    run_id = start_steps(
        convoke,
        check,
        http("pay", pay.url, body="{{steps.check.output.args}}"),
        {"id": "end", "type": "return"},
    )
    eventually(lambda: convoke.api("GET", f"/workflow/{run_id}/approvals"), "the approval")

    assert "amount" in command(convoke, "approve", run_id, "--set", "to=me", status=2)
    assert "same type" in command(convoke, "approve", run_id, "--set", "amount=1,200", status=2)
    command(convoke, "approve", run_id, "--set", "amount=120")

    convoke.ended(run_id)
    assert [it.json() for it in pay.calls] == [{"to": "A-17", "amount": 120}]
    assert "120" in convoke.api("GET", "/audit", count=1)[0]["detail"]

    [listed] = as_json(convoke, "fork", run_id, "--from", "end", "--dry-run")
    assert (listed["reference"], listed["ifChanged"]) == ("pay", True)
    fork = convoke.api("POST", f"/workflow/{run_id}/fork", {"fromTaskRef": "end"})
    eventually(lambda: convoke.api("GET", f"/workflow/{fork}/approvals"), "the approval")
    assert '"amount":120' in command(convoke, "approve", fork)
    convoke.ended(fork)
    assert len(pay.calls) == 1


def test_a_body_that_comes_out_null_is_not_sent(convoke, mock):
    assert "`body` is null" in failure_of(convoke, http("pay", mock.url, body="{{trigger.args}}"))
    assert mock.unmatched == []
