"""LIST_MCP_TOOLS and CALL_MCP_TOOL, against a server on the official MCP SDK."""

import sys

import pytest

from support import task
from support.definitions import define, step


@pytest.fixture(scope="module", params=["events", "json"])
def shop(request, spawn):
    """The server's address, as a task's input. It replies in event streams or in plain JSON."""
    url = spawn(sys.executable, "mcp_server.py", request.param).stdout.readline().strip()
    return {"mcpServer": url}


def test_a_listed_tool_is_called_by_the_name_that_the_list_gave(convoke, shop):
    order = {"method": "${list.output.tools[0].name}", "arguments": {"item": "thé", "count": 3}}
    tasks = step("LIST_MCP_TOOLS", "list", shop), step("CALL_MCP_TOOL", "call", shop | order)
    run = convoke.ended(convoke.start(define(convoke, *tasks)))
    price, refund = task(run, "list")["outputData"]["tools"]
    assert (price["description"], refund["name"]) == ("What an order costs.", "refund")
    assert price["inputSchema"]["required"] == ["item"]
    called = run["output"]
    assert called["content"][0]["parsed"] == {"item": "thé", "cents": 750}
    assert called["structuredContent"] == {"item": "thé", "cents": 750}


def test_a_tools_own_error_is_output_for_the_workflow_to_act_on(convoke, shop):
    name = define(convoke, step("CALL_MCP_TOOL", "call", shop | {"method": "refund"}))
    called = convoke.ended(convoke.start(name))["output"]
    assert called["isError"] is True
    assert "the till is closed" in called["content"][0]["text"]
