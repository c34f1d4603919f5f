"""Finds the provider and the wire that a path belongs to, and checks a request to it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from support.client import Json
from support.providers import chat, converse, messages, responses
from support.providers.hosts import HOSTS, RESPONSES_TOO_LONG, Host
from support.providers.prompt import Prompt, Refusal, Said, require
from support.providers.rules import check_rules

WIRES = {"chat": chat, "responses": responses, "anthropic": messages, "converse": converse}
MODEL_PATH = re.compile(r"/(chat/completions|responses|v1/messages|converse(-stream)?)$")
SIGNED_FOR_BEDROCK = re.compile(r"AWS4-HMAC-SHA256 Credential=[^,]+/bedrock/aws4_request,")


@dataclass(frozen=True)
class Endpoint:
    host: Host
    wire: str
    model: str  # If the path names it.
    streams: bool  # Whether the path asks for a stream.

    def accept(self, method: str, headers: Mapping[str, str], text: str) -> Prompt:
        """Raises what the provider would refuse it with."""
        require(method == "POST", "Only POST requests are accepted.")
        self._check_key(headers)
        require("application/json" in headers.get("content-type", ""), "Unsupported content type")
        try:
            body = json.loads(text)
            # The SDKs' types for a streamed request differ in this field alone.
            is_asked = self.wire != "converse" and body.get("stream") is True
            plain = body | {"stream": False} if is_asked else body
            prompt: Prompt = WIRES[self.wire].read(self.host.name, self.model, plain)
        except (ValueError, LookupError, TypeError) as error:
            raise Refusal(f"The request is malformed: {error!r}") from error
        prompt.body, prompt.is_streamed = body, is_asked or self.streams
        require(is_asked or "stream_options" not in body, "'stream_options' needs 'stream'.")
        if self.wire == "anthropic":
            messages.check_version(headers.get("anthropic-version"), body)
        check_rules(prompt)
        return prompt

    def too_long(self, tokens: int, window: int) -> Refusal:
        words = RESPONSES_TOO_LONG if self.wire == "responses" else self.host.too_long
        is_openai = self.host.name in ("openai", "azure")
        code = "context_length_exceeded" if is_openai else None
        return Refusal(words.format(tokens=tokens, window=window), code=code)

    def _check_key(self, headers: Mapping[str, str]) -> None:
        host, is_bedrock = self.host, self.host.name == "bedrock"
        given = {name: headers[name] for name in host.key_headers if name in headers}
        right = {it: f"Bearer {host.key}" if it == "authorization" else host.key for it in given}
        is_signed = is_bedrock and SIGNED_FOR_BEDROCK.match(given.get("authorization", ""))
        if host.key_variable and not (is_signed or (given and given == right)):
            status = 403 if is_bedrock else 401
            raise Refusal("Incorrect API key provided.", status, "invalid_api_key")


def endpoint_at(path: str) -> Endpoint | None:
    """Each provider is under /NAME. OpenAI and Anthropic are also at the root."""
    mounts = [(f"/{name}", host) for name, host in HOSTS.items()]
    for mount, host in [*mounts, ("", HOSTS["openai"]), ("", HOSTS["anthropic"])]:
        for pattern, wire in host.wires.items():
            if found := re.fullmatch(mount + host.base + pattern, path):
                named = found.groupdict()
                model = unquote(named.get("model", ""))
                return Endpoint(host, wire, model, bool(named.get("stream")))
    return None


def write(prompt: Prompt, said: Said) -> Json:
    return WIRES[prompt.wire].write(prompt, said)
