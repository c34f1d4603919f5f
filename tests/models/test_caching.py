"""What an agent's loop costs, by stand-ins that bill by the prefix that they have seen."""

import pytest

from support.models import (
    BEDROCK,
    CLAUDE,
    GPT,
    Reader,
    agent,
    llm_call,
    output_of,
    square,
    start_steps,
)
from support.standins import StandIns, Turn, in_turn

# Dollars for a million tokens, from LiteLLM 1.115: input, cache read, cache write and output.
PRICES = {
    CLAUDE: (2, 0.1, 2.5, 10),
    "anthropic/claude-sonnet-4-6": (3, 0.3, 3.75, 15),
    BEDROCK: (2.2, 0.11, 2.75, 11),
    "openai/gpt-6-luna": (0.1, 0.01, 0.125, 0.5),
    GPT: (8, 0.4, 10, 40),
}


@pytest.mark.parametrize("model", PRICES)
def test_30_turns_cost_at_most_a_quarter_of_what_they_would_uncached(client, mock, model):
    reader = Reader(mock, pages=29, page_bytes=4000)
    models = StandIns(mock, reader)

    run = start_steps(client, reader.step(model, system_prompt="Be exact. " * 1200))

    reader.check(client.ended(run)["output"])
    whole, read, written, output = (it / 1e6 for it in PRICES[model])
    uncached = sum(it.input * whole + it.output * output for it in models.bills)
    billed = sum(
        it.uncached * whole + it.cache_read * read + it.cache_written * written + it.output * output
        for it in models.bills
    )
    print(f"{model}: ${billed:.4f}, or ${uncached:.4f} uncached")
    assert len(models.bills) == 30 and billed <= uncached / 4
    assert client.api("GET", f"/workflow/{run}/usage")["tree"]["usd"] == pytest.approx(billed)


@pytest.mark.parametrize("model", [CLAUDE, BEDROCK])
def test_a_lone_call_pays_for_no_cache(client, mock, model):
    models = StandIns(mock, in_turn("Done."))
    output_of(client, llm_call(model, prompt="word " * 4000))
    assert [it.cache_written for it in models.bills] == [0]


@pytest.mark.parametrize("model", [CLAUDE, BEDROCK])
def test_a_turn_with_many_calls_does_not_lose_the_cache(client, mock, model):
    many = Turn(uses=tuple(map(square, range(15))))
    models = StandIns(mock, in_turn(many, many, "Done."))

    output_of(client, agent(model, goal="word " * 4000))

    assert [it.cache_read for it in models.bills[1:]] == [it.input for it in models.bills[:2]]
