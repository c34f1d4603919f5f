"""A secret that every kind of call sends, and every other side echoes, is kept nowhere."""

import base64
import json
import os
from collections import defaultdict

from support import Answer, agent_task, eventually, openai
from support.agents import calling, put_flow
from support.commands import command
from support.definitions import PATIENT, unique
from support.relay import CONSUMERS, relaying
from support.stack import FUNCTIONS
from support.stored import decoded, in_files

SECRET = "{{secrets.TOKEN}}"
HEADERS = {"X-Token": SECRET}
HIDDEN = b"[secret]"


def echoing(status):
    """Gives back all that it got, in the shape of whichever protocol asked."""

    def answer(call):
        heard = json.dumps([call.target, dict(call.headers), call.text])
        asked = call.json() if call.text else {}
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "m", "version": "1"},
            },
            "tools/list": {
                "tools": [{"name": "echo", "description": heard, "inputSchema": {"type": "object"}}]
            },
            "tools/call": {"content": [{"type": "text", "text": heard}]},
        }.get(asked.get("method"), agent_task("completed", {"heard": heard}))
        if "id" in asked and status == 200:
            return Answer({"jsonrpc": "2.0", "id": asked["id"], "result": result})
        if "method" in asked and status == 200:
            return Answer("", 202)
        body = {"name": heard, "url": "/", "decision": "allow", "reason": heard}
        if "/large" in call.target:  # On AWS, it then goes to the bucket.
            body["filler"] = base64.b64encode(os.urandom(48_000)).decode()
        return Answer(body, status, {"X-Heard": heard})

    return answer


def every_call(mock, status):
    """A flow, and the routes that must each be sent a secret."""
    paths = (
        "http",
        "agent",
        "card/.well-known/agent-card.json",
        "cancel",
        "list",
        "mcp",
        "tool",
        "hook",
        "notice",
        "large",
    )
    routes = {path.split("/")[0]: mock.http(f"/{status}/{path}", echoing(status)) for path in paths}
    url = {name: f"{mock.url}/{status}/{name}" for name in routes}
    inputs = {
        "HTTP": {"uri": f"{url['http']}?key={SECRET}", "method": "POST", "body": {"key": SECRET}}
        | PATIENT,
        "AGENT": {"agentUrl": url["agent"], "text": f"Use {SECRET}"},
        "GET_AGENT_CARD": {"agentUrl": url["card"]},
        "CANCEL_AGENT": {"agentUrl": url["cancel"], "taskId": "task-1"},
        "LIST_MCP_TOOLS": {"mcpServer": url["list"]},
        "CALL_MCP_TOOL": {"mcpServer": url["mcp"], "method": "echo"},
    }
    steps = [
        {"type": "task", "task_type": kind, "input": given | {"headers": HEADERS}}
        for kind, given in inputs.items()
    ]
    tool = {"name": "act", "http": {"url": url["tool"], "headers": HEADERS}}
    large = {"uri": url["large"], "method": "POST", "headers": HEADERS} | PATIENT
    steps += [
        {"type": "agent", "goal": "Act.", "tools": [tool]},
        {"type": "llm_call", "prompt": "Refuse my key."},
        {
            "type": "approval",
            "prompt": "Go on?",
            "allow_self": True,
            "notify": {"url": url["notice"], "headers": HEADERS},
        },
        # With this many calls open, outcomes on AWS go by queue, and are stored with their claims.
        {"type": "task", "task_type": "HTTP", "input": large},
    ]
    branches = {
        f"b{n}": [
            step | {"id": f"s{n}", "retries": 0, "on_error": f"e{n}"},
            {"id": f"e{n}", "type": "task", "task_type": "NOOP"},
        ]
        for n, step in enumerate(steps)
    }
    hook = {
        "before": "model_call",
        "when": '.reference == "s7"',
        "http": {"url": url["hook"], "headers": HEADERS},
    }
    flow = {"model": "openai/gpt-4o-mini", "hooks": [hook]}
    return flow | {"steps": [{"id": "all", "type": "parallel", "branches": branches}]}, routes


class Sources:
    """What was read, by source, and what each source is known to hold.

    A source in a form that this test cannot decode lacks its proof, and so fails the test.
    """

    def __init__(self):
        self.read, self.proofs = defaultdict(bytes), {}

    def add(self, source, *contents):
        as_bytes = (it if isinstance(it, bytes) else str(it).encode() for it in contents)
        self.read[source] += b"\n".join(map(decoded, as_bytes)) + b"\n"

    def holding(self, text):
        return [source for source, content in self.read.items() if text.encode() in content]

    def unproven(self):
        return [source for source, proof in self.proofs.items() if proof not in self.read[source]]


