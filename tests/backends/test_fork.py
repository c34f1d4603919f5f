"""A fork keeps the original's earlier results, and makes its later calls afresh."""

import pytest

from support import Answer, Client, agent_task, eventually, openai, task
from support.agents import Tree, put_flow
from support.definitions import PATIENT, define, post, step, unique
from support.review import ADVICE, FINDINGS, PROMPTS, Review, reviewer_runs


def fork(convoke, run_id, ref, **more):
    return convoke.api("POST", f"/workflow/{run_id}/fork", {"fromTaskRef": ref, **more})


def refusal(client, run_id, body):
    reply = client.request("POST", f"/api/workflow/{run_id}/fork", body)
    return reply.status, reply.json()["message"]


def test_a_fork_at_the_last_step_makes_only_that_call_again(convoke, mock):
    review = Review(convoke, mock)
    original = convoke.ended(review.start())
    run_id = original["workflowId"]
    events = convoke.api("GET", f"/workflow/{run_id}/events")
    second_thoughts = ADVICE | {"recommendation": "Wait a year."}
    advice = mock.model(openai(second_thoughts), contains=PROMPTS["advice"])

    forked = convoke.ended(fork(convoke, run_id, "advise"))

    assert forked["output"] == second_thoughts | FINDINGS
    assert review.calls() == {"security": 1, "budget": 1, "advice": 1}
    assert [call.text for call in advice.calls] == [review.models["advice"].calls[0].text]
    assert forked["forkedFromTaskId"] == task(original, "advise")["taskId"]
    assert task(forked, "budget")["reused"] and "reused" not in task(forked, "advise")
    assert convoke.api("GET", f"/workflow/{forked['workflowId']}/usage")["tree"]["model_calls"] == 1
    assert convoke.read(run_id) == original
    assert convoke.api("GET", f"/workflow/{run_id}/events") == events


def test_a_fork_at_one_delegation_asks_that_agent_afresh_and_keeps_the_other(convoke, mock):
    review = Review(convoke, mock)
    original = convoke.ended(review.start())

    forked = convoke.ended(fork(convoke, original["workflowId"], "security"))

    assert review.calls() == {"security": 2, "budget": 1, "advice": 2}
    (old_security, old_budget), (security, budget) = map(reviewer_runs, (original, forked))
    assert security != old_security and budget == old_budget


def test_each_fork_sends_a_new_message_id_although_the_key_is_fixed_even_in_a_child(convoke, mock):
    agent = mock.agent("/fixed", agent_task("completed", {"ok": True}))
    ask = step("AGENT", "ask", {"agentUrl": agent.url, "text": "Hi", "idempotencyKey": "fixed"})
    child = {"name": define(convoke, ask), "idempotencyKey": unique("child")}
    run_id = convoke.start(
        define(convoke, ask, step("SUB_WORKFLOW", "sub", subWorkflowParam=child))
    )
    convoke.ended(run_id)

    first, second = (convoke.ended(fork(convoke, run_id, "ask"))["workflowId"] for _ in range(2))

    ids = [call.json()["params"]["message"]["messageId"] for call in agent.calls]
    assert ids == [each for key in ("", f"~{first}", f"~{second}") for each in [f"fixed{key}"] * 2]


def test_a_failed_run_is_forked_onto_a_mended_version_with_other_input(convoke, mock):
    paid = mock.http("/paid", Answer({"quote": 12}))
    broken, mended = mock.http("/old", Answer({}, 400)), mock.http("/new", Answer({}))
    body = {"quote": "${quote.output.response.body.quote}", "to": "${workflow.input.to}"}
    quote = post("quote", paid.url)
    name = define(convoke, quote, post("send", broken.url, body) | {"retryCount": 0})
    run_id = convoke.start(name, {"to": "here"})
    convoke.ended(run_id, "FAILED")
    convoke.register({"name": name, "version": 2, "tasks": [quote, post("send", mended.url, body)]})

    assert convoke.ended(fork(convoke, run_id, "send"), "FAILED")["workflowVersion"] == 1
    forked = convoke.ended(fork(convoke, run_id, "send", version=2, input={"to": "there"}))

    assert forked["workflowVersion"] == 2 and len(paid.calls) == 1
    assert [call.json() for call in mended.calls] == [{"quote": 12, "to": "there"}]
    convoke.register({"name": name, "version": 3, "tasks": [quote]})
    status, why = refusal(convoke, run_id, {"fromTaskRef": "send", "version": 0})
    assert status == 400 and "version 3 of" in why and 'has no step "send"' in why


