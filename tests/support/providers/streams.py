"""A whole reply as the events that its wire streams it in."""

import json
import re
import struct
import zlib
from collections.abc import Iterator

from support.client import Json
from support.providers.prompt import Prompt

EVENT_STREAM, FRAMES = "text/event-stream", "application/vnd.amazon.eventstream"
# A reply without its wire's key is a test's own mistake for Convoke to meet, and goes as it is.
KEYS = {"chat": "choices", "responses": "output", "anthropic": "content", "converse": "output"}
MOST_PIECES = 40


def pieces(text: str) -> list[str]:
    """Cut with no regard for words, so that whatever is looked for may span two."""
    size = max(7, len(text) // MOST_PIECES)
    return re.findall(f".{{1,{size}}}", text, re.DOTALL)


def stream(prompt: Prompt, reply: Json) -> tuple[str, Iterator[bytes]]:
    """The media type, and the bytes of each event."""
    match prompt.wire:
        case "converse":
            return FRAMES, (frame(kind, it) for kind, it in converse(reply))
        case "chat":
            lines = [*map(json.dumps, chat(prompt, reply)), "[DONE]"]
            return EVENT_STREAM, (f"data: {it}\n\n".encode() for it in lines)
    events = anthropic(reply) if prompt.wire == "anthropic" else responses(reply)
    return EVENT_STREAM, (
        f"event: {it['type']}\ndata: {json.dumps(it)}\n\n".encode() for it in events
    )


def chat(prompt: Prompt, reply: Json) -> Iterator[Json]:
    [choice], usage = reply["choices"], reply.get("usage")
    head = {key: reply.get(key) for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"

    def chunk(delta: Json, reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant", "content": ""})
    for key in ("reasoning_content", "reasoning", "content", "refusal"):
        said = choice["message"].get(key) or ""
        for piece in pieces(said) if isinstance(said, str) else ([it] for it in said):
            yield chunk({key: piece})
    for index, call in enumerate(choice["message"].get("tool_calls") or ()):
        if prompt.provider in ("gemini", "mistral"):  # They send a call whole.
            yield chunk({"tool_calls": [call | {"index": index}]})
            continue
        function = call["function"]
        opening = call | {"index": index, "function": function | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for piece in pieces(function["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    last = chunk({}, choice["finish_reason"])
    yield last | {"usage": usage} if prompt.provider == "mistral" else last
    if prompt.body.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": usage}


def anthropic(reply: Json) -> Iterator[Json]:
    usage = reply["usage"]
    empty = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": reply | empty}
    yield {"type": "ping"}
    for index, block in enumerate(reply["content"]):
        blank: Json
        match block["type"]:
            case "tool_use":
                blank, kind, key = {"input": {}}, "input_json_delta", "partial_json"
                text = json.dumps(block["input"]) if block["input"] else ""
            case key:
                blank, kind, text = {key: ""}, f"{key}_delta", block[key]
        deltas = [{"type": kind, key: it} for it in pieces(text)]
        if "signature" in block:
            blank["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield from ({"type": "content_block_delta", "index": index, "delta": it} for it in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
    written = {"output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": ending, "usage": written}
    yield {"type": "message_stop"}


def responses(reply: Json) -> Iterator[Json]:
    def events() -> Iterator[tuple[str, Json]]:
        begun: Json = {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "incomplete_details": None,
        }
        yield "created", {"response": reply | begun}
        for index, item in enumerate(reply["output"]):
            blank = {key: type(item[key])() for key in ("content", "arguments") if key in item}
            at = {"output_index": index, "item_id": item["id"]}
            yield "output_item.added", {"output_index": index, "item": item | blank}
            for piece in pieces(item.get("arguments", "")):
                yield "function_call_arguments.delta", at | {"delta": piece}
            for part in item.get("content", ()):
                key, within = "text" if "text" in part else "refusal", at | {"content_index": 0}
                yield "content_part.added", within | {"part": part | {key: ""}}
                for piece in pieces(part[key]):
                    yield f"{part['type']}.delta", within | {"delta": piece, "logprobs": []}
                yield "content_part.done", within | {"part": part}
            yield "output_item.done", {"output_index": index, "item": item}
        yield reply["status"], {"response": reply}

    for number, (kind, fields) in enumerate(events()):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def converse(reply: Json) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        at, deltas = {"contentBlockIndex": index}, list[Json]()
        if use := block.get("toolUse"):
            named = {key: use[key] for key in ("toolUseId", "name")}
            yield "contentBlockStart", at | {"start": {"toolUse": named}}
            text = json.dumps(use["input"]) if use["input"] else ""
            deltas += [{"toolUse": {"input": it}} for it in pieces(text) or [""]]
        if thought := block.get("reasoningContent", {}).get("reasoningText"):
            deltas += [{"reasoningContent": {"text": it}} for it in pieces(thought["text"])]
            deltas.append({"reasoningContent": {"signature": thought["signature"]}})
        deltas += [{"text": it} for it in pieces(block.get("text", ""))]
        yield from (("contentBlockDelta", at | {"delta": it}) for it in deltas)
        yield "contentBlockStop", at
    yield "messageStop", {"stopReason": reply["stopReason"]}
    yield "metadata", {key: reply[key] for key in ("usage", "metrics")}


def frame(kind: str, event: Json) -> bytes:
    """In AWS's binary event stream. 7 is the type of a header that is text."""
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(event).encode()

    def checked(data: bytes) -> bytes:
        return data + struct.pack(">I", zlib.crc32(data))

    prelude = checked(struct.pack(">II", 16 + len(headers) + len(payload), len(headers)))
    return checked(prelude + headers + payload)
