"""OpenAI's Chat Completions, and what each compatible provider makes of it."""

import json
import uuid
from typing import Any, Literal, TypedDict

from mistralai.client.models import ChatCompletionRequestTypedDict
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

from support.client import Json
from support.providers.prompt import (
    Bill,
    Part,
    Prompt,
    Said,
    Tool,
    Use,
    file_at,
    require,
    result,
)
from support.providers.shapes import Changes, check_shape
from support.providers.signatures import signed


class Thinking(TypedDict):
    type: Literal["enabled", "disabled"]


OBJECT = dict[str, Any]
BODY, ASSISTANT = "CompletionCreateParamsNonStreaming", "ChatCompletionAssistantMessageParam"
GEMINI_LACKS = (
    *("store", "metadata", "frequency_penalty", "logit_bias", "logprobs", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "verbosity"),
)
CHANGES: dict[str, Changes] = {
    "gemini": {
        BODY: dict.fromkeys(GEMINI_LACKS) | {"extra_body": OBJECT},
        ASSISTANT: {"extra_content": OBJECT},
        "ChatCompletionMessageFunctionToolCallParam": {"extra_content": OBJECT},
    },
    "deepseek": {BODY: {"thinking": Thinking}, ASSISTANT: {"reasoning_content": str}},
    "grok": {ASSISTANT: {"reasoning_content": str}},
    "ollama": {ASSISTANT: {"reasoning": str}},
    "openrouter": {
        BODY: {"top_k": int} | dict.fromkeys(("reasoning", "provider", "cache_control"), OBJECT),
        ASSISTANT: {"reasoning": str, "reasoning_content": str, "reasoning_details": list[OBJECT]},
        "ChatCompletionContentPartTextParam": {"cache_control": OBJECT},
    },
    # Its SDK renames this field on the way out.
    "mistral": {"JSONSchemaTypedDict": {"schema_definition": None, "schema": OBJECT}},
}
SAMPLING = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "stop")
THINKING_FIELDS = {
    "deepseek": "reasoning_content",
    "grok": "reasoning_content",
    "ollama": "reasoning",
    "openrouter": "reasoning",
}
THOUGHT = "Let me think."


def read(provider: str, model: str, body: Json) -> Prompt:
    is_mistral = provider == "mistral"
    shape = ChatCompletionRequestTypedDict if is_mistral else CompletionCreateParamsNonStreaming
    check_shape(body, shape, CHANGES.get(provider, {}))
    prompt = Prompt(provider, "chat", body["model"], body)
    read_settings(prompt, body)
    for tool in body.get("tools") or []:
        it = tool["function"]
        about = (it["name"], it.get("description", ""), it.get("parameters"))
        prompt.tools.append(Tool(*about, is_strict=bool(it.get("strict"))))
    for message in body["messages"]:
        role = message["role"]
        require(role != "developer" or provider not in ("deepseek", "ollama"), "unknown role")
        prompt.add(role, read_message(provider, message))
    if body.get("cache_control"):
        prompt.messages[-1].parts[-1].is_cache_point = True
    return prompt


def read_settings(prompt: Prompt, body: Json) -> None:
    limits = [body.get("max_tokens"), body.get("max_completion_tokens")]
    require(None in limits, "max_tokens and max_completion_tokens cannot both be set")
    if prompt.provider in ("deepseek", "ollama"):
        limits.pop()  # They ignore it.
    prompt.limit = next((it for it in limits if it is not None), None)
    prompt.sampling = {key: body[key] for key in SAMPLING if body.get(key) is not None}
    prompt.effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    prompt.thinking = body.get("thinking")
    prompt.forces_a_tool = body.get("tool_choice", "auto") not in ("auto", "none")
    if wanted := body.get("response_format"):
        prompt.format = {"type": wanted["type"], **wanted.get("json_schema", {})}
    require(body.get("tools") != [], "Invalid 'tools': empty array.")
    for key in ("tool_choice", "parallel_tool_calls"):
        require("tools" in body or key not in body, f"'{key}' is only allowed with 'tools'.")
    require(isinstance(stop := body.get("stop") or "", str) or len(stop) <= 4, "'stop' is too long")


