"""Where a model is asked: `[providers.NAME]`, the proxy, `doctor` and the test of hosted models."""

import subprocess
import sys

import pytest

from support import ROOT, Answer, Mock, binary, clean_env
from support.agents import put_flow
from support.commands import as_json
from support.models import GPT, ONE_OF_EACH, agent, failure_of, llm_call, output_of, squaring
from support.providers.hosts import HOSTS
from support.providers.prompt import Use
from support.standins import StandIns, in_turn, standins_env


@pytest.fixture
def configured(serve, mock, tmp_path):
    def start(config, **env):
        (file := tmp_path / "convoke.toml").write_text(config)
        return serve(env=standins_env(mock) | {"CONVOKE_CONFIG": str(file)} | env).client

    return start


@pytest.mark.parametrize(
    ("wire", "host", "model"),
    [
        ("chat", "openai", "gpt-4.1"),
        ("responses", "openai", "gpt-6-luna"),
        ("anthropic", "anthropic", "claude-sonnet-5-5"),
        ("converse", "bedrock", "us.anthropic.claude-sonnet-5-5"),
    ],
)
def test_a_provider_of_ones_own_on_each_wire(configured, mock, wire, host, model):
    models, url = StandIns(mock, squaring), f"{mock.url}/{host}{HOSTS[host].base}"
    config = f'providers.own = {{ wire = "{wire}", url = "{url}", secret = "OWN_KEY" }}'
    client = configured(config, OWN_KEY=HOSTS[host].key, **{HOSTS[host].key_variable: "another"})

    assert output_of(client, agent(f"own/{model}", temperature=0.2))["content"] == "Done."
    assert [it.wire for it in models.prompts] == [wire] * 2


def test_a_table_of_a_built_in_name_changes_only_what_it_gives(client, configured, mock):
    models = StandIns(mock, squaring)
    changed = configured('providers.openai.wire = "responses"')

    for each in (client, changed):
        output_of(each, agent("openai/gpt-4.1"))

    assert [it.wire for it in models.prompts] == ["chat", "chat", "responses", "responses"]
    assert models.prompts[-1].body["store"] is False


def test_a_model_on_this_machine_is_asked_past_the_proxy(configured, mock):
    StandIns(mock, in_turn("Direct."))
    with Mock() as proxy:
        StandIns(proxy, in_turn("Proxied."))
        client = configured("", HTTP_PROXY=proxy.url)
        assert output_of(client, llm_call(GPT))["content"] == "Direct."


def test_a_model_elsewhere_is_asked_through_the_proxy(configured, mock):
    # This name never resolves, so only the proxy can have answered.
    StandIns(mock, in_turn("Proxied."))
    client = configured('[providers.openai]\nurl = "http://models.invalid/v1"', HTTP_PROXY=mock.url)
    assert output_of(client, llm_call(GPT))["content"] == "Proxied."


def test_doctor_fails_a_model_that_refuses_tools_only_if_a_step_gives_it_some(configured, mock):
    refusal = Answer({"error": {"message": "This model does not support tools"}}, 400)
    StandIns(mock, lambda prompt: refusal if prompt.tools else "OK")
    client, lone = configured(""), "ollama/qwen3:32b"
    put_flow(client, "both", {"steps": [llm_call(lone, id="lone"), agent(GPT)]})

    findings = client.api("POST", "/doctor", {"callModels": True})

    found = {it["check"]: it["health"] for it in findings}
    assert (found[f"model {lone}"], found[f"model {GPT}"]) == ("warning", "failed")


def test_an_error_with_the_status_200_is_an_error(client, mock):
    StandIns(mock, in_turn(Answer({"error": {"code": 502, "message": "Upstream is down"}})))
    assert "Upstream is down" in failure_of(client, llm_call("openrouter/openai/gpt-6.2-sol"))


def test_doctor_offers_each_model_a_tool(configured, mock):
    models, client = StandIns(mock, in_turn("OK")), configured("")
    put_flow(client, "all", {"steps": [agent(ONE_OF_EACH)]})

    found = {it["check"]: it["health"] for it in as_json(client, "doctor")}

    assert all(found[f"model {it}"] != "failed" for it in ONE_OF_EACH)
    assert sorted(it.name for it in models.prompts if it.tools) == sorted(ONE_OF_EACH)


def hosted(env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/hosted"]
    env = clean_env() | env | {"CONVOKE_BIN": str(binary()), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)


def able(prompt):
    if prompt.files:
        return "Red."
    if not prompt.results:
        return Use("look_up", {"locker": "A"})
    if len(prompt.results) == 1:
        return Use("look_up", {"locker": "Q"})
    return '{"code": 7319}'


def test_the_test_of_hosted_models_tries_each_provider_that_has_a_key(mock):
    models = StandIns(mock, able)
    env = {name: it for name, it in standins_env(mock).items() if name != "XAI_API_KEY"}

    done = hosted(env)

    assert done.returncode == 0, done.stdout
    assert {it.provider for it in models.prompts} == HOSTS.keys() - {"grok"}
    assert "tried: openai/" in done.stdout and "XAI_API_KEY" in done.stdout


def test_the_test_of_hosted_models_fails_without_a_key():
    done = hosted({})
    assert done.returncode != 0 and "OPENAI_API_KEY" in done.stdout + done.stderr
