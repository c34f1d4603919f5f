"""Delivering every SQS message a second time changes no result and repeats no call."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Answer, agent_task, eventually, task
from support.definitions import define, post, step
from support.relay import CONSUMERS, relaying
from support.review import ADVICE, FINDINGS, Review, reviewer_runs


def slowly(answer):
    """Keeps a call in flight while its twin is delivered."""
    return lambda _: time.sleep(0.3) or answer


class Errands:
    """A run with the messages that the review lacks: timers, a retry, polls and a child."""

    def __init__(self, client, mock):
        self.routes = {
            "in a loop": mock.http("/loop", slowly(Answer())),
            "in a child": mock.http("/child", slowly(Answer({"from": "child"}))),
            "retried": mock.http("/flaky", Answer(status=503), Answer()),
            "foreign agent": mock.agent("/agent", agent_task("working"), agent_task("completed")),
        }
        loop, child, flaky, agent = (route.url for route in self.routes.values())
        child_name = define(client, post("call", child))
        retried = {"name": "flaky", "retryCount": 1, "retryDelaySeconds": 1}
        branches = [
            step(
                "DO_WHILE", "loop", loopCondition="$.loop.iteration < 2", loopOver=[post("p", loop)]
            ),
            step("SUB_WORKFLOW", "child", subWorkflowParam={"name": child_name}),
            post("flaky", flaky) | {"taskDefinition": retried},
            step("AGENT", "agent", {"agentUrl": agent, "text": "Go", "pollIntervalSeconds": 1}),
            step("WAIT", "pause", {"duration": "1 second"}),
        ]
        self.name = define(
            client,
            step("FORK_JOIN", "fork", forkTasks=[[each] for each in branches]),
            step("JOIN", "join"),
            output={"passes": "${loop.output.iteration}", "child": "${child.output.response.body}"},
        )

    def calls(self):
        return {name: len(route.calls) for name, route in self.routes.items()}


def at_once(relay, batch):
    with ThreadPoolExecutor(2) as pool:
        for twin in [pool.submit(relay.deliver, *batch) for _ in range(2)]:
            twin.result()


def one_after_the_other(relay, batch):
    relay.deliver(*batch)
    relay.deliver(*batch, receive_count=2)


def relay_until(relay, deliver_twice, is_done):
    """Relays until `is_done` and no message is due. Returns the messages."""
    messages, deliveries = [], []

    def pass_on(batch):
        deliver_twice(relay, batch)
        for message in batch:
            relay.delete(message)

    def one_round():
        is_idle = all(delivery.done() and not delivery.result() for delivery in deliveries)
        batches = [batch for queue in CONSUMERS if (batch := relay.receive(queue))]
        for batch in batches:
            messages.extend(batch)
            deliveries.append(pool.submit(pass_on, batch))
        return is_idle and not batches and is_done()

    with ThreadPoolExecutor(4) as pool:
        eventually(one_round, "the relayed runs to end", longest_pause=0.05)
    return messages


@pytest.mark.parametrize("deliver_twice", [at_once, one_after_the_other])
def test_every_message_comes_twice_and_again_after_the_end(stack, mock, deliver_twice):
    client = stack.client
    review, errands = Review(client, mock), Errands(client, mock)

    with relaying(stack) as relay:
        ids = [review.start(), client.start(errands.name)]
        messages = relay_until(
            relay, deliver_twice, lambda: all(client.status(each) != "RUNNING" for each in ids)
        )
        reviewed, ran = map(client.ended, ids)
        ids += [*reviewer_runs(reviewed), task(ran, "child")["subWorkflowId"]]
        before = [client.ended(each) for each in ids]

        for queue in CONSUMERS:
            newest_first = [each for each in reversed(messages) if each.queue == queue]
            for start in range(0, len(newest_first), 10):
                relay.deliver(*newest_first[start : start + 10], receive_count=3)
        relay_until(relay, deliver_twice, lambda: True)
        assert not stack.awake() & set(ids)

    assert [client.read(each) for each in ids] == before
    assert reviewed["output"] == ADVICE | FINDINGS
    assert review.calls() == {"security": 1, "budget": 1, "advice": 1}
    assert ran["output"] == {"passes": 2, "child": {"from": "child"}}
    assert errands.calls() == {"in a loop": 2, "in a child": 1, "retried": 2, "foreign agent": 1}
    tasks = [each for run in before for each in run["tasks"]]
    failed = [each["referenceTaskName"] for each in tasks if each["status"] != "COMPLETED"]
    assert failed == ["flaky"]
    assert {each.queue for each in messages} == set(CONSUMERS)
