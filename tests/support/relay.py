"""Stands in for a stack's event source mappings, so that a test decides what is delivered."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from support.client import Json
from support.stack import Stack, aws
from support.waiting import eventually

# Of the queues that runs use, and of all.
CONSUMERS = {
    "ResultsQueue": "Orchestrator",
    "TimersQueue": "Orchestrator",
    "CallsQueue": "Worker",
    "HeavyQueue": "HeavyWorker",
    "QuickQueue": "QuickWorker",
}
MAPPINGS = CONSUMERS | {"EventsQueue": "QuickWorker"}


@dataclass(frozen=True)
class Message:
    queue: str  # Named as in the template.
    record: Json  # As Lambda would give it.


class Relay:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack

    def receive(self, queue: str) -> list[Message]:
        """The messages that are due, which nobody else will then get."""
        received = aws("sqs").receive_message(
            QueueUrl=self.stack[queue], MaxNumberOfMessages=10, MessageSystemAttributeNames=["All"]
        )
        arn = f"arn:aws:sqs:us-east-1:000000000000:{self.stack[queue].rpartition('/')[2]}"
        records = [
            {
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "body": message["Body"],
                "attributes": message["Attributes"],
                "eventSourceARN": arn,
            }
            for message in received.get("Messages", [])
        ]
        return [Message(queue, record) for record in records]

    def deliver(self, *batch: Message, receive_count: int = 1) -> None:
        """Gives messages from one queue to its function, which must handle them all."""
        counted = {"ApproximateReceiveCount": str(receive_count)}
        records = [it.record | {"attributes": it.record["attributes"] | counted} for it in batch]
        reply = self.stack.invoke(MAPPINGS[batch[0].queue], {"Records": records})
        assert reply == {"batchItemFailures": []}

    def pass_on(self, *batch: Message) -> None:
        """Does what the mapping would have done."""
        self.deliver(*batch)
        for message in batch:
            self.delete(message)

    def fail_for_good(self, queue: str) -> Message:
        """Has the queue's one message fail as often as it may, which makes it a dead letter."""
        for _ in range(6):
            [message] = eventually(lambda: self.receive(queue), "the message")
            reply = self.stack.invoke(MAPPINGS[queue], {"Records": [message.record]})
            assert reply["batchItemFailures"] == [{"itemIdentifier": message.record["messageId"]}]
            # The function has put the next delivery off, by up to a minute.
            aws("sqs").change_message_visibility(
                QueueUrl=self.stack[queue],
                ReceiptHandle=message.record["receiptHandle"],
                VisibilityTimeout=0,
            )
        assert self.receive(queue) == []
        return message

    def delete(self, message: Message) -> None:
        receipt = message.record["receiptHandle"]
        aws("sqs").delete_message(QueueUrl=self.stack[message.queue], ReceiptHandle=receipt)

    def lose(self, queue: str) -> None:
        """Waits for the queue's next messages, and deletes them undelivered."""
        for message in eventually(lambda: self.receive(queue), f"a message on {queue}"):
            self.delete(message)


@contextmanager
def relaying(stack: Stack) -> Iterator[Relay]:
    """Turns the mappings and the scheduled sweeps off while the relay is in use."""
    with stack.unswept():
        eventually(lambda: not any(map(stack.depth, CONSUMERS)), "earlier tests' messages to go")
        try:
            switch_mappings(stack, is_on=False)
            # What is left is the timers of runs that have ended.
            for queue in CONSUMERS:
                aws("sqs").purge_queue(QueueUrl=stack[queue])
            yield Relay(stack)
        finally:
            switch_mappings(stack, is_on=True)


def switch_mappings(stack: Stack, is_on: bool) -> None:
    def mappings() -> list[Json]:
        names = {stack.resources[function] for function in CONSUMERS.values()}
        listed = [aws("lambda").list_event_source_mappings(FunctionName=name) for name in names]
        return [mapping for each in listed for mapping in each["EventSourceMappings"]]

    assert len(mappings()) == len(MAPPINGS)
    update = aws("lambda").update_event_source_mapping
    # Each waits for its long poll to end.
    with ThreadPoolExecutor(len(MAPPINGS)) as pool:
        list(pool.map(lambda it: update(UUID=it["UUID"], Enabled=is_on), mappings()))
    state = "Enabled" if is_on else "Disabled"
    eventually(lambda: all(it["State"] == state for it in mappings()), f"mappings to be {state}")
