"""Tools on the official MCP SDK. It prints its URL as the first line of stdout.

It replies in "events" or in plain "json". With "no-handshake" it has only the newest version,
and with "old-transport" only HTTP+SSE.
"""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def price(item: str, count: int = 1) -> dict[str, str | int]:
    """What an order costs."""
    return {"item": item, "cents": 250 * count}


@server.tool()
def refund() -> str:
    """Never works."""
    raise ToolError("the till is closed")


def without_handshake(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_old = scope["type"] == "http" and b"mcp-protocol-version" not in dict(scope["headers"])
        await (Response(status_code=400) if is_old else app)(scope, receive, send)

    return guarded


if __name__ == "__main__":
    app: ASGIApp = server.streamable_http_app(json_response=sys.argv[1] == "json")
    if sys.argv[1] == "no-handshake":
        app = without_handshake(app)
    if sys.argv[1] == "old-transport":
        app = server.sse_app(sse_path="/mcp")
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
