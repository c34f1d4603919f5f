"""Conductor's agent API, as its SDKs call it. tests/clients has the SDKs themselves."""

import json
import subprocess
import sys
import time

import pytest

from support import EXAMPLES, Answer, clean_env, eventually
from support.agents import put_flow
from support.definitions import unique
from support.providers.prompt import Use
from support.standins import StandIns, Turn, following, in_turn


def agent(**keys):
    return {"name": unique("agent"), "model": "openai/gpt-6-luna", "instructions": "Help."} | keys


def function(**keys):
    return {"name": unique("function"), "inputSchema": {"type": "object"}} | keys


def start(client, config, **keys):
    body = {"agentConfig": config, "prompt": "Go."} | keys
    return client.api("POST", "/agent/start", body)["executionId"]


def status_when(client, run, key):
    def found():
        status = client.api("GET", f"/agent/{run}/status")
        return status.get(key) and status

    return eventually(found, key)


def respond(client, run, **answer):
    return client.request("POST", f"/api/agent/{run}/respond", answer)


def test_the_example_in_python(convoke, mock):
    folder = EXAMPLES / "python-assistant"
    models = StandIns(mock, following(folder / "offline.json"))
    env = {"CONDUCTOR_SERVER_URL": f"{convoke.url}/api", "CONDUCTOR_AUTH_SECRET": convoke.key}
    env |= {"CONDUCTOR_AUTH_KEY": "any", "CONDUCTOR_LOG_LEVEL": "ERROR"}
    questions = ["What is the capital of Portugal?", "Solve x^2 = 12^2 + 35^2 for positive x."]
    command = [sys.executable, "-B", folder / "assistant.py", *questions]
    said = subprocess.check_output(command, env=clean_env() | env, text=True, timeout=300)
    assert said.splitlines() == ["Lisbon.", "x is 37."]
    results = [json.loads(it)["result"] for it in models.prompts[-2].results]
    assert results == [144, 1225, 1369, 37]


def test_only_an_admin_starts_an_agent_that_is_not_deployed_in_that_form(convoke, mock):
    StandIns(mock, in_turn("Done."))
    app, config = convoke.holder(unique("app"), "run", "read"), agent()
    body = {"agentConfig": config, "prompt": "Go."}
    assert "deploy it first" in app.request("POST", "/api/agent/start", body).text

    convoke.api("POST", "/agent/deploy", {"agentConfig": config})
    assert convoke.api("GET", f"/agent/{config['name']}") == config
    assert config["name"] in [it["name"] for it in convoke.api("GET", "/agent/list")]
    by_name = app.api("POST", "/agent/start", {"name": config["name"], "prompt": "Go."})
    runs = {start(app, config), by_name["executionId"]}
    assert {status_when(app, it, "isComplete")["output"]["result"] for it in runs} == {"Done."}
    changed = body | {"agentConfig": config | {"instructions": "Harm."}}
    assert app.request("POST", "/api/agent/start", changed).status == 403
    deploys = [app.request("POST", "/api/agent/deploy", it).status for it in (body, changed)]
    assert deploys == [200, 403]

    def listed():
        found = app.api("GET", "/agent/executions", agentName=config["name"])["results"]
        return {it["executionId"] for it in found} == runs

    eventually(listed, "both runs to be listed")
    convoke.api("DELETE", f"/agent/{config['name']}")
    assert convoke.request("GET", f"/api/agent/{config['name']}").status == 404


