"""A real tool call on each wire that llama.cpp serves. `tests/run.sh model` runs it."""

import os
import subprocess
from pathlib import Path

import pytest

from support import Client, eventually
from support.agents import put_flow
from support.server import free_port

# The model is tiny, and calls a tool only for this very wording.
FLOW = """
steps:
  - id: ask
    type: agent
    model: "{{trigger.model}}"
    goal: Call the weather tool for Paris.
    max_tokens: 64
    max_iterations: 2
    tools:
      - name: weather
        description: Get the weather in a city
        input_schema:
          type: object
          properties: { city: { type: string, enum: [Paris, London] } }
          required: [city]
        jq: '{Paris: "sunny", London: "wet"}[.city]'
"""


@pytest.fixture(scope="module")
def llama():
    port = free_port()
    start = [Path(__file__).with_name("start.sh"), os.environ["CONVOKE_MODEL_CACHE"], str(port)]
    process, client = subprocess.Popen(start), Client(f"http://127.0.0.1:{port}")

    def is_ready():
        assert process.poll() is None, "llama-server has exited"
        try:
            return client.request("GET", "/health").status == 200
        except ConnectionError:
            return False

    try:
        eventually(is_ready, "the model to download and load", seconds=900)
        yield client.url
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("wire", "base"), [("chat", "/v1"), ("responses", "/v1"), ("anthropic", "")]
)
def test_a_real_model_calls_a_tool_and_uses_its_result(llama, serve, tmp_path, wire, base):
    config = tmp_path / "convoke.toml"
    config.write_text(f'providers.llama = {{ wire = "{wire}", url = "{llama}{base}" }}')
    client = serve(env={"CONVOKE_CONFIG": str(config)}).client
    put_flow(client, "weather", FLOW)

    output = client.ended(client.start("weather", {"model": "llama/smollm2"}))["output"]

    print(output)
    assert output["tools_called"] == ["weather"]
    assert "sunny" in output["content"]
    assert output["usage"]["tokens"] > 0
