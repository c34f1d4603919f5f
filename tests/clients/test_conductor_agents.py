"""The agents of Conductor's Python and JavaScript SDKs, with only the URL changed."""

import json
import os
import re
import sys

import pytest

from support import Answer, Server
from support.providers.prompt import Use
from support.standins import StandIns

PROGRAMS = {"python": (sys.executable, "conductor_agents.py"), "js": ("node", "js/conductor.js")}
# By agent, the calls that its model makes, one a turn.
CALLS = {
    "forecaster": [Use("weather", {"city": "Lisbon"}), Use("weather", {"city": "Porto"})],
    "planner": [Use("forecaster", {"request": "Lisbon?"})],
    "cashier": [Use("pay", {"amount": 500})],
    "desk": [Use("transfer_to_geographer")],
    "geographer": [Use("population", {"city": "Lisbon"})],
}
FORECAST = 'forecaster: {"celsius":21} {"celsius":21}'

both = pytest.mark.parametrize("sdk", PROGRAMS, indirect=True)
python = pytest.mark.parametrize("sdk", ["python"], indirect=True)


def speaker(prompt):
    return re.match(r"You are (\w+)", prompt.text)[1]


def model(prompt):
    calls = CALLS.get(speaker(prompt), [])[prompt.turn :]
    if prompt.format:
        return '{"city": "Lisbon", "celsius": 21}'
    return calls[0] if calls else f"{speaker(prompt)}: {' '.join(prompt.results)}".strip()


class Program:
    def __init__(self, process):
        self.process = process

    def begin(self, scene):
        print(scene, file=self.process.stdin, flush=True)

    def outcome(self):
        """The SDKs log to standard output too."""
        return json.loads(next(it for it in self.process.stdout if re.match(r'\{"|\[[\[{]|"', it)))

    def play(self, scene):
        self.begin(scene)
        return self.outcome()


@pytest.fixture(scope="module")
def own_server(shared_mock, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("agents"), shared_mock.model_env)
    try:
        server.restart()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="module")
def sdk(request, spawn, own_server, shared_mock):
    env = {"CONDUCTOR_SERVER_URL": f"{own_server.url}/api", "MOCK_URL": shared_mock.url}
    env["CONVOKE_A2A_JS"] = os.environ["CONVOKE_A2A_JS"]
    process = spawn(*PROGRAMS[request.param], env=env)
    yield Program(process)
    # Both SDKs poll the same queues.
    process.communicate(timeout=60)


@pytest.fixture
def models(mock):
    return StandIns(mock, model)


@pytest.fixture
def functions(mock):
    return {it: mock.http(f"/{it}", Answer()) for it in ("weather", "pay", "population", "asked")}


def given(route, key):
    return [call.json()[key] for call in route.calls]


@both
def test_a_function_is_a_tool(sdk, models, functions, own_server):
    result = sdk.play("function")
    assert (result["status"], result["output"]["result"]) == ("COMPLETED", FORECAST)
    assert given(functions["weather"], "city") == ["Lisbon", "Porto"]
    assert own_server.client.api("GET", f"/workflow/{result['id']}/usage")["tree"]["usd"] > 0


@both
def test_an_agent_is_a_tool(sdk, models, functions):
    assert sdk.play("subagent")["output"]["result"] == f"planner: {FORECAST}"
    assert [speaker(it) for it in models.prompts] == ["planner", *["forecaster"] * 3, "planner"]
    assert len(functions["weather"].calls) == 2


@both
def test_a_function_waits_for_its_approval(sdk, models, functions):
    functions["asked"].hold()
    sdk.begin("approval")
    functions["asked"].called()
    assert functions["pay"].calls == []
    functions["asked"].release()
    result = sdk.outcome()
    assert result["asked"] == [["pay", {"amount": 500}]]
    assert "paid" in result["output"]["result"] and given(functions["pay"], "amount") == [500]


@pytest.mark.parametrize("sdk", ["js"], indirect=True)
def test_a_plain_workflow_has_a_worker(sdk):
    assert sdk.play("workflow") == {"status": "COMPLETED", "output": {"result": "Hello, Ada"}}


@python
def test_a_function_that_is_not_approved_is_never_called(sdk, models, functions):
    output = sdk.play("refusal")["output"]
    assert output == {"result": None, "finishReason": "rejected", "rejectionReason": "Too much."}
    assert functions["pay"].calls == []


@python
def test_a_result_has_the_calls_and_the_tokens_and_functions_share_a_state(sdk, models, functions):
    result = sdk.play("function")
    assert [(it["name"], it["args"]["city"]) for it in result["calls"]] == [
        ("weather", "Lisbon"),
        ("weather", "Porto"),
    ]
    assert result["tokens"] == sum(it.input + it.output for it in models.bills)
    assert given(functions["weather"], "before") == [None, "Lisbon"]


@python
def test_an_answer_is_typed(sdk, models):
    assert sdk.play("typed")["output"]["result"] == {"city": "Lisbon", "celsius": 21}
    assert models.prompts[0].format["schema"]["required"] == ["city", "celsius"]


@python
def test_a_stream_has_each_call_and_then_the_answer(sdk, models, functions):
    *events, (last, _, output) = (it for it in sdk.play("stream") if it[0] != "thinking")
    assert events == [
        ["tool_call", "weather", {"city": "Lisbon"}],
        ["tool_result", "weather", {"celsius": 21}],
        ["tool_call", "weather", {"city": "Porto"}],
        ["tool_result", "weather", {"celsius": 21}],
    ]
    assert (last, output["result"]) == ("done", FORECAST)


@python
def test_a_session_remembers_its_own_turns_once(sdk, models):
    assert [it["status"] for it in sdk.play("session")] == ["COMPLETED"] * 3
    heard = [[message.text for message in it.messages] for it in models.prompts]
    assert heard == [["I am Ada."], ["I am Bo."], ["I am Ada.", "host:", "Who am I?"]]


@python
def test_agents_run_in_sequence_and_in_parallel(sdk, models):
    assert sdk.play("pipeline")["output"]["result"] == "[kind]: kind:\n\n[harsh]: harsh:"
    first, *critics = models.prompts
    assert speaker(first) == "writer" and sorted(map(speaker, critics)) == ["harsh", "kind"]
    assert all("Write." in it.text and "writer:" in it.text for it in critics)


@python
def test_an_agent_of_the_openai_agents_sdk_hands_off_to_one_with_a_function(sdk, models, functions):
    assert "545000" in sdk.play("openai")["output"]["result"]
    assert [speaker(it) for it in models.prompts] == ["desk", "geographer", "geographer"]
    assert given(functions["population"], "city") == ["Lisbon"]


@python
def test_what_is_not_supported_is_refused_by_name(sdk, models):
    assert "agentConfig.strategy: is not supported by Convoke" in sdk.play("unsupported")
    assert not models.prompts


@both
def test_kill_9_repeats_no_finished_model_call_or_function(sdk, models, mock, own_server):
    first = mock.http("/weather", Answer(), contains='"Lisbon"')
    second = mock.http("/weather", Answer(), contains='"Porto"').hold()
    sdk.begin("subagent")
    second.called()
    own_server.restart()
    second.release()
    assert sdk.outcome()["output"]["result"] == f"planner: {FORECAST}"
    assert (len(first.calls), len(second.calls), len(models.prompts)) == (1, 1, 5)
