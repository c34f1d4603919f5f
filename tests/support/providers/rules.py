"""What providers and their models refuse in a request that has the right shape."""

import base64
import binascii
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from support.providers.prompt import Message, Prompt, Refusal, require
from support.providers.schemas import (
    NOT_STRICT_AT_ANTHROPIC,
    check_closed,
    check_for_claude,
    check_for_openai,
)

PDF = "application/pdf"
FIRST_BYTES = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    PDF: b"%PDF",
}
UNSUPPORTED_MEDIA = {"grok": ("image/gif", PDF), "deepseek": (PDF,), "ollama": (PDF,)}
PENALTIES = {"presence_penalty", "frequency_penalty"}


def check_rules(prompt: Prompt) -> None:
    require(prompt.messages or prompt.system, "at least one message is required")
    check_pairs(prompt)
    check_tools(prompt)
    check_files(prompt)
    # These two fit the settings to the model themselves.
    if prompt.provider not in ("openrouter", "ollama"):
        check_limits(prompt)
    if check := PROVIDERS_OWN.get(prompt.provider):
        check(prompt)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def check_pairs(prompt: Prompt) -> None:
    nothing = Message("user", [])
    for said, heard in pairwise([nothing, *prompt.messages, nothing]):
        calls, results = [it.id for it in said.of("call")], [it.id for it in heard.of("result")]
        require(
            sorted(calls) == sorted(results),
            f"each call needs a result in the next message: {calls} is followed by {results}",
        )
        first = heard.parts[: len(results)]
        require(all(it.kind == "result" for it in first), "results must come first in a message")
    ids = [it.id for it in prompt.of("call")]
    require(all(ids), "a call's id must be non-empty")
    require(not (twice := repeated(ids)), f"call ids must be unique: {twice}")


def check_tools(prompt: Prompt) -> None:
    names = [tool.name for tool in prompt.tools]
    require(not repeated(names), "Tool names must be unique.")
    for name in {*names, *(it.name for it in prompt.of("call"))}:
        require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"Invalid tool name {name!r}")


def check_files(prompt: Prompt) -> None:
    for file in prompt.files:
        if file.kind == "link":
            require(prompt.provider != "ollama", "image URLs are not currently supported")
            continue
        if file.name.startswith("text/") and prompt.wire in ("anthropic", "converse"):
            continue
        unsupported = UNSUPPORTED_MEDIA.get(prompt.provider, ())
        is_known = file.name in FIRST_BYTES and file.name not in unsupported
        require(is_known, f"unsupported MIME type {file.name!r}")
        try:
            data = base64.b64decode(file.value, validate=True)
        except binascii.Error:
            raise Refusal("invalid base64 data") from None
        require(
            data.startswith(FIRST_BYTES[file.name]),
            f"The file does not match the provided media type {file.name}",
        )


def check_limits(prompt: Prompt) -> None:
    most, efforts = prompt.family.most_output, prompt.family.efforts
    if prompt.limit is not None:
        require(prompt.limit >= 1, "the output limit must be at least 1")
        require(
            prompt.limit <= (most or prompt.limit),
            f"{prompt.limit} > {most}, which is the maximum allowed number of output tokens",
        )
    if prompt.effort and efforts is not None:
        require(
            prompt.effort in efforts.split(),
            f"This model does not support the effort {prompt.effort!r}.",
        )
    hottest = 2 if prompt.wire in ("chat", "responses") else 1
    require(0 <= prompt.sampling.get("temperature", 0) <= hottest, "temperature is out of range")
    require(0 <= prompt.sampling.get("top_p", 0) <= 1, "top_p is out of range")


def check_json_is_asked_for(prompt: Prompt) -> None:
    if prompt.format and prompt.format["type"] == "json_object":
        # The Responses API does not look in `instructions`.
        system = prompt.system[1:] if prompt.body.get("instructions") else prompt.system
        texts = [it.value for it in system + prompt.of("text", "result")]
        require(
            any("json" in it.lower() for it in texts),
            "messages must contain the word 'json' in some form to use 'json_object'.",
        )


