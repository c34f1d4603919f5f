"""The official MCP clients call flows, over HTTP and over stdio, in both revisions."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from support import binary, clean_env

WORDS = {"type": "object", "properties": {"words": {"type": "string"}}, "required": ["words"]}
FLOWS = {
    "shout": {
        "description": "Says it louder",
        "mcp": {"enabled": True},
        "input_schema": WORDS,
        "steps": [{"id": "done", "type": "return", "output": {"heard": "{{trigger.words}}!"}}],
    },
    "paint": {
        "mcp": {"enabled": True},
        "steps": [
            {"id": "colour", "type": "ask", "prompt": "Which colour?"},
            {"id": "done", "type": "return", "output": "It is {{steps.colour.output.content}}."},
        ],
    },
    "private": {"steps": [{"id": "done", "type": "return"}]},
}

pytestmark = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture(params=["http", "stdio"])
def target(request, serve, tmp_path):
    """A URL and a key, or a command and its arguments."""
    for name, flow in FLOWS.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps(flow))
    if request.param == "stdio":
        return [str(binary()), "mcp", str(tmp_path)]
    server = serve(str(tmp_path), env={"CONVOKE_API_KEY": "the-tests-own-key"})
    return [f"{server.url}/mcp", server.client.holder("desktop", "a2a").key]


@asynccontextmanager
async def connected(target, **options):
    first, *rest = target
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {rest[0]}"}) as http:
        if first.startswith("http:"):
            way = streamable_http_client(first, http_client=http)
        else:
            way = StdioServerParameters(command=first, args=rest)
        async with Client(way, **options) as client:
            yield client


def check(tools, result):
    assert [it["name"] for it in tools] == ["paint", "shout", "get_run", "answer_run"]
    assert (tools[1]["description"], tools[1]["inputSchema"]) == ("Says it louder", WORDS)
    assert result["structuredContent"] == {"heard": "grüß dich!"} and not result["isError"]
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]


def test_pythons_client_lists_and_calls(target, mode):
    async def talk():
        async with connected(target, mode=mode) as client:
            return await client.list_tools(), await client.call_tool(
                "shout", {"words": "grüß dich"}
            )

    listed, result = (it.model_dump(by_alias=True) for it in asyncio.run(talk()))
    check(listed["tools"], result)


def test_javascripts_client_lists_and_calls(target, mode):
    env = clean_env() | {"CONVOKE_A2A_JS": os.environ["CONVOKE_A2A_JS"]}
    script = Path(__file__).parent / "js/mcp.js"
    check(**json.loads(subprocess.check_output(["node", script, mode, *target], env=env)))


def test_a_question_reaches_the_user_or_else_the_calling_model(target, mode):
    async def user(_, request):
        assert request.message == "Which colour?"
        return ElicitResult(action="accept", content={"answer": "red"})

    async def talk():
        async with connected(target, mode=mode, elicitation_callback=user) as client:
            result = await client.call_tool("paint", {})
            if mode == "legacy":
                asked = result.structured_content
                assert asked["question"] == "Which colour?"
                ids = {key: asked[key] for key in ("run_id", "question_id")}
                result = await client.call_tool("answer_run", ids | {"answer": "red"})
            return result

    assert asyncio.run(talk()).content[0].text == "It is red."
