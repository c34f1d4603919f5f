"""What the peers of both SDK generations share. Each generation runs in a venv of its own."""

import asyncio
import json
import socket
import sys
from types import SimpleNamespace

import httpx
import uvicorn

POLL_SECONDS = 0.05


def listen():
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


def serve(app, listener):
    """Prints the agent's URL as the first line of stdout."""
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning")).run([listener])


def run_client(exchange):
    """Reads one request a line from stdin, and answers each with a line of JSON.

    One process serves many requests, because the SDKs are slow to import.
    """

    async def run(request):
        headers = {"Authorization": f"Bearer {request.key}"} if request.key else {}
        async with httpx.AsyncClient(headers=headers, timeout=None, trust_env=False) as http:
            return await asyncio.wait_for(exchange(request, http), 60)

    defaults = {"key": None, "poll": False, "cancel": False, "task_id": None, "message_id": None}
    for line in sys.stdin:
        try:
            answer = asyncio.run(run(SimpleNamespace(**defaults | json.loads(line))))
        except Exception as error:  # noqa: BLE001 - The test judges whatever the SDK raises.
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)
