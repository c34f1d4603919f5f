"""A request to a model and its reply, in one form for all four wires."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from support.client import Json
from support.providers.families import Family, family_of

BYTES_PER_TOKEN = 4
TOKENS_PER_FILE = 1000


class Refusal(Exception):
    """What the provider answers in place of a reply."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.message, self.status, self.code = message, status, code


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:24]


canonical = json.JSONEncoder(sort_keys=True).encode


@dataclass
class Part:
    kind: Literal["tool", "text", "call", "result", "file", "link", "thinking"]
    value: str  # A file's is Base64. A tool's schema and a call's arguments are JSON.
    id: str = ""
    name: str = ""  # A tool's name, or a file's media type.
    signature: str | None = None
    inner: list["Part"] = field(default_factory=list)  # The files in a result.
    is_cache_point: bool = False

    @property
    def tokens(self) -> int:
        if self.kind in ("file", "link"):
            return TOKENS_PER_FILE
        return 3 + len(self.value) // BYTES_PER_TOKEN + TOKENS_PER_FILE * len(self.inner)

    @cached_property
    def digest(self) -> str:
        return digest(self.kind, self.value, self.id, self.name, *(it.digest for it in self.inner))


def result(call_id: str, content: list[Part]) -> Part:
    text = "\n".join(it.value for it in content if it.kind == "text")
    return Part("result", text, call_id, inner=[it for it in content if it.kind != "text"])


def file_at(url: str) -> Part:
    if not url.startswith("data:"):
        require(url.startswith(("http://", "https://")), f"Invalid URL: {url[:40]!r}")
        return Part("link", url)
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return Part("file", data, name=media_type)


@dataclass
class Message:
    role: Literal["user", "assistant"]
    parts: list[Part]

    def of(self, *kinds: str) -> list[Part]:
        return [it for it in self.parts if it.kind in kinds]

    @property
    def text(self) -> str:
        return "\n".join(it.value for it in self.of("text", "result"))


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    is_strict: bool
    is_cache_point: bool = False

    @property
    def part(self) -> Part:
        text = canonical([self.description, self.schema])
        return Part("tool", text, name=self.name, is_cache_point=self.is_cache_point)


@dataclass
class Prompt:
    """Neighbours of one role are one message, and tools' results are the user's."""

    provider: str
    wire: str
    model: str
    body: Json = field(repr=False)
    limit: int | None = None
    sampling: dict[str, Json] = field(default_factory=dict)  # By Chat Completions' names.
    effort: str | None = None
    thinking: Json = None  # In Anthropic's shape.
    format: Json = None  # Its `type`, and any `schema` and `strict`.
    forces_a_tool: bool = False
    is_streamed: bool = False
    tools: list[Tool] = field(default_factory=list)
    system: list[Part] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)

    def add(self, role: str, parts: list[Part]) -> None:
        if role in ("system", "developer") and not self.messages:
            self.system += parts
            return
        message = Message("assistant" if role == "assistant" else "user", parts)
        if self.messages and self.messages[-1].role == message.role:
            self.messages[-1].parts += parts
        else:
            self.messages.append(message)

    def of(self, *kinds: str) -> list[Part]:
        return [part for message in self.messages for part in message.of(*kinds)]

    def parts(self) -> Iterator[Part]:
        """In the order in which the model reads them."""
        yield from (tool.part for tool in self.tools)
        yield from self.system
        for message in self.messages:
            yield from message.parts

    @property
    def name(self) -> str:
        """As a flow names the model."""
        return f"{self.provider}/{self.model}"

    @cached_property
    def family(self) -> Family:
        return family_of(self.model)

    @cached_property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.parts())

    @property
    def thinks(self) -> bool:
        if self.thinking:
            return self.thinking["type"] in ("enabled", "adaptive")
        if self.effort and self.family.maker != "claude":
            return self.effort != "none"
        return self.family.thinks_by_default

    @property
    def turn(self) -> int:
        """Counts from 0, by what the request holds."""
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        return "\n".join([it.value for it in self.system] + [it.text for it in self.messages])

    @property
    def results(self) -> list[str]:
        """In the order of the calls."""
        by_id = {it.id: it.value for it in self.of("result")}
        return [by_id[call.id] for call in self.of("call")]

    @property
    def files(self) -> list[Part]:
        found = [it for part in self.of("file", "link", "result") for it in (part, *part.inner)]
        return [it for it in found if it.kind != "result"]


@dataclass(frozen=True)
class Use:
    """A call of a tool. With no `id`, the provider makes one."""

    name: str
    arguments: Json = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Bill:
    """In tokens. No token is counted twice."""

    uncached: int
    cache_read: int = 0
    cache_written: int = 0
    answer: int = 0
    thinking: int = 0

    @property
    def input(self) -> int:
        return self.uncached + self.cache_read + self.cache_written

    @property
    def output(self) -> int:
        return self.answer + self.thinking


@dataclass(frozen=True)
class Said:
    text: str
    uses: tuple[Use, ...]
    bill: Bill
    ending: Literal["done", "cut", "refused"] = "done"
