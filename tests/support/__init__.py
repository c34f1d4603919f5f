"""What the end-to-end tests share: a client, a scripted mock and a local server."""

from support.client import Client, Json, Reply, attempts, task
from support.mock import Answer, Call, Mock, Route, agent_task, anthropic, openai
from support.server import EXAMPLES, ROOT, Server, binary, clean_env
from support.waiting import eventually

__all__ = [
    "EXAMPLES",
    "ROOT",
    "Answer",
    "Call",
    "Client",
    "Json",
    "Mock",
    "Reply",
    "Route",
    "Server",
    "agent_task",
    "anthropic",
    "attempts",
    "binary",
    "clean_env",
    "eventually",
    "openai",
    "task",
]
