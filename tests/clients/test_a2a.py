"""Both generations of the official A2A SDK, as Convoke's clients and as agents that it calls."""

import json
import os
import uuid

import pytest

from support import Client, attempts, eventually, task
from support.definitions import define, step

SERVED = {"metadata": {"a2a.enabled": True}}
HEARD = {"heard": "${workflow.input._a2a_text}"}
NO_RETRY = {"taskDefinition": {"retryCount": 0}}


@pytest.fixture(scope="module", params=["v03", "v1"])
def generation(request):
    return request.param


@pytest.fixture(scope="module")
def python(generation):
    variable = f"CONVOKE_A2A_{generation.upper()}_PYTHON"
    assert variable in os.environ, f"{variable} is not set: use tests/run.sh"
    return os.environ[variable]


@pytest.fixture(scope="module")
def agent(spawn, python, generation):
    """The URL of an agent on the SDK."""
    return spawn(python, f"a2a_peers/agent_{generation}.py").stdout.readline().strip()


@pytest.fixture(scope="module")
def send(spawn, python, generation, convoke):
    """`send(workflow, text, ...)` has the SDK's client call a served workflow."""
    client = spawn(python, f"a2a_peers/client_{generation}.py")

    def exchange(name, text, **options):
        request = {"url": f"{convoke.url}/a2a/{name}", "text": text, "key": convoke.key, **options}
        print(json.dumps(request), file=client.stdin, flush=True)
        return json.loads(client.stdout.readline())

    return exchange


@pytest.mark.parametrize("poll", [False, True], ids=["blocking", "polling"])
def test_the_client_gets_a_served_workflows_output(convoke, send, poll):
    shout = step("JSON_JQ_TRANSFORM", "shout", HEARD | {"queryExpression": '.heard + "!"'})
    name = define(convoke, shout, output={"loud": "${shout.output.result}"}, **SERVED)
    answer = send(name, "héllo", poll=poll)
    assert (answer["state"], answer["data"]) == ("completed", [{"loud": "héllo!"}])
    assert convoke.read(answer["id"])["workflowName"] == name


def test_the_client_is_told_why_a_workflow_failed(convoke, send):
    end = step("TERMINATE", "end", {"terminationStatus": "FAILED", "terminationReason": "no stock"})
    answer = send(define(convoke, end, **SERVED), "hi")
    assert answer["state"] == "failed"
    assert "no stock" in answer["said"]


def test_the_client_answers_a_human_task(convoke, send):
    name = define(convoke, step("HUMAN", "ask"), output={"got": "${ask.output}"}, **SERVED)
    asked = send(name, "hi")
    assert asked["state"] == "input-required"
    answer = send(name, "go ahead", task_id=asked["id"])
    assert (answer["id"], answer["state"]) == (asked["id"], "completed")
    assert "go ahead" in answer["data"][0]["got"].values()


def test_the_client_cancels_a_run(convoke, send):
    answer = send(define(convoke, step("SIMPLE", "never"), **SERVED), "hi", poll=True, cancel=True)
    assert answer["state"] == "canceled"
    convoke.ended(answer["id"], "TERMINATED")


def test_the_clients_repeated_message_gets_the_same_task(convoke, send):
    name, once = define(convoke, step("NOOP", "rest"), output=HEARD, **SERVED), str(uuid.uuid4())
    first = send(name, "first", message_id=once)
    assert first["data"] == [{"heard": "first"}]
    assert send(name, "second", message_id=once) == first


def test_the_client_is_refused_without_the_key(convoke, send):
    name = define(convoke, step("NOOP", "rest"), **SERVED)
    assert "401" in send(name, "hi", key=None)["error"]


def ask(ref, agent, text, **inputs):
    inputs = {"agentUrl": agent, "text": text, "pollIntervalSeconds": 1, **inputs}
    return step("AGENT", ref, inputs, **NO_RETRY)


def test_the_agents_card_is_read(convoke, agent, generation):
    name = define(convoke, step("GET_AGENT_CARD", "card", {"agentUrl": agent}))
    card = convoke.ended(convoke.start(name))["output"]["agentCard"]
    assert card["name"] == f"peer-{generation}"


@pytest.mark.parametrize("text", ["hello", "slow"])
def test_the_agents_text_and_data_are_the_tasks_output(convoke, agent, text):
    output = convoke.ended(convoke.start(define(convoke, ask("ask", agent, text))))["output"]
    assert (output["state"], output["text"]) == ("completed", f"echo: {text}")
    assert output["artifacts"][0]["parts"][1]["data"] == {"echo": text, "length": len(text)}


def test_the_agents_failure_fails_the_run_with_its_words(convoke, agent):
    run = convoke.ended(convoke.start(define(convoke, ask("ask", agent, "fail"))), "FAILED")
    assert "failed on purpose" in run["reasonForIncompletion"]


def test_the_agents_question_is_answered_by_a_second_task(convoke, agent):
    ids = {"taskId": "${ask.output.taskId}", "contextId": "${ask.output.contextId}"}
    name = define(convoke, ask("ask", agent, "input-required"), ask("tell", agent, "blue", **ids))
    run = convoke.ended(convoke.start(name))
    asked, told = (task(run, ref)["outputData"] for ref in ("ask", "tell"))
    assert (asked["state"], asked["text"]) == ("input-required", "more input, please")
    assert (told["taskId"], told["text"]) == (asked["taskId"], "echo: blue")


def test_the_agent_may_answer_with_a_bare_message(convoke, agent):
    run = convoke.ended(convoke.start(define(convoke, ask("ask", agent, "message-only"))))
    assert (run["output"]["state"], run["output"]["text"]) == ("message", "echo: message-only")


def test_terminating_the_run_cancels_the_agents_task(convoke, agent, generation):
    def remote_id():
        return "".join(
            it["outputData"].get("taskId", "") for it in attempts(convoke.read(run), "a")
        )

    run = convoke.start(define(convoke, ask("a", agent, "endless")))
    remote = eventually(remote_id, "the remote task")
    convoke.api("DELETE", f"/workflow/{run}")

    method, version = {"v03": ("tasks/get", "0.3"), "v1": ("GetTask", "1.0")}[generation]
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"id": remote}}

    def state():
        reply = Client(agent).request("POST", "/", call, {"A2A-Version": version})
        return reply.json()["result"]["status"]["state"].lower()

    eventually(lambda: state().endswith("canceled"), "the agent's task to be canceled")
