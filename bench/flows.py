"""What an item of a for_each costs, and what a rehearsal pays. Run it with bench/run.sh limits."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from limits import REPEATS, Model, serving
from support import Answer, Json, Mock, Server, binary, clean_env, openai
from support.agents import calling, put_flow, turn_of
from support.commands import command
from support.mock import Call

RECORDED, TOUCHED = 1000, 30
MODEL = "openai/gpt-4o-mini"


def fan_out(count: int) -> tuple[float, float]:
    """Seconds and bytes of commits, for each item."""
    ask = {"id": "ask", "type": "llm_call", "prompt": "Hello, {{item}}"}
    each = {"id": "each", "type": "for_each", "items": "{{trigger.items}}", "steps": [ask]}
    done = {"id": "done", "type": "return", "output": "{{steps.each.output.succeeded}}"}
    with serving("", count, Model(1)) as server:
        put_flow(server.client, "wide", {"model": MODEL, "steps": [each, done]})
        began = time.monotonic()
        run = server.client.start("wide", {"items": list(range(count))})
        while server.client.status(run) == "RUNNING":
            time.sleep(0.01)
        span = time.monotonic() - began
        server.kill()
        [(size,)] = server.sql("SELECT sum(length(decoded(body))) FROM commits")
    return span / count, size / count


def desk(url: str, goal: str) -> Json:
    clerk = {"type": "agent", "tools": [{"name": "refund", "http": url}]}
    usual = clerk | {"id": "usual", "goal": "Refund order {{trigger.order}}."}
    rare = clerk | {"id": "rare", "goal": goal, "when": f".trigger.order < {TOUCHED}"}
    return {"model": MODEL, "steps": [usual, rare]}


def reply(call: Call) -> Answer:
    return openai("Done.") if turn_of(call) else calling(("refund", {}))


def rehearsal(mock: Mock, home: Path) -> str:
    model, tool = mock.model(reply), mock.http("/refund", Answer())
    server = Server(home, mock.model_env)
    server.restart()
    try:
        put_flow(server.client, "desk", desk(tool.url, "Refund the fee."))
        for order in range(RECORDED):
            server.client.api("POST", "/workflow/execute/desk/1", {"input": {"order": order}})
        command(server.client, "export", "--all", "-o", home / "runs.jsonl")
    finally:
        server.kill()
    (home / "desk.yaml").write_text(json.dumps(desk(tool.url, "Refund the fee, politely.")))
    recorded, tools = len(model.calls), len(tool.calls)
    words = [str(binary()), "rehearse", "runs.jsonl", "desk.yaml", "--json"]
    env = clean_env() | mock.model_env
    report = json.loads(subprocess.check_output(words, cwd=home, env=env))
    return (
        f"{len(report['rehearsed'])} of {report['runs']} runs rehearsed, with"
        f" {len(model.calls) - recorded} model calls ({recorded} were recorded)"
        f" and {len(tool.calls) - tools} tool calls"
    )


def main() -> None:
    for count in (1000, 10_000):
        spans, sizes = zip(*(fan_out(count) for _ in range(REPEATS)), strict=True)
        span, size = statistics.median(spans), statistics.median(sizes)
        print(f"for_each over {count}: {span * 1e6:.0f} µs and {size:.0f} bytes an item")
    with Mock() as mock, tempfile.TemporaryDirectory() as home:
        print(rehearsal(mock, Path(home)))


if __name__ == "__main__":
    main()
