"""The stand-ins take a sound request, and refuse it with any one fault."""

import copy
import json

import pytest

from support import Client, Mock
from support.models import IMAGE, PDF
from support.providers.hosts import HOSTS
from support.standins import StandIns, in_turn

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALL = "abcdefghi"
CACHED, POINT = {"cache_control": {"type": "ephemeral"}}, {"cachePoint": {"type": "default"}}
PNG_URL, PDF_URL = (f"data:{it['mediaType']};base64,{it['raw']}" for it in (IMAGE, PDF))
GONE = object()


def chat(model, call=(), said=()):
    call = {"id": CALL, "type": "function", "function": {"name": "w", "arguments": "{}"}} | dict(
        call
    )
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [call]} | dict(said),
        {"role": "tool", "tool_call_id": CALL, "content": "sunny"},
    ]
    tools = [{"type": "function", "function": {"name": "w", "parameters": SCHEMA}}]
    return {"model": model, "messages": messages, "tools": tools}


def responses(model):
    items = [
        {"role": "user", "content": "Hi"},
        {"type": "function_call", "call_id": CALL, "name": "w", "arguments": "{}"},
        {"type": "function_call_output", "call_id": CALL, "output": "sunny"},
    ]
    tools = [{"type": "function", "name": "w", "parameters": SCHEMA, "strict": False}]
    return {"model": model, "input": items, "tools": tools, "store": False}


def messages(model):
    turns = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": CALL, "name": "w", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": CALL, "content": "sun"}],
        },
    ]
    tools = [{"name": "w", "input_schema": SCHEMA}]
    return {"model": model, "max_tokens": 2000, "messages": turns, "tools": tools}


CONVERSE = {
    "messages": [
        {"role": "user", "content": [{"text": "Hi"}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": CALL, "name": "w", "input": {}}}],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": CALL, "content": [{"text": "sun"}]}}],
        },
    ],
    "toolConfig": {"tools": [{"toolSpec": {"name": "w", "inputSchema": {"json": SCHEMA}}}]},
}
SIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
SOUND = {
    "gpt-4.1": ("/openai/v1/chat/completions", chat("gpt-4.1")),
    "gpt-6 chat": (
        "/openai/v1/chat/completions",
        chat("gpt-6-luna") | {"reasoning_effort": "none"},
    ),
    "gpt-6": ("/openai/v1/responses", responses("gpt-6.3-astra")),
    "claude-5": ("/anthropic/v1/messages", messages("claude-sonnet-5-5")),
    "claude-4": ("/anthropic/v1/messages", messages("claude-haiku-4-5")),
    "bedrock": ("/bedrock/model/us.anthropic.claude-sonnet-5-5/converse", CONVERSE),
    "nova": ("/bedrock/model/us.amazon.nova-lite-v1%3A0/converse", CONVERSE),
    "gemini": ("/gemini/v1beta/openai/chat/completions", chat("gemini-3.8-flash", SIGNED)),
    "mistral": ("/mistral/v1/chat/completions", chat("mistral-small-latest")),
    "deepseek": (
        "/deepseek/chat/completions",
        chat("deepseek-flash", said={"reasoning_content": ""}),
    ),
    "grok": ("/grok/v1/chat/completions", chat("grok-4.7")),
}


def image_url(url):
    return [{"type": "image_url", "image_url": {"url": url}}]


def image_block(media_type):
    source = {"type": "base64", "media_type": media_type, "data": IMAGE["raw"]}
    return {"type": "image", "source": source}


def document(name):
    return {"document": {"format": "pdf", "name": name, "source": {"bytes": PDF["raw"]}}}


def call_id(id):
    return {"messages.1.tool_calls.0.id": id, "messages.2.tool_call_id": id}


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


