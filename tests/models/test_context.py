"""Histories that would outgrow the model."""

import pytest

from support import Answer, eventually
from support.models import NEWEST, ONE_OF_EACH, Reader, agent, failure_of, output_of, start_steps
from support.providers.prompt import Use
from support.standins import StandIns, in_turn
from support.waiting import PATIENCE

# Their windows are 200,000 and 128,000 tokens.
SMALL = ("anthropic/claude-haiku-4-5", "openai/gpt-4o")
# Ollama never says that a prompt is too long.
REFUSING = [it for it in ONE_OF_EACH if not it.startswith("ollama")]


def summaries(run):
    return [it for it in run["tasks"] if it["referenceTaskName"].startswith("work:summary__")]


def test_500_turns_with_results_of_50_kb(client, mock):
    reader = Reader(mock, pages=500, page_bytes=50_000)
    models = StandIns(mock, reader)

    run = start_steps(client, reader.step(SMALL[0]))

    eventually(lambda: client.status(run) != "RUNNING", "500 turns", seconds=10 * PATIENCE)
    reader.check(client.ended(run)["output"])
    assert mock.overflows == 0 and max(it.input for it in models.bills) <= 200_000
    # Shortening the history in every turn would spoil the cache.
    assert sum(it.cache_read for it in models.bills) > sum(it.input for it in models.bills) / 2


@pytest.mark.parametrize("model", SMALL)
def test_a_history_with_little_to_drop_is_summarised_in_tasks_that_are_paid_for(
    client, mock, model
):
    reader = Reader(mock, pages=30, page_bytes=100, note_bytes=50_000)
    models = StandIns(mock, reader)

    run = client.ended(start_steps(client, reader.step(model, max_tokens=16_000)))

    reader.check(run["output"])
    assert mock.overflows == 0 and 0 < len(summaries(run)) == reader.summaries < 10
    usage = client.api("GET", f"/workflow/{run['workflowId']}/usage")["tree"]
    assert usage["model_calls"] == 31 + reader.summaries
    assert usage["input_tokens"] == sum(it.input for it in models.bills)


@pytest.mark.parametrize("model", [*REFUSING, "openai/gpt-4.1-mini"])
def test_a_window_is_learnt_from_each_providers_refusal(client, mock, model):
    reader = Reader(mock, pages=20, page_bytes=8000)
    StandIns(mock, reader)
    mock.window = 20_000

    reader.check(output_of(client, reader.step(model)))

    assert 0 < mock.overflows <= 3


@pytest.mark.parametrize("model", NEWEST)
def test_a_summary_fits_a_window_that_was_learnt(client, mock, model):
    reader = Reader(mock, pages=20, page_bytes=100, note_bytes=8000)
    StandIns(mock, reader)
    mock.window = 20_000

    reader.check(output_of(client, reader.step(model)))

    assert reader.summaries > 0 and 0 < mock.overflows <= 3


@pytest.mark.parametrize("model", [*SMALL, NEWEST[0]])
def test_a_result_larger_than_the_window_is_cut_and_the_model_is_told(client, mock, model):
    text = "The start. " + "é, " * 1_500_000
    dump = mock.http("/dump", Answer(text, headers={"Content-Type": "text/plain; charset=utf-8"}))
    models = StandIns(mock, in_turn(Use("dump"), "Done."))

    output_of(client, agent(model, {"name": "dump", "http": dump.url, "timeout": "1m"}))

    [result] = models.prompts[-1].results
    assert "The start. é, é, " in result and len(dump.calls) == 1
    assert any(it in result for it in ("cut", "shortened", "left out"))


@pytest.mark.parametrize("model", NEWEST)
def test_a_goal_that_can_never_fit_fails_soon(client, mock, model):
    StandIns(mock, in_turn("Done."))
    mock.window = 1000

    reason = failure_of(client, agent(model, goal="word " * 4000, retries=3))

    assert any(it in reason for it in ("too long", "exceeds")) and mock.overflows <= 2
