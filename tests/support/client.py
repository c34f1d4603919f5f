"""A small client for Convoke's REST API and A2A server."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any, TypeAlias
from urllib.parse import urlencode, urlsplit

from support.waiting import PATIENCE, eventually

Json: TypeAlias = Any

OPEN = ("RUNNING", "PAUSED")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # Names are in lower case.
    text: str

    def json(self) -> Json:
        return json.loads(self.text)


@dataclass(frozen=True)
class Client:
    url: str
    key: str | None = None

    def holder(self, actor: str, *scopes: str, **grant: Json) -> "Client":
        """A client with a new key."""
        made = self.api("POST", "/keys", {"actor": actor, "scopes": scopes, **grant})
        return Client(self.url, made["secret"])

    def request(
        self,
        method: str,
        path: str,
        body: Json = None,
        headers: Mapping[str, str] | None = None,
        **query: object,
    ) -> Reply:
        """Returns the reply whatever its status. Bytes are sent as they are, all else as JSON."""
        base = urlsplit(self.url)
        target = base.path + path + (f"?{urlencode(query)}" if query else "")
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        standard = {"Content-Type": "application/json"}
        if self.key:
            standard["Authorization"] = f"Bearer {self.key}"
        with closing(HTTPConnection(base.netloc, timeout=PATIENCE)) as http:
            http.request(method, target, data, {**standard, **(headers or {})})
            reply = http.getresponse()
            names = {name.lower(): value for name, value in reply.getheaders()}
            return Reply(reply.status, names, reply.read().decode())

    def api(self, method: str, path: str, body: Json = None, **query: object) -> Json:
        """Calls a route under /api that must succeed. Returns its JSON, its text or None."""
        reply = self.request(method, f"/api{path}", body, None, **query)
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.text[:2000]}"
        if not reply.text:
            return None
        return reply.json() if "json" in reply.headers.get("content-type", "") else reply.text

    def register(self, *definitions: Json) -> None:
        for definition in definitions:
            self.api("POST", "/metadata/workflow", definition, overwrite="true")

    def start(self, name: str, input: Json = None, **fields: Json) -> str:
        """Starts a run and returns its id. `fields` go into the start request."""
        return str(self.api("POST", "/workflow", {"name": name, "input": input or {}, **fields}))

    def read(self, run_id: str) -> Json:
        return self.api("GET", f"/workflow/{run_id}")

    def status(self, run_id: str) -> str:
        return str(self.api("GET", f"/workflow/{run_id}/status")["status"])

    def ended(self, run_id: str, status: str = "COMPLETED") -> Json:
        """Waits for the run to end, checks how it did, and returns it."""
        try:
            eventually(lambda: self.status(run_id) not in OPEN, f"run {run_id} to end")
        except TimeoutError as error:
            error.add_note(outline(self.read(run_id)))
            raise
        run = self.read(run_id)
        assert run["status"] == status, f"expected {status}, got {outline(run)}"
        return run

    def reached(self, run_id: str, ref: str, status: str) -> Json:
        """Waits until the latest attempt of task `ref` has this status, and returns it."""

        def found() -> Json:
            latest = attempts(self.read(run_id), ref)[-1:]
            return next((each for each in latest if each["status"] == status), None)

        try:
            return eventually(found, f"task {ref} to be {status}")
        except TimeoutError as error:
            error.add_note(outline(self.read(run_id)))
            raise

    def poll(self, task_type: str, **query: object) -> Json:
        """Polls once as a worker. Returns a task or None."""
        return self.api("GET", f"/tasks/poll/{task_type}", None, workerid="tests", **query)

    def take(self, task_type: str, **query: object) -> Json:
        """Polls as a worker until there is a task."""
        return eventually(lambda: self.poll(task_type, **query), f"a {task_type} task")

    def finish(self, polled: Json, output: Json, status: str = "COMPLETED") -> None:
        """Reports on a polled task."""
        ids = {key: polled[key] for key in ("workflowInstanceId", "taskId")}
        self.api("POST", "/tasks", {**ids, "status": status, "outputData": output})

    def rpc(self, agent: str, method: str, params: Json, version: str = "0.3") -> Json:
        """Calls a served workflow over A2A, which must succeed, and returns the result."""
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {} if version == "0.3" else {"A2A-Version": version}
        reply = self.request("POST", f"/a2a/{agent}", call, headers)
        assert reply.status == 200 and "result" in reply.json(), f"{method}: {reply.text[:2000]}"
        return reply.json()["result"]


def attempts(run: Json, ref: str) -> list[Json]:
    """Every attempt of task `ref`, oldest first."""
    return [each for each in run["tasks"] if each["referenceTaskName"] == ref]


def task(run: Json, ref: str) -> Json:
    """The latest attempt of task `ref`."""
    found = attempts(run, ref)
    assert found, f"no task {ref} in {outline(run)}"
    return found[-1]


def outline(run: Json) -> str:
    """What a failing test needs to show of a run."""
    rows = [(run["workflowName"], run)]
    rows += [(f"  {each['referenceTaskName']}", each) for each in run["tasks"][-30:]]
    return "\n".join(
        f"{name}: {row['status']} {row.get('reasonForIncompletion') or ''}" for name, row in rows
    )
