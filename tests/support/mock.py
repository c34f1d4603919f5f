"""A scripted server on loopback: model providers, foreign A2A agents and plain HTTP.

A request to a model is first checked as its provider would check it, and a refusal fails the test.
"""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypeAlias
from urllib.parse import urlsplit

from support.client import Json
from support.providers import chat, streams
from support.providers.endpoints import MODEL_PATH, Endpoint, endpoint_at, write
from support.providers.hosts import BEDROCK_ERRORS, HOSTS, Host
from support.providers.prompt import Prompt, Refusal
from support.waiting import eventually


@dataclass(frozen=True)
class Call:
    method: str
    target: str  # The path and the query.
    headers: Mapping[str, str]  # Names are in lower case.
    text: str

    def json(self) -> Json:
        return json.loads(self.text)


@dataclass(frozen=True)
class Answer:
    body: Json = field(default_factory=dict)  # Bytes, text and pieces go as they are.
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Script: TypeAlias = Answer | Callable[[Call], Answer]

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"


def refused(host: Host, refusal: Refusal) -> Answer:
    named = {"x-amzn-ErrorType": BEDROCK_ERRORS.get(refusal.status, "InternalServerException")}
    return Answer(host.error(refusal), refusal.status, named if host.name == "bedrock" else {})


def openai(said: Json) -> Answer:
    """A Chat Completions reply. Anything but a string is said as JSON."""
    message = {"role": "assistant", "content": as_text(said)}
    return Answer(
        {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": "mock",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12},
        }
    )


def anthropic(said: Json) -> Answer:
    """A Messages reply. Anything but a string is said as JSON."""
    return Answer(
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "mock",
            "content": [{"type": "text", "text": as_text(said)}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 7, "output_tokens": 5},
        }
    )


def agent_task(state: str, data: Json = None) -> Json:
    """An A2A 0.3 task, with `data` as its artifact."""
    task = {"kind": "task", "id": "task-1", "contextId": "context-1", "status": {"state": state}}
    artifact = {"artifactId": "answer", "parts": [{"kind": "data", "data": data}]}
    return task if data is None else {**task, "artifacts": [artifact]}


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value)


class Route:
    """Gives its answers in turn, repeating the last, and records its calls."""

    def __init__(self, url: str, path: str, contains: str, script: tuple[Script, ...]) -> None:
        self.url = url + path
        self.path = path
        self.contains = contains
        self.calls: list[Call] = []
        self._script = script
        self._lock = threading.Lock()
        self._open = threading.Event()
        self._open.set()

    def hold(self) -> "Route":
        """Keeps callers waiting until `release`. Their calls are recorded as they arrive."""
        self._open.clear()
        return self

    def release(self) -> None:
        self._open.set()

    def called(self, times: int = 1) -> Call:
        """Waits for call number `times` and returns it."""
        eventually(lambda: len(self.calls) >= times, f"call {times} to {self.path} {self.contains}")
        return self.calls[times - 1]

    def answer(self, call: Call) -> Answer:
        with self._lock:
            self.calls.append(call)
            step = self._script[min(len(self.calls), len(self._script)) - 1]
        self._open.wait()
        return step(call) if callable(step) else step