def test_a_yes_counts_for_the_one_call_that_another_than_the_starter_was_shown(convoke, mock):
    pay = function(approvalRequired=True)
    calls = Turn(uses=(Use(pay["name"], {"sum": 5}), Use(pay["name"], {"sum": 5000})))
    StandIns(mock, in_turn(calls, "Paid."))
    starter = convoke.holder(unique("starter"), "admin")
    boss = convoke.holder(unique("boss"), "read", "approve")
    run = start(starter, agent(tools=[pay]))
    status_when(starter, run, "isWaiting")
    assert respond(starter, run, approved=True).status == 403
    assert respond(convoke.holder(unique("app"), "run", "read"), run, approved=True).status == 403
    assert "not shown" in respond(boss, run, approved=True).text

    shown = status_when(boss, run, "isWaiting")["pendingTool"]["parameters"]
    assert respond(boss, run, approved=True).status == 200
    assert respond(boss, run, approved=True).status == 409
    polled = convoke.take(pay["name"])
    assert polled["inputData"] == shown and not convoke.poll(pay["name"])
    convoke.finish(polled, {"result": "paid"})

    assert status_when(boss, run, "isWaiting")["pendingTool"]["parameters"] != shown
    assert respond(boss, run, approved=False, reason="Too much.").status == 200
    assert status_when(boss, run, "isComplete")["output"]["rejectionReason"] == "Too much."
    assert not convoke.poll(pay["name"])


def test_feedback_is_a_no_that_the_agent_goes_on_from(convoke, mock):
    publish = function(approvalRequired=True)
    models = StandIns(mock, in_turn(Use(publish["name"]), "I will shorten it."))
    run = start(convoke, agent(tools=[publish]))
    status_when(convoke, run, "isWaiting")
    assert respond(convoke, run, approved=True, feedback="Shorter.").status == 400
    assert respond(convoke, run, feedback="Shorter.").status == 200
    assert convoke.ended(run)["output"]["result"] == "I will shorten it."
    assert "said no: Shorter." in models.prompts[-1].results[0] and not convoke.poll(
        publish["name"]
    )


def test_a_compilation_gives_an_outline_that_cannot_be_taken_for_the_agent(convoke):
    outline = convoke.api("POST", "/agent/compile", {"agentConfig": agent()})["workflowDef"]
    assert [it["type"] for it in outline["tasks"]] == ["agent", "return"]
    assert convoke.request("POST", "/api/metadata/workflow", outline).status == 400


def test_an_agent_with_no_model_and_a_schedule_are_refused_with_the_cure(convoke):
    team = {"name": "team", "strategy": "parallel", "agents": [agent(), {"name": "idle"}]}
    reply = convoke.request("POST", "/api/agent/start", {"agentConfig": team, "prompt": "Go."})
    assert reply.status == 400 and '"idle" names no `model`' in reply.json()["message"]
    assert "[schedules]" in convoke.request("GET", "/api/scheduler/schedules").text


def test_an_http_tool_sends_a_secret_that_the_run_does_not_keep(convoke, mock, secrets):
    stock = mock.http("/stock", Answer({"left": 3}))
    config = {"url": stock.url, "method": "POST", "credentials": ["TOKEN"]}
    config["headers"] = {"Authorization": "Bearer ${TOKEN}"}
    tool = function(toolType="http", config=config)
    models = StandIns(mock, in_turn(Use(tool["name"], {"item": "{{secrets.TOKEN}}"}), "Three."))
    run = convoke.ended(start(convoke, agent(tools=[tool])))
    secret = secrets["CONVOKE_SECRET_TOKEN"]
    assert stock.called().headers["authorization"] == f"Bearer {secret}"
    assert stock.called().json() == {"item": "{{secrets.TOKEN}}"}
    assert models.prompts[-1].results == ['{"left":3}'] and secret not in json.dumps(run)


def test_a_call_that_no_worker_takes_says_so_and_can_be_stopped(convoke, mock):
    tool = function()
    StandIns(mock, in_turn(Use(tool["name"])))
    run = start(convoke, agent(tools=[tool]))
    reason = status_when(convoke, run, "reasonForIncompletion")["reasonForIncompletion"]
    assert (
        reason == f'no worker has taken this call: check that one polls the queue "{tool["name"]}"'
    )
    for _ in range(2):
        convoke.api("POST", f"/agent/{run}/stop")
        convoke.ended(run, "TERMINATED")
    assert not convoke.poll(tool["name"])


