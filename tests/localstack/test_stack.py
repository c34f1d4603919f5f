"""What only the AWS back end has."""

import base64
import json
import subprocess

import pytest

from support import Answer, eventually, task
from support.definitions import define, post, step, unique
from support.relay import CONSUMERS, relaying
from support.server import built
from support.stack import aws, endpoint, item_key
from support.waiting import PATIENCE


def test_an_event_reaches_a_real_queue(stack):
    name = unique("orders")
    queue = aws("sqs").create_queue(QueueName=name)["QueueUrl"]
    flow = define(stack.client, step("EVENT", "tell", {"order": 7}, sink=f"sqs:{name}"))

    run = stack.client.ended(stack.client.start(flow))

    received = aws("sqs").receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"]
    [event] = [json.loads(message["Body"]) for message in received]
    assert (event["order"], event["workflowInstanceId"]) == (7, run["workflowId"])


def test_the_sweeper_finishes_a_run_whose_timer_was_lost(stack, mock):
    after = mock.http("/after", Answer())
    pause = step("WAIT", "pause", {"duration": "1 second"})
    flow = define(stack.client, pause, post("after", after.url))
    with relaying(stack) as relay:
        run_id = stack.client.start(flow)
        relay.lose("TimersQueue")
        assert (stack.client.status(run_id), after.calls) == ("RUNNING", [])
        stack.make_due(run_id)

    stack.invoke("Sweeper", {})

    after.called()
    stack.client.ended(run_id)
    assert len(after.calls) == 1


def test_a_reply_too_large_for_lambda_is_refused_by_name(stack, mock):
    # Lambda's envelope escapes the body, so these 4 MB would take 8 MB.
    report = mock.http("/report", Answer({"text": '"' * 2_000_000}))
    run_id = stack.client.start(define(stack.client, post("fetch", report.url), output={"ok": 1}))
    eventually(lambda: stack.client.status(run_id) == "COMPLETED", "the run to end")

    reply = stack.client.request("GET", f"/api/workflow/{run_id}")

    assert reply.status == 413
    assert "includeTasks=false" in reply.json()["message"]


def test_a_message_that_cannot_be_read_is_reported_and_logged_as_json(stack):
    event = {"Records": [{"messageId": "junk", "body": "not Base64"}]}

    reply = aws("lambda").invoke(
        FunctionName=stack.resources["Worker"], Payload=json.dumps(event), LogType="Tail"
    )

    assert json.load(reply["Payload"]) == {"batchItemFailures": [{"itemIdentifier": "junk"}]}
    log = base64.b64decode(reply["LogResult"]).decode().splitlines()
    [line] = [json.loads(line) for line in log if "decoding a message" in line]
    assert line["level"] == "ERROR"


def refusal_to_start(stack, **changed):
    gateway = aws("lambda").get_function_configuration(FunctionName=stack.resources["Gateway"])
    variables = gateway["Environment"]["Variables"] | changed
    local = {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": endpoint()}
    credentials = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    ended = subprocess.run(
        built("gateway"),
        check=False,
        env=variables | local | credentials,
        capture_output=True,
        timeout=PATIENCE,
    )
    assert ended.returncode == 1
    return json.loads(ended.stdout)["error"]


def test_a_gateway_without_a_key_does_not_start(stack):
    assert "keyless/CONVOKE_API_KEY" in refusal_to_start(stack, CONVOKE_SECRETS_PREFIX="keyless")


def test_the_table_has_a_format_and_a_newer_one_is_refused(stack):
    dynamodb, key, newer = aws("dynamodb"), item_key("format#table"), unique("newer")
    ours = dynamodb.get_item(TableName=stack["Table"], Key=key)["Item"]
    assert ours["format_number"] == {"N": "1"}
    dynamodb.create_table(
        TableName=newer,
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in key],
        KeySchema=[
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "sk", "KeyType": "RANGE"},
        ],
    )
    dynamodb.put_item(TableName=newer, Item=key | {"format_number": {"N": "99"}})

    refusal = refusal_to_start(stack, CONVOKE_TABLE=newer)

    assert f"{newer} holds data of format 99" in refusal and "upgrade Convoke" in refusal
    dynamodb.delete_table(TableName=newer)


def test_a_run_and_its_child_clear_their_own_wake_records(stack):
    client = stack.client
    child = define(client, step("WAIT", "pause", {"duration": "1 second"}))
    below = step("SUB_WORKFLOW", "child", subWorkflowParam={"name": child})
    with stack.unswept():
        run_id = client.start(define(client, step("HUMAN", "ask"), below))
        assert run_id in stack.awake()

        client.api("POST", f"/tasks/{run_id}/ask/COMPLETED", {})

        own = {run_id, task(client.ended(run_id), "child")["subWorkflowId"]}
        eventually(lambda: not own & stack.awake(), "the wake records to go")


@pytest.mark.last
def test_after_a_sweep_no_run_of_any_test_has_a_wake_record_or_a_dead_letter(stack):
    def is_swept():
        # A nudge that meets a busy run postpones its record. If the run ends in between, that
        # write comes after the record's removal, and stands until the next sweep.
        awake = stack.awake()
        for run_id in awake:
            stack.make_due(run_id)
        stack.invoke("Sweeper", {})
        return not awake

    eventually(is_swept, "the wake records to go", longest_pause=3)
    eventually(lambda: not any(map(stack.depth, CONSUMERS)), "the queues to drain")
    assert [stack.depth(queue) for queue in ("DeadResults", "DeadTimers", "DeadCalls")] == [0] * 3
