"""Pausing, cancelling and retrying a tree of runs, and chains of successors."""

import pytest

from support import Answer, attempts, eventually, task
from support.definitions import define, post, step, unique
from support.review import FINDINGS, Review, reviewer_runs


def child_step(ref, name):
    return step("SUB_WORKFLOW", ref, subWorkflowParam={"name": name})


def child_of(convoke, run_id, ref):
    return eventually(lambda: task(convoke.read(run_id), ref).get("subWorkflowId"), "the child")


@pytest.mark.parametrize("key", [{}, {"reviewId": ""}], ids=["with a key", "without"])
def test_cancel_and_retry_pay_no_agent_of_this_deployment_again(convoke, mock, key):
    review = Review(convoke, mock)
    held = [review.models[name].hold() for name in FINDINGS]
    run_id = review.start(**key)
    for model in held:
        model.called()
    eventually(
        lambda: all(task(convoke.read(run_id), ref)["outputData"] for ref in FINDINGS), "both ids"
    )
    reviewers = reviewer_runs(convoke.read(run_id))

    convoke.api("POST", f"/workflow/{run_id}/cancel")
    for each in reviewers:
        convoke.ended(each, "TERMINATED")
    for model in held:
        model.release()
    convoke.api("POST", f"/workflow/{run_id}/retry")

    assert reviewer_runs(convoke.ended(run_id)) == reviewers
    assert review.calls() == {"security": 1, "budget": 1, "advice": 1}


def test_a_childs_retry_is_refused_under_a_cancelled_root_and_names_it(convoke):
    root = convoke.start(define(convoke, child_step("sub", define(convoke, step("HUMAN", "ask")))))
    child = child_of(convoke, root, "sub")
    convoke.api("POST", f"/workflow/{root}/cancel")
    convoke.ended(child, "TERMINATED")

    refused = convoke.request("POST", f"/api/workflow/{child}/retry")

    assert refused.status == 409
    assert f"retry run {root}" in refused.json()["message"]
    assert [convoke.status(each) for each in (root, child)] == ["TERMINATED"] * 2


def test_a_child_makes_no_call_while_its_root_is_paused_even_if_it_is_resumed_itself(convoke, mock):
    paid = mock.http("/paid", Answer())
    leaf = define(convoke, step("HUMAN", "ask"), post("pay", paid.url))
    root = convoke.start(define(convoke, child_step("sub", leaf)))
    child = child_of(convoke, root, "sub")
    convoke.api("PUT", f"/workflow/{root}/pause")
    eventually(lambda: convoke.status(child) == "PAUSED", "the pause")

    convoke.api("PUT", f"/workflow/{child}/resume")
    convoke.api("POST", f"/tasks/{child}/ask/COMPLETED", {})
    assert attempts(convoke.read(child), "pay")
    # Another run's call, which was queued later, has been made.
    convoke.ended(convoke.start(define(convoke, post("free", mock.http("/free", Answer()).url))))
    assert paid.calls == []

    convoke.api("PUT", f"/workflow/{root}/resume")
    convoke.ended(root)
    assert len(paid.calls) == 1


def test_a_chain_of_successors_is_not_ended_by_max_depth(convoke, mock):
    name, end = unique("tick"), mock.http("/end", Answer())
    count = step("JSON_JQ_TRANSFORM", "count", {"n": "${workflow.input.n}"})
    count["inputParameters"]["queryExpression"] = ".n + 1"
    start = {"name": name, "input": {"n": "${count.output.result}"}}
    more = step(
        "SWITCH",
        "more",
        {"n": "${count.output.result}"},
        evaluatorType="value-param",
        expression="n",
        decisionCases={"4": [post("end", end.url, {"n": "${count.output.result}"})]},
        defaultCase=[step("START_WORKFLOW", "next", {"startWorkflow": start})],
    )
    define(convoke, count, more, name=name, metadata={"max_depth": 1})

    convoke.start(name, {"n": 0})

    assert end.called().json() == {"n": 4}