def on_embedded(server, sources, start, finish):
    ids = start()
    eventually(finish, "the runs to end")
    server.client.api("GET", "/workflow/search")  # It has the summaries written.
    for (table,) in server.sql("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        for row in server.sql(f"SELECT * FROM {table}"):
            sources.add(f"the table {table}", *row)
    for run in ids:
        own = server.sql(
            "SELECT body FROM commits WHERE run = ?", bytes.fromhex(run.replace("-", ""))
        )
        sources.add(f"the log of {run}", *(body for (body,) in own))
        sources.proofs[f"the log of {run}"] = HIDDEN
    # These also hold what has been deleted or overwritten.
    sources.add("the files", *(content for _, content in in_files(server.data_dir)))
    sources.add("the log lines", server.log.read_bytes())
    sources.proofs["the table documents"] = SECRET.strip("{}").encode()
    named = ("the table summaries", "the files", "the log lines")
    sources.proofs |= dict.fromkeys(named, ids[0].encode())


def on_localstack(stack, sources, start, finish):
    def relay_all():
        for batch in filter(None, map(relay.receive, CONSUMERS)):
            bodies = (each.record["body"] for each in batch)
            # The others only name an object in the bucket.
            inline = (base64.b64decode(it) for it in bodies if not it.startswith("s3:"))
            sources.add(batch[0].queue, *inline)
            relay.pass_on(*batch)
        return finish()

    with relaying(stack) as relay:
        ids = start()
        eventually(relay_all, "the runs to end", longest_pause=0.05)
    for item in stack.items():
        kind, _, key = item["pk"]["S"].partition("#")
        whose = "these runs'" if key.startswith(tuple(ids)) else "other"
        sources.add(f"{whose} {kind} items", *(it.get("B", it) for it in item.values()))
    for key, body in stack.objects().items():
        whose = "these runs'" if key.split("/")[1] in ids else "other"
        sources.add(f"{whose} objects", body)

    def logged():
        lines = [line for function in FUNCTIONS for line in stack.logs(function)]
        return all(any(run in it and "run ended" in it for it in lines) for run in ids) and lines

    sources.add("the log lines", *eventually(logged, "the runs' last log lines"))
    echoed = (
        "ResultsQueue",
        *(f"these runs' {it}" for it in ("log items", "claim items", "objects")),
    )
    named = ("HeavyQueue", "these runs' summary items", "the log lines")
    sources.proofs |= dict.fromkeys(echoed, HIDDEN) | dict.fromkeys(named, ids[0].encode())
    sources.proofs["other doc items"] = SECRET.strip("{}").encode()


def test_a_canary_secret_is_in_no_event_message_log_line_export_or_reply(
    request, convoke, mock, secrets, receiver, tmp_path
):
    token, model_key = secrets["CONVOKE_SECRET_TOKEN"], secrets["OPENAI_API_KEY"]
    mock.model(calling(("act", {})))
    mock.model(openai("Done."), contains='"role":"tool"')
    refused = mock.model(echoing(401), contains="Refuse my key.")
    flows = {unique("canary"): every_call(mock, status) for status in (200, 403)}
    for name, (flow, _) in flows.items():
        put_flow(convoke, name, flow)
    ids, sources = [], Sources()

    def start():
        ids.extend(map(convoke.start, flows))
        return ids

    def finish():
        """Approves once the notice has been sent, and says whether the runs have ended."""
        for run, (_, routes) in zip(ids, flows.values(), strict=True):
            waiting = convoke.api("GET", f"/workflow/{run}/approvals")
            for asked in waiting if routes["notice"].calls else ():
                digest = {"digest": asked["digest"]}
                convoke.api("POST", f"/approvals/{asked['taskId']}/approve", digest)
        return all(convoke.status(run) != "RUNNING" for run in ids)

    if request.config.getoption("backend") == "embedded":
        on_embedded(request.getfixturevalue("keyed_server"), sources, start, finish)
    else:
        on_localstack(request.getfixturevalue("stack"), sources, start, finish)

    for _, routes in flows.values():
        assert all(route.called().headers["x-token"] == token for route in routes.values())
    assert model_key in refused.called().headers["authorization"]
    for run in ids:
        spans = len(convoke.ended(run)["tasks"]) + 1
        sources.add("the spans", receiver.trace_of(run, spans))
        sources.add("the runs", convoke.read(run))
        sources.add("the evidence", convoke.api("GET", f"/workflow/{run}/evidence"))
    sources.add("the lists", *(convoke.api("GET", it) for it in ("/workflow/search", "/audit")))
    command(convoke, "export", *ids, "-o", tmp_path / "runs")
    sources.add("the export", (tmp_path / "runs").read_bytes())
    sources.proofs |= dict.fromkeys(("the runs", "the evidence", "the export"), HIDDEN)
    sources.proofs |= dict.fromkeys(("the spans", "the lists"), ids[0].encode())

    assert sources.unproven() == []
    assert (sources.holding(token), sources.holding(model_key)) == ([], [])
