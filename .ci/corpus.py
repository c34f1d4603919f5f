"""Validates a folder of Conductor definitions, and drives each supported one to its end.

usage: PYTHONPATH=tests python .ci/corpus.py FOLDER

Every address is first rewritten to a loopback mock, which also plays the models, agents and MCP
servers. This script plays the workers and the people. corpus.toml holds the inputs, and names
each definition that is not expected to complete, with the reason.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

from support import Answer, Call, Client, Json, Mock, Server, agent_task, anthropic, binary, openai
from support.client import OPEN, outline

CONFIG = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
ADDRESSES = {"uri": "/http", "agentUrl": "/agent", "mcpServer": "/mcp"}
PATIENCE = 60


def objects(value: Json) -> Iterator[dict[str, Json]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from objects(item)


def tasks_of(definition: Json) -> list[Json]:
    return [each for each in objects(definition) if "taskReferenceName" in each]


def validate(path: Path) -> tuple[bool, str | None]:
    """Says whether the definition's types are supported, and what is wrong with the verdict."""
    types = {each.get("type", "SIMPLE") for each in tasks_of(json.loads(path.read_text()))}
    unsupported = types - set(CONFIG["supported"])
    done = subprocess.run([binary(), "validate", path], capture_output=True, text=True, check=False)
    is_named = all(name in done.stderr for name in unsupported)
    is_right = done.returncode == (2 if unsupported else 0) and is_named
    return not unsupported, None if is_right else f"exit {done.returncode}: {done.stderr}"


def localised(path: Path, mock: Mock) -> Json:
    definition = json.loads(re.sub(r"https?://[\w.:-]+", mock.url, path.read_text()))
    for each in objects(definition):
        each.update({key: mock.url + to for key, to in ADDRESSES.items() if key in each})
        if str(each.get("sink")).startswith("sqs:"):
            each["sink"] = "conductor"
    return definition


def mcp(call: Call) -> Answer:
    request = call.json() if call.text else {}
    results: Json = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mock", "version": "1"},
        },
        "tools/list": {"tools": [{"name": name, "inputSchema": {}} for name in CONFIG["tools"]]},
        "tools/call": {"content": [{"type": "text", "text": "{}"}]},
    }
    if "id" not in request:
        return Answer("", 202)
    unknown = {"error": {"code": -32601, "message": "Method not found"}}
    outcome = {"result": results[request["method"]]} if request["method"] in results else unknown
    return Answer({"jsonrpc": "2.0", "id": request["id"], **outcome})


def register_all(client: Client, definitions: list[Json]) -> None:
    """A child that the folder lacks gets a stand-in, and so does each version that is named."""
    for definition in definitions:
        client.register(definition)
    params = [each.get("subWorkflowParam") or {} for each in tasks_of(definitions)]
    wanted = {(each["name"], each.get("version") or 1) for each in params if "name" in each}
    wanted |= {(name, 1) for name in CONFIG["stand_ins"]}
    for name, version in wanted - {(each["name"], each["version"]) for each in definitions}:
        only = {"name": "stand_in", "taskReferenceName": "stand_in"}
        client.register({"name": name, "version": version, "tasks": [only]})


def help_along(client: Client, run_id: str) -> None:
    """Does whatever the run and its children wait for."""
    for each in client.read(run_id)["tasks"]:
        if each["status"] not in ("SCHEDULED", "IN_PROGRESS"):
            continue
        written = each["workflowTask"]
        if child := each.get("subWorkflowId") or each["outputData"].get("executionId"):
            help_along(client, child)
        elif each["taskType"] == each["taskDefName"] and written.get("type", "SIMPLE") == "SIMPLE":
            if polled := client.poll(each["taskType"]):
                client.finish(polled, CONFIG["answer"])
        elif each["taskType"] in ("WAIT", "HUMAN") or written.get("asyncComplete"):
            client.finish(each, CONFIG["answer"])


def drive(client: Client, name: str, definition: Json) -> str | None:
    """Says what is wrong with how the run ended."""
    run_id = client.start(definition["name"], CONFIG["input"], workflowDef=definition)
    deadline = time.monotonic() + PATIENCE
    while client.status(run_id) in OPEN:
        if time.monotonic() > deadline:
            return f"it hangs\n{outline(client.read(run_id))}"
        help_along(client, run_id)
    run = client.read(run_id)
    expected = CONFIG["endings"].get(name, {"status": "COMPLETED", "reason": ""})
    is_right = expected["reason"] in run.get("reasonForIncompletion", "")
    return None if is_right and run["status"] == expected["status"] else outline(run)


def check(paths: list[Path], mock: Mock, server: Server) -> dict[str, str | None]:
    verdicts = {path: validate(path) for path in paths}
    faults = {path.stem: fault for path, (_, fault) in verdicts.items()}
    valid = [path for path, verdict in verdicts.items() if verdict == (True, None)]
    definitions = {path.stem: localised(path, mock) for path in valid}
    register_all(server.client, list(definitions.values()))
    faults |= {name: drive(server.client, name, each) for name, each in definitions.items()}
    stale = CONFIG["endings"].keys() - definitions.keys()
    print(f"{len(valid)} of {len(paths)} are supported; {len(CONFIG['endings'])} do not complete")
    return faults | dict.fromkeys(stale, "corpus.toml names it, but it was not run")


def main() -> int:
    paths = sorted(Path(sys.argv[1]).glob("*.json"))
    with Mock() as mock, tempfile.TemporaryDirectory() as home:
        mock.model(openai(CONFIG["answer"]))
        mock.http("/v1/messages", anthropic(CONFIG["answer"]))
        mock.http("/http", Answer(CONFIG["answer"]))
        mock.http("/mcp", mcp)
        mock.agent("/agent", agent_task("completed", CONFIG["answer"]))
        server = Server(Path(home), mock.model_env)
        try:
            server.restart()
            faults = check(paths, mock, server)
        finally:
            server.kill()
        if "panicked" in (log := server.log.read_text()):
            faults["the server"] = log
    failed = {name: fault for name, fault in faults.items() if fault}
    for name, fault in failed.items():
        print(f"FAIL {name}: {fault}")
    print(f"{len(faults) - len(failed)} passed, {len(failed)} failed")
    return 0 if paths and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
