"""Bedrock's Converse, as botocore's model of the service has it."""

import json
import re
import uuid
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, TypedDict

from anthropic.types import OutputConfigParam, ToolChoiceParam
from botocore.session import get_session
from botocore.validate import ParamValidator

from support.client import Json
from support.providers.messages import Thinking, check_cache_points, thought
from support.providers.prompt import Part, Prompt, Refusal, Said, Tool, canonical, require, result
from support.providers.shapes import check_shape

CLAUDES_DEFAULT_LIMIT = 4096
SAMPLING = {"temperature": "temperature", "topP": "top_p", "stopSequences": "stop"}


class ClaudesFields(TypedDict, total=False):
    """What Converse passes on to Claude."""

    thinking: Thinking
    output_config: OutputConfigParam
    tool_choice: ToolChoiceParam
    top_k: int
    anthropic_beta: list[str]


class NovasFields(TypedDict, total=False):
    inferenceConfig: dict[str, int]


@cache
def operation() -> Any:
    return get_session().get_service_model("bedrock-runtime").operation_model("Converse")


def check_against(shape: Any, value: Json) -> None:
    report = ParamValidator().validate(value, shape)
    require(not report.has_errors(), report.generate_report())
    check_constraints(shape, value, shape.name)


def check_constraints(shape: Any, value: Json, name: str) -> None:
    """The model also has these, which botocore leaves to the service."""
    rules = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        for key, item in value.items():
            check_constraints(shape.members[key], item, key)
    elif shape.type_name == "list":
        for item in value:
            check_constraints(shape.member, item, name)
    elif isinstance(value, str):
        is_within = len(value) <= rules.get("max", len(value))
        fits = "pattern" not in rules or re.fullmatch(rules["pattern"], value)
        is_listed = value in rules.get("enum", [value])
        require(is_within and fits and is_listed, f"Value at '{name}' failed to satisfy constraint")


def read(provider: str, model: str, body: Json) -> Prompt:
    check_against(operation().input_shape, body | {"modelId": model})
    prompt = Prompt(provider, "converse", model, body)
    read_settings(prompt, body)
    tools = body.get("toolConfig", {}).get("tools", [])
    for tool in tools:
        if it := tool.get("toolSpec"):
            about = (it["name"], it.get("description", ""), it["inputSchema"]["json"])
            prompt.tools.append(Tool(*about, it.get("strict", False)))
        else:
            require(prompt.family.maker == "claude", "extraneous key [cachePoint] is not permitted")
            prompt.tools[-1] = replace(prompt.tools[-1], is_cache_point=True)
    prompt.system = read_content(body.get("system", []))
    for message in body["messages"]:
        check_message(prompt, message["content"])
        prompt.add(message["role"], read_content(message["content"]))
    check_conversation(prompt, body["messages"])
    return prompt


def read_settings(prompt: Prompt, body: Json) -> None:
    config, more = body.get("inferenceConfig", {}), body.get("additionalModelRequestFields", {})
    is_claude = prompt.family.maker == "claude"
    if prompt.family.maker:
        check_shape(more, ClaudesFields if is_claude else NovasFields, {})
    prompt.limit = config.get("maxTokens", CLAUDES_DEFAULT_LIMIT if is_claude else None)
    prompt.sampling = {name: config[key] for key, name in SAMPLING.items() if key in config}
    prompt.sampling |= {"top_k": more["top_k"]} if "top_k" in more else {}
    prompt.thinking, output = more.get("thinking"), body.get("outputConfig", {})
    prompt.effort = more.get("output_config", output).get("effort")
    if wanted := output.get("textFormat"):
        require(prompt.family.maker != "nova", "This model doesn't support the outputConfig field.")
        schema = json.loads(wanted["structure"]["jsonSchema"]["schema"])
        prompt.format = {"type": "json_schema", "schema": schema}
    prompt.forces_a_tool = "auto" not in body.get("toolConfig", {}).get("toolChoice", ["auto"])


