"""Money is reserved before it is spent, a refusal is free, and a lost call is in doubt."""

import pytest

from support import Answer, agent_task, eventually, openai, task
from support.agents import calling, put_flow
from support.commands import command
from support.definitions import define, step, unique

MODEL = "openai/gpt-4o-mini"
PRICES = {"prompt_tokens": 0.15e-6, "completion_tokens": 0.60e-6}


def start(client, *steps, **keys):
    put_flow(client, name := unique("ask"), {"model": MODEL, "steps": list(steps), **keys})
    return client.start(name)


def ask(name="ask", **keys):
    return {"id": name, "type": "llm_call", "prompt": "Hello", "max_tokens": 1000, **keys}


def usage_of(client, run):
    return client.api("GET", f"/workflow/{run}/usage")["tree"]


def counts(call):
    """The model would write 1,000 tokens, and keeps to its limit."""
    return {"prompt_tokens": 9, "completion_tokens": call.json()["max_completion_tokens"]}


def at_length(call):
    reply = openai("So far").body | {"usage": counts(call)}
    if counts(call)["completion_tokens"] < 1000:
        reply["choices"][0]["finish_reason"] = "length"
    return Answer(reply)


def fork(client, kind, inputs, width, budget):
    items = {"forkTaskType": kind, "forkTaskInputs": [inputs] * width}
    tasks = step("FORK_JOIN_DYNAMIC", "fork", items), step("JOIN", "join")
    return client.start(define(client, *tasks, metadata={"budget": budget}))


@pytest.mark.parametrize(("unit", "most"), [("usd", 0.0064), ("tokens", 10_500)])
def test_racing_model_calls_use_a_budget_and_do_not_pass_it(convoke, mock, unit, most):
    model = mock.model(at_length)
    chat = {"llmProvider": "openai", "model": "gpt-4o-mini", "maxTokens": 1000}
    chat["messages"] = [{"message": "Hello"}]

    run = fork(convoke, "LLM_CHAT_COMPLETE", chat, 30, {unit: most})

    assert convoke.ended(run, "FAILED")["outcome"] == "budget_exceeded"
    rates = PRICES if unit == "usd" else dict.fromkeys(PRICES, 1)
    bill = sum(counts(call)[key] * rate for call in model.calls for key, rate in rates.items())
    assert 0.8 * most <= bill <= most


def test_racing_agents_do_not_pass_a_budget(convoke, mock, secrets):
    agent = mock.agent(f"/{secrets['CONVOKE_SECRET_AGENT_PATH']}", agent_task("completed"))

    run = fork(convoke, "AGENT", {"agentUrl": agent.url, "text": "Hello"}, 30, {"usd": 2.1})

    assert convoke.ended(run, "FAILED")["outcome"] == "budget_exceeded"
    assert len(agent.calls) == 8


def test_a_call_waits_for_what_another_gives_back_and_says_so(convoke, mock):
    model = mock.model(openai("Hi")).hold()
    branches = {name: [ask(name)] for name in "ab"}
    run = start(
        convoke, {"id": "both", "type": "parallel", "branches": branches}, budget={"tokens": 1500}
    )

    def reasons():
        return [it.get("reasonForIncompletion") or "" for it in convoke.read(run)["tasks"]]

    eventually(lambda: "reserved for other calls" in "".join(reasons()), "the wait")
    model.release()

    convoke.ended(run)
    assert [counts(call)["completion_tokens"] for call in model.calls] == [1000, 1000]
    assert not any(reasons())


def test_a_reply_that_its_budget_cut_short_is_charged_and_is_no_success(convoke, mock):
    mock.model(at_length)

    run = start(convoke, ask(), budget={"tokens": 500})

    assert convoke.ended(run, "FAILED")["outcome"] == "budget_exceeded"
    assert 400 < usage_of(convoke, run)["tokens"] <= 500


def test_a_busy_provider_costs_no_call_and_no_retry(convoke, mock):
    busy = [Answer(status=status) for status in (429, 503, 529, 429)]
    mock.model(*busy, openai("Hi"))

    run = start(convoke, ask(), budget={"model_calls": 1})

    convoke.ended(run)
    assert usage_of(convoke, run)["model_calls"] == 1


