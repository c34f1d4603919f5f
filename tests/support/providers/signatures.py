"""Signed thinking. A signature proves its own origin, so nothing is stored."""

import base64

from support.providers.prompt import Part, Prompt, Refusal, digest, require

SKIP = "skip_thought_signature_validator"
GEMINI_STAND_INS = (
    SKIP,
    base64.b64encode(SKIP.encode()).decode(),
    "context_engineering_is_the_way_to_go",
)


def signed(prompt: Prompt, text: str) -> str:
    """Claude's signatures pass between Anthropic and Bedrock. No other's leave their provider."""
    return digest("claude" if prompt.family.maker == "claude" else prompt.provider, text)


def extended(seen: str, parts: list[Part]) -> str:
    return digest(seen, *(it.digest for it in parts if it.kind != "thinking"))


def prefixes(prompt: Prompt) -> list[str]:
    """A digest of all that comes before each message, and before the reply."""
    found = [extended("", [tool.part for tool in prompt.tools] + prompt.system)]
    for message in prompt.messages:
        found.append(extended(found[-1], message.parts))
    return found


def sign_thinking(prompt: Prompt, text: str) -> str:
    return signed(prompt, text) + prefixes(prompt)[-1]


def check_signatures(prompt: Prompt) -> None:
    if prompt.provider == "gemini":
        for message in prompt.messages:
            for call in message.of("call"):
                known = (None, signed(prompt, call.name), *GEMINI_STAND_INS)
                require(call.signature in known, "Corrupted thought signature.")
    elif prompt.wire == "responses":
        for item in prompt.of("thinking"):
            if item.signature != signed(prompt, item.id):
                why = f"The encrypted content for item {item.id} could not be verified."
                raise Refusal(why, code="invalid_encrypted_content")
    elif prompt.wire != "chat" and prompt.of("thinking"):
        check_claudes(prompt)


def check_claudes(prompt: Prompt) -> None:
    for index, (message, before) in enumerate(zip(prompt.messages, prefixes(prompt), strict=False)):
        for block in message.of("thinking"):
            invalid = f"messages.{index}: Invalid `signature` in `thinking` block."
            own, signature = signed(prompt, block.value), block.signature or ""
            require(signature.startswith(own), invalid)
            require(
                signature == own + before or not prompt.family.binds_thinking,
                f"{invalid} The block is bound to a different conversation.",
            )
