"""A worker's task is a worker's task, even if it has the name of another kind."""

import pytest

from support import task
from support.definitions import define, step, unique
from support.recordings import LOOKALIKES

# What a task of each of those kinds would be given.
INPUTS = {"llmProvider": "openai", "model": "gpt-4o-mini", "subWorkflowName": "other"}


def worker(name, ref="work"):
    return step("SIMPLE", ref, INPUTS, name=name)


def finish(client, run, ref, output=None):
    """By reference, since the tests share these queues."""
    client.api("POST", f"/tasks/{run}/{ref}/COMPLETED", output or {})


def test_a_rerun_of_one_branch_keeps_the_finished_workers_of_the_others(convoke):
    others = [[worker(name, name)] for name in LOOKALIKES]
    ours = [step("WAIT", "draft"), step("WAIT", "review")]
    fork = step("FORK_JOIN", "fork", forkTasks=[*others, ours])
    run = convoke.start(define(convoke, fork, step("JOIN", "join")))
    for ref in ("draft", "review", *LOOKALIKES):
        finish(convoke, run, ref, {"by": ref})
    before = convoke.ended(run)

    again = {"reRunFromTaskId": task(before, "review")["taskId"]}
    convoke.api("POST", f"/workflow/{run}/rerun", again)

    after = convoke.read(run)
    assert {it: task(after, it)["status"] for it in LOOKALIKES} == dict.fromkeys(
        LOOKALIKES, "COMPLETED"
    )
    finish(convoke, run, "review")
    assert task(convoke.ended(run), "join")["outputData"]["TABLE_JOIN"] == {"by": "TABLE_JOIN"}


def test_a_worker_named_approval_is_rerun_with_new_input(convoke):
    run = convoke.start(define(convoke, worker("APPROVAL")))
    finish(convoke, run, "work")
    again = {"reRunFromTaskId": task(convoke.ended(run), "work")["taskId"], "taskInput": {"n": 2}}

    convoke.api("POST", f"/workflow/{run}/rerun", again)

    finish(convoke, run, "work")
    assert task(convoke.ended(run), "work")["inputData"]["n"] == 2


def test_going_on_from_a_child_with_a_worker_named_approval_needs_no_admin(convoke):
    child = step(
        "SUB_WORKFLOW", "child", subWorkflowParam={"name": define(convoke, worker("APPROVAL"))}
    )
    user = convoke.holder(unique("user"), "run", "read")
    run = user.start(define(convoke, child, step("NOOP", "last")))
    convoke.finish(convoke.take("APPROVAL"), {})
    last = task(convoke.ended(run), "last")["taskId"]

    user.ended(user.api("POST", f"/workflow/{run}/fork", {"fromTaskRef": "last"}))
    user.api("POST", f"/workflow/{run}/rerun", {"reRunFromTaskId": last})
    user.ended(run)


@pytest.mark.parametrize("name", ["HUMAN", "WAIT"])
def test_a_fork_gives_a_workers_result_to_that_worker_and_not_to_the_kind_of_its_name(
    convoke, name
):
    flow = define(convoke, worker(name), step("NOOP", "last"))
    run = convoke.start(flow)
    finish(convoke, run, "work", {"by": "a worker"})
    convoke.ended(run)
    define(convoke, step(name, "work"), step("NOOP", "last"), name=flow, version=2)

    same, changed = (
        convoke.api("POST", f"/workflow/{run}/fork", {"fromTaskRef": "last", "version": version})
        for version in (1, 2)
    )

    assert task(convoke.ended(same), "work")["reused"]
    assert task(convoke.read(changed), "work")["status"] == "IN_PROGRESS"
    finish(convoke, changed, "work")


def test_the_inbox_neither_shows_nor_answers_a_worker_named_human(convoke):
    flow = define(convoke, worker("HUMAN"))
    run = convoke.start(flow)
    assert "Nothing waits for a person." in convoke.request("GET", "/inbox", workflow=flow).text
    form = {"Content-Type": "application/x-www-form-urlencoded", "Sec-Fetch-Site": "same-origin"}

    reply = convoke.request("POST", f"/inbox/{run}.0/answer", b"output=%7B%7D", form)

    assert (reply.status, convoke.status(run)) == (409, "RUNNING")
    finish(convoke, run, "work")


def test_a_signal_does_not_complete_a_worker_named_wait(convoke):
    run = convoke.start(define(convoke, worker("WAIT")))

    reply = convoke.request("POST", f"/api/tasks/{run}/COMPLETED/signal", {})

    assert (reply.status, convoke.status(run)) == (404, "RUNNING")
    finish(convoke, run, "work")


def test_a_served_task_goes_on_working_through_its_workers(convoke):
    tasks = [worker(name, name) for name in LOOKALIKES]
    agent = define(convoke, *tasks, metadata={"a2a.enabled": True})
    message = {"role": "user", "messageId": "m", "parts": [{"kind": "text", "text": "Go"}]}
    asked = {"message": message, "configuration": {"blocking": False}}
    sent = convoke.rpc(agent, "message/send", asked)
    statuses = {}

    for name in LOOKALIKES:
        statuses[name] = convoke.rpc(agent, "tasks/get", {"id": sent["id"]})["status"]
        finish(convoke, sent["id"], name)

    # Its timestamp moves only when its state changes.
    assert statuses == dict.fromkeys(LOOKALIKES, sent["status"])
    assert sent["status"]["state"] == "working"


def test_workers_leave_no_evidence_or_cost_and_have_no_children(convoke):
    other = convoke.start(define(convoke, step("NOOP", "only")))
    output = dict.fromkeys(("subWorkflowId", "taskId", "workflowId"), other)
    output |= {"result": "Hi", "promptTokens": 7, "completionTokens": 5}
    run = convoke.start(define(convoke, *(worker(name, name) for name in LOOKALIKES)))

    for name in LOOKALIKES:
        finish(convoke, run, name, output)

    assert [it["taskType"] for it in convoke.ended(run)["tasks"] if "subWorkflowId" in it] == []
    assert convoke.api("GET", f"/workflow/{run}/evidence") == []
    assert convoke.api("GET", f"/workflow/{run}/usage")["tree"]["tokens"] == 0