def test_a_lost_call_costs_what_it_reserved_and_is_in_the_evidence(convoke, mock):
    mock.model(Answer(status=504), openai("Hi"))

    run = start(convoke, ask())

    convoke.ended(run)
    usage = usage_of(convoke, run)
    assert (usage["model_calls"], usage["calls_in_doubt"]) == (2, 1)
    assert 1000 * PRICES["completion_tokens"] < usage["estimated_usd"] < usage["usd"]
    lost, _ = convoke.api("GET", f"/workflow/{run}/evidence")
    assert lost["usage"]["calls_in_doubt"] == 1


def pay(url, on_doubt):
    request = {"uri": url, "method": "POST"}
    keys = {"input": request, "retries": 2, "on_doubt": on_doubt}
    return {"id": "pay", "type": "task", "task_type": "HTTP", **keys}


def test_on_doubt_fail_retries_a_refusal_and_not_a_lost_call(convoke, mock):
    bank = mock.http("/pay", Answer(status=503), Answer(status=504), Answer())

    run = start(convoke, pay(bank.url, "fail"))

    assert convoke.ended(run, "FAILED")["outcome"] == "in_doubt"
    assert len(bank.calls) == 2


def test_on_doubt_ask_waits_for_a_person(convoke, mock):
    bank = mock.http("/pay", Answer(status=502), Answer({"paid": True}))
    run = start(convoke, pay(bank.url, "ask"))

    [asked] = eventually(lambda: convoke.api("GET", f"/workflow/{run}/approvals"), "the question")
    assert "502" in asked["prompt"] and len(bank.calls) == 1
    convoke.api("POST", f"/approvals/{asked['taskId']}/approve", {"digest": asked["digest"]})

    paid = task(convoke.ended(run), "pay")
    assert paid["outputData"]["response"]["body"] == {"paid": True} and len(bank.calls) == 2


def test_a_doubt_that_a_cancel_overtook_is_asked_again_at_the_retry(convoke, mock):
    bank = mock.http("/pay", Answer(status=504), Answer())
    run = start(convoke, pay(bank.url, "ask"))
    for _ in range(2):
        eventually(lambda: convoke.api("GET", f"/workflow/{run}/approvals"), "the question")
        convoke.api("POST", f"/workflow/{run}/cancel")
        convoke.api("POST", f"/workflow/{run}/retry")

    [asked] = eventually(lambda: convoke.api("GET", f"/workflow/{run}/approvals"), "the question")
    assert len(bank.calls) == 1 and "1 call in doubt" in command(convoke, "evidence", run)
    convoke.api("POST", f"/approvals/{asked['taskId']}/approve", {"digest": asked["digest"]})
    convoke.ended(run)
    assert len(bank.calls) == 2


def test_a_parents_retry_does_not_repeat_its_childs_call_in_doubt(convoke, mock):
    bank = mock.http("/pay", Answer(status=504))
    put_flow(convoke, child := unique("pay"), {"steps": [pay(bank.url, "ask")]})
    run = start(convoke, {"id": "sub", "type": "subflow", "flow_ref": child, "retries": 2})
    [asked] = eventually(lambda: convoke.api("GET", f"/workflow/{run}/approvals"), "the question")

    convoke.api("POST", f"/workflow/{asked['taskId'].split('.')[0]}/cancel")

    assert convoke.ended(run, "FAILED")["outcome"] == "in_doubt"
    assert len(bank.calls) == 1


def subflow(client, *steps, **keys):
    put_flow(client, child := unique("child"), {"steps": list(steps)})
    return {"id": "sub", "type": "subflow", "flow_ref": child, **keys}


@pytest.mark.parametrize("is_deep", [False, True], ids=["a-lost-call", "a-timeout-above-one"])
def test_a_doubt_that_on_error_passed_over_still_stops_a_parents_retry(convoke, mock, is_deep):
    bank = mock.http("/pay", Answer(status=504))
    step = pay(bank.url, "fail")
    if is_deep:
        bank.hold()
        step = subflow(convoke, step, timeout="6s")
    give_up = {"id": "stop", "type": "jq", "program": 'error("no")'}

    run = start(convoke, subflow(convoke, step | {"on_error": "stop"}, give_up, retries=2))

    assert convoke.ended(run, "FAILED")["outcome"] == "in_doubt"
    assert len(bank.calls) == 1


