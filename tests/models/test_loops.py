"""An agent's conversation, on every model and from one to another."""

import pytest

from support.agents import put_flow
from support.definitions import unique
from support.models import (
    EVERY,
    NEWEST,
    NOVA,
    ONE_OF_EACH,
    agent,
    llm_call,
    output_of,
    square,
    squaring,
    start_steps,
)
from support.providers.prompt import Use
from support.standins import BUSY, StandIns, Turn, in_turn


@pytest.mark.parametrize("model", EVERY)
def test_results_and_thinking_go_back_and_every_token_is_counted(client, mock, model):
    both = Turn("First these.", (square(12), square(13)))
    models = StandIns(mock, in_turn(both, Use("unknown"), "Done."))

    run = start_steps(client, agent(model, system_prompt="Be exact."))

    assert client.ended(run)["output"]["content"] == "Done."
    last = models.prompts[-1]
    assert all(it in said for it, said in zip(("144", "169", "unknown"), last.results, strict=True))
    assert [it.value for it in last.system] == ["Be exact."]
    if last.thinks and (last.wire != "chat" or last.provider == "deepseek"):
        assert len(last.of("thinking")) == 2
    usage = client.api("GET", f"/workflow/{run}/usage")["tree"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (
        sum(it.input for it in models.bills),
        sum(it.output for it in models.bills),
    )


def test_each_provider_goes_on_from_the_turns_of_all_the_others(client, mock):
    ring = [*ONE_OF_EACH, "openai/gpt-4.1-mini", "anthropic/claude-haiku-4-5", NOVA]
    turns = 2 * len(ring)

    def in_rotation(prompt):
        if prompt.name != ring[prompt.turn % len(ring)]:
            return BUSY
        return Turn("Next.", (square(prompt.turn),)) if prompt.turn < turns else "Done."

    models = StandIns(mock, in_rotation)

    output = output_of(client, agent(ring, effort="high", max_iterations=turns + 1))

    assert output["content"] == "Done."
    assert [it.name for it in models.prompts] == [*ring, *ring, ring[0]]
    results = models.prompts[-1].results
    assert len(results) == turns and all(str(at * at) in it for at, it in enumerate(results))


@pytest.mark.parametrize("second", [*NEWEST, "mistral/mistral-small-latest"])
def test_call_ids_that_repeat_or_that_only_one_provider_takes_are_made_fit(client, mock, second):
    ids = ["call_0", "call_0", "functions.power:0", "x" * 90]
    uses = tuple(Use("power", {"a": at + 11, "b": 2}, id) for at, id in enumerate(ids))

    def model(prompt):
        if prompt.turn < 2:
            return Turn(uses=uses)
        return "Done." if prompt.name == second else BUSY

    models = StandIns(mock, model)
    output_of(client, agent(["ollama/qwen3", second]))

    squares = ["121", "144", "169", "196"] * 2
    assert all(it in said for it, said in zip(squares, models.prompts[-1].results, strict=True))


@pytest.mark.parametrize("second", [*NEWEST, "deepseek/deepseek-flash"])
@pytest.mark.parametrize("first", NEWEST)
def test_another_agent_with_other_tools_takes_the_conversation_over(client, mock, first, second):
    models = StandIns(mock, squaring)
    taking_over = {"messages": "{{steps.work.output.messages}}", "system_prompt": "You check."}

    output_of(client, agent(first), agent(second, "square_root", id="check", **taking_over))

    assert models.prompts[-1].name == second and "144" in models.prompts[-1].text


AWKWARD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "anyOf": [
        {"type": "object", "properties": {"ids": {"type": "array"}}, "required": ["ids"]},
        {
            "type": "object",
            "properties": {"pair": {"type": "array", "items": [{"type": "number"}] * 2}},
            "required": ["pair"],
        },
    ],
}


@pytest.mark.parametrize("model", [*NEWEST, "openai/gpt-4.1-mini"])
def test_any_schema_can_be_offered_and_still_binds_the_arguments(client, mock, model):
    models = StandIns(mock, in_turn(Use("find"), Use("find", {"ids": [7]}), Use("ping"), "Done."))
    find = {"name": "find", "input_schema": AWKWARD, "jq": ".ids[0] * 6"}

    output = output_of(client, agent(model, find, {"name": "ping", "jq": '""'}))

    assert output["tools_called"] == ["find", "ping"]
    assert "42" in models.prompts[-1].results[1]
    assert all(it in str(models.prompts[0].tools[0].schema) for it in ("ids", "pair"))


@pytest.mark.parametrize("model", NEWEST)
def test_an_agent_is_a_tool_of_an_agent_on_another_model(client, mock, model):
    put_flow(client, child := unique("child"), {"steps": [llm_call(NEWEST[0])]})
    ask = Use("ask", {"message": "Well?"})
    StandIns(mock, lambda it: (it.results or [ask])[0] if it.tools else "From the child.")

    output = output_of(client, agent(model, {"agent": child, "name": "ask"}))

    assert output["content"] == "From the child."
