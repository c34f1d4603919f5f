"""The paths that need a right which no other test uses, so that test_roles.py sees them."""

import base64
import os

import pytest

from support import Answer, agent_task, eventually
from support.commands import command
from support.definitions import define, post, step, unique
from support.relay import relaying
from support.stack import aws, identity, item_key
from support.transfer import age


def large():
    """Too large for an item, even when compressed."""
    return base64.b64encode(os.urandom(48_000)).decode()


def objects(stack, run):
    return aws("s3").list_objects_v2(Bucket=stack["Bucket"], Prefix=f"commits/{run}/")["KeyCount"]


@pytest.mark.parametrize("function", ["orchestrator", "worker"])
def test_a_step_reads_and_writes_large_commits_and_offers_a_task(stack, mock, function):
    client, kind, text = stack.client, unique("file"), large()
    # What comes first decides which function takes the next step.
    first = {
        "orchestrator": step("WAIT", "first", {"duration": "1 second"}),
        "worker": post("first", mock.http("/first", Answer()).url),
    }[function]
    work = step("SIMPLE", "work", {"text": "${workflow.input.text}"}, name=kind)
    run = client.start(define(client, first, work), {"text": text})

    polled = client.take(kind)
    assert polled["inputData"] == {"text": text}
    assert objects(stack, run) == 2
    client.finish(polled, {})
    client.ended(run)


def test_the_sweeper_removes_an_old_runs_objects(stack, server, tmp_path):
    laptop, file = server.client, tmp_path / "runs"
    run = laptop.start(define(laptop, step("NOOP", "only")), {"text": large()})
    laptop.ended(run)
    command(laptop, "export", run, "-o", file)
    with stack.unswept():
        command(stack.client, "import", age(file, 11 * 365 * 24 * 3600))
        assert objects(stack, run) == 1

    aws("dynamodb").delete_item(TableName=stack["Table"], Key=item_key("doc#retention"))
    stack.invoke("Sweeper", {})

    eventually(lambda: not objects(stack, run), "the objects to go")


@pytest.mark.parametrize("queue", ["ResultsQueue", "TimersQueue"])
def test_the_orchestrator_has_a_failed_message_come_again_soon(stack, queue):
    fifo = {"MessageGroupId": "junk", "MessageDeduplicationId": unique("junk")}
    with relaying(stack) as relay:
        extra = fifo if queue == "ResultsQueue" else {}
        aws("sqs").send_message(QueueUrl=stack[queue], MessageBody="not Base64", **extra)

        def junk():
            received = relay.receive(queue)
            # Another run's message would else stay hidden from the tests that follow.
            for other in [it for it in received if it.record["body"] != "not Base64"]:
                relay.pass_on(other)
            return [it for it in received if it.record["body"] == "not Base64"]

        [first] = eventually(junk, "the message")
        stack.invoke("Orchestrator", {"Records": [first.record]})
        # The queue would keep it hidden for 150 s, which is longer than this waits.
        [again] = eventually(junk, "the message to come again")
        relay.delete(again)

    assert again.record["attributes"]["ApproximateReceiveCount"] == "2"


def test_the_gateway_fills_a_secret_under_conductors_name_into_a_polled_task(stack):
    client, kind = stack.client, unique("login")
    stack.add_secret("CONDUCTOR_SECRET_LEGACY", "open-sesame")
    work = step("SIMPLE", "work", {"password": "${workflow.secrets.LEGACY}"}, name=kind)
    run = client.start(define(client, work))

    polled = client.take(kind)
    client.finish(polled, {})

    assert polled["inputData"] == {"password": "open-sesame"}
    client.ended(run)


def test_the_worker_signs_as_a_connections_role(stack, mock):
    agent = mock.agent("/signed/agent", agent_task("completed"))
    ask = step("AGENT", "ask", {"agentUrl": agent.url, "text": "Go"})

    stack.client.ended(stack.client.start(define(stack.client, ask)))

    key = agent.called().headers["authorization"].split("Credential=")[1].split("/")[0]
    assert identity(key).endswith(":assumed-role/caller/convoke")