def test_a_fork_keeps_what_a_cancelled_child_paid_and_asks_about_its_doubt(convoke, mock):
    shop, bank = mock.http("/buy", Answer()), mock.http("/pay", Answer(status=504))
    sibling = mock.http("/no", Answer(status=400), Answer()).hold()
    buy = pay(shop.url, "repeat") | {"id": "buy"}
    branches = {
        "pays": [subflow(convoke, buy, pay(bank.url, "ask"))],
        "fails": [pay(sibling.url, "repeat") | {"id": "no", "retries": 0}],
    }
    run = start(convoke, {"id": "both", "type": "parallel", "branches": branches})
    eventually(lambda: convoke.api("GET", f"/workflow/{run}/approvals"), "the question")
    sibling.release()
    convoke.ended(run, "FAILED")

    fork = convoke.request("POST", f"/api/workflow/{run}/fork", {"fromTaskRef": "no"}).text

    [asked] = eventually(lambda: convoke.api("GET", f"/workflow/{fork}/approvals"), "the question")
    assert "may have taken effect" in asked["prompt"]
    assert (len(shop.calls), len(bank.calls)) == (1, 1)
    convoke.api("POST", f"/workflow/{fork}/kill")


def test_no_retry_starts_afresh_a_child_that_failed_above_a_call_in_flight(convoke, mock):
    bank, sibling = mock.http("/pay", Answer()).hold(), mock.http("/no", Answer(status=400)).hold()
    branches = {
        "pays": [subflow(convoke, subflow(convoke, pay(bank.url, "fail")))],
        "fails": [pay(sibling.url, "repeat") | {"id": "no", "retries": 0}],
    }
    both = {"id": "both", "type": "parallel", "branches": branches}
    run = start(convoke, subflow(convoke, both, retries=2))

    bank.called()
    sibling.release()

    assert convoke.ended(run, "FAILED")["outcome"] == "in_doubt"
    assert len(bank.calls) == 1


@pytest.mark.parametrize("on_doubt", ["fail", "repeat"])
def test_a_model_is_told_of_a_tools_timeout_only_if_that_left_no_doubt(convoke, mock, on_doubt):
    bank = mock.http("/pay", Answer()).hold()
    model = mock.model(calling(("pay", {"message": "Pay."})), openai("It timed out."))
    child = subflow(convoke, subflow(convoke, pay(bank.url, on_doubt)))["flow_ref"]
    tool = {"name": "pay", "agent": child, "timeout": "6s"}

    run = start(convoke, {"id": "desk", "type": "agent", "goal": "Go.", "tools": [tool]})

    if on_doubt == "fail":
        assert convoke.ended(run, "FAILED")["outcome"] == "in_doubt"
        assert len(model.calls) == 1
    else:
        convoke.ended(run)
        assert "within 6 s" in model.calls[1].text
    assert len(bank.calls) == 1


def test_a_garbled_reply_counts_as_a_call(convoke, mock):
    model = mock.model(Answer({"choices": []}))

    run = start(convoke, ask(), budget={"model_calls": 1})

    assert convoke.ended(run, "FAILED")["outcome"] == "budget_exceeded"
    assert len(model.calls) == 1


def test_a_wide_fork_under_a_budget_neither_passes_it_nor_fails_on_contention(convoke, mock):
    model = mock.model(at_length)
    chat = {"llmProvider": "openai", "model": "gpt-4o-mini", "maxTokens": 1000}
    chat["messages"] = [{"message": "Hello"}]

    ended = convoke.ended(fork(convoke, "LLM_CHAT_COMPLETE", chat, 200, {"model_calls": 200}))

    assert len(model.calls) == len(ended["tasks"]) - 2 == 200


