"""MCP tasks and tools, against servers on the official MCP SDK."""

import json
import subprocess
import sys

import pytest

from support import eventually, task
from support.carts import ADD, PAUSE, VIEW, Carts, Shopper
from support.definitions import define, step


@pytest.fixture(scope="module", params=["events", "json", "no-handshake"])
def shop(request, spawn):
    """The server's address, as a task's input. See mcp_server.py for the kinds."""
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


def test_the_old_transport_is_refused_by_name(convoke, spawn):
    url = spawn(sys.executable, "mcp_server.py", "old-transport").stdout.readline().strip()
    name = define(convoke, step("LIST_MCP_TOOLS", "list", {"mcpServer": url}))
    assert "HTTP+SSE" in convoke.ended(convoke.start(name), "FAILED")["reasonForIncompletion"]


@pytest.fixture
def carts(tmp_path):
    return Carts(tmp_path / "journal")


@pytest.fixture
def with_stdio(serve, tmp_path):
    """`with_stdio(command)` starts a server that has it as `[mcp.cart]`."""

    def start(command):
        config = tmp_path / "convoke.toml"
        lines = 'env.COLOUR = "red"\nsecrets.TOKEN = "CART_TOKEN"'
        config.write_text(f"[mcp.cart]\ncommand = {json.dumps(command)}\n{lines}")
        return serve(env={"CONVOKE_CONFIG": str(config), "CART_TOKEN": "the-carts-token"})

    return start


def has_ended(process):
    state = subprocess.getoutput(f"ps -o stat= -p {int(process)}")
    return state.strip()[:1] in ("", "Z")


def test_an_agents_session_survives_kill_9(server, mock, carts):
    with carts.serving() as url:
        shopper = Shopper(server.client, mock, {"mcp": url}, [ADD], [PAUSE], [VIEW])
        shopper.pause.called()
        server.restart()
        shopper.pause.release()
        assert shopper.results() == ["added", "paused", "cart: ['tea']"]
        assert len(carts.all_ended()) == 1


def test_a_stdio_server_lasts_for_the_step_and_has_only_the_variables_that_it_is_given(
    with_stdio, mock, carts
):
    client = with_stdio([*carts.command, "stdio"]).client
    shopper = Shopper(client, mock, {"mcp": "cart"}, [ADD, ADD], [VIEW, ("environment", {})])
    *_, viewed, environment = shopper.results()
    assert viewed == "cart: ['tea', 'tea']"
    given = json.loads(environment)
    assert (given["COLOUR"], given["TOKEN"]) == ("red", "[secret]") and "PATH" in given
    assert not {"OPENAI_API_KEY", "CART_TOKEN", "CONVOKE_CONFIG"} & set(given)
    [process] = carts.noted("process")
    eventually(lambda: has_ended(process), "the MCP server to end")


def test_a_stdio_call_is_cancelled_on_a_timeout(with_stdio, mock, carts):
    client = with_stdio([*carts.command, "stdio"]).client
    shopper = Shopper(client, mock, {"mcp": "cart", "timeout": "8s"}, [("hang", {})], [PAUSE])
    eventually(lambda: carts.noted("cancelled"), "the server to stop")
    assert not has_ended(carts.noted("process")[-1])
    shopper.pause.release()
    assert shopper.results()[0].startswith("timed_out")


def test_kill_9_ends_all_that_a_stdio_server_started_and_the_model_is_told(with_stdio, mock, carts):
    # The launcher leaves a child that reads no input and ignores SIGTERM.
    launcher = 'trap "" TERM; sleep 600 & echo stubborn $! >>"$0"; echo Starting...; exec "$@"'
    server = with_stdio(["sh", "-c", launcher, str(carts.journal), *carts.command, "stdio"])
    shopper = Shopper(server.client, mock, {"mcp": "cart"}, [ADD], [PAUSE], [VIEW], [VIEW])
    shopper.pause.called()
    [process], [stubborn] = carts.noted("process"), carts.noted("stubborn")
    assert not has_ended(process) and not has_ended(stubborn)
    server.restart()
    eventually(lambda: has_ended(process) and has_ended(stubborn), "both processes to end")
    shopper.pause.release()
    *_, lost, viewed = shopper.results()
    assert "is lost" in lost and viewed == "cart: []"
