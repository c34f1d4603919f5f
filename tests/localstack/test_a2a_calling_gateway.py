"""Delegations from Lambda to an agent on the official SDK, and calls that SigV4 signs."""

import json

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import Answer, agent_task, eventually
from support.definitions import define, step, unique
from support.sdk_agent import delegate, sdk_agent
from support.stack import aws, endpoint, identity


@pytest.fixture(scope="module")
def agent():
    with sdk_agent("v1") as url:
        yield url


def test_a_push_through_api_gateway_wakes_a_waiting_delegation(stack, agent):
    asked = delegate(stack.client, agent, "push", {"text": "held"})
    asked.remote()
    # The agent pushed that it is working. That prompts a poll, and the next is an hour away.
    eventually(lambda: "get" in asked.calls(), "the poll after the first push")
    eventually(lambda: not any(map(stack.depth, ["QuickQueue", "ResultsQueue"])), "the run to rest")
    assert stack.client.status(asked.run) == "RUNNING"

    asked.release()

    assert stack.client.ended(asked.run)["output"]["text"] == "echo: held"
    assert set(asked.calls()) == {"send", "get"}


def test_a_stream_is_taken_up_again_by_the_next_invocation(stack, agent):
    asked = delegate(stack.client, agent, "stream", {"text": "held"})
    eventually(lambda: "subscribe" in asked.calls(), "a subscription")

    asked.release()

    assert stack.client.ended(asked.run)["output"]["text"] == "echo: held"
    # Each 20 s that the task is held adds a subscription and a get.
    first, *later = asked.calls()
    assert (first, later[:2], later[-1]) == ("stream", ["get", "subscribe"], "get")
    assert set(later) == {"get", "subscribe"}


def signature(call, url, credentials):
    """As botocore makes it for the same request."""
    names = call.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest(call.method, url, {name: call.headers[name] for name in names}, call.text)
    request.context["timestamp"] = call.headers["x-amz-date"]
    auth = SigV4Auth(credentials, "bedrock-agentcore", "us-east-1")
    return auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)


def test_sigv4_signs_as_the_process_or_as_a_role(serve, mock, tmp_path):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = aws("iam").create_role(RoleName=unique("caller"), AssumeRolePolicyDocument=policy)
    auth = 'type = "sigv4", service = "bedrock-agentcore", region = "us-east-1"'
    (tmp_path / "convoke.toml").write_text(f"""
        [connections.own]
        url = "{mock.url}/own"
        auth = {{ {auth} }}
        session_header = "X-Session"
        [connections.role]
        url = "{mock.url}/role"
        auth = {{ {auth}, role = "{role["Role"]["Arn"]}" }}
    """)
    env = {
        "CONVOKE_CONFIG": str(tmp_path / "convoke.toml"),
        "AWS_ENDPOINT_URL": endpoint(),
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    convoke = serve(env=env).client
    # AgentCore's URLs hold an escaped ARN.
    own, assumed = (mock.agent(path, agent_task("completed")) for path in ("/own/a%2Fb", "/role"))
    tools = mock.http("/own/mcp", Answer("", 400))
    listing = step("LIST_MCP_TOOLS", "list", {"mcpServer": tools.url})
    asks = [
        step("AGENT", ref, {"agentUrl": route.url, "text": "Gö?"})
        for ref, route in (("own", own), ("assumed", assumed))
    ]

    convoke.start(define(convoke, *asks, listing))

    for route in (own, tools):
        signed = route.called().headers["authorization"]
        assert signed.endswith(signature(route.called(), route.url, Credentials("test", "dummy")))
        assert "Credential=test/" in signed and "x-session" in signed
    key = assumed.called().headers["authorization"].split("Credential=")[1].split("/")[0]
    assert assumed.called().headers["x-amz-security-token"]
    assert identity(key).endswith(f"assumed-role/{role['Role']['RoleName']}/convoke")
