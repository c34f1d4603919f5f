"""Answers that must fit a schema, and replies that are no answer."""

import json

import pytest

from support.models import EVERY, NEWEST, agent, llm_call, output_of, square, start_steps
from support.standins import StandIns, Turn, in_turn

# No provider takes it as a strict schema.
SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer", "minimum": 1}, "notes": {"type": "array"}},
    "required": ["score"],
}
FITS, BREAKS = json.dumps({"score": 8}), json.dumps({"score": 0})
WIRES = [*NEWEST, "mistral/mistral-small-latest", "deepseek/deepseek-flash"]


@pytest.mark.parametrize("model", EVERY)
def test_an_answer_that_fits_needs_no_further_call(client, mock, model):
    models = StandIns(mock, in_turn(FITS, square(12), FITS))

    first = llm_call(model, id="first", output_schema=SCHEMA)
    output = output_of(client, first, agent(model, output_schema=SCHEMA))

    assert (output["content"], len(models.prompts)) == ({"score": 8}, 3)
    assert all("score" in json.dumps(it.body) for it in models.prompts)


@pytest.mark.parametrize("model", WIRES)
def test_an_agent_is_shown_how_its_answer_breaks_the_schema(client, mock, model):
    models = StandIns(mock, in_turn(square(12), "Eight.", BREAKS, FITS))

    assert output_of(client, agent(model, output_schema=SCHEMA))["content"] == {"score": 8}
    assert "minimum" in models.prompts[-1].messages[-1].text


@pytest.mark.parametrize("model", WIRES)
@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_agent_that_says_nothing_is_asked_again(client, mock, model, empty):
    models = StandIns(mock, in_turn(square(12), empty, "Done."))

    output = output_of(client, agent(model))

    assert (output["content"], output["tools_called"]) == ("Done.", ["power"])
    assert models.prompts[2].text != models.prompts[1].text


@pytest.mark.parametrize("model", NEWEST)
@pytest.mark.parametrize(
    ("reply", "keys", "calls", "reason"),
    [
        ("", {}, 3, "empty"),
        (BREAKS, {"output_schema": SCHEMA}, 3, "minimum"),
        ("word " * 200, {"max_tokens": 100}, 1, "cut off"),
        (Turn("Hi.", thinking_tokens=500), {"max_tokens": 100}, 1, "cut off"),
        (Turn("I cannot help.", declines=True), {}, 1, "refus"),
    ],
    ids=["empty", "off schema", "cut off", "all thinking", "declined"],
)
def test_what_is_no_answer_fails_the_step_and_is_paid_for(
    client, mock, model, reply, keys, calls, reason
):
    models = StandIns(mock, in_turn(reply))

    for make, expected in ((agent, calls), (llm_call, 1)):
        models.bills.clear()
        run = client.ended(start_steps(client, make(model, **keys)), "FAILED")

        assert reason in run["reasonForIncompletion"] and len(models.bills) == expected
        usage = client.api("GET", f"/workflow/{run['workflowId']}/usage")["tree"]
        assert usage["output_tokens"] == sum(it.output for it in models.bills)


def test_a_local_models_thinking_is_not_its_json(client, mock):
    StandIns(mock, in_turn(f"<think>Not {BREAKS}.</think>\n{FITS}"))
    output = output_of(client, llm_call("ollama/qwen3", output_schema=SCHEMA))
    assert output["content"] == {"score": 8}
