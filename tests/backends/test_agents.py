"""Trees of agents, three levels deep."""

import pytest

from support import Answer, eventually
from support.agents import Tree, put_flow
from support.definitions import define, step, unique

ASK = {"before": "tool_call", "when": ".args.amount > 100", "then": "ask", "approvers": ["finance"]}


def test_a_supervisors_tree_gives_one_answer_one_bill_and_one_body_of_evidence(convoke, mock):
    tree = Tree(convoke, mock)

    root = tree.start(context={"workspace": "north"})

    assert "acted" in convoke.ended(root)["output"]["said"]
    assert tree.model_calls() == [2, 2, 2]
    _, middle, leaf = tree.runs(root)
    assert [each["runId"] for each in tree.evidence(root, "subagent_spawn")] == [root, middle]
    assert len(tree.evidence(root, "model_call")) == 6
    assert [each["tool"] for each in tree.evidence(middle, "tool_call")] == [
        "spawn_subagent",
        "act",
    ]
    assert convoke.read(leaf)["parentWorkflowId"] == middle
    assert convoke.read(leaf)["context"] == convoke.read(root)["context"]
    usage = convoke.api("GET", f"/workflow/{root}/usage")
    assert (usage["run"]["tokens"], usage["tree"]["tokens"]) == (2 * 12, 6 * 12)
    assert usage["tree"]["usd"] == pytest.approx(6 * (7 * 0.15 + 5 * 0.60) / 1e6)


def test_twenty_racing_grandchildren_make_only_the_calls_that_the_budget_has(convoke, mock):
    tree = Tree(convoke, mock, budget={"model_calls": 9})
    tree.script["middle"] = [[tree.spawn("leaf")] * 20]

    run = convoke.ended(tree.start(), "FAILED")

    assert run["outcome"] == "budget_exceeded"
    assert tree.model_calls() == [1, 1, 7]


def test_a_grandchilds_action_waits_for_a_named_approver_who_did_not_start_the_run(convoke, mock):
    tree = Tree(convoke, mock, hooks=[ASK])
    starter = convoke.holder("starter", "run", "approve", groups=["finance"])
    root = starter.start(tree.refs["root"], {"message": "Go."})
    asked = tree.approval(root)
    approve = f"/api/approvals/{asked['taskId']}/approve", {"digest": asked["digest"]}

    assert (asked["tool"], asked["args"]) == ("act", {"amount": 500})
    for unfit in (starter, convoke.holder("outsider", "approve")):
        assert unfit.request("POST", *approve).status == 403
    assert tree.act.calls == []
    assert (
        convoke.holder("clerk", "approve", groups=["finance"]).request("POST", *approve).status
        == 200
    )

    convoke.ended(root)
    assert [call.json() for call in tree.act.calls] == [{"amount": 500}]
    assert [each["by"] for each in tree.evidence(root, "approval")] == ["clerk"]


def test_pause_resume_and_cancel_reach_the_grandchild(convoke, mock):
    tree = Tree(convoke, mock)
    tree.models["leaf"].hold()
    tree.act.hold()
    root, middle, leaf = tree.runs(tree.start())
    tree.models["leaf"].called()

    convoke.api("PUT", f"/workflow/{root}/pause")
    eventually(lambda: convoke.status(leaf) == "PAUSED", "the leaf to pause")
    tree.models["leaf"].release()
    convoke.reached(leaf, "work:model__1", "COMPLETED")
    assert (convoke.status(middle), len(convoke.read(leaf)["tasks"]), tree.act.calls) == (
        "PAUSED",
        2,
        [],
    )

    convoke.api("PUT", f"/workflow/{root}/resume")
    tree.act.called()
    convoke.api("POST", f"/workflow/{root}/cancel")
    assert [convoke.ended(run, "TERMINATED")["outcome"] for run in (root, middle, leaf)] == [
        "cancelled"
    ] * 3

    tree.act.release()
    kept = eventually(lambda: convoke.read(leaf)["tasks"][-1].get("lateOutputData"), "the result")
    assert kept["response"]["body"] == {"acted": True}
    assert tree.model_calls() == [1, 1, 1]


def test_a_release_made_in_mid_run_changes_nothing_in_that_tree(convoke, mock):
    tree = Tree(convoke, mock)
    tree.models["root"].hold()
    before = tree.start()
    tree.models["root"].called()

    put_flow(
        convoke, tree.refs["leaf"], {"steps": [{"id": "new", "type": "return", "output": "anew"}]}
    )
    after = tree.start()
    tree.models["root"].release()

    assert "acted" in convoke.ended(before)["output"]["said"]
    assert "anew" in convoke.ended(after)["output"]["said"]
    assert len(tree.act.calls) == 1


def test_an_outcome_keeps_its_name_across_a2a(convoke):
    parent, child = unique("parent"), unique("child")
    wait = {"id": "wait", "type": "task", "task_type": "WAIT", "input": {"duration": "1h"}}
    put_flow(convoke, child, {"a2a": {"enabled": True}, "budget": {"time": "1s"}, "steps": [wait]})
    inputs = {"agentUrl": f"/a2a/{child}", "text": "Go."}
    ask = {"id": "ask", "type": "task", "task_type": "AGENT", "input": inputs}
    put_flow(convoke, parent, {"steps": [ask]})

    run = convoke.ended(convoke.start(parent), "FAILED")

    assert (run["outcome"], len(run["tasks"])) == ("budget_exceeded", 1)


def test_a_delegation_gets_its_answer_after_its_agent_is_unregistered(convoke):
    parent, child, work = unique("parent"), unique("child"), unique("work")
    define(convoke, step("SIMPLE", "work", name=work), name=child, metadata={"a2a.enabled": True})
    inputs = {"agentUrl": f"/a2a/{child}", "text": "Go."}
    ask = {"id": "ask", "type": "task", "task_type": "AGENT", "input": inputs}
    put_flow(convoke, parent, {"steps": [ask]})
    run = convoke.start(parent)
    taken = convoke.take(work)
    eventually(lambda: convoke.read(run)["tasks"][0]["outputData"].get("taskId"), "the send")

    convoke.api("DELETE", f"/metadata/workflow/{child}/1")
    convoke.finish(taken, {"said": "done"})

    assert len(convoke.ended(run)["tasks"]) == 1
    asked = convoke.request("GET", f"/a2a/{child}/tasks/{taken['workflowInstanceId']}")
    assert asked.status == 404


def test_a_lost_tool_call_that_the_model_asks_for_again_keeps_its_idempotency_key(convoke, mock):
    tree, act = Tree(convoke, mock), ("act", {"amount": 500})
    tree.script["root"] = [[act], [("act", {"amount": 7})], [act], [act]]
    shop = mock.http(tree.act.url.removeprefix(mock.url), Answer({}, 504), Answer({}))

    said = convoke.ended(tree.start())["output"]["said"]

    lost, other, again, anew = (call.headers["idempotency-key"] for call in shop.calls)
    assert again == lost and len({lost, other, anew}) == 3
    assert said.count("may have taken effect") == 1