def check_message(prompt: Prompt, content: list[Json]) -> None:
    kinds = {kind for block in content for kind in block}
    require(kinds, "The content field in the Message object is empty.")
    if "document" in kinds:
        require("text" in kinds, "A text block must be included when using documents.")
        require(
            "toolResult" not in kinds or prompt.family.maker != "claude",
            "A document cannot be in the same message as a toolResult.",
        )
    results = [block["toolResult"] for block in content if "toolResult" in block]
    require(
        prompt.family.maker or not results or kinds == {"toolResult"},
        "Conversation blocks and tool result blocks cannot be provided in the same turn.",
    )
    require(
        prompt.family.maker == "claude"
        or not any("document" in block for it in results for block in it["content"]),
        "This model doesn't support documents in a toolResult.",
    )
    require(
        prompt.tools or not kinds & {"toolUse", "toolResult"},
        "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
    )


def check_conversation(prompt: Prompt, messages: list[Json]) -> None:
    require(
        prompt.family.maker == "claude"
        or all(one["role"] != other["role"] for one, other in pairwise(messages)),
        "A conversation must alternate between user and assistant roles.",
    )
    names = [it.id for it in prompt.files if it.id]
    require(len(set(names)) == len(names), "Messages can't contain duplicate document names.")
    check_cache_points(points := sum(it.is_cache_point for it in prompt.parts()))
    require(
        not points or prompt.family.maker in ("claude", "nova"),
        "You invoked an unsupported model or your request did not allow prompt caching.",
    )


def read_content(content: list[Json]) -> list[Part]:
    parts: list[Part] = []
    for [(kind, it)] in map(dict.items, content):
        if kind == "cachePoint":
            require(parts, "There is nothing available to cache.")
            require(parts[-1].kind != "thinking", "A cache point cannot follow a reasoning block.")
            parts[-1].is_cache_point = True
        else:
            parts.append(read_block(kind, it))
    return parts


def read_block(kind: str, it: Json) -> Part:
    match kind:
        case "text":
            require(it.strip(), "The text field in the ContentBlock object is blank.")
            return Part("text", it)
        case "json":
            require(isinstance(it, dict), "Provide a json object for the field.")
            return Part("text", canonical(it))
        case "image":
            return Part("file", it["source"]["bytes"], name=f"image/{it['format']}")
        case "document":
            require(
                re.fullmatch(r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*", it["name"]),
                "The document file name can only contain alphanumeric characters, single "
                "whitespace characters, hyphens, parentheses, and square brackets.",
            )
            media_type = "application/pdf" if it["format"] == "pdf" else f"text/{it['format']}"
            return Part("file", it["source"]["bytes"], it["name"], media_type)
        case "reasoningContent":
            block = it.get("reasoningText") or {"text": "", "signature": it["redactedContent"]}
            return Part("thinking", block["text"], signature=block.get("signature"))
        case "toolUse":
            require(isinstance(it["input"], dict), "Provide a json object for toolUse.input.")
            return Part("call", canonical(it["input"]), it["toolUseId"], it["name"])
        case "toolResult":
            require(it["content"], "The content field in the toolResult is empty.")
            return result(it["toolUseId"], read_content(it["content"]))
    raise Refusal(f"This model doesn't support the {kind} content block.")


def write(prompt: Prompt, said: Said) -> Json:
    blocks: list[Json] = []
    if said.bill.thinking:
        text, signature = thought(prompt)
        block = {"text": text, "signature": signature}
        blocks.append({"reasoningContent": {"reasoningText": block}})
    if said.text:
        blocks.append({"text": said.text})
    for use in said.uses:
        call = {"toolUseId": use.id or f"tooluse_{uuid.uuid4().hex[:22]}", "name": use.name}
        blocks.append({"toolUse": {**call, "input": use.arguments}})
    done, bill = "tool_use" if said.uses else "end_turn", said.bill
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": {"done": done, "cut": "max_tokens", "refused": "content_filtered"}[
            said.ending
        ],
        "usage": {
            "inputTokens": bill.uncached,
            "cacheReadInputTokens": bill.cache_read,
            "cacheWriteInputTokens": bill.cache_written,
            "outputTokens": bill.output,
            "totalTokens": bill.input + bill.output,
        },
        "metrics": {"latencyMs": 1},
    }
