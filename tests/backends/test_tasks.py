"""Loops, children, waits and sizes."""

import random

from support import Answer, agent_task, eventually, task
from support.definitions import define, post, step


def child_step(name, inputs=None):
    return step("SUB_WORKFLOW", "child", inputs, subWorkflowParam={"name": name})


def test_a_loop_calls_out_until_the_reply_says_stop(convoke, mock):
    pages = mock.http("/pages", *(Answer({"more": more}) for more in (True, True, False)))
    body = [post("page", pages.url, {"number": "${loop.output.iteration}"})]
    loop = step("DO_WHILE", "loop", loopCondition="$.page.response.body.more", loopOver=body)
    flow = define(convoke, loop, output={"passes": "${loop.output.iteration}"})

    assert convoke.ended(convoke.start(flow))["output"] == {"passes": 3}
    assert [call.json()["number"] for call in pages.calls] == [1, 2, 3]


def test_a_sub_workflows_output_reaches_its_parent(convoke):
    double = step("INLINE", "double", {"n": "${workflow.input.n}", "expression": "$.n * 2"})
    parent = define(convoke, child_step(define(convoke, double), {"n": 21}))

    run = convoke.ended(convoke.start(parent))

    assert run["output"]["result"] == 42
    assert convoke.read(run["output"]["subWorkflowId"])["parentWorkflowId"] == run["workflowId"]


def test_terminating_a_parent_reaches_its_child(convoke):
    run_id = convoke.start(define(convoke, child_step(define(convoke, step("HUMAN", "ask")))))
    child_id = eventually(
        lambda: task(convoke.read(run_id), "child").get("subWorkflowId"), "the child to start"
    )
    convoke.reached(child_id, "ask", "IN_PROGRESS")

    convoke.api("DELETE", f"/workflow/{run_id}", reason="plans & priorities changed")

    run = convoke.ended(run_id, "TERMINATED")
    assert "plans & priorities changed" in run["reasonForIncompletion"]
    assert task(convoke.ended(child_id, "TERMINATED"), "ask")["status"] == "CANCELED"


def test_terminating_the_children_of_permissive_branches_terminates_the_run(convoke):
    child = {"name": define(convoke, step("HUMAN", "ask"))}
    refs = ("left", "right")
    branches = [[step("SUB_WORKFLOW", it, subWorkflowParam=child, permissive=True)] for it in refs]
    fork = step("FORK_JOIN", "fork", forkTasks=branches)
    run_id = convoke.start(define(convoke, fork, step("JOIN", "join", joinOn=refs)))

    def children():
        ids = [task(convoke.read(run_id), ref).get("subWorkflowId") for ref in refs]
        return all(ids) and ids

    for child_id in eventually(children, "the children to start"):
        convoke.api("DELETE", f"/workflow/{child_id}")

    run = convoke.ended(run_id, "TERMINATED")
    assert [task(run, ref)["status"] for ref in (*refs, "join")] == ["CANCELED"] * 3


def test_a_timed_wait_ends_by_itself_and_not_early(convoke):
    flow = define(convoke, step("WAIT", "pause", {"duration": "2 seconds"}))

    pause = task(convoke.ended(convoke.start(flow)), "pause")

    assert pause["endTime"] - pause["scheduledTime"] >= 2000


def test_a_human_task_waits_for_its_answer(convoke):
    run_id = convoke.start(define(convoke, step("HUMAN", "approve")))
    convoke.reached(run_id, "approve", "IN_PROGRESS")

    convoke.api("POST", f"/tasks/{run_id}/approve/COMPLETED", {"approved": True})

    assert convoke.ended(run_id)["output"] == {"approved": True}


def test_a_foreign_agent_is_sent_one_message_and_then_polled(convoke, mock):
    working, done = agent_task("working"), agent_task("completed", {"verdict": "fine"})
    agent = mock.agent("/reviewer", working, working, done)
    inputs = {"agentUrl": agent.url, "text": "Review this", "pollIntervalSeconds": 1}

    run = convoke.ended(convoke.start(define(convoke, step("AGENT", "review", inputs))))

    assert run["output"]["artifacts"][0]["parts"][0]["data"] == {"verdict": "fine"}
    assert len(agent.calls) == 1


def test_a_200_wide_dynamic_fork_makes_each_call_once(convoke, mock):
    square = mock.http("/square", lambda call: Answer({"square": call.json()["n"] ** 2}))
    items = [post("item", square.url, {"n": n})["inputParameters"] for n in range(200)]
    inputs = {"forkTaskType": "HTTP", "forkTaskInputs": "${workflow.input.items}"}
    flow = define(
        convoke,
        step("FORK_JOIN_DYNAMIC", "fork", inputs),
        step("JOIN", "join"),
        output={"squares": "${join.output.*.response.body.square}"},
    )

    run = convoke.ended(convoke.start(flow, {"items": items}))

    assert sorted(run["output"]["squares"]) == [n**2 for n in range(200)]
    assert sorted(call.json()["n"] for call in square.calls) == list(range(200))


def test_a_5_mb_output_comes_back_whole(convoke, mock):
    # Random, so that compression cannot bring it under the limits of SQS and DynamoDB.
    text = random.Random(5).randbytes(2_500_000).hex()
    report = mock.http("/report", Answer({"text": text}))
    output = {"text": "${fetch.output.response.body.text}"}
    run_id = convoke.start(define(convoke, post("fetch", report.url), output=output))

    eventually(lambda: convoke.status(run_id) != "RUNNING", "the run to end")

    run = convoke.api("GET", f"/workflow/{run_id}", includeTasks="false")
    assert run["status"] == "COMPLETED"
    is_whole = run["output"]["text"] == text  # Spares pytest a diff of 5 MB.
    assert is_whole