def test_a_spent_budget_is_raised_and_the_run_goes_on_where_it_stopped(convoke, mock):
    model = mock.model(openai("Hi"))
    put_flow(convoke, child := unique("ask"), {"model": MODEL, "steps": list(map(ask, "bcd"))})
    sub = {"id": "sub", "type": "subflow", "flow_ref": child}
    run = start(convoke, ask("a"), sub, budget={"model_calls": 2})
    convoke.ended(run, "FAILED")

    for limit in ("model_calls=2", "usd=9"):
        assert "no budget above" in command(convoke, "retry", run, "--budget", limit, status=2)
    command(convoke, "retry", run, "--budget", "model_calls=3")
    failed = convoke.ended(run, "FAILED")
    assert "has made its 3 model calls" in failed["reasonForIncompletion"]
    stopped = task(failed, "sub")["subWorkflowId"]
    convoke.api("POST", f"/workflow/{stopped}/budget", {"model_calls": 4})

    convoke.ended(run)
    assert len(model.calls) == 4


def test_a_raise_reaches_a_childs_own_budget(convoke, mock):
    model = mock.model(openai("Hi"))
    flow = {"model": MODEL, "budget": {"model_calls": 1}, "steps": list(map(ask, "ab"))}
    put_flow(convoke, child := unique("ask"), flow)
    run = start(convoke, {"id": "sub", "type": "subflow", "flow_ref": child})
    convoke.ended(run, "FAILED")

    convoke.api("POST", f"/workflow/{run}/budget", {"model_calls": 2})

    convoke.ended(run)
    assert len(model.calls) == 2


@pytest.mark.parametrize(("kind", "prefix"), [("agent", ""), ("a2a", "/a2a/")])
def test_a_subagent_that_its_leads_budget_stopped_goes_on_after_a_raise(
    convoke, mock, kind, prefix
):
    flow = {"model": MODEL, "a2a": {"enabled": True}, "steps": list(map(ask, "abc"))}
    put_flow(convoke, child := unique("ask"), flow)
    asked = mock.model(openai("Hi"), contains="Hello")
    spawn = calling(("help", {"message": "Go."}))
    lead = mock.model(spawn, openai("Done."), contains="Lead.")
    tool = {"name": "help", "description": "Helps", kind: prefix + child}
    agent = {"id": "lead", "type": "agent", "goal": "Lead.", "tools": [tool]}
    run = start(convoke, agent, budget={"model_calls": 3})
    assert convoke.ended(run, "FAILED")["outcome"] == "budget_exceeded"

    convoke.api("POST", f"/workflow/{run}/budget", {"model_calls": 5})

    convoke.ended(run)
    assert (len(asked.calls), len(lead.calls)) == (3, 2)
    assert "budget_exceeded" not in str(lead.calls[1].json())


def test_a_tree_whose_time_is_up_is_given_more(convoke):
    human = {"id": "ask", "type": "task", "task_type": "HUMAN"}
    put_flow(convoke, child := unique("ask"), {"steps": [human]})
    run = start(convoke, {"id": "sub", "type": "subflow", "flow_ref": child}, budget={"time": "2s"})
    convoke.ended(run, "FAILED")

    command(convoke, "retry", run, "--budget", "time=1h")

    below = eventually(lambda: task(convoke.read(run), "sub").get("subWorkflowId"), "the child")
    convoke.reached(below, "ask", "IN_PROGRESS")
    convoke.api("POST", f"/tasks/{below}/ask/COMPLETED", {})
    convoke.ended(run)


def test_more_time_for_one_child_is_none_for_another(convoke):
    human, branches = {"id": "ask", "type": "task", "task_type": "HUMAN"}, {}
    for name, time in (("short", "1s"), ("long", "6s")):
        put_flow(convoke, child := unique(name), {"budget": {"time": time}, "steps": [human]})
        branches[name] = [{"id": name, "type": "subflow", "flow_ref": child}]
    run = start(convoke, {"id": "both", "type": "parallel", "branches": branches})
    first = convoke.ended(run, "FAILED")["reasonForIncompletion"]

    convoke.api("POST", f"/workflow/{run}/budget", {"time": "1h"})

    second = convoke.ended(run, "FAILED")["reasonForIncompletion"]
    assert {"short_" in first, "short_" in second} == {True, False}