FILE = [{"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}}]
BY_SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA, "strict": True}}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
FOREIGN = {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"}
PARAMETERS, INPUT_SCHEMA = "tools.0.function.parameters", "tools.0.input_schema"
# A sound request, the changes to it by path, and what the refusal says. A + inserts.
FAULTS = [
    ("gpt-4.1", {"top_k": 5}, "top_k: Extra inputs"),
    ("gpt-4.1", {"messages.1.tool_calls.0.function.arguments": {}}, "arguments: Input should be"),
    ("gpt-4.1", {"messages.1.reasoning_content": "Hm."}, "reasoning_content: Extra inputs"),
    ("gpt-4.1", {"messages.2.content": image_url(PNG_URL)}, "messages.2.content.0"),
    ("gpt-4.1", {"messages.2": GONE}, "each call needs a result"),
    ("gpt-4.1", {"messages.+2": {"role": "user", "content": "Hm"}}, "results must come first"),
    ("gpt-4.1", call_id("x" * 41), "string too long"),
    ("gpt-4.1", {"tools.0.function.name": "a.b"}, "Invalid tool name"),
    ("gpt-4.1", {PARAMETERS: SCHEMA | {"anyOf": [SCHEMA]}}, "at the top level"),
    ("gpt-4.1", {PARAMETERS: {"type": "object"}}, "missing properties"),
    ("gpt-4.1", {f"{PARAMETERS}.properties.city.type": "array"}, "missing items"),
    ("gpt-4.1", {"response_format": BY_SCHEMA}, "every key in properties"),
    ("gpt-4.1", {"response_format": {"type": "json_object"}}, "the word 'json'"),
    ("gpt-4.1", {"max_completion_tokens": 40_000}, "number of output tokens"),
    ("gpt-4.1", {"reasoning_effort": "low"}, "the effort 'low'"),
    ("gpt-4.1", {"temperature": True}, "temperature: Input should be"),
    ("gpt-4.1", {"messages.0.content": image_url(PDF_URL)}, "Only image types"),
    ("gpt-4.1", {"messages.0.content": image_url("data:image/bmp;base64,Qk0=")}, "MIME type"),
    ("gpt-6 chat", {"reasoning_effort": GONE}, "Use /v1/responses"),
    ("gpt-6 chat", {"max_tokens": 100}, "max_completion_tokens"),
    ("gpt-6", {"temperature": 0.2}, "not supported with this model"),
    ("gpt-6", {"reasoning": {"effort": "none"}}, "the effort 'none'"),
    ("gpt-6", {"max_completion_tokens": 100}, "Extra inputs"),
    ("gpt-6", {"max_output_tokens": 15}, ">= 16"),
    ("gpt-6", {"tools.0.strict": GONE}, "strict: Field required"),
    ("gpt-6", {"tools.0.strict": True}, "every key in properties"),
    ("gpt-6", {"input.+1": REASONING}, "'rs_1' not found"),
    ("gpt-6", {"input.+1": REASONING | {"encrypted_content": "x"}}, "could not be verified"),
    ("gpt-6", {"input.+3": REASONING}, "required following item"),
    ("gpt-6", {"input.1.id": "fc_1-after-rs_1"}, "required 'reasoning' item"),
    ("gpt-6", {"instructions": "JSON", "text": {"format": {"type": "json_object"}}}, "word 'json'"),
    ("claude-5", {"max_tokens": GONE}, "max_tokens: Field required"),
    ("claude-5", {"temperature": 1}, "deprecated for this model"),
    ("claude-5", budget(1024), "thinking.type.enabled"),
    ("claude-5", {"thinking": {"type": "disabled"}}, "thinking.type.disabled"),
    ("claude-5", {"tool_choice": {"type": "any"}}, "may not force"),
    ("claude-5", {"messages.1.content.+0": FOREIGN}, "Invalid `signature`"),
    ("claude-5", {"messages.+3": {"role": "assistant", "content": "So"}}, "end with a user"),
    ("claude-5", {"messages.0.content.0.text": " "}, "non-whitespace"),
    (
        "claude-5",
        {"messages.2.content.0.is_error": True, "messages.2.content.0.content": ""},
        "is_error",
    ),
    ("claude-5", {"messages.0.content": []}, "non-empty content"),
    ("claude-5", {"messages.0.content.0.extra": 1}, "content.0.extra: Extra inputs"),
    ("claude-5", {"messages.0.content.0": image_block("image/bmp")}, "media_type"),
    ("claude-5", {"messages.0.content.0": image_block("image/jpeg")}, "does not match"),
    ("claude-5", {f"{INPUT_SCHEMA}.properties.city.required": True}, "draft 2020-12"),
    ("claude-5", {INPUT_SCHEMA: SCHEMA | {"oneOf": [SCHEMA]}}, "at the top level"),
    ("claude-5", {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}, "false"),
    ("claude-5", CACHED | {"system": [{"type": "text", "text": "a"} | CACHED] * 4}, "Found 5"),
    ("claude-4", {"output_config": {"effort": "low"}}, "the effort 'low'"),
    ("claude-4", {"thinking": {"type": "adaptive"}}, "thinking.type.adaptive"),
    ("claude-4", budget(1000), "equal to 1024"),
    ("claude-4", budget(2000), "greater than `budget_tokens`"),
    ("claude-4", budget(1024) | {"temperature": 0.5}, "with thinking"),
    ("claude-4", {"temperature": 0.5, "top_p": 0.5}, "cannot both"),
    ("claude-4", {"temperature": 1.5}, "out of range"),
    ("claude-4", {"max_tokens": 64_001}, "number of output tokens"),
    ("bedrock", {"max_tokens": 5}, "Unknown parameter"),
    ("bedrock", {"messages.0.role": "tool"}, "'role' failed to satisfy"),
    ("bedrock", {"messages.1.content.0.toolUse.toolUseId": "a b"}, "'toolUseId' failed"),
    ("bedrock", {"toolConfig.tools.0.toolSpec.description": ""}, "Invalid length"),
    ("bedrock", {"toolConfig": GONE}, "toolConfig field must be defined"),
    ("bedrock", {"inferenceConfig": {"topP": 0.5}}, "deprecated for this model"),
    ("bedrock", {"additionalModelRequestFields": budget(1024)}, "thinking.type.enabled"),
    ("bedrock", {"messages.0.content": [{"text": "a"}, POINT] * 5}, "Found 5"),
    ("bedrock", {"messages.0.content": [document("a")]}, "text block must be included"),
    ("bedrock", {"messages.0.content.+0": document("a.pdf")}, "file name can only"),
    ("bedrock", {"messages.0.content": [{"text": "a"}, document("a")] * 2}, "duplicate document"),
    ("nova", {"toolConfig.tools.+1": POINT}, "[cachePoint] is not permitted"),
    ("nova", {"inferenceConfig": {"maxTokens": 16_000}}, "number of output tokens"),
    ("nova", {"messages.0": GONE}, "start and end with a user"),
    ("gemini", {"messages.1.tool_calls.0.extra_content": GONE}, "missing a thought_signature"),
    (
        "gemini",
        {"messages.1.tool_calls.0.extra_content.google.thought_signature": "x"},
        "Corrupted",
    ),
    ("gemini", {"prompt_cache_key": "a"}, "Extra inputs"),
    ("gemini", {"messages.0.content": FILE}, "Invalid content part type: file"),
    ("mistral", call_id("call_1"), "with a length of 9"),
    ("mistral", {"messages.1.reasoning_content": "Hm."}, "Extra inputs"),
    ("mistral", {"max_completion_tokens": 100}, "Extra inputs"),
    ("mistral", {"messages.0.content": FILE}, "Extra inputs"),
    ("deepseek", {"messages.1.reasoning_content": GONE}, "must be passed back"),
    ("deepseek", {"response_format": BY_SCHEMA}, "unavailable now"),
    ("grok", {"stop": ["."]}, "not supported on this model"),
]


def changed(body, changes):
    body = copy.deepcopy(body)
    for path, value in changes.items():
        *steps, last = path.split(".")
        place = body
        for step in steps:
            place = place[int(step) if step.isdigit() else step]
        key = int(last) if isinstance(place, list) else last
        if value is GONE:
            del place[key]
        elif last.startswith("+"):
            place.insert(key, value)
        else:
            place[key] = value
    return body


def send(mock, name, changes, headers=None):
    path, body = SOUND[name]
    usual = {"anthropic-version": "2023-06-01"} if headers is None else headers
    client = Client(mock.url, HOSTS[path.split("/")[1]].key)
    return client.request("POST", path, changed(body, changes), usual)


@pytest.mark.parametrize(
    ("name", "changes", "words"), FAULTS, ids=[f"{a}: {c}" for a, _, c in FAULTS]
)
def test_a_fault_is_refused(mock, name, changes, words):
    StandIns(mock, in_turn("Fine."))
    assert send(mock, name, {}).status == 200

    assert send(mock, name, changes).status in (400, 404)
    [refusal] = mock.take_refusals()
    assert words in refusal


def test_a_header_or_a_path_is_refused(mock):
    assert send(mock, "claude-5", {}, headers={}).status == 400
    assert send(mock, "gpt-4.1", {}, headers={"Authorization": "mock-openai-key"}).status == 401
    assert Client(mock.url).request("POST", "/v1/v1/messages", {}).status == 404
    assert len(mock.take_refusals()) == 3


def test_a_scripted_route_is_checked_too_and_a_refusal_fails_the_test():
    with pytest.raises(AssertionError, match="would have refused:\n.*messages"), Mock() as mock:
        route = mock.model(lambda _: pytest.fail("it was let through"))
        Client(route.url, HOSTS["openai"].key).request("POST", "", {"model": "gpt-4.1"})


def cached(mock, name, changes):
    """The tokens that are read from the cache and written to it."""
    usage = json.loads(send(mock, name, changes).text)["usage"]
    return usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]


def test_claude_caches_a_long_enough_prefix_when_asked_and_until_it_changes(mock):
    StandIns(mock, in_turn("Fine."))
    long, more = {"system": "word " * 1000}, [{"type": "text", "text": "a"}] * 21

    assert [cached(mock, "claude-5", it) for it in (long, long, CACHED, CACHED)] == [(0, 0)] * 4
    assert cached(mock, "claude-4", long | CACHED) == (0, 0)
    read, written = cached(mock, "claude-5", long | CACHED)
    assert read == 0 and written > 1250
    assert cached(mock, "claude-5", long | CACHED) == (written, 0)
    for count, expected in ((21, 0), (20, written)):
        added = {"messages.+3": {"role": "user", "content": more[:count]}}
        assert cached(mock, "claude-5", long | CACHED | added)[0] == expected
    assert cached(mock, "claude-5", long | CACHED | {"tools.0.description": "New"})[0] == 0
