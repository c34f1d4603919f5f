"""Flows that invoke a Lambda function, from the stack and from a laptop."""

import io
import json
import zipfile

import pytest

from support import openai
from support.agents import calling, results_in, turn_of
from support.definitions import unique
from support.models import agent, failure_of, output_of, start_steps
from support.stack import aws, endpoint

BOOTSTRAP = """#!/usr/bin/env python3
import json, os, time, urllib.request
api = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2018-06-01/runtime/invocation"
while True:
    asked = urllib.request.urlopen(f"{api}/next")
    event, request = json.load(asked), asked.headers["Lambda-Runtime-Aws-Request-Id"]
    end, said = "response", {"got": event}
    if event.get("crashes"):
        os._exit(1)
    if event.get("hangs"):
        time.sleep(60)
    if event.get("fails"):
        end, said = "error", {"errorType": "OutOfStock", "errorMessage": "none is left"}
    urllib.request.urlopen(f"{api}/{request}/{end}", json.dumps(said).encode())
"""


@pytest.fixture(scope="module")
def function():
    name, code = unique("shop"), io.BytesIO()
    program = zipfile.ZipInfo("bootstrap")
    program.external_attr = 0o755 << 16
    with zipfile.ZipFile(code, "w") as zipped:
        zipped.writestr(program, BOOTSTRAP)
    aws("lambda").create_function(
        FunctionName=name,
        Runtime="provided.al2023",
        Handler="bootstrap",
        Role="arn:aws:iam::000000000000:role/any",
        Code={"ZipFile": code.getvalue()},
        Timeout=5,
    )
    aws("lambda").get_waiter("function_active_v2").wait(FunctionName=name)
    yield name
    aws("lambda").delete_function(FunctionName=name)


@pytest.fixture(params=["stack", "laptop"])
def client(request, serve):
    if request.param == "stack":
        return request.getfixturevalue("stack").client
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test")
    return serve(env=keys | {"AWS_ENDPOINT_URL": endpoint(), "AWS_REGION": "us-east-1"}).client


def invoke(function, **keys):
    return {"id": "work", "type": "lambda", "function": function, **keys}


def test_a_step_gives_what_the_function_returns_or_says_why_it_failed(client, function):
    sent = invoke(function, payload={"n": "{{trigger.n}}"})

    assert output_of(client, sent, input={"n": 7}) == {"result": {"got": {"n": 7}}}
    assert "none is left" in failure_of(client, invoke(function, payload={"fails": True}))
    assert "FunctionArns" in failure_of(client, invoke(f"{function}_not_there"))
    assert "`payload` is null" in failure_of(client, invoke(function, payload="{{trigger.n}}"))


@pytest.mark.parametrize("how", ["crashes", "hangs"])
def test_a_function_that_lambda_ends_is_in_doubt_and_is_not_invoked_again(client, function, how):
    step = invoke(function, payload={how: True}, on_doubt="fail", retries=2)

    run = client.ended(start_steps(client, step), "FAILED")

    assert run["reasonForIncompletion"].startswith("in_doubt")
    assert len(run["tasks"]) == 1


def test_a_tool_sends_its_arguments_and_the_model_cannot_choose_the_function(
    client, function, mock
):
    arguments = {"function": "another", "id": "A-17"}
    turns = [calling(("stock", arguments)), openai("Done.")]
    model = mock.model(lambda call: turns[turn_of(call)])

    output_of(client, agent("openai/gpt-4o-mini", {"name": "stock", "lambda": function}))

    assert [json.loads(it) for it in results_in(model.calls[1])] == [{"got": arguments}]
