"""What is erased is gone from every table, file and object."""

import base64
import hashlib
import os
import uuid

import pytest

from support import Answer, Server, eventually, openai
from support.agents import put_flow
from support.commands import as_json, command
from support.conversations import SERVED, recital, say, transcript, words_of
from support.definitions import define, post, step, unique
from support.stored import decoded, in_files

MODEL = "openai/gpt-4o-mini"
TALK = {"id": "talk", "type": "agent", "goal": "{{trigger.message}}", "memory": True}


@pytest.fixture
def places(request):
    """Gives the places in which the deployment holds a text."""
    is_local = request.config.getoption("backend") == "embedded"
    deployment = request.getfixturevalue("keyed_server" if is_local else "stack")

    def stored():
        if isinstance(deployment, Server):
            yield from in_files(deployment.data_dir)
            return
        for item in deployment.items():
            for value in item.values():
                yield item["pk"]["S"], decoded(value.get("B", str(value).encode()))
        yield from ((key, decoded(body)) for key, body in deployment.objects().items())

    return lambda text: {place for place, content in stored() if text.encode() in content}


def private():
    return f"private{uuid.uuid4().hex}"


def gone(places, text):
    try:
        eventually(lambda: not places(text), "the text to go")
    except TimeoutError as error:
        error.add_note(f"it is in {places(text)}")
        raise


def readable(client, *runs):
    return [client.request("GET", f"/api/workflow/{it}/status").status != 404 for it in runs]


def test_erase_takes_children_started_runs_forks_and_an_inline_definition(convoke, mock, places):
    text, said = private(), "${workflow.input.said}"
    large = {"said": text, "filler": base64.b64encode(os.urandom(48_000)).decode()}
    echo = mock.http("/echo", Answer(large))
    child = define(convoke, post("echo", echo.url, said))
    waiting = define(convoke, step("HUMAN", "ask", {"said": said}))
    tasks = [
        step("SUB_WORKFLOW", "sub", {"said": said}, subWorkflowParam={"name": child}),
        step("START_WORKFLOW", "on", {"startWorkflow": {"name": waiting, "input": {"said": said}}}),
    ]
    inline = {"name": (name := unique("inline")), "description": text, "tasks": tasks}
    request = {"input": {"said": text}, "workflowDef": inline, "idempotencyKey": "k"}
    root, other = convoke.start(name, **request), convoke.start(waiting, {"said": "kept"})
    sub, started = convoke.ended(root)["tasks"]
    tree = [root, sub["subWorkflowId"], started["outputData"]["workflowId"]]
    fork = as_json(convoke, "fork", root, "--from", "on", "--yes")["workflowId"]
    tree += [fork, convoke.ended(fork)["tasks"][1]["outputData"]["workflowId"]]
    assert places(text)

    assert f"under run {root}" in command(convoke, "erase", tree[1], "--yes", status=2)
    assert "add --yes" in command(convoke, "erase", root, status=2)
    assert sorted(as_json(convoke, "erase", root, "--dry-run")) == sorted(tree)
    runner = convoke.holder(unique("app"), "run", "read")
    assert runner.request("POST", f"/api/workflow/{root}/erasure").status == 403
    assert all(readable(convoke, *tree))

    assert as_json(convoke, "erase", root, "--yes") == {"runs": 5}
    assert readable(convoke, *tree, other) == [False] * 5 + [True]
    gone(places, text)
    assert convoke.start(name, **request) == root
    assert readable(convoke, root) == [False] and len(echo.calls) == 1 and not places(text)


def test_remove_takes_what_a_run_waits_for_and_leaves_what_it_only_started(convoke):
    waiting = define(convoke, step("HUMAN", "ask"))
    on = step("START_WORKFLOW", "on", {"startWorkflow": {"name": waiting}})
    sub = step("SUB_WORKFLOW", "sub", subWorkflowParam={"name": waiting})
    root = convoke.start(define(convoke, on, sub))
    child = eventually(
        lambda: convoke.reached(root, "sub", "IN_PROGRESS").get("subWorkflowId"), "it"
    )
    started = convoke.reached(root, "on", "COMPLETED")["outputData"]["workflowId"]
    convoke.reached(child, "ask", "IN_PROGRESS")

    convoke.api("DELETE", f"/workflow/{root}/remove")

    assert readable(convoke, root, child) == [False, False]
    assert convoke.status(started) == "RUNNING"
    assert as_json(convoke, "erase", root, "--yes") == {"runs": 1}
    assert "no run" in command(convoke, "erase", root, "--yes", status=2)


def test_erase_reaches_the_runs_beyond_one_that_was_removed(convoke, places):
    line = [convoke.start(define(convoke, step("NOOP", "idle")), {"said": (text := private())})]
    for _ in range(3):
        convoke.ended(line[-1])
        line.append(as_json(convoke, "fork", line[-1], "--from", "idle", "--yes")["workflowId"])
    for run in line[1:3]:
        convoke.api("DELETE", f"/workflow/{run}/remove")

    assert as_json(convoke, "erase", line[0], "--yes") == {"runs": 2}

    gone(places, text)
    gone(places, f"survivors/{line[1]}")


def test_only_the_run_that_started_a_removed_child_reaches_what_that_left(convoke):
    waiting = define(convoke, step("HUMAN", "ask"))
    child = define(convoke, step("START_WORKFLOW", "on", {"startWorkflow": {"name": waiting}}))
    shared = {"name": child, "idempotencyKey": "shared"}
    parent = define(convoke, step("SUB_WORKFLOW", "sub", subWorkflowParam=shared))
    starter, sharer = (convoke.ended(convoke.start(parent)) for _ in range(2))
    [removed] = {it["tasks"][0]["outputData"]["subWorkflowId"] for it in (starter, sharer)}
    convoke.api("DELETE", f"/workflow/{removed}/remove")

    erased = [as_json(convoke, "erase", it["workflowId"], "--yes") for it in (sharer, starter)]

    assert erased == [{"runs": 1}, {"runs": 2}]