def check_openai(prompt: Prompt) -> None:
    check_json_is_asked_for(prompt)
    require(len(prompt.tools) <= 128, "Invalid 'tools': array too long.")
    for tool in prompt.tools:
        if tool.schema is not None:
            check_for_openai(tool.name, tool.schema, tool.is_strict)
    if prompt.format and prompt.format["type"] == "json_schema":
        name, schema = prompt.format["name"], prompt.format.get("schema", {})
        require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"Invalid schema name {name!r}")
        if prompt.format.get("strict"):
            check_for_openai(name, schema, is_strict=True)
        require(schema.get("type") == "object", f"{name}: schema must have type 'object'")
    longest = 40 if prompt.wire == "chat" else 64
    for call in prompt.of("call"):
        require(len(call.id) <= longest, f"Invalid call id {call.id}: string too long.")
    if prompt.family.maker != "gpt":
        return
    if prompt.family.efforts:
        require("max_tokens" not in prompt.body, "Use 'max_completion_tokens' instead.")
        require("stop" not in prompt.sampling, "'stop' is not supported with this model.")
    if prompt.thinks:
        given = {it for it, value in prompt.sampling.items() if (it, value) != ("temperature", 1)}
        require(not given, f"Unsupported parameter: {given} is not supported with this model.")
        require(
            not (prompt.wire == "chat" and prompt.tools and prompt.family.tools_need_responses),
            f"Function tools with reasoning_effort are not supported for {prompt.model} in "
            "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.",
        )


def check_anthropic(prompt: Prompt) -> None:
    require(prompt.messages, "messages: at least one message is required")
    require(prompt.messages[-1].role == "user", "The conversation must end with a user message.")
    for text in prompt.system + prompt.of("text"):
        require(text.value.strip(), "text content blocks must contain non-whitespace text")
    for call in prompt.of("call"):
        require(re.fullmatch(r"[\w-]+", call.id, re.ASCII), f"Invalid tool_use id {call.id!r}")
    for tool in prompt.tools:
        check_for_claude(tool.name, tool.schema, tool.is_strict)
    if prompt.format:
        check_closed("output_config.format", prompt.format["schema"], NOT_STRICT_AT_ANTHROPIC)
    if prompt.family.maker == "claude":
        check_claudes_settings(prompt)


def check_claudes_settings(prompt: Prompt) -> None:
    family, sampling, thinking = prompt.family, prompt.sampling, prompt.thinking or {}
    given = sampling.keys() - {"stop"}
    require(family.takes_sampling or not given, f"{given} is deprecated for this model.")
    require(
        not {"temperature", "top_p"} <= given,
        "`temperature` and `top_p` cannot both be specified for this model.",
    )
    if thinking:
        require(
            thinking["type"] in family.thinking_types.split(),
            f'"thinking.type.{thinking["type"]}" is not supported for this model.',
        )
    if prompt.thinks:
        is_usual = sampling.get("temperature", 1) == 1 and sampling.get("top_p", 1) >= 0.95
        require(is_usual and "top_k" not in given, "Sampling may not be set with thinking.")
    if (budget := thinking.get("budget_tokens")) is not None:
        require(budget >= 1024, "budget_tokens: Input should be greater than or equal to 1024")
        require(budget < (prompt.limit or 0), "`max_tokens` must be greater than `budget_tokens`.")
    if prompt.forces_a_tool:
        require(family.takes_forced_tools and not budget, "tool_choice may not force tool use.")


def check_bedrock(prompt: Prompt) -> None:
    if prompt.family.maker == "claude":
        check_anthropic(prompt)
    else:
        require(
            prompt.messages and prompt.messages[0].role == prompt.messages[-1].role == "user",
            "A conversation must start and end with a user message.",
        )


def check_gemini(prompt: Prompt) -> None:
    require(prompt.messages, "GenerateContentRequest.contents: contents is not specified")
    for message in prompt.messages:
        for first in message.of("call")[:1]:
            require(first.signature, "Function call is missing a thought_signature.")


def check_mistral(prompt: Prompt) -> None:
    for call in prompt.of("call"):
        require(
            re.fullmatch(r"[a-zA-Z0-9]{9}", call.id),
            f"Tool call id was {call.id} but must be a-z, A-Z, 0-9, with a length of 9.",
        )
    require(
        all(it.role == "user" for it in prompt.messages[-1:]), "Expected last role User or Tool"
    )
    roles = [it["role"] for it in prompt.body["messages"]]
    require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")
    for message in prompt.messages:
        require(message.parts, "Assistant message must have either content or tool_calls.")


def check_deepseek(prompt: Prompt) -> None:
    check_json_is_asked_for(prompt)
    kind = (prompt.format or {}).get("type")
    require(kind != "json_schema", "This response_format type is unavailable now")
    if prompt.thinks and prompt.tools:
        require(not prompt.forces_a_tool, "Thinking mode does not support this tool_choice")
        require(
            all(it.of("thinking") for it in prompt.messages if it.role == "assistant"),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )


def check_grok(prompt: Prompt) -> None:
    given = prompt.sampling.keys() & {"stop", *PENALTIES}
    require(not (prompt.family.efforts and given), f"Argument not supported on this model: {given}")


PROVIDERS_OWN = {
    "openai": check_openai,
    "azure": check_openai,
    "anthropic": check_anthropic,
    "bedrock": check_bedrock,
    "gemini": check_gemini,
    "mistral": check_mistral,
    "deepseek": check_deepseek,
    "grok": check_grok,
}
