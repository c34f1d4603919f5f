"""`convoke test`, `--offline`, `serve --watch` and `convoke rehearse`."""

from xml.etree import ElementTree

from support import Answer, Client, eventually, openai
from support.agents import calling, put_flow, turn_of
from support.commands import command
from support.server import free_port

ELSEWHERE = "https://bank.example.com/pay"


def payout(url):
    return f"""
steps:
  - {{ id: nap, type: wait, for: 30d }}
  - {{ id: pay, type: http, url: "{url}", body: {{}}, retries: 1 }}
"""


def test_a_case_that_fails_is_named_and_none_makes_a_call_or_waits(cli, mock):
    cli.write("it/payout.yaml", payout(mock.url))
    paid = {"stubs": {"pay": [{"status": 503}, {"status": 200}]}}
    cases = [
        {"name": "it is retried", "expect": {"calls": {"pay": 2}}} | paid,
        {"name": "a <wrong> output", "expect": {"output": {"status": 201}}} | paid,
        {"name": "no stub"},
        {"name": "a misspelt count", "expect": {"calls": {"pey": 0}}} | paid,
    ]
    cli.write("it/payout.test.yaml", cases)

    done = cli("test", "it", "--junit", "results.xml").exits(1)

    found = ElementTree.parse(cli.home / "results.xml").iter("testcase")
    faults = {it.get("name"): "".join(it.itertext()) for it in found}
    assert faults.pop("it is retried") == ""
    assert "output.status: expected 201, and got 200" in faults["a <wrong> output"]
    assert "no entry under `stubs`" in faults["no stub"]
    assert 'named "pey"' in faults["a misspelt count"]
    assert all(f"FAILED {name}" in done.out for name in faults)
    assert mock.unmatched == []


def test_a_fault_in_a_test_file_has_its_line(cli):
    cli.write("it/payout.yaml", payout(ELSEWHERE))
    cli.write("it/payout.test.yaml", "- name: one\n  expects: {}\n")
    assert "payout.test.yaml:2:3" in cli("test", "it").exits(2).err


def test_offline_refuses_a_call_elsewhere_unless_it_has_a_stub(cli):
    cli.write("it/pay.yaml", {"steps": [{"id": "pay", "type": "http", "url": ELSEWHERE}]})
    cli.write("it/offline.json", {})
    refused = cli("run", "it", "--offline").exits(1).err.splitlines()[-1]
    assert "pay" in refused and "--allow-calls" in refused

    cli.write("it/offline.json", {"stubs": {"pay": {"body": "paid"}}})
    assert cli("run", "it", "--offline").exits(0).json() == {"body": "paid"}


def test_offline_a_made_up_result_is_not_undone_for_real(cli, mock):
    pay = {"id": "pay", "type": "http", "url": mock.url, "undo": {"type": "http", "url": mock.url}}
    cli.write("it/pay.yaml", {"steps": [pay, {"id": "fail", "type": "jq", "program": "error"}]})
    cli.write("it/offline.json", {"stubs": {"pay": {}}})
    assert '"pay:undo" needs one too' in cli("run", "it", "--offline").exits(1).err
    assert mock.unmatched == []


def test_watch_applies_a_good_save_and_keeps_the_last_one_after_a_bad(cli):
    def save(answer):
        cli.write("it/say.yaml", {"steps": [{"id": "say", "type": "return", "output": answer}]})

    def said():
        return client.ended(client.start("say"))["output"]["content"]

    save("one")
    port = free_port()
    client = Client(f"http://127.0.0.1:{port}")
    server = cli("serve", "it", "--watch", "--port", str(port))
    server.says(str(port))
    assert said() == "one"

    save("another")
    eventually(lambda: said() == "another", "the new definition")
    cli.write("it/say.yaml", "steps: [{id: say, type: retrun}]")
    server.says(r"say.yaml:1:\d+.*retrun|say.yaml:1:\d+.*return")
    assert said() == "another"


def desk(refund_url, rule):
    tool = {"name": "refund", "http": refund_url}
    sort = {"id": "sort", "type": "llm_call", "prompt": "Sort {{trigger.order}}"}
    large = {"id": "large", "type": "agent", "when": ".trigger.large", "tools": [tool]}
    return {"model": "openai/gpt-4o-mini", "steps": [sort, large | {"goal": rule}]}