def read_message(provider: str, message: Json) -> list[Part]:
    content, calls = message.get("content"), message.get("tool_calls")
    require(calls != [], "Invalid 'tool_calls': empty array.")
    require(content != [], "Invalid 'content': empty array.")
    require(calls or content is not None, "Invalid 'content': expected a string, got null.")
    if isinstance(content, list):
        parts = [read_part(provider, it) for it in content]
    else:
        parts = [Part("text", content)] if content else []
    if message["role"] == "tool":
        return [result(message["tool_call_id"], parts)]
    thoughts = [message[key] for key in ("reasoning_content", "reasoning") if key in message]
    return [Part("thinking", it) for it in thoughts] + parts + list(map(read_call, calls or []))


def read_call(call: Json) -> Part:
    signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
    function = call["function"]
    return Part("call", str(function["arguments"]), call["id"], function["name"], signature)


def read_part(provider: str, part: Json) -> Part:
    match part["type"]:
        case "text" | "refusal" as kind:
            return Part("text", part[kind], is_cache_point="cache_control" in part)
        case "thinking":
            return Part("thinking", "".join(it["text"] for it in part["thinking"]))
        case "document_url":
            return file_at(part["document_url"])
        case "image_url":
            image = part["image_url"]
            file = file_at(image if isinstance(image, str) else image["url"])
            # This is the one way in which Gemini takes a PDF.
            is_taken = file.kind == "link" or file.name.startswith("image/") or provider == "gemini"
            require(is_taken, "Invalid MIME type. Only image types are supported.")
            return file
    require(
        part["type"] == "file" and provider != "gemini",
        f"Invalid content part type: {part['type']}",
    )
    require("filename" in part["file"], "Missing required parameter: 'file.filename'.")
    file = file_at(part["file"]["file_data"])
    is_taken = file.name == "application/pdf" or (file.kind, provider) == ("link", "openrouter")
    require(is_taken, "Invalid file data: expected a base64-encoded data URL of a PDF.")
    return file


def write(prompt: Prompt, said: Said) -> Json:
    message: Json = {"role": "assistant", "content": said.text or (None if said.uses else "")}
    if said.uses:
        message["tool_calls"] = [write_call(prompt, use) for use in said.uses]
        if prompt.provider == "gemini":
            signature = {"thought_signature": signed(prompt, said.uses[0].name)}
            message["tool_calls"][0]["extra_content"] = {"google": signature}
    if said.bill.thinking and prompt.provider in THINKING_FIELDS:
        message[THINKING_FIELDS[prompt.provider]] = THOUGHT
    if said.bill.thinking and prompt.provider == "mistral":
        message["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]
        message["content"] += [{"type": "text", "text": said.text}] if said.text else []
    if said.ending == "refused":
        message |= {"content": None, "refusal": said.text}
    reason = "length" if said.ending == "cut" else "tool_calls" if said.uses else "stop"
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1,
        "model": prompt.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": write_usage(prompt.provider, said.bill),
    }


def write_call(prompt: Prompt, use: Use) -> Json:
    made = uuid.uuid4().hex[:9] if prompt.provider == "mistral" else f"call_{uuid.uuid4().hex[:24]}"
    function = {"name": use.name, "arguments": json.dumps(use.arguments)}
    return {"id": use.id or made, "type": "function", "function": function}


def write_usage(provider: str, bill: Bill) -> Json:
    usage: Json = {
        "prompt_tokens": bill.input,
        "completion_tokens": bill.answer if provider in ("gemini", "grok") else bill.output,
        "total_tokens": bill.input + bill.output,
        "prompt_tokens_details": {"cached_tokens": bill.cache_read},
    }
    if bill.cache_written:
        usage["prompt_tokens_details"]["cache_write_tokens"] = bill.cache_written
    if provider != "gemini":
        usage["completion_tokens_details"] = {"reasoning_tokens": bill.thinking}
    return usage


def said_in(reply: Json) -> Said:
    """What a reply says, so that another wire can say it."""
    [choice], usage = reply["choices"], reply["usage"]
    uses = tuple(
        Use(it["function"]["name"], json.loads(it["function"]["arguments"]), it["id"])
        for it in choice["message"].get("tool_calls", ())
    )
    bill = Bill(usage["prompt_tokens"], answer=usage["completion_tokens"])
    is_cut = choice["finish_reason"] == "length"
    return Said(choice["message"]["content"] or "", uses, bill, "cut" if is_cut else "done")
