"""Tools on the official MCP SDK. It prints its URL as the first line of stdout."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def price(item: str, count: int = 1) -> dict[str, str | int]:
    """What an order costs."""
    return {"item": item, "cents": 250 * count}


@server.tool()
def refund() -> str:
    """Never works."""
    raise ToolError("the till is closed")


if __name__ == "__main__":
    app = server.streamable_http_app(json_response=sys.argv[1] == "json")
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
