"""The official clients hold a conversation with each stand-in, and understand its errors."""

import json
from contextlib import closing
from dataclasses import dataclass

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from mistralai.client import Mistral
from mistralai.client.errors import SDKError

from support import Answer
from support.providers import converse
from support.providers.endpoints import write
from support.providers.hosts import HOSTS
from support.providers.prompt import Bill, Said, Use
from support.standins import BUSY, StandIns, Turn, in_turn

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
ASK = Use("weather", {"city": "Paris"})
LONG = "word " * 4000


@dataclass
class Heard:
    text: str
    ending: str
    input: int
    cached: int
    output: int


class Talk:
    """Sends back what it gets, as its SDK's manual does, and answers each call with "sunny"."""

    def __init__(self, mock, provider, model, key=None):
        host = HOSTS[provider]
        self.url, self.key = f"{mock.url}/{provider}{host.base}", key or host.key
        self.provider, self.model, self.history, self.calls = provider, model, [], []

    def say(self, text, limit=2000):
        self.history.append({"role": "user", "content": text})
        return self.go_on(limit)

    def options(self):
        return {"api_key": self.key, "max_retries": 0, "_strict_response_validation": True}


class Chat(Talk):
    ENDINGS = ("tool_calls", "stop", "length")

    def go_on(self, limit=2000):
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
        reply = self.create(model=self.model, messages=self.history, tools=tools, max_tokens=limit)
        message, usage = reply.choices[0].message, reply.usage.model_dump()
        self.history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls or ():
            self.calls.append((call.function.name, json.loads(call.function.arguments)))
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": "sunny"})
        given, cached = usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
        ending = reply.choices[0].finish_reason
        return Heard(message.content, ending, given, cached, usage["total_tokens"] - given)

    def create(self, **request):
        url = self.url + "/v1" * (self.provider == "ollama")
        with openai.OpenAI(base_url=url, **self.options()) as client:
            return client.chat.completions.create(**request)


class MistralChat(Chat):
    def create(self, **request):
        with Mistral(api_key=self.key, server_url=self.url) as client:
            return client.chat.complete(**request, retries=None)


class Responses(Talk):
    ENDINGS = ("completed", "completed", "incomplete")

    def go_on(self, limit=2000):
        tools = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
        url = self.url + "/openai/v1" * (self.provider == "azure")
        with openai.OpenAI(base_url=url, **self.options()) as client:
            reply = client.responses.create(
                model=self.model, input=self.history, tools=tools, max_output_tokens=limit
            )
        self.history += reply.output
        for call in (it for it in reply.output if it.type == "function_call"):
            self.calls.append((call.name, json.loads(call.arguments)))
            self.history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"}
            )
        usage, cached = reply.usage, reply.usage.input_tokens_details.cached_tokens
        return Heard(
            reply.output_text, reply.status, usage.input_tokens, cached, usage.output_tokens
        )


class Messages(Talk):
    ENDINGS = ("tool_use", "end_turn", "max_tokens")

    def go_on(self, limit=2000):
        with anthropic.Anthropic(base_url=self.url, **self.options()) as client:
            reply = client.messages.create(
                model=self.model,
                messages=self.history,
                tools=[{"name": "weather", "input_schema": SCHEMA}],
                max_tokens=limit,
                cache_control={"type": "ephemeral"},
            )
        self.history.append({"role": "assistant", "content": reply.content})
        for call in (it for it in reply.content if it.type == "tool_use"):
            self.calls.append((call.name, call.input))
            result = {"type": "tool_result", "tool_use_id": call.id, "content": "sunny"}
            self.history.append({"role": "user", "content": [result]})
        usage, text = reply.usage, "".join(it.text for it in reply.content if it.type == "text")
        cached = usage.cache_read_input_tokens
        given = usage.input_tokens + cached + usage.cache_creation_input_tokens
        return Heard(text, reply.stop_reason, given, cached, usage.output_tokens)


class Converse(Talk):
    ENDINGS = Messages.ENDINGS
    SESSION = boto3.Session("id", "secret", region_name="us-east-1")

    def say(self, text, limit=2000):
        return super().say([{"text": text}, {"cachePoint": {"type": "default"}}], limit)

    def go_on(self, limit=2000):
        once = Config(retries={"total_max_attempts": 1}, proxies={})
        tools = [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]
        with closing(
            self.SESSION.client("bedrock-runtime", endpoint_url=self.url, config=once)
        ) as client:
            reply = client.converse(
                modelId=self.model,
                messages=self.history,
                toolConfig={"tools": tools},
                inferenceConfig={"maxTokens": limit},
            )
        usage, blocks = reply["usage"], reply["output"]["message"]["content"]
        self.history.append(reply["output"]["message"])
        for call in (it["toolUse"] for it in blocks if "toolUse" in it):
            self.calls.append((call["name"], call["input"]))
            result = {"toolUseId": call["toolUseId"], "content": [{"text": "sunny"}]}
            self.history.append({"role": "user", "content": [{"toolResult": result}]})
        text, cached = "".join(it.get("text", "") for it in blocks), usage["cacheReadInputTokens"]
        given = usage["inputTokens"] + cached + usage["cacheWriteInputTokens"]
        return Heard(text, reply["stopReason"], given, cached, usage["outputTokens"])