def record(cli, server, mock):
    """Six runs, of which two come to the agent."""

    def clerk(call):
        amount = 1 if "Refund less" in call.text else 5
        answer = "Paid, with thanks." if "politely" in call.text else "Paid."
        return openai(answer) if turn_of(call) else calling(("refund", {"amount": amount}))

    model, refund = mock.model(clerk), mock.http("/refund", Answer({"ok": True}))
    sorter = mock.model(openai("Sorted."), contains="Sort ")
    put_flow(server.client, "desk", desk(refund.url, "Refund it."))
    for order in range(6):
        server.client.ended(server.client.start("desk", {"order": order, "large": order < 2}))
    command(server.client, "export", "--all", "-o", cli.home / "runs.jsonl")
    for route in (model, refund, sorter):
        route.calls.clear()
    return model, refund, sorter


def test_a_rehearsal_pays_only_for_what_differs_and_calls_no_tool(cli, server, mock):
    model, refund, sorter = record(cli, server, mock)
    cli.write("desk.yaml", desk(refund.url, "Refund it politely."))

    def rehearse(*more):
        return cli("rehearse", "runs.jsonl", "desk.yaml", "--json", *more, env=mock.model_env)

    quote = rehearse("--dry-run").exits(0).json_line()
    assert (quote["touched"], quote["modelCalls"]) == (2, 4)
    assert rehearse("--budget", "0").exits(1).json_line()["stopped"] == 2
    assert model.calls == []

    report = rehearse().exits(1).json_line()

    assert (report["runs"], report["changed"], report["stopped"]) == (6, 2, 0)
    assert {it["after"]["output"]["content"] for it in report["rehearsed"]} == {
        "Paid, with thanks."
    }
    assert 0 < report["usdPaid"] < report["usdAfter"]
    assert (len(model.calls), sorter.calls, refund.calls) == (4, [], [])


def test_a_rehearsal_stops_at_a_tool_call_that_was_never_recorded(cli, server, mock):
    model, refund, _ = record(cli, server, mock)
    cli.write("desk.yaml", desk(refund.url, "Refund less."))

    done = cli("rehearse", "runs.jsonl", "desk.yaml", env=mock.model_env).exits(1)

    assert done.out.count('the call of refund with {"amount":1} was never recorded') == 2
    assert (len(model.calls), refund.calls) == (2, [])


def test_a_rehearsal_tells_of_actions_that_change_although_the_output_does_not(cli, server, mock):
    def flow(**calls):
        steps = [{"id": id, "type": "http", "url": url, "body": it} for id, it in calls.items()]
        return {"steps": [*steps, {"id": "done", "type": "return"}]}

    url = (action := mock.http("/act", Answer())).url
    put_flow(server.client, "act", flow(pay={"amount": 10}, mail={}))
    server.client.ended(server.client.start("act"))
    command(server.client, "export", "--all", "-o", cli.home / "runs.jsonl")

    said = cli("rehearse", "runs.jsonl", cli.write("act.yaml", flow(pay={"amount": 99}))).exits(1)

    assert "the recorded result: pay" in said.out and "no longer called: mail" in said.out
    assert len(action.calls) == 2


def test_a_misspelt_hook_is_warned_of_and_fails_the_case_that_counts_on_it(cli):
    agent = {"id": "talk", "type": "agent", "goal": "Go."}
    hook = {"before": "tool_call", "when": '.tool == "refnd"', "then": "ask"}
    tools = [{"name": "refund", "worker": "refund"}]
    cli.write("it/desk.yaml", {"hooks": [hook], "steps": [agent | {"tools": tools}]})
    replies = [{"last": "Go.", "tools": [{"name": "refund", "arguments": {}}]}, {"reply": "Done."}]
    case = {"name": "it asks", "approvals": {"refund": "approve"}, "stubs": {"refund": {}}}
    cli.write("it/desk.test.yaml", [case | {"replies": replies}])

    done = cli("test", "it").exits(1)

    assert 'no tool "refnd"; did you mean "refund"?' in done.err
    assert "approvals.refund: it was reached, and no approval was asked for" in done.out
