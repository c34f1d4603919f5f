"""One definition's settings work on every model."""

import json
import subprocess

import pytest

from support import binary, clean_env
from support.definitions import define, step
from support.models import CLAUDE, EVERY, GPT, NEWEST, agent, llm_call, output_of, squaring
from support.standins import StandIns, Turn, in_turn

THINKING = {"thinkingTokenLimit": 2000}
TAKES_TEMPERATURE = ("gpt-4.1", "claude-sonnet-4-6", "haiku-4-5", "nova", "mistral", "qwen")


def chat(client, model, **inputs):
    provider, _, name = model.partition("/")
    given = {"llmProvider": provider, "model": name, "messages": [{"message": "Hello"}]} | inputs
    run = client.start(define(client, step("LLM_CHAT_COMPLETE", "chat", given, retryCount=0)))
    return client.ended(run)["tasks"][0]["outputData"]


@pytest.mark.parametrize("model", EVERY)
def test_temperature_and_each_effort(client, mock, model):
    models = StandIns(mock, squaring)
    efforts = [{}, *({"effort": it} for it in ("none", "low", "medium", "high"))]

    steps = [agent(model, id=f"s{at}", temperature=0.2, **it) for at, it in enumerate(efforts)]
    output_of(client, *steps)

    unset, none, _, _, high = list(models.prompts)[::2]
    if any(it in model for it in TAKES_TEMPERATURE):
        assert unset.sampling == {"temperature": 0.2}
    family = none.family
    if "none" in (family.efforts or "") or "disabled" in family.thinking_types:
        assert not none.thinks
    elif family.efforts:
        assert not none.thinks or none.effort in ("minimal", "low")
    if family.efforts or family.thinking_types:
        assert high.thinks and high.effort in ("high", None)


@pytest.mark.parametrize("model", [it for it in EVERY if "claude" in it])
@pytest.mark.parametrize("more", [{}, THINKING, THINKING | {"maxTokens": 500}])
def test_conductors_sampling_and_thinking_on_claude(client, mock, model, more):
    models = StandIns(mock, in_turn("Hi."))
    assert chat(client, model, temperature=0.2, topP=0.9, **more)["result"] == "Hi."
    assert models.prompts[0].thinks or more != THINKING


@pytest.mark.parametrize("model", EVERY)
def test_conductors_json_output_stop_words_and_output_limit(client, mock, model):
    models = StandIns(mock, in_turn('{"fine": true}'))
    output = chat(client, model, jsonOutput=True, maxTokens=700, stopWords=["END"], topP=0.9)
    assert (output["result"], models.prompts[0].limit) == ({"fine": True}, 700)


@pytest.mark.parametrize("model", NEWEST)
def test_the_usual_output_limit_leaves_room_for_thinking(client, mock, model):
    StandIns(mock, in_turn(Turn("word " * 3000, thinking_tokens=10_000)))
    assert len(output_of(client, llm_call(model))["content"].split()) == 3000


@pytest.mark.parametrize(
    ("model", "keys", "warning"),
    [
        (CLAUDE, {"temperature": 0.2}, "temperature"),
        (GPT, {"temperature": 0.2}, "temperature"),
        ("openai/gpt-4o-mini", {}, "2027-01-14"),
        ("anthropic/claude-sonnet-4-6", {"temperature": 0.2}, None),
        (GPT, {"effort": "high"}, None),
    ],
)
def test_validate_warns_of_a_setting_that_cannot_apply_or_a_model_that_ends(
    tmp_path, model, keys, warning
):
    (flow := tmp_path / "flow.yaml").write_text(json.dumps({"steps": [llm_call(model, **keys)]}))
    done = subprocess.run(
        [binary(), "validate", flow], env=clean_env(), capture_output=True, text=True, check=True
    )
    assert ("warning" in done.stderr) == bool(warning) and (warning or "") in done.stderr