TALKS = {
    "openai": (Chat, "openai", "gpt-4.1"),
    "responses": (Responses, "openai", "gpt-6.3-astra"),
    "azure": (Responses, "azure", "gpt-6-sol"),
    "anthropic": (Messages, "anthropic", "claude-sonnet-5-5"),
    "bedrock": (Converse, "bedrock", "us.anthropic.claude-sonnet-5-5"),
    "nova": (Converse, "bedrock", "us.amazon.nova-lite-v1:0"),
    "gemini": (Chat, "gemini", "gemini-3.8-flash"),
    "deepseek": (Chat, "deepseek", "deepseek-flash"),
    "grok": (Chat, "grok", "grok-4.7"),
    "openrouter": (Chat, "openrouter", "openai/gpt-6.2-sol"),
    "mistral": (MistralChat, "mistral", "mistral-small-latest"),
    "ollama": (Chat, "ollama", "qwen3"),
}
ERRORS = (openai.APIStatusError, anthropic.APIStatusError, ClientError, SDKError)


def talk_to(mock, name, key=None):
    kind, provider, model = TALKS[name]
    return kind(mock, provider, model, key)


def error_of(talk, text):
    with pytest.raises(ERRORS) as caught:
        talk.say(text)
    if isinstance(error := caught.value, ClientError):
        return error.response["ResponseMetadata"]["HTTPStatusCode"], "{Code}: {Message}".format(
            **error.response["Error"]
        )
    return error.status_code, f"{error} {error.body}"


@pytest.mark.parametrize("name", TALKS)
def test_a_tool_loop_a_cut_off_reply_and_the_bills(mock, name):
    models, talk = StandIns(mock, in_turn(ASK, "Sunny.", LONG)), talk_to(mock, name)

    heard = [talk.say(LONG), talk.go_on(), talk.say("Say more.", limit=100)]

    assert talk.calls == [(ASK.name, ASK.arguments)]
    assert models.prompts[1].results == ["sunny"]
    assert tuple(it.ending for it in heard) == talk.ENDINGS
    assert heard[1].text == "Sunny." and 0 < len(heard[2].text) <= 400
    assert [(it.input, it.cached, it.output) for it in heard] == [
        (it.input, it.cache_read, it.output) for it in models.bills
    ]
    assert heard[0].cached == 0
    assert heard[1].cached == (0 if name in ("mistral", "ollama") else heard[0].input)


@pytest.mark.parametrize(
    ("name", "words"),
    {
        "openai": "context_length_exceeded",
        "responses": "exceeds the context window",
        "anthropic": "prompt is too long",
        "bedrock": "ValidationException: Input is too long",
        "gemini": "exceeds the maximum number of tokens allowed (1000)",
        "deepseek": "maximum context length is 1000",
        "grok": "maximum prompt length is 1000",
        "openrouter": "maximum context length is 1000",
        "mistral": "too large for model with 1000",
    }.items(),
)
def test_errors(mock, name, words):
    StandIns(mock, in_turn(BUSY))
    mock.window = 1000

    status, said = error_of(talk_to(mock, name), LONG)
    assert status == 400 and words in said
    status, said = error_of(talk_to(mock, name), "Hello")
    assert status == 503 and BUSY.message in said
    if name != "bedrock":  # Its client signs.
        assert error_of(talk_to(mock, name, key="wrong"), "Hello")[0] == 401
        assert len(mock.take_refusals()) == 1


@pytest.mark.parametrize("name", ["openai", "responses", "anthropic", "bedrock"])
def test_a_model_declines(mock, name):
    StandIns(mock, in_turn(Turn("No.", declines=True)))
    heard = (talk := talk_to(mock, name)).say("Hello")
    assert heard.ending in ("refusal", "content_filtered") or "refusal" in str(talk.history[-1])


@pytest.mark.parametrize("name", ["openai", "responses", "anthropic"])
def test_the_clients_would_notice_a_wrong_reply(mock, name):
    StandIns(mock, in_turn(Answer({"id": "1"})))
    with pytest.raises((openai.APIResponseValidationError, anthropic.APIResponseValidationError)):
        talk_to(mock, name).say("Hello")


@pytest.mark.parametrize("ending", ["done", "cut", "refused"])
def test_converses_replies_fit_the_service_model_since_botocore_does_not_look(mock, ending):
    models = StandIns(mock, in_turn("Hello"))
    talk_to(mock, "bedrock").say("Hello")
    reply = write(models.prompts[0], Said("Hm.", (ASK,), Bill(1, 2, 3, 4, 5), ending))
    assert len(reply["output"]["message"]["content"]) == 3
    converse.check_against(converse.operation().output_shape, reply)


def test_mistrals_client_reads_thinking_in_chunks(mock):
    StandIns(mock, in_turn("Hello"))
    talk, messages = talk_to(mock, "mistral"), [{"role": "user", "content": "Hi"}]
    reply = talk.create(model=talk.model, messages=messages, reasoning_effort="high")
    assert [it.type for it in reply.choices[0].message.content] == ["thinking", "text"]


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
def test_claudes_thinking_is_bound_to_all_before_it(mock, name):
    StandIns(mock, in_turn(ASK))
    (talk := talk_to(mock, name)).say("Hello")
    talk.history[0]["content"] = "Hi" if name == "anthropic" else [{"text": "Hi"}]

    assert "bound to a different conversation" in error_of(talk, "Go on.")[1]
    assert len(mock.take_refusals()) == 1


def test_azure_cannot_read_openais_reasoning(mock):
    StandIns(mock, in_turn(ASK))
    (first := talk_to(mock, "responses")).say("Hello")
    (second := talk_to(mock, "azure")).history.extend(first.history)

    assert "invalid_encrypted_content" in error_of(second, "Go on.")[1]
    assert len(mock.take_refusals()) == 1