def test_an_agent_is_forked_at_its_last_turn_under_an_edited_prompt(convoke, mock):
    tree = Tree(convoke, mock)
    run_id = convoke.ended(tree.start())["workflowId"]
    edited = tree.flow("root")
    edited["steps"][0]["system_prompt"] += " Be brief."
    put_flow(convoke, tree.refs["root"], edited)

    convoke.ended(fork(convoke, run_id, "work:model", version=0))

    assert tree.model_calls() == [3, 2, 2] and len(tree.act.calls) == 1
    before, after = (call.json()["messages"] for call in tree.models["root"].calls[1:])
    assert after[0]["content"].endswith("Be brief.") and after[1:] == before[1:]


def test_a_forked_child_keeps_the_hooks_that_it_inherited(convoke, mock):
    hook = {"before": "tool_call", "when": '.tool == "act"', "then": "deny"}
    tree = Tree(convoke, mock, hooks=[hook])
    root = convoke.ended(tree.start())["workflowId"]
    leaf = tree.runs(root)[-1]

    forked = convoke.ended(fork(convoke, leaf, "work"))

    assert "denied" in forked["output"]["said"] and not tree.act.calls
    assert "parentWorkflowId" not in forked


@pytest.mark.parametrize(
    ("body", "cure"),
    [
        ({"fromTaskRef": "frist"}, "one such as first, second"),
        ({}, "fromTaskRef"),
        ({"fromTaskRef": "first", "inputs": {}}, "expected one of"),
    ],
)
def test_a_fork_that_cannot_be_made_says_what_to_give(convoke, body, cure):
    run_id = convoke.start(define(convoke, step("NOOP", "first"), step("NOOP", "second")))
    status, why = refusal(convoke, run_id, body)
    assert status == 400 and cure in why


def test_new_input_that_kept_steps_never_checked_needs_admin(convoke):
    run_id = convoke.start(define(convoke, step("NOOP", "check"), step("NOOP", "pay")))
    key = convoke.api("POST", "/keys", {"actor": unique("forker"), "scopes": ["run", "read"]})
    user = Client(convoke.url, key["secret"])

    assert refusal(user, run_id, {"fromTaskRef": "pay", "input": {"usd": 1}})[0] == 403
    for asked in ({"ref": "pay"}, {"ref": "check", "input": {"usd": 1}}):
        assert user.ended(fork(user, run_id, **asked))["context"]["actor"].startswith("forker")


def answer(convoke, run_id, verb):
    [asked] = eventually(
        lambda: convoke.api("GET", f"/workflow/{run_id}/approvals"), "the approval"
    )
    convoke.api("POST", f"/approvals/{asked['taskId']}/{verb}", {"digest": asked["digest"]})
    return convoke.ended(run_id)


ASK = {"id": "ok", "type": "approval", "prompt": "Pay?", "allow_self": True}


@pytest.mark.parametrize(
    ("before", "after", "at", "payments"),
    [
        ("approve", "deny", "pay", 1),
        ("deny", "approve", "sorry", 1),
        ("approve", "approve", "pay", 2),
    ],
)
def test_a_route_is_kept_only_if_the_approval_before_it_is_answered_alike(
    convoke, mock, before, after, at, payments
):
    pay, flow = mock.http("/pay", Answer()), unique("gate")
    route = {"value": "{{steps.ok.status}}", "cases": {"COMPLETED": "pay"}}
    steps = [
        ASK | {"on_error": "route"},
        {"id": "route", "type": "switch", **route},
        {"id": "sorry", "type": "return"},
        {
            "id": "pay",
            "type": "task",
            "task_type": "HTTP",
            "input": {"uri": pay.url, "method": "POST", **PATIENT},
        },
    ]
    put_flow(convoke, flow, {"steps": steps})
    original = answer(convoke, convoke.start(flow), before)["workflowId"]

    forked = answer(convoke, fork(convoke, original, at), after)

    assert (len(pay.calls), task(forked, "route").get("reused", False)) == (
        payments,
        before == after,
    )


def test_going_on_from_a_child_that_was_approved_needs_admin(convoke):
    gate, flow = unique("gate"), unique("payout")
    put_flow(convoke, gate, {"steps": [ASK]})
    steps = [{"id": "gate", "type": "subflow", "flow_ref": gate}, {"id": "pay", "type": "return"}]
    put_flow(convoke, flow, {"steps": steps})
    run = answer(convoke, convoke.start(flow), "approve")
    key = convoke.api("POST", "/keys", {"actor": unique("forker"), "scopes": ["run", "read"]})
    user, run_id = Client(convoke.url, key["secret"]), run["workflowId"]

    status, why = refusal(user, run_id, {"fromTaskRef": "pay"})
    again = {"reRunFromTaskId": task(run, "pay")["taskId"]}
    assert (status, user.request("POST", f"/api/workflow/{run_id}/rerun", again).status) == (
        403,
        403,
    )
    assert "for one go" in why
    answer(convoke, fork(user, run_id, "gate"), "approve")


