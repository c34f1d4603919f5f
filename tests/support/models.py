"""The models that tests name, short flows that ask them, and things to show them."""

import base64
import struct
import zlib

from support.agents import put_flow
from support.client import Client, Json
from support.definitions import unique
from support.mock import Answer, Call, Mock
from support.providers.prompt import Prompt, Use
from support.standins import Move, Turn

GPT = "openai/gpt-6.3-astra"
CLAUDE = "anthropic/claude-sonnet-5-5"
GEMINI = "gemini/gemini-3.8-flash"
BEDROCK = "bedrock/us.anthropic.claude-sonnet-5-5"
NOVA = "bedrock/us.amazon.nova-lite-v1:0"
# One on each wire.
NEWEST = (GPT, CLAUDE, GEMINI, BEDROCK)
# Each provider, and each family that has rules of its own.
EVERY = (
    *NEWEST,
    "openai/gpt-6-luna",
    "openai/gpt-5.4-mini",
    "openai/gpt-4.1-mini",
    "azure/gpt-6-sol",
    "anthropic/claude-sonnet-5-6",
    "anthropic/claude-haiku-5-5",
    "anthropic/claude-opus-4-7",
    "anthropic/claude-sonnet-4-6",
    "anthropic/claude-haiku-4-5",
    "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
    NOVA,
    "gemini/gemini-3.1-pro-preview",
    "mistral/mistral-small-latest",
    "deepseek/deepseek-flash",
    "grok/grok-4.7",
    "openrouter/openai/gpt-6.2-sol",
    "ollama/qwen3",
)
ONE_OF_EACH = tuple({it.split("/")[0]: it for it in reversed(EVERY)}.values())
GOAL = "Work it out."


def agent(model: Json, *tools: Json, **keys: Json) -> Json:
    """A step that is not retried. With no tools it gets `power`."""
    given = {"goal": GOAL, "tools": list(tools) or ["power"], "retries": 0}
    return {"id": "work", "type": "agent", "model": model, **given, **keys}


def llm_call(model: Json, **keys: Json) -> Json:
    return {"id": "work", "type": "llm_call", "model": model, "prompt": GOAL, "retries": 0, **keys}


def start_steps(client: Client, *steps: Json, input: Json = None, **keys: Json) -> str:
    put_flow(client, name := unique("flow"), {"steps": steps, **keys})
    return client.start(name, input)


def output_of(client: Client, *steps: Json, input: Json = None, **keys: Json) -> Json:
    return client.ended(start_steps(client, *steps, input=input, **keys))["output"]


def failure_of(client: Client, *steps: Json, input: Json = None, **keys: Json) -> str:
    run = client.ended(start_steps(client, *steps, input=input, **keys), "FAILED")
    return str(run["reasonForIncompletion"])


def square(number: int) -> Use:
    return Use("power", {"a": number, "b": 2})


def squaring(prompt: Prompt) -> Move:
    """A model that calls one tool if it can, and then answers."""
    return square(12) if prompt.tools and not prompt.results else "Done."


class Reader:
    """A model that reads a ledger, a page in each turn, however its history is shortened."""

    ANSWER, SUMMARY = "The ledger balances.", "My notes so far."

    def __init__(self, mock: Mock, pages: int, page_bytes: int, note_bytes: int = 0) -> None:
        self.pages, self.summaries = pages, 0
        self._filler, self._notes = "paid, " * (page_bytes // 6), "note " * (note_bytes // 5)
        self._ledger = mock.http("/page", self._page)
        self._faults: list[str] = []

    def step(self, model: Json, **keys: Json) -> Json:
        schema = {"type": "object", "properties": {"number": {"type": "integer"}}}
        tool = {"name": "read", "input_schema": schema, "http": self._ledger.url, "timeout": "1m"}
        return agent(model, tool, max_iterations=self.pages + 1, **keys)

    def _text(self, number: int) -> str:
        return f"[page {number}] {self._filler}[end {number}]"

    def _page(self, call: Call) -> Answer:
        return Answer(self._text(call.json()["number"]), headers={"Content-Type": "text/plain"})

    def __call__(self, prompt: Prompt) -> Move:
        if not prompt.tools:
            self.summaries += 1
            return self.SUMMARY
        done, opening = len(self._ledger.calls), prompt.messages[0].text
        if done and self._text(done) not in prompt.messages[-1].text:
            self._faults.append(f"page {done} was not shown whole")
        if GOAL not in opening:
            self._faults.append(f"the goal was lost by page {done}")
        if self.summaries and self.SUMMARY not in prompt.text:
            self._faults.append(f"the summary was lost by page {done}")
        if done >= self.pages:
            return self.ANSWER
        return Turn(self._notes, (Use("read", {"number": done + 1}),))

    def check(self, output: Json) -> None:
        assert (output["content"], self._faults) == (self.ANSWER, [])
        fetched = [call.json()["number"] for call in self._ledger.calls]
        assert fetched == list(range(1, self.pages + 1))


def red_square() -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\xff\0\0" * 64) * 64)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def attachment(content: bytes, filename: str, media_type: str) -> Json:
    return {
        "raw": base64.b64encode(content).decode(),
        "filename": filename,
        "mediaType": media_type,
    }


IMAGE = attachment(red_square(), "square.png", "image/png")
PDF = attachment(b"%PDF-1.4\n%%EOF\n", "Q3_report v1.2.pdf", "application/pdf")
