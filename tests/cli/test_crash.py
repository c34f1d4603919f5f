"""kill -9, and a restart on the same directory."""

import time

import pytest

from support import EXAMPLES, Answer, agent_task, attempts, eventually, openai, task
from support.agents import put_flow
from support.definitions import define, post, step
from support.mock import rpc_result
from support.waiting import LONGER_AND_LONGER


def ask(agent):
    return step("AGENT", "ask", {"agentUrl": agent.url, "text": "hi", "pollIntervalSeconds": 1})


def remote_id(client, run, ref):
    def recorded():
        return any(each["outputData"].get("taskId") for each in attempts(client.read(run), ref))

    eventually(recorded, f"the remote task of {ref}")
    return task(client.read(run), ref)["outputData"]["taskId"]


def test_a_delegation_is_resumed_by_its_task_id_and_not_sent_again(server, mock):
    client, before = server.client, mock.http("/before", Answer())
    agent = mock.agent("/agent", agent_task("working"))
    run = client.start(define(client, post("before", before.url), ask(agent)))
    assert remote_id(client, run, "ask") == "task-1"
    server.kill()

    answer = rpc_result(agent_task("completed", {"found": 7}))
    polls = mock.http("/agent", answer, contains='"tasks/get"')
    server.restart()
    assert client.ended(run)["output"]["artifacts"][0]["parts"][0]["data"] == {"found": 7}
    assert polls.called().json()["params"]["id"] == "task-1"
    assert (len(before.calls), len(agent.calls)) == (1, 1)


def test_a_send_that_was_cut_off_is_repeated_under_the_same_message_id(server, mock):
    agent = mock.agent("/agent", agent_task("completed", {"found": 7})).hold()
    run = server.client.start(define(server.client, ask(agent)))
    agent.called()
    server.restart()
    agent.release()
    server.client.ended(run)
    first, second = (call.json()["params"]["message"]["messageId"] for call in agent.calls)
    assert first == second


@pytest.mark.parametrize(
    ("on_doubt", "status", "calls"), [("repeat", "COMPLETED", 2), ("fail", "FAILED", 1)]
)
def test_a_call_that_was_cut_off_is_in_doubt(server, mock, on_doubt, status, calls):
    model = mock.model(openai("Hi")).hold()
    ask = {"id": "ask", "type": "llm_call", "prompt": "Go.", "retries": 0, "on_doubt": on_doubt}
    flow = {"model": "openai/gpt-4o-mini", "budget": {"usd": 1}, "steps": [ask]}
    put_flow(server.client, "ask", flow)
    run = server.client.start("ask")
    model.called()

    server.restart()
    model.release()

    server.client.ended(run, status)
    usage = server.client.api("GET", f"/workflow/{run}/usage")["tree"]
    assert (len(model.calls), usage["model_calls"], usage["calls_in_doubt"]) == (calls, calls, 1)
    assert usage["estimated_usd"] > 0


def test_of_two_served_agents_only_the_unfinished_one_asks_its_model_again(serve, mock):
    review = openai({"level": "minor", "concerns": []})
    security = mock.model(review, contains="the security side")
    budget = mock.model(review, contains="the budget side").hold()
    chair = mock.model(openai({"recommendation": "Yes."}), contains="You chair")
    server = serve(str(EXAMPLES / "proposal-review"))
    run = server.client.start("proposal_review", {"proposal": "Buy a llama."})
    server.client.reached(run, "security", "COMPLETED")
    remote = remote_id(server.client, run, "budget")
    budget.called()

    server.restart()
    budget.release()
    ended = server.client.ended(run)
    assert [each["outputData"]["taskId"] for each in attempts(ended, "budget")] == [remote]
    assert [len(route.calls) for route in (security, budget, chair)] == [1, 2, 1]


def kill_in_mid_wait(server, mock):
    """Gives the run, its wait's length and start, and the calls around it."""
    client = server.client
    for seconds in LONGER_AND_LONGER:
        before, after = (mock.http(f"/{it}/{seconds}", Answer()) for it in ("before", "after"))
        nap = step("WAIT", "nap", {"duration": f"{seconds}s"})
        run = client.start(
            define(client, post("before", before.url), nap, post("after", after.url))
        )
        [napping] = eventually(lambda run=run: attempts(client.read(run), "nap"), "the wait")
        server.kill()
        if time.time() * 1000 < napping["startTime"] + seconds * 1000:
            return run, seconds, napping["startTime"], (before, after)
        server.restart()
    pytest.fail("each wait had ended before the server was killed")


def test_a_timed_wait_keeps_its_deadline_and_what_follows_runs_once(server, mock):
    run, seconds, began, routes = kill_in_mid_wait(server, mock)
    server.restart()
    (napped,) = attempts(server.client.ended(run), "nap")
    assert napped["startTime"] == began <= napped["endTime"] - seconds * 1000
    assert [len(route.calls) for route in routes] == [1, 1]


def test_a_wait_that_fell_due_while_the_server_was_down_ends(server, mock):
    run, seconds, began, _ = kill_in_mid_wait(server, mock)
    eventually(lambda: time.time() > began / 1000 + seconds, "the wait to fall due")
    server.restart()
    assert task(server.client.ended(run), "nap")["startTime"] == began


def test_a_person_and_a_worker_can_still_answer_afterwards(server):
    client = server.client
    run = client.start(define(client, step("WAIT", "sign"), step("SIMPLE", "paint")))
    client.reached(run, "sign", "IN_PROGRESS")
    server.restart()
    client.api("POST", f"/tasks/{run}/sign/COMPLETED", {})
    server.restart()
    polled = client.take("paint")
    server.restart()
    client.finish(polled, {"colour": "red"})
    assert client.ended(run)["output"] == {"colour": "red"}
