"""What a call is charged, and what is never paid for twice."""

import pytest

from support import Answer, agent_task, eventually, openai
from support.agents import put_flow
from support.definitions import define, step, unique

GPT = {"llmProvider": "openai", "model": "gpt-4o-mini"}
CONDUCTORS = {
    "LLM_CHAT_COMPLETE": GPT | {"messages": [{"message": "Hello"}]},
    "LLM_TEXT_COMPLETE": GPT | {"prompt": "Hello"},
}
STEPS = {"llm_call": {"prompt": "Hello"}, "agent": {"goal": "Hello", "tools": ["power"]}}


def start_flow(client, kind, model):
    name = unique("ask")
    put_flow(client, name, {"model": model, "steps": [{"id": "ask", "type": kind, **STEPS[kind]}]})
    return client.start(name)


def spent(client, run):
    client.ended(run)
    return client.api("GET", f"/workflow/{run}/usage")["tree"]


def delegate(client, url, **inputs):
    ask = step("AGENT", "ask", {"agentUrl": url, "text": "Hello", **inputs})
    return client.start(define(client, ask))


@pytest.mark.parametrize("answering", ["first", "second"])
@pytest.mark.parametrize("kind", STEPS)
def test_a_retry_takes_the_answer_that_came_after_a_cancel_despite_fallbacks(
    convoke, mock, kind, answering
):
    models = mock.model(Answer(status=500))
    held = mock.model(openai("Paid for."), contains=f'"{answering}"').hold()
    run = start_flow(convoke, kind, ["openai/first", "openai/second", "openai/third"])
    held.called()
    convoke.api("POST", f"/workflow/{run}/cancel")
    held.release()
    eventually(lambda: "lateOutputData" in convoke.read(run)["tasks"][-1], "the late answer")

    convoke.api("POST", f"/workflow/{run}/retry")

    assert convoke.ended(run)["output"]["content"] == "Paid for."
    assert (len(held.calls), len(models.calls)) == (1, answering == "second")
    assert spent(convoke, run)["tokens"] == 12


@pytest.mark.parametrize("kind", CONDUCTORS)
def test_cached_tokens_cost_the_same_in_conductors_task_as_in_a_flow(convoke, mock, kind):
    usage = {"prompt_tokens": 21_000, "completion_tokens": 200, "total_tokens": 21_200}
    usage["prompt_tokens_details"] = {"cached_tokens": 20_000}
    mock.model(Answer(openai("Hi").body | {"usage": usage}))

    in_a_flow = start_flow(convoke, "llm_call", "openai/gpt-4o-mini")
    in_a_task = convoke.start(define(convoke, step(kind, "ask", CONDUCTORS[kind])))

    bill = pytest.approx((1000 * 0.15 + 20_000 * 0.075 + 200 * 0.60) / 1e6)
    assert [spent(convoke, run)["usd"] for run in (in_a_flow, in_a_task)] == [bill, bill]


@pytest.mark.parametrize("budget", [{"tokens": 5000}, {"usd": 0.003}], ids=["tokens", "usd"])
@pytest.mark.parametrize("kind", CONDUCTORS)
def test_a_reply_with_no_usage_costs_what_it_reserved(convoke, mock, kind, budget):
    reply = openai("Hi").body
    del reply["usage"]
    model = mock.model(Answer(reply))
    tasks = [step(kind, ref, CONDUCTORS[kind]) for ref in ("first", "second")]

    run = convoke.start(define(convoke, *tasks, metadata={"budget": budget}))

    assert convoke.ended(run, "FAILED")["outcome"] == "budget_exceeded"
    assert len(model.calls) == 1
    usage = convoke.api("GET", f"/workflow/{run}/usage")["tree"]
    [(unit, most)] = budget.items()
    assert usage[unit] == pytest.approx(most, rel=0.001) and usage["estimated_usd"] == usage["usd"]


def test_namespaces_with_connections_to_one_url_pay_their_own_prices(convoke, mock):
    agent = mock.agent("/shared", agent_task("completed"))
    clients = {
        name: convoke.holder(unique("admin"), "admin", namespace=name)
        for name in ("alpha", "beta", "gamma")
    }

    charged = {name: spent(it, delegate(it, agent.url))["usd"] for name, it in clients.items()}

    assert charged == {"alpha": 0.01, "beta": 5, "gamma": 0}


def test_an_agent_whose_url_comes_from_a_secret_is_charged_its_price(convoke, mock, secrets):
    agent = mock.agent(f"/{secrets['CONVOKE_SECRET_AGENT_PATH']}", agent_task("completed"))

    run = delegate(convoke, mock.url + "/${workflow.secrets.AGENT_PATH}")

    assert (spent(convoke, run)["usd"], len(agent.calls)) == (0.25, 1)


def test_a_key_gives_one_message_id_in_each_namespace_and_default_keeps_it_bare(convoke, mock):
    agent = mock.agent("/agent", agent_task("completed"))
    alpha, beta = (
        convoke.holder(unique("admin"), "admin", namespace=name) for name in ("alpha", "beta")
    )

    for client in (convoke, alpha, beta) * 2:
        client.ended(delegate(client, agent.url, idempotencyKey="order-1001"))

    ids = [call.json()["params"]["message"]["messageId"] for call in agent.calls]
    assert ids[0] == "order-1001" and ids[:3] == ids[3:]
    assert len(set(ids)) == 3