def test_a_keyed_fork_is_made_once(convoke, mock):
    pay = mock.http("/pay", Answer())
    run_id = convoke.ended(convoke.start(define(convoke, post("pay", pay.url))))["workflowId"]

    [forked] = {fork(convoke, run_id, "pay", idempotencyKey="again") for _ in range(2)}

    assert convoke.ended(forked) and len(pay.calls) == 2


def test_a_fork_two_children_down_keeps_what_every_level_paid_for(convoke, mock):
    paid, broken = mock.http("/paid", Answer({})), mock.http("/ship", Answer({}, 400))
    once = {"retryCount": 0}
    leaf = define(convoke, post("pay", paid.url), post("ship", broken.url) | once)
    names = [leaf]
    for _ in range(2):
        sub = step("SUB_WORKFLOW", "a/b", subWorkflowParam={"name": names[-1]}, **once)
        names.append(define(convoke, post("pay", paid.url), sub))
    run_id = convoke.ended(convoke.start(names[-1]), "FAILED")["workflowId"]
    mended = mock.http("/mended", Answer({}))
    define(convoke, post("pay", paid.url), post("ship", mended.url), name=leaf, version=2)

    listed = convoke.api("GET", f"/workflow/{run_id}/fork", fromTaskRef="a/b/a/b/ship")
    convoke.ended(fork(convoke, run_id, "a/b/a/b/ship", version=0))

    assert [it["reference"] for it in listed] == ["a/b/a/b/ship"]
    assert (len(paid.calls), len(broken.calls), len(mended.calls)) == (3, 1, 1)
    for wrong, why in (("a/b/sail", 'a step "sail"'), ("pay/ship", "waited for no child")):
        status, message = refusal(convoke, run_id, {"fromTaskRef": wrong})
        assert status == 400 and why in message


def test_a_fork_goes_on_inside_an_agent_that_this_deployment_serves(convoke, mock):
    paid, flaky = mock.http("/paid", Answer({})), mock.http("/ship", Answer({}, 400), Answer({}))
    child, root = unique("child"), unique("root")
    steps = [
        {"id": it, "type": "http", "url": to.url} for it, to in (("pay", paid), ("ship", flaky))
    ]
    put_flow(convoke, child, {"a2a": {"enabled": True}, "steps": steps})
    ask = {"id": "ask", "type": "a2a", "url": f"/a2a/{child}", "text": "Go.", "retries": 0}
    put_flow(convoke, root, {"steps": [ask]})
    run_id = convoke.ended(convoke.start(root), "FAILED")["workflowId"]

    convoke.ended(fork(convoke, run_id, "ask/ship"))

    assert (len(paid.calls), len(flaky.calls)) == (1, 2)


@pytest.mark.parametrize(("edits", "amounts"), [({}, [5]), ({"amount": 9}, [5, 9])])
def test_a_childs_results_are_kept_only_if_the_approval_above_is_the_same(
    convoke, mock, edits, amounts
):
    paid, flaky = mock.http("/paid", Answer({})), mock.http("/ship", Answer({}, 400), Answer({}))
    child, root = unique("child"), unique("root")
    pay = {"id": "pay", "type": "http", "url": paid.url, "body": {"amount": "{{trigger.amount}}"}}
    put_flow(convoke, child, {"steps": [pay, {"id": "ship", "type": "http", "url": flaky.url}]})
    terms = {"args": {"amount": 5}, "editable": ["amount"], "allow_self": True}
    given = {"amount": "{{steps.ok.output.args.amount}}"}
    sub = {"id": "sub", "type": "subflow", "flow_ref": child, "input": given}
    put_flow(
        convoke, root, {"steps": [{"id": "ok", "type": "approval", "prompt": "?", **terms}, sub]}
    )

    def approved(run_id, changes):
        [shown] = eventually(lambda: convoke.api("GET", f"/workflow/{run_id}/approvals"), "it")
        answer = {"digest": shown["digest"], "set": changes}
        convoke.api("POST", f"/approvals/{shown['taskId']}/approve", answer)
        return run_id

    run_id = convoke.ended(approved(convoke.start(root), {}), "FAILED")["workflowId"]
    convoke.ended(approved(fork(convoke, run_id, "sub/ship"), edits))

    assert [call.json()["amount"] for call in paid.calls] == amounts
