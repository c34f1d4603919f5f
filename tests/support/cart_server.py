"""A server on the official MCP SDK that keeps a cart for each session.

usage: cart_server.py JOURNAL [stdio]

It notes what happens in the file JOURNAL, a line each, beginning with its URL or its process's id.
"""

import os
import socket
import sys
from collections import defaultdict
from typing import Any

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.types import Receive, Scope, Send

server = MCPServer("cart", instructions="Add before you view.", log_level="ERROR")
carts: defaultdict[str, list[str]] = defaultdict(list)


def note(kind: str, what: object) -> None:
    with open(sys.argv[1], "a") as journal:
        print(kind, what, file=journal)


def cart_of(ctx: Context[Any, Any]) -> list[str]:
    return carts[(ctx.headers or {})["mcp-session-id"] if "stdio" not in sys.argv else ""]


@server.tool()
async def add(item: str, ctx: Context[Any, Any]) -> str:
    """Puts an item in the cart."""
    cart_of(ctx).append(item)
    return "added"


@server.tool()
async def view(ctx: Context[Any, Any]) -> str:
    """Shows the cart."""
    return f"cart: {sorted(cart_of(ctx))}"


@server.tool()
async def environment() -> dict[str, str]:
    """Shows the server's variables."""
    return dict(os.environ)


@server.tool()
async def hang() -> str:
    """Never answers."""
    note("hanging", "")
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled", "")
    return ""


def serve_http() -> None:
    app = server.streamable_http_app()

    async def noting(scope: Scope, receive: Receive, send: Send) -> None:
        if session := dict(scope.get("headers", [])).get(b"mcp-session-id"):
            note("ended" if scope["method"] == "DELETE" else "used", session.decode())
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    note("url", f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
    uvicorn.Server(uvicorn.Config(noting, log_level="warning")).run([listener])


if __name__ == "__main__":
    if "stdio" in sys.argv:
        note("process", os.getpid())
        server.run("stdio")
    else:
        serve_http()
