"""Flows and workflows as the tools of the MCP server."""

import json
import re

import pytest

from support import Answer, Client, eventually, openai
from support.agents import put_flow
from support.definitions import define, step, unique

REVISION = "2026-07-28"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


def send(client, method, can=None, meta=None, **params):
    params["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientCapabilities": can or {},
        **(meta or {}),
    }
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": REVISION}
    headers["Mcp-Method"] = method
    if name := params.get("name") or params.get("taskId"):
        headers["Mcp-Name"] = name
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return client.request("POST", "/mcp", request, headers)


def call(client, tool, can=None, meta=None, **arguments):
    return send(client, "tools/call", can, meta, name=tool, arguments=arguments).json()["result"]


def task_when(client, task, status):
    def found():
        got = send(client, "tasks/get", TASKS, taskId=task).json()["result"]
        return got["status"] == status and got

    return eventually(found, f"the task to be {status}")


def said(result):
    [block] = result["content"]
    return block["text"]


def tool_of(convoke, *steps, **keys):
    name = unique("tool")
    put_flow(convoke, name, {"mcp": {"enabled": True}, "steps": steps, **keys})
    return name


@pytest.fixture(scope="module")
def caller(convoke):
    return convoke.holder(unique("desktop"), "a2a")


@pytest.fixture
def charge(mock):
    return mock.http("/charge", Answer({"receipt": 7}))


@pytest.fixture
def paying(convoke, charge):
    pay = {"id": "pay", "type": "http", "url": charge.url, "body": {"sum": "{{trigger.sum}}"}}
    done = {"id": "done", "type": "return", "output": "{{steps.pay.output.body}}"}
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    return tool_of(convoke, pay, done, input_schema=schema | {"additionalProperties": False})


def test_an_agent_gives_its_answer_alone_and_remembers_a_thread(convoke, caller, mock):
    asked = mock.model(openai("Hello, Ada."), openai("You are Ada."))
    agent = {"id": "talk", "type": "agent", "goal": "{{trigger.message}}", "memory": True}
    name = tool_of(convoke, agent | {"system_prompt": "Unlisted."}, model="openai/gpt-4o-mini")
    [listed] = (
        it for it in send(caller, "tools/list").json()["result"]["tools"] if it["name"] == name
    )
    assert [*listed["inputSchema"]["properties"]] == ["message", "thread"]

    first = call(caller, name, message="I am Ada.", thread="t")
    assert said(first) == "Hello, Ada." and "Unlisted" not in json.dumps(first)
    assert said(call(caller, name, message="Who am I?", thread="t")) == "You are Ada."
    assert "I am Ada." in asked.called(2).text


def test_a_workflow_is_a_tool_only_if_it_opts_in_and_has_its_schemas(convoke, caller):
    output = {"type": "object", "properties": {"twice": {"type": "number"}}}
    double = step("INLINE", "double", {"n": "${workflow.input.n}"})
    double["inputParameters"] |= {"evaluatorType": "javascript", "expression": "$.n * 2"}
    keys = {"output": {"twice": "${double.output.result}"}}
    keys["outputSchema"] = {"name": "out", "type": "JSON", "data": output}
    served = define(convoke, double, metadata={"mcp.enabled": True}, **keys)
    other = define(convoke, double, metadata={"a2a.enabled": True}, **keys)

    tools = {it["name"]: it for it in send(caller, "tools/list").json()["result"]["tools"]}
    assert tools[served]["outputSchema"] == output and other not in tools
    assert [*tools[served]["inputSchema"]["properties"]] == ["n"]
    assert call(caller, served, n=21)["structuredContent"] == {"twice": 42}
    assert send(caller, "tools/call", name=other).json()["error"]["code"] == -32602


def test_wrong_arguments_are_named_and_start_nothing(caller, paying, charge):
    result = call(caller, paying, sum="many")
    assert result["isError"] and "sum" in said(result) and not charge.calls


def test_a_long_run_is_a_task_that_only_its_caller_sees(convoke, caller, paying, charge):
    charge.hold()
    task = call(caller, paying, TASKS, sum=5)["taskId"]
    other = convoke.holder(unique("other"), "a2a")
    for method in ("tasks/get", "tasks/cancel"):
        assert "you have no run" in send(other, method, TASKS, taskId=task).text
    assert call(other, "get_run", run_id=task)["isError"]

    charge.release()
    assert task_when(caller, task, "completed")["result"]["structuredContent"] == {"receipt": 7}
    assert call(caller, "get_run", run_id=task)["structuredContent"] == {"receipt": 7}
    assert len(charge.calls) == 1


def test_a_task_is_cancelled_with_its_run(convoke, caller):
    task = call(caller, tool_of(convoke, {"id": "nap", "type": "wait", "for": "1h"}), TASKS)[
        "taskId"
    ]
    send(caller, "tasks/cancel", TASKS, taskId=task)
    task_when(caller, task, "cancelled")
    convoke.ended(task, "TERMINATED")


def test_a_client_with_no_tasks_gets_the_id_of_a_long_run_and_asks_again(caller, paying, charge):
    charge.hold()
    pending = call(caller, paying, sum=5)
    assert pending["structuredContent"]["status"] == "working" and "get_run" in said(pending)
    charge.release()
    run_id = pending["structuredContent"]["run_id"]
    assert call(caller, "get_run", run_id=run_id)["structuredContent"] == {"receipt": 7}
    assert len(charge.calls) == 1


def test_a_key_pays_once_for_one_callers_same_arguments(convoke, caller, paying, charge):
    keyed = {"convoke/idempotencyKey": "order-1"}
    for client, amount in [(caller, 5), (caller, 5), (caller, 6), (convoke, 5)]:
        assert call(client, paying, meta=keyed, sum=amount)["structuredContent"] == {"receipt": 7}
    assert [it.json()["sum"] for it in charge.calls] == [5, 6, 5]


def test_a_key_may_be_a_number_and_the_arguments_in_any_order(convoke, caller, charge):
    pay = {"id": "pay", "type": "http", "url": charge.url, "body": "{{trigger.a}}{{trigger.b}}"}
    name, key = tool_of(convoke, pay), {"convoke/idempotencyKey": 7}
    assert call(caller, name, meta=key, a=1, b=2) == call(caller, name, meta=key, b=2, a=1)
    assert len(charge.calls) == 1


def test_a_failure_shows_its_reason_only_to_a_reader(convoke, caller, mock):
    broken = mock.http("/inner-service", Answer("a private reason", 400))
    name = tool_of(convoke, {"id": "fetch", "type": "http", "url": broken.url})
    hidden, shown = call(caller, name), call(convoke, name)
    assert hidden["isError"] and re.fullmatch(r"failed: run \S+ did not complete", said(hidden))
    assert "a private reason" in said(shown)


def test_it_needs_the_scope_a2a(convoke):
    assert send(convoke.holder(unique("reader"), "read", "run"), "tools/list").status == 403
    assert send(Client(convoke.url), "tools/list").status == 401


def test_a_tools_name_is_checked_when_it_is_registered(convoke):
    flow = {"mcp": {"enabled": True}, "steps": [{"id": "done", "type": "return"}]}
    reply = convoke.request("PUT", "/api/flows/get_run", flow)
    assert reply.status == 400 and "mcp.enabled" in reply.text
