"""The proposal review: two served workflows as agents, and a model that combines their findings."""

import socket

import pytest

from support import Answer, attempts, eventually, task
from support.definitions import unique
from support.review import ADVICE, FINDINGS, PROMPTS, PROPOSAL, Review, reviewer_runs


@pytest.fixture
def review(convoke, mock):
    return Review(convoke, mock)


def test_both_agents_work_at_once_and_the_job_combines_their_findings(convoke, review):
    held = [review.models[name].hold() for name in FINDINGS]
    urls = {f"{name}Url": f"{convoke.url}/a2a/{name}_reviewer" for name in FINDINGS}
    run_id = review.start(**urls)

    # Neither model answers until both have been asked.
    for model in held:
        assert PROPOSAL in model.called().text
    for model in held:
        model.release()

    run = convoke.ended(run_id)
    assert run["output"] == ADVICE | FINDINGS
    assert review.calls() == {"security": 1, "budget": 1, "advice": 1}
    asked = review.models["advice"].called()
    assert all(finding["concerns"][0] in asked.text for finding in FINDINGS.values())
    assert asked.headers["authorization"] == "Bearer mock-openai-key"
    assert [convoke.ended(each)["output"] for each in reviewer_runs(run)] == [*FINDINGS.values()]


def test_the_same_review_id_reuses_both_agents_runs_and_another_does_not(convoke, review):
    first = convoke.ended(review.start())
    again = convoke.ended(review.start())

    assert again["workflowId"] != first["workflowId"]
    assert reviewer_runs(again) == reviewer_runs(first)
    assert again["output"] == first["output"]
    assert review.calls() == {"security": 1, "budget": 1, "advice": 2}

    other = convoke.ended(review.start(reviewId=unique("other")))
    assert set(reviewer_runs(other)).isdisjoint(reviewer_runs(first))


def test_when_one_agent_fails_the_others_finding_is_kept(convoke, mock, review):
    refusal = Answer({"error": {"message": "the ledger is closed"}}, 400)
    mock.model(refusal, contains=PROMPTS["budget"])
    review.models["security"].hold()
    run_id = review.start()

    eventually(lambda: attempts(convoke.read(run_id), "budget")[1:], "the one retry")
    convoke.reached(run_id, "budget", "FAILED")
    review.models["security"].release()

    kept = convoke.reached(run_id, "security", "COMPLETED")
    assert kept["outputData"]["artifacts"][0]["parts"][0]["data"] == FINDINGS["security"]
    run = convoke.ended(run_id, "FAILED")
    assert "the ledger is closed" in task(run, "budget")["reasonForIncompletion"]
    assert review.models["advice"].calls == []


@pytest.mark.parametrize("absent", ["no such workflow", "connection refused"])
def test_an_agent_that_is_not_there_ends_the_job_before_any_model_call(convoke, review, absent):
    # A port that is bound but not listened on refuses connections.
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        closed = f"http://127.0.0.1:{holder.getsockname()[1]}"
        url = f"{convoke.url if absent == 'no such workflow' else closed}/a2a/nobody"
        run = convoke.ended(review.start(securityUrl=url), "FAILED")

    assert run["output"] == {"error": "remote_agent_unreachable", "url": url}
    assert review.calls() == {"security": 0, "budget": 0, "advice": 0}


def test_an_agents_card_leads_back_to_it(convoke, review):
    card = convoke.request("GET", "/a2a/budget_reviewer/.well-known/agent-card.json").json()

    assert (card["name"], card["url"]) == ("budget_reviewer", f"{convoke.url}/a2a/budget_reviewer")


def test_an_a2a_0_3_call_is_answered_and_its_repeat_gets_the_same_task(convoke, review):
    parts = [{"kind": "text", "text": PROPOSAL}]
    message = {"kind": "message", "role": "user", "messageId": unique("message"), "parts": parts}

    sent = convoke.rpc("budget_reviewer", "message/send", {"message": message})
    convoke.ended(sent["id"])
    again = convoke.rpc("budget_reviewer", "message/send", {"message": message})

    assert again == convoke.rpc("budget_reviewer", "tasks/get", {"id": sent["id"]})
    assert again["status"]["state"] == "completed"
    assert again["artifacts"][0]["parts"] == [{"kind": "data", "data": FINDINGS["budget"]}]
    assert review.calls()["budget"] == 1


def test_an_a2a_1_0_call_is_answered_and_its_repeat_gets_the_same_task(convoke, review):
    message = {"role": "ROLE_USER", "messageId": unique("message"), "parts": [{"text": PROPOSAL}]}

    sent = convoke.rpc("budget_reviewer", "SendMessage", {"message": message}, "1.0")["task"]
    convoke.ended(sent["id"])
    again = convoke.rpc("budget_reviewer", "SendMessage", {"message": message}, "1.0")["task"]

    assert again == convoke.rpc("budget_reviewer", "GetTask", {"id": sent["id"]}, "1.0")
    assert again["status"]["state"] == "TASK_STATE_COMPLETED"
    assert again["artifacts"][0]["parts"][0]["data"] == FINDINGS["budget"]
    assert review.calls()["budget"] == 1