class Mock(ThreadingHTTPServer):
    """The newest route that fits a request answers it. Others get 404 and go in `unmatched`."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes: list[Route] = []
        self.unmatched: list[Call] = []
        self.stand_in: Callable[[Prompt], Answer] | None = None  # For models that have no route.
        self.window: int | None = None  # In tokens, in place of each model's own.
        self.overflows = 0
        # Sees each event of a stream before it is sent. It may wait, or raise ConnectionError.
        self.pace: Callable[[bytes], object] | None = None
        self._refusals: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def model_env(self) -> dict[str, str]:
        """The variables that point both model providers here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": HOSTS["openai"].key,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": HOSTS["anthropic"].key,
        }

    def http(self, path: str, first: Script, *later: Script, contains: str = "") -> Route:
        """Answers the requests to `path` whose body holds `contains`."""
        route = Route(self.url, path, contains, (first, *later))
        self.routes.insert(0, route)
        return route

    def model(self, first: Script, *later: Script, contains: str = "") -> Route:
        """Answers as OpenAI. For Anthropic, use `http` with /v1/messages.

        A request to the Responses API gets the same reply, in that wire's form.
        """
        return self.http(CHAT, first, *later, contains=contains)

    def agent(self, path: str, sent: Json, *polled: Json) -> Route:
        """An A2A 0.3 agent: a send gets `sent`, and polls get `polled` in turn.

        The route that is returned records the sends.
        """
        card = {
            "name": path.strip("/"),
            "description": "A scripted agent.",
            "version": "1",
            "url": self.url + path,
            "protocolVersion": "0.3.0",
            "preferredTransport": "JSONRPC",
            "capabilities": {"streaming": False},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["application/json"],
            "skills": [],
        }
        self.http(f"{path}/.well-known/agent-card.json", Answer(card))
        self.http(path, rpc_result(agent_task("canceled")), contains='"tasks/cancel"')
        self.http(path, *map(rpc_result, polled or (sent,)), contains='"tasks/get"')
        return self.http(path, rpc_result(sent), contains='"message/send"')

    def take_refusals(self) -> list[str]:
        """For a test that expects some."""
        taken, self._refusals = self._refusals, []
        return taken

    def reset(self) -> None:
        for route in self.routes:
            route.release()
        self.routes, self.unmatched = [], []
        self.stand_in, self.window, self.overflows, self.pace = None, None, 0, None
        refusals = dict.fromkeys(self.take_refusals())
        assert not refusals, "a provider would have refused:\n" + "\n".join(refusals)

    def answer(self, call: Call) -> Answer:
        path = urlsplit(call.target).path
        if endpoint := endpoint_at(path):
            try:
                return self._answer_model(endpoint, path, call)
            except Refusal as refusal:
                self._refusals.append(f"{path}: {refusal.message}")
                return refused(endpoint.host, refusal)
        if MODEL_PATH.search(path):
            self._refusals.append(f"{path}: no provider has this path")
        elif route := self._route(path, call):
            return route.answer(call)
        return self._not_found(call)

    def _answer_model(self, endpoint: Endpoint, path: str, call: Call) -> Answer:
        prompt = endpoint.accept(call.method, call.headers, call.text)
        window = self.window or prompt.family.window
        if window and prompt.tokens > window and endpoint.host.too_long:
            # A client may learn the window in this way, so it fails no test by itself.
            self.overflows += 1
            return refused(endpoint.host, endpoint.too_long(prompt.tokens, window))
        answer = self._reply(prompt, path.removesuffix("-stream"), call)
        is_reply = isinstance(answer.body, dict) and answer.body.get(streams.KEYS[prompt.wire])
        if not (prompt.is_streamed and answer.status == 200 and is_reply):
            return answer
        media_type, events = streams.stream(prompt, answer.body)
        return Answer(events, headers={**answer.headers, "Content-Type": media_type})

    def _reply(self, prompt: Prompt, path: str, call: Call) -> Answer:
        if route := self._route(path, call):
            return route.answer(call)
        if path == RESPONSES and (route := self._route(CHAT, call)):
            answer = route.answer(call)
            is_reply = answer.status == 200
            return Answer(write(prompt, chat.said_in(answer.body))) if is_reply else answer
        return self.stand_in(prompt) if self.stand_in else self._not_found(call)

    def _route(self, path: str, call: Call) -> Route | None:
        fitting = (it for it in list(self.routes) if it.path == path and it.contains in call.text)
        return next(fitting, None)

    def _not_found(self, call: Call) -> Answer:
        self.unmatched.append(call)
        return Answer({"error": "no such route"}, 404)

    def server_close(self) -> None:
        try:
            self.reset()
        finally:
            self.shutdown()
            super().server_close()


def rpc_result(result: Json) -> Script:
    return lambda call: Answer({"jsonrpc": "2.0", "id": call.json()["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    server: Mock

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Call(self.command, self.path, headers, text))
        pieces, standard = answer.body, {"Content-Type": "application/json"}
        if not (is_stream := isinstance(pieces, Iterator)):
            pieces = [pieces if isinstance(pieces, bytes) else as_text(pieces).encode()]
            standard["Content-Length"] = str(len(pieces[0]))
        with suppress(ConnectionError):  # The caller may have been killed while it was held.
            self.send_response(answer.status)
            for name, value in {**standard, **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                if is_stream and (pace := self.server.pace):
                    pace(piece)
                self.wfile.write(piece)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
