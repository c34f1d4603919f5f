"""What a budget adds to a call, and what calls in flight hold. Run it with bench/run.sh limits."""

import asyncio
import json
import os
import re
import resource
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from support import Json, Server, eventually, openai
from support.agents import put_flow
from support.definitions import define, step

REPEATS = 5
# A shared host's speed drifts, so each limit is compared with no limit in the same short round.
ROUNDS = 15
CALLS = 8000
IN_FLIGHT = 10_000
CHAT = {"llmProvider": "openai", "model": "gpt-4o-mini", "messages": [{"message": "Hello"}]}
BODY = json.dumps(openai("Hi").body)
HEAD = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}"
# For each, the definition's budget and the server's convoke.toml.
LIMITS: dict[str, tuple[Json, str]] = {
    "none": ({}, ""),
    "a budget": ({"budget": {"usd": 1e6}}, ""),
    "a daily cap": ({}, "[namespaces.default]\ndaily_usd = 1e6"),
}


class Model:
    """Answers once `wanted` calls are in flight. The tests' mock would take a thread for each."""

    def __init__(self, wanted: int) -> None:
        self.wanted, self.calls = wanted, 0
        listener = socket.create_server(("127.0.0.1", 0), backlog=IN_FLIGHT)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=lambda: asyncio.run(self.serve(listener)), daemon=True).start()

    async def serve(self, listener: socket.socket) -> None:
        self.all_came = asyncio.Event()
        server = await asyncio.start_server(self.converse, sock=listener, backlog=IN_FLIGHT)
        await server.serve_forever()

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while asked := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.findall(rb"content-length: (\d+)", asked)[0]))
                self.calls += 1
                if self.calls == self.wanted:
                    self.all_came.set()
                await self.all_came.wait()
                await self.answer(writer)
        writer.close()

    async def answer(self, writer: asyncio.StreamWriter) -> None:
        writer.write(f"{HEAD}\r\n\r\n{BODY}".encode())


@contextmanager
def serving(config: str, calls: int, model: Model) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "convoke.toml").write_text(config)
        server = Server(Path(home), {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "key"})
        server.restart()
        try:
            yield server
        finally:
            server.kill()
    assert model.calls == calls, f"{model.calls} calls were made, not {calls}"


def about(server: Server, file: str) -> str:
    assert server.process
    return Path(f"/proc/{server.process.pid}/{file}").read_text()


def peak_mebibytes(server: Server) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", about(server, "status"))[0]) / 1024


def allow_many_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def in_runs(server: Server, rules: Json, calls: int) -> None:
    """Runs of four calls in a row, from 32 callers."""
    steps = [{"id": name, "type": "llm_call", "prompt": "Hello"} for name in "abcd"]
    put_flow(server.client, "ask", {"model": "openai/gpt-4o-mini", "steps": steps} | rules)

    def run(_: int) -> str:
        path = "/workflow/execute/ask/1"
        return str(server.client.api("POST", path, {}, waitForSeconds=60)["status"])

    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(run, range(calls // len(steps)))) == {"COMPLETED"}


def in_forks(server: Server, rules: Json, calls: int, width: int = 200) -> None:
    items = {"forkTaskType": "LLM_CHAT_COMPLETE", "forkTaskInputs": "${workflow.input.chats}"}
    tasks = step("FORK_JOIN_DYNAMIC", "fork", items), step("JOIN", "join")
    client = server.client
    name = define(client, *tasks, metadata=rules, outputParameters={"done": True})

    def has_completed(run: str) -> bool:
        return client.status(run) == "COMPLETED"

    for _ in range(calls // width):
        eventually(
            partial(has_completed, client.start(name, {"chats": [CHAT] * width})), "the fork"
        )


def main() -> None:
    allow_many_files()
    for work in (in_runs, in_forks):
        costs: dict[str, list[float]] = {name: [] for name in LIMITS}
        for name, (rules, config) in [*LIMITS.items()] * ROUNDS:
            with serving(config, CALLS, Model(1)) as server:
                work(server, rules, CALLS)
                ticks = sum(map(int, about(server, "stat").split()[13:15]))
                costs[name].append(ticks / os.sysconf("SC_CLK_TCK") / CALLS * 1e6)
        for name, each in costs.items():
            more = [cost / plain - 1 for cost, plain in zip(each, costs["none"], strict=True)]
            low, middle, high = statistics.quantiles(more)
            added = f"{middle:+.0%}, with quartiles of {low:+.0%} and {high:+.0%}"
            print(f"{work.__name__}, {name}: {statistics.median(each):.0f} µs a call, {added}")
    for name, (rules, config) in LIMITS.items():
        peaks, spans = [], []
        for _ in range(REPEATS):
            with serving(config, IN_FLIGHT, Model(IN_FLIGHT)) as server:
                began = time.monotonic()
                in_forks(server, rules, IN_FLIGHT, IN_FLIGHT)
                spans.append(time.monotonic() - began)
                peaks.append(peak_mebibytes(server))
        peak, span = statistics.median(peaks), statistics.median(spans)
        print(f"{IN_FLIGHT} calls at once, {name}: {peak:.0f} MiB, {span:.1f} s")


if __name__ == "__main__":
    main()
