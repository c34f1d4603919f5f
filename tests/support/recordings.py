"""What tests/fixtures/formats/record.py shares with the tests that open its recordings."""

import base64
import json
import lzma
from collections.abc import Callable, Mapping
from pathlib import Path

from support.agents import calling, results_in, turn_of
from support.client import Client, Json
from support.formats import model as desk_model
from support.mock import Answer, Call, Mock, Route, agent_task, anthropic, openai, rpc_result
from support.stack import Stack, aws

NAMESPACES = ("default", "sales")
CAP = "namespaces.sales.daily_model_calls = 5\n"
# Workers whose names are those of other kinds of task.
LOOKALIKES = (
    *("TABLE_JOIN", "APPROVAL", "HUMAN", "WAIT", "AGENT", "DO_WHILE", "SUB_WORKFLOW"),
    *("LLM_CHAT_COMPLETE", "MODEL_CALL", "FORK"),
)
THOUGHT = [
    {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"},
    {"type": "tool_use", "id": "toolu_1", "name": "check", "input": {"order": 7}},
]


def secrets_for(mock: Mock) -> dict[str, str]:
    """The runs name their URLs by a secret, so that a later test can have its mock anywhere."""
    keys = {name: value for name, value in mock.model_env.items() if name.endswith("_KEY")}
    return keys | dict.fromkeys(("CONVOKE_SECRET_SHOP", "CONVOKE_NS_SALES__SHOP"), mock.url)


def server_env(mock: Mock) -> dict[str, str]:
    return mock.model_env | secrets_for(mock) | {"CONVOKE_API_KEY": "the-operators-key"}


def new_stack(mock: Mock, config: str) -> Stack:
    urls = {"OpenAiBaseUrl": f"{mock.url}/v1", "AnthropicBaseUrl": mock.url}
    stack = Stack.create(urls | {"MaxConcurrency": "10"}, config=config)
    for name, value in secrets_for(mock).items():
        stack.add_secret(name, value)
    return stack


def admins(operator: Client, actor: str) -> dict[str, Client]:
    """A new key for each namespace."""
    return {it: operator.holder(actor, "admin", namespace=it) for it in NAMESPACES}


def model(call: Call) -> Answer:
    """Answers by what it is asked, so a repeated request gets the same answer."""
    if "Story: preset" in call.text and turn_of(call) == 0:
        child = {"flow_ref": "spender", "agent_type": "frugal", "task": "under a preset"}
        return calling(("spawn_subagent", child))
    if "Story: talk" in call.text and turn_of(call) < 2:
        if turn_of(call) == 0:
            return calling(("power", {"a": 2, "b": 3}), ("unknown", {}))
        return calling(("check", {"order": 7}))
    if "Story: offer" in call.text:
        return calling(("look_up", {"order": 7}))
    if "Story: thread" in call.text:
        return Answer(openai("First.").body | {"id": f"thread-{turn_of(call)}"})
    if "Story: " in call.text:
        return openai(f"Reply {turn_of(call)} to {results_in(call)}")
    return desk_model(call)


def thinker(call: Call) -> Answer:
    if turn_of(call) > 0:
        return anthropic("Checked.")
    return Answer(anthropic("").body | {"content": THOUGHT, "stop_reason": "tool_use"})


def tools(call: Call) -> Answer:
    """An MCP server."""
    about = {"capabilities": {}, "serverInfo": {"name": "shop", "version": "1"}}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", **about},
        "tools/list": {"tools": [{"name": "price", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "7.50"}]},
    }
    asked = call.json() if call.text else {}
    if "id" not in asked:
        return Answer("", 202)
    if asked["method"] not in results:
        unknown = {"code": -32601, "message": "Method not found"}
        return Answer({"jsonrpc": "2.0", "id": asked["id"], "error": unknown})
    return Answer({"jsonrpc": "2.0", "id": asked["id"], "result": results[asked["method"]]})


def outside(mock: Mock) -> dict[str, Route]:
    """All that the recorded runs call."""
    routes = {name: mock.http(f"/{name}", Answer({name: True})) for name in ("before", "pay")}
    mock.agent("/agent", agent_task("completed", {"found": 7}))
    done = rpc_result(agent_task("completed", {"found": 7}))
    return routes | {
        "model": mock.model(model),
        "thinker": mock.http("/v1/messages", thinker),
        "tools": mock.http("/tools", tools),
        "send": mock.http("/agent", done, contains='"message/send"'),
        "poll": mock.http("/agent", done, contains='"tasks/get"'),
    }


def view(client: Client, run_id: str) -> Json:
    """All that the API says of a run."""
    parts = {it: client.api("GET", f"/workflow/{run_id}/{it}") for it in ("usage", "evidence")}
    run = client.read(run_id)
    # It moves with commits that change nothing, such as the end of a round of polls.
    for each in (run, *run["tasks"]):
        del each["updateTime"]
    return parts | {"run": run}


def pack(file: Path, content: Json) -> None:
    """Bytes are stored as they are, all else as JSON."""
    data = content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()
    file.write_bytes(lzma.compress(data))


def unpack(file: Path) -> bytes:
    return lzma.decompress(file.read_bytes())


def recoded(attribute: Json, code: Callable[[Json], Json]) -> Json:
    """A DynamoDB attribute with `code` applied to its binary values."""
    match attribute:
        case {"B": data}:
            return {"B": code(data)}
        case {"L": members}:
            return {"L": [recoded(it, code) for it in members]}
    return attribute


def dump(stack: Stack) -> Json:
    """The table's items and the bucket's objects, with bytes in Base64."""

    def text(data: bytes) -> str:
        return base64.b64encode(data).decode()

    items = [{name: recoded(it, text) for name, it in item.items()} for item in stack.items()]
    return {"items": items, "objects": {key: text(it) for key, it in stack.objects().items()}}


def load(stack: Stack, dumped: Mapping[str, Json]) -> None:
    for key, body in dumped["objects"].items():
        aws("s3").put_object(Bucket=stack["Bucket"], Key=key, Body=base64.b64decode(body))
    # Wake records go last, so that a sweep meanwhile finds no part of a run.
    for item in sorted(dumped["items"], key=lambda it: it["pk"]["S"].startswith("wake#")):
        stored = {
            name: recoded(value, base64.b64decode)
            for name, value in item.items()
            if name != "expires"  # The recording outlives its claims' time to live.
        }
        aws("dynamodb").put_item(TableName=stack["Table"], Item=stored)
