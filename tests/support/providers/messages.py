"""Anthropic's Messages API, as the SDK for its version 2023-06-01 has it."""

import uuid
from typing import Literal, TypedDict

from anthropic.types import ThinkingConfigParam
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

from support.client import Json
from support.providers.prompt import Part, Prompt, Refusal, Said, Tool, canonical, require, result
from support.providers.shapes import check_shape
from support.providers.signatures import sign_thinking

MOST_CACHE_POINTS = 4


class BetweenTools(TypedDict):
    """Only the SDK's version 2 has it."""

    type: Literal["between_tools"]


Thinking = ThinkingConfigParam | BetweenTools
# The SDK takes the second as an argument, and sends it as a header.
CHANGES = {"MessageCreateParamsNonStreaming": {"thinking": Thinking, "user_profile_id": None}}
SAMPLING = {"temperature", "top_p", "top_k"}


def check_version(version: str | None, body: Json) -> None:
    require(version in ("2023-06-01", "2026-10-21"), "anthropic-version: header is required")
    given = SAMPLING.intersection(body)
    require(version == "2023-06-01" or not given, f"{given}: Extra inputs are not permitted")


def check_cache_points(count: int) -> None:
    require(
        count <= MOST_CACHE_POINTS,
        f"A maximum of 4 blocks with cache_control may be provided. Found {count}.",
    )


def read(provider: str, model: str, body: Json) -> Prompt:
    check_shape(body, MessageCreateParamsNonStreaming, CHANGES)
    prompt = Prompt(provider, "anthropic", body["model"], body, body["max_tokens"])
    prompt.sampling = {key: body[key] for key in SAMPLING if key in body}
    if stops := body.get("stop_sequences"):
        require(all(it.strip() for it in stops), "each stop sequence must contain non-whitespace")
        prompt.sampling["stop"] = stops
    output = body.get("output_config", {})
    prompt.effort, prompt.format = output.get("effort"), output.get("format")
    prompt.thinking = body.get("thinking")
    prompt.forces_a_tool = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require(body.get("tools") or not prompt.forces_a_tool, "tool_choice needs tools")
    for it in body.get("tools", ()):
        about = (it["name"], it.get("description", ""), it["input_schema"])
        prompt.tools.append(Tool(*about, it.get("strict", False), bool(it.get("cache_control"))))
    prompt.system = read_content(body.get("system") or [])
    for index, message in enumerate(body["messages"]):
        require(message["content"], f"messages.{index}: all messages must have non-empty content")
        require(
            message["role"] != "system" or (index and prompt.family.thinks_by_default),
            "role 'system' is not supported here: use the top-level `system` parameter",
        )
        prompt.add(message["role"], read_content(message["content"]))
    if body.get("cache_control") and prompt.messages:
        prompt.messages[-1].parts[-1].is_cache_point = True
    check_cache_points(sum(it.is_cache_point for it in prompt.parts()))
    return prompt


def read_content(content: Json) -> list[Part]:
    if isinstance(content, str):
        return [Part("text", content)]
    parts = list(map(read_block, content))
    for part, block in zip(parts, content, strict=True):
        part.is_cache_point = bool(block.get("cache_control"))
    return parts


def read_block(block: Json) -> Part:
    match block["type"]:
        case "text":
            require(block["text"], "text content blocks must be non-empty")
            return Part("text", block["text"])
        case "image" | "document" if block["source"]["type"] == "url":
            require(block["source"]["url"].startswith("https://"), "Only HTTPS URLs are supported.")
            return Part("link", block["source"]["url"])
        case "image" | "document":
            return Part("file", block["source"]["data"], name=block["source"]["media_type"])
        case "thinking":
            return Part("thinking", block["thinking"], signature=block["signature"])
        case "redacted_thinking":
            return Part("thinking", "", signature=block["data"])
        case "tool_use":
            return Part("call", canonical(block["input"]), block["id"], block["name"])
        case "tool_result":
            part = result(block["tool_use_id"], read_content(block.get("content") or []))
            require(
                not block.get("is_error") or (part.value and not part.inner),
                "content must be non-empty text if `is_error` is true",
            )
            return part
    raise Refusal(f"No block of type {block['type']!r} was ever made here.")


def thought(prompt: Prompt) -> tuple[str, str]:
    """With its signature. The newer models keep the text to themselves unless they are asked."""
    display = (prompt.thinking or {}).get("display")
    text = "Let me think." if prompt.family.takes_sampling or display == "summarized" else ""
    return text, sign_thinking(prompt, text)


def write(prompt: Prompt, said: Said) -> Json:
    blocks: list[Json] = []
    if said.bill.thinking:
        text, signature = thought(prompt)
        blocks.append({"type": "thinking", "thinking": text, "signature": signature})
    if said.text:
        blocks.append({"type": "text", "text": said.text})
    for use in said.uses:
        call = {"id": use.id or f"toolu_{uuid.uuid4().hex[:24]}", "name": use.name}
        blocks.append({"type": "tool_use", **call, "input": use.arguments})
    done = "tool_use" if said.uses else "end_turn"
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": prompt.model,
        "content": blocks,
        "stop_reason": {"done": done, "cut": "max_tokens", "refused": "refusal"}[said.ending],
        "stop_sequence": None,
        "usage": {
            "input_tokens": said.bill.uncached,
            "cache_read_input_tokens": said.bill.cache_read,
            "cache_creation_input_tokens": said.bill.cache_written,
            "output_tokens": said.bill.output,
        },
    }
