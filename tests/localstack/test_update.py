"""A stack of its own is updated under open runs, and then deleted.

LocalStack kills the invocations that an update overtakes. Their work is sent again later,
so the update comes first in the session and its runs are looked at last.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise

import pytest

from support import Mock, eventually
from support.stack import Stack, aws
from support.update import CONFIG, Update

# Its message is hidden for up to 85 s more, and a doubt is retried after a few.
LONGEST_STALL = 100


@pytest.fixture(scope="session")
def update():
    stack = Stack.create({}, config=CONFIG)
    try:
        with Mock() as mock:
            yield Update(stack, mock)
    finally:
        stack.delete()


@pytest.mark.first
def test_an_update_brings_new_code_and_a_new_parameter_while_runs_are_open(update):
    for old, new in ((it, update.stack.function(name)) for name, it in update.old.items()):
        assert new["CodeSha256"] != old["CodeSha256"]
        assert [it["Environment"]["Variables"]["CONVOKE_MODEL"] for it in (old, new)] == [
            "",
            "openai/newer",
        ]
    assert update.statuses == ["RUNNING"] * 3
    assert update.started_meanwhile


@pytest.mark.last
def test_an_update_loses_no_run_and_repeats_no_finished_call(update):
    update.check_runs()


@pytest.mark.last
def test_a_call_whose_worker_died_is_sent_again_without_waiting_for_the_sweeper(update):
    eventually(lambda: len(update.held_at) == 2, "the second call", 2 * LONGEST_STALL)

    assert update.held_at[1] - update.updated_at < LONGEST_STALL


@pytest.mark.last
def test_a_schedule_fires_once_per_tick_across_the_update_and_under_racing_sweepers(update):
    def fired():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(update.stack.invoke, ["Sweeper"] * 2, [{}] * 2))
        query = "workflowType = ticker AND status = COMPLETED"
        found = update.client.api("GET", "/workflow/search", query=query, size=1000)["results"]
        ticks = sorted(datetime.fromisoformat(it["correlationId"]).timestamp() for it in found)
        return len(ticks) > 1 and ticks[-1] > time.time() - 20 and ticks

    ticks = eventually(fired, "the latest tick", longest_pause=3)
    assert ticks[0] <= update.began + 20 and {b - a for a, b in pairwise(ticks)} == {20}


@pytest.mark.last
def test_deleting_the_stack_keeps_its_runs_and_its_logs(update):
    stack = update.stack
    aws("s3").put_object(Bucket=stack["Bucket"], Key="large", Body=b"body")

    stack.delete()

    with pytest.raises(aws("lambda").exceptions.ResourceNotFoundException):
        stack.function("Gateway")
    items = aws("dynamodb").get_paginator("scan").paginate(TableName=stack["Table"])
    assert set(items.search("Items[].pk.S")) >= {f"log#{run}" for run in update.open.values()}
    assert aws("s3").get_object(Bucket=stack["Bucket"], Key="large")["Body"].read() == b"body"
    assert [stack.depth(queue) for queue in ("EventsQueue", "DeadEvents")] == [0, 0]
    assert aws("logs").describe_log_groups(logGroupNamePrefix=stack["Logs"])["logGroups"]
