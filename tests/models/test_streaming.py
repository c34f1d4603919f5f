"""Streamed replies on every wire, and threads that are cached and compacted."""

import json
from contextlib import closing

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config

from support import Answer
from support.agents import put_flow
from support.conversations import SERVED, Gate, events, run_input, say, shown, until_text, words_of
from support.definitions import unique
from support.models import CLAUDE, EVERY, NEWEST, agent, llm_call, output_of, square
from support.providers.hosts import HOSTS
from support.providers.prompt import Use
from support.standins import StandIns, Turn, in_turn

SAID = "Grüße! 12 squared is LAST."  # The stand-ins send its last word as one piece.
PARIS = Use("weather", {"city": "Paris, France"})
ASKED = [{"role": "user", "content": "Hi"}]


def served(client, model, **keys):
    step = agent(model, goal="{{trigger.message}}", memory=True, stream=True, **keys)
    put_flow(client, name := unique("talk"), {"steps": [step], **SERVED})
    return name


@pytest.mark.parametrize("model", EVERY)
def test_text_comes_before_the_reply_ends_and_all_is_counted(client, mock, model):
    models = StandIns(mock, in_turn(square(12), SAID, "Again."))
    gate, name = Gate(mock, "LAST"), served(client, model)

    heard = until_text(stream := events(client, f"/ag-ui/{name}", run_input("t", "Square 12.")))
    gate.open()
    heard += stream

    assert shown(heard) == [SAID]
    assert models.prompts[1].results == ["144"] and all(it.is_streamed for it in models.prompts)
    usage = client.api("GET", f"/workflow/{heard[0]['metadata']['workflowId']}/usage")["tree"]
    assert usage["tokens"] == sum(it.input + it.output for it in models.bills)
    # The provider takes the first turn's calls and thinking as history.
    assert words_of(say(client, name, "Once more.", "t")) == "Again."
    assert models.prompts[2].results == ["144"]


@pytest.mark.parametrize(("limit", "is_streamed"), [(1000, False), (16_000, True)])
def test_a_long_call_is_streamed_although_nobody_listens(client, mock, limit, is_streamed):
    models = StandIns(mock, in_turn("Done."))
    assert output_of(client, llm_call("openai/gpt-4.1", max_tokens=limit))["content"] == "Done."
    assert models.prompts[0].is_streamed == is_streamed


def test_a_caller_who_may_not_stream_is_answered_whole(client, mock):
    error = {
        "message": "Your organization must be verified to stream this model.",
        "param": "stream",
    }
    StandIns(mock, lambda it: Answer({"error": error}, 400) if it.is_streamed else "Done.")
    name = served(client, "openai/gpt-4.1")
    assert shown(events(client, f"/ag-ui/{name}", run_input("t", "Hi."))) == ["Done."]


@pytest.mark.parametrize("model", NEWEST)
def test_each_turn_reads_the_one_before_from_the_cache(client, mock, model):
    models, name = StandIns(mock, in_turn("Noted.")), served(client, model)

    for turn in range(4):
        say(client, name, f"Page {turn}: {'word ' * 4000}", "t")

    assert [it.cache_read for it in models.bills[1:]] == [it.input for it in models.bills[:-1]]


@pytest.mark.parametrize("model", NEWEST)
def test_a_thread_that_outgrows_the_model_is_compacted_and_not_in_every_turn(client, mock, model):
    mock.window, summaries = 12_000, []

    def reply(prompt):
        if not prompt.tools:
            summaries.append(prompt)
            return "The user is Ada."
        return "Hello, Ada." if "Ada" in prompt.text else "Who?"

    StandIns(mock, reply)
    name = served(client, model)
    said = ["I am Ada.", *(f"Page {turn}: {'word ' * 800}" for turn in range(24))]

    answers = {words_of(say(client, name, text, "t")) for text in said}

    assert answers == {"Hello, Ada."} and 1 <= len(summaries) <= 8


def options(mock, provider):
    host = HOSTS[provider]
    return {"base_url": f"{mock.url}/{provider}{host.base}", "api_key": host.key, "max_retries": 0}


def over_chat(mock):
    with (
        openai.OpenAI(**options(mock, "openai")) as client,
        client.chat.completions.stream(
            model="gpt-4.1", messages=ASKED, stream_options={"include_usage": True}
        ) as stream,
    ):
        text = "".join(it.delta for it in stream if it.type == "content.delta")
        reply = stream.get_final_completion()
    [call] = reply.choices[0].message.tool_calls
    return text, json.loads(call.function.arguments), reply.usage.completion_tokens


def over_responses(mock):
    with (
        openai.OpenAI(**options(mock, "openai")) as client,
        client.responses.stream(model="gpt-6.3-astra", input=ASKED) as stream,
    ):
        text = "".join(it.delta for it in stream if it.type == "response.output_text.delta")
        reply = stream.get_final_response()
    return text, json.loads(reply.output[-1].arguments), reply.usage.output_tokens


def over_messages(mock):
    with (
        anthropic.Anthropic(**options(mock, "anthropic")) as client,
        client.messages.stream(model=CLAUDE.split("/")[1], messages=ASKED, max_tokens=99) as stream,
    ):
        text, reply = "".join(stream.text_stream), stream.get_final_message()
    assert reply.content[0].signature
    return text, reply.content[-1].input, reply.usage.output_tokens


def over_converse(mock):
    session, url = boto3.Session("id", "secret", region_name="us-east-1"), f"{mock.url}/bedrock"
    made = session.client("bedrock-runtime", endpoint_url=url, config=Config(proxies={}))
    with closing(made) as client:
        asked = [{"role": "user", "content": [{"text": "Hi"}]}]
        reply = client.converse_stream(modelId="us.anthropic.claude-sonnet-5-5", messages=asked)
        *heard, last = reply["stream"]
    deltas = [it["contentBlockDelta"]["delta"] for it in heard if "contentBlockDelta" in it]
    arguments = "".join(it["toolUse"]["input"] for it in deltas if "toolUse" in it)
    text = "".join(it.get("text", "") for it in deltas)
    return text, json.loads(arguments), last["metadata"]["usage"]["outputTokens"]


@pytest.mark.parametrize("listen", [over_chat, over_responses, over_messages, over_converse])
def test_the_official_clients_understand_the_stand_ins_streams(mock, listen):
    models = StandIns(mock, in_turn(Turn(SAID, (PARIS,))))
    assert listen(mock) == (SAID, PARIS.arguments, models.bills[0].output)