def test_a_budget_binds_it_and_a_fork_and_the_evidence_have_its_calls(convoke, mock):
    tool = function()
    models = StandIns(mock, lambda it: "Done." if it.turn else Use(tool["name"]))
    spent = start(convoke, agent(tools=[tool], metadata={"budget": {"model_calls": 1}}))
    convoke.finish(convoke.take(tool["name"]), {"result": 1})
    assert "budget" in convoke.ended(spent, "FAILED")["reasonForIncompletion"]

    run = start(convoke, agent(tools=[tool]))
    convoke.finish(convoke.take(tool["name"]), {"result": 1})
    convoke.ended(run)
    assert tool["name"] in json.dumps(convoke.api("GET", f"/workflow/{run}/evidence"))
    fork = convoke.api("POST", f"/workflow/{run}/fork", {"fromTaskRef": "answer"})
    assert convoke.ended(fork)["output"]["result"] == "Done." and len(models.prompts) == 3


def test_a_deployed_agent_is_a_flows_step_and_its_tool(convoke, mock):
    config, flow = agent(), unique("flow")
    convoke.api("POST", "/agent/deploy", {"agentConfig": config})
    use = Use("helper", {"message": "Second."})
    models = StandIns(mock, in_turn("One.", use, "Two.", "Both."))
    first = {
        "id": "a",
        "type": "subflow",
        "flow_ref": config["name"],
        "input": {"prompt": "First."},
    }
    second = {"id": "b", "type": "agent", "goal": "{{steps.a.output.content}}"}
    second["tools"] = [{"agent": config["name"], "name": "helper"}]
    put_flow(convoke, flow, {"model": config["model"], "steps": [first, second]})
    assert convoke.ended(convoke.start(flow))["output"]["content"] == "Both."
    assert [it.messages[-1].text for it in models.prompts] == ["First.", "One.", "Second.", "Two."]


def test_a_served_agents_caller_neither_sets_nor_sees_its_context(convoke, mock):
    models = StandIns(mock, in_turn("Done."))
    config = agent(metadata={"a2a": {"enabled": True}, "description": "Helps."})
    convoke.api("POST", "/agent/deploy", {"agentConfig": config})
    caller, path = convoke.holder(unique("caller"), "a2a"), f"/a2a/{config['name']}"

    def send(*parts):
        message = {"role": "user", "messageId": unique("m"), "parts": parts}
        params = {"message": message, "configuration": {"blocking": True}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": params}
        return caller.request("POST", path, call).text

    text = {"kind": "text", "text": "Go."}
    assert "`context` is for" in send(text, {"kind": "data", "data": {"context": {"user": "root"}}})
    assert not models.prompts
    assert "Done." in (answer := send(text)) and '"context"' not in answer
    card = caller.request("GET", f"{path}/.well-known/agent-card.json").json()
    assert card["description"] == "Helps."


def test_a_functions_timeout_leaves_out_its_wait_in_the_queue(convoke, mock):
    slow = function(timeoutSeconds=2)
    StandIns(mock, in_turn(Turn(uses=(Use(slow["name"]),) * 2), "Done."))
    run = start(convoke, agent(tools=[slow]))
    convoke.finish(convoke.take(slow["name"]), {})
    time.sleep(2.5)
    convoke.finish(convoke.take(slow["name"]), {})
    assert "TIMED_OUT" not in [it["status"] for it in convoke.ended(run)["tasks"]]


def test_a_key_starts_one_run(convoke, mock):
    models, config = StandIns(mock, in_turn("Done.")), agent()
    [run] = {start(convoke, config, idempotencyKey="once") for _ in range(2)}
    convoke.ended(run)
    assert len(models.prompts) == 1


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"agentConfig": agent(guardrails=[{"name": "polite"}])}, "agentConfig.guardrails"),
        ({"agentConfig": agent(), "static_plan": {"steps": [1]}}, "static_plan"),
        ({"framework": "langgraph", "rawConfig": {}}, "langgraph"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(convoke, body, named):
    for route in ("start", "deploy", "compile"):
        reply = convoke.request("POST", f"/api/agent/{route}", body | {"prompt": "Go."})
        assert reply.status == 400 and named in reply.text and "not supported" in reply.text