def test_a_deleted_thread_leaves_no_name_and_no_fork_of_a_removed_turn(convoke, mock, places):
    mock.model(openai("Noted."))
    put_flow(convoke, name := unique("talk"), {"model": MODEL, "steps": [TALK], **SERVED})
    turn = say(convoke, name, "One.", thread := private())["id"]
    convoke.ended(fork := as_json(convoke, "fork", turn, "--from", "talk", "--yes")["workflowId"])
    say(convoke, name, "Two.", thread)
    removal = ("DELETE", f"/api/workflow/{turn}/remove")
    eventually(lambda: convoke.request(*removal).status < 300, "the second turn to be recorded")

    convoke.api("DELETE", f"/threads/{name}/{thread}")

    assert readable(convoke, fork) == [False]
    gone(places, thread)


def test_a_label_goes_from_the_runs_the_totals_and_the_audit_log(convoke, mock, places):
    mock.model(openai("Noted."))
    ask = {"id": "ask", "type": "llm_call", "prompt": "Note it."}
    put_flow(convoke, name := unique("noting"), {"model": MODEL, "steps": [ask]})
    leaving, staying = private(), private()
    customers = (leaving, ["another", leaving], staying)
    runs = [convoke.start(name, context={"customer": it}) for it in customers]
    usages = (convoke.api("GET", f"/workflow/{it}/usage") for it in runs if convoke.ended(it))
    tokens = sum(it["run"]["tokens"] for it in usages)

    def totals(by):
        groups = convoke.api("GET", "/cost", by=by)["groups"]
        return {it["by"][by]: it["usage"]["tokens"] for it in groups}

    eventually(lambda: totals("workflow").get(name) == tokens, "the totals")
    assert leaving in totals("context.customer")

    assert as_json(convoke, "erase", "--context", f"customer={leaving}", "--yes") == {"runs": 2}

    assert readable(convoke, *runs) == [False, False, True]
    assert totals("workflow")[name] == tokens and staying in totals("context.customer")
    gone(places, leaving)


def test_a_runs_budget_goes_with_it(convoke, mock, places):
    mock.model(openai("Noted."))
    ask = {"id": "ask", "type": "llm_call", "prompt": "Note it.", "max_tokens": 9}
    flow = {"model": MODEL, "budget": {"tokens": 9999}, "steps": [ask]}
    put_flow(convoke, name := unique("frugal"), flow)
    convoke.ended(run := convoke.start(name))
    budgets = f"budget/{hashlib.sha256(f'run {run}'.encode()).hexdigest()[:32]}"
    assert places(budgets)

    convoke.api("DELETE", f"/workflow/{run}/remove")

    gone(places, budgets)


def test_an_erased_turn_leaves_its_thread_and_later_models(convoke, mock, places):
    def reply(call):
        said = (it["content"] for it in call.json()["messages"] if it["role"] == "user")
        return openai(recital(it[:5] for it in said))

    mock.model(reply)
    put_flow(convoke, name := unique("talk"), {"model": MODEL, "steps": [TALK], **SERVED})
    text = private()
    say(convoke, name, "One.", "t")
    turn = say(convoke, name, text, "t")["id"]
    say(convoke, name, "Two.", "t")
    assert places(text)

    command(convoke, "erase", turn, "--yes")

    assert transcript(convoke, name, "t")[::2] == ["One.", "Two."]
    assert words_of(say(convoke, name, "End.", "t")) == recital(["One.", "Two.", "End."])
    gone(places, text)


def test_a_long_run_goes_on_from_its_snapshot_which_goes_with_it(convoke, places):
    cases = {"ask": [step("HUMAN", "ask")]}
    gate = step("SWITCH", "gate", {"item": "${loop.output.loopItem}"}, decisionCases=cases)
    gate |= {"evaluatorType": "value-param", "expression": "item"}
    loop = step("DO_WHILE", "loop", loopOver=[gate], items="${workflow.input.items}")
    name = define(convoke, loop, output={"first": "${loop.output.1.gate.selectedCase}"})
    run = convoke.start(name, {"items": ["go"] * 2000 + ["ask"] * 2, "said": (text := private())})

    for _ in range(2):
        answer = ("POST", f"/api/tasks/{run}/ask/COMPLETED", {})
        eventually(lambda it=answer: convoke.request(*it).status == 200, "the question")

    assert convoke.ended(run)["output"] == {"first": "go"}
    assert places(f"snapshot/{run}")
    command(convoke, "erase", run, "--yes")
    gone(places, text)


def test_what_an_approver_changed_is_in_the_audit_log_until_its_run_is_erased(convoke, places):
    ask = {
        "id": "ok",
        "type": "approval",
        "prompt": "Pay?",
        "args": {"to": "x"},
        "editable": ["to"],
    }
    put_flow(convoke, name := unique("paying"), {"steps": [ask | {"allow_self": True}]})
    run, payee = convoke.start(name), private()
    [asked] = eventually(lambda: convoke.api("GET", f"/workflow/{run}/approvals"), "the approval")
    command(convoke, "approve", asked["taskId"], "--set", f"to={payee}")
    convoke.ended(run)

    def detail():
        return next(
            it["detail"]
            for it in convoke.api("GET", "/audit")
            if run in it["request"] and it["detail"]
        )

    assert detail().endswith(f'set {{"to":"{payee}"}}')
    command(convoke, "erase", run, "--yes")
    assert detail().endswith(", [erased]")
    gone(places, payee)
