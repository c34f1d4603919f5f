"""A poison message, and queues that lose all that they hold."""

import json

from support import Answer, eventually, task
from support.commands import command
from support.definitions import define, post, step
from support.relay import CONSUMERS, relaying
from support.stack import aws, item_key
from support.transfer import age

# A Zstandard frame that holds these 4 bytes as they are.
JUNK = b"\x28\xb5\x2f\xfd\x20\x04\x21\x00\x00junk"


def test_a_poison_message_is_dead_lettered_and_its_run_can_be_seen_and_retried(stack, mock):
    client, pay = stack.client, mock.http("/pay", Answer())
    flow = define(client, post("pay", pay.url))
    with relaying(stack) as relay:
        run = client.start(flow)
        claim = item_key(f"claim#{run}/0") | {"body": {"B": JUNK}}
        aws("dynamodb").put_item(TableName=stack["Table"], Item=claim)
        message = relay.fail_for_good("HeavyQueue")
        assert relay.receive("ResultsQueue") == []  # Nothing has it copied.
    [dead] = eventually(lambda: relay.receive("DeadCalls"), "the dead letter")
    relay.delete(dead)

    assert dead.record["body"] == message.record["body"]
    assert client.api("GET", f"/workflow/running/{flow}") == [run]
    assert (task(client.read(run), "pay")["status"], pay.calls) == ("IN_PROGRESS", [])

    def said():
        return [json.loads(line) for line in stack.logs("HeavyWorker") if run in line]

    assert "a recorded outcome" in eventually(said, "the log to name the run")[0]["error"]
    client.api("DELETE", f"/workflow/{run}")
    client.api("POST", f"/workflow/{run}/retry")
    client.ended(run)
    assert len(pay.calls) == 1
    client.api("DELETE", f"/workflow/{run}/remove")  # Else it stays awake for its first call.


def test_the_sweeper_finishes_the_runs_when_every_queue_is_purged(stack, server, mock, tmp_path):
    """A call is overdue after 90 s, so the runs are made on a laptop and come here that old."""
    laptop, client, file = server.client, stack.client, tmp_path / "runs"
    done, after = mock.http("/done", Answer()), mock.http("/after", Answer())
    lost = mock.http("/lost", Answer()).hold()
    child = {"name": define(laptop, post("done", done.url), post("lost", lost.url))}
    waits = [step("SUB_WORKFLOW", "child", subWorkflowParam=child), step("HUMAN", "ask")]
    parent, napper = (
        laptop.start(
            define(laptop, first, step("WAIT", "nap", {"duration": "1s"}), post("after", after.url))
        )
        for first in waits
    )
    lost.called()
    below = eventually(lambda: task(laptop.read(parent), "child").get("subWorkflowId"), "the child")
    command(laptop, "export", "--all", "-o", file)
    server.kill()
    lost.release()

    with relaying(stack) as relay:
        command(client, "import", age(file, 120), "--resume-copies")
        client.api("POST", f"/tasks/{napper}/ask/COMPLETED", {})
        # The child's call is made, and the notice to its parent is lost with the other run's timer.
        [call] = eventually(lambda: relay.receive("HeavyQueue"), "the child's call")
        relay.deliver(call)
        eventually(lambda: all(map(stack.depth, ["ResultsQueue", "TimersQueue"])), "both messages")
        for queue in CONSUMERS:
            aws("sqs").purge_queue(QueueUrl=stack[queue])
        assert {client.status(run) for run in (parent, napper)} == {"RUNNING"} and not after.calls
        for run in (parent, below, napper):
            stack.make_due(run)

    stack.invoke("Sweeper", {})

    for run in (parent, below, napper):
        client.ended(run)
    # One call was cut off on the laptop. Its second outcome was committed, and so was not lost.
    assert [len(route.calls) for route in (done, lost, after)] == [1, 2, 2]
