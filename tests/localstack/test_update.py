"""A stack of its own is updated under open runs, and then deleted.

LocalStack kills the invocations that an update overtakes. Their work is sent again minutes later,
so the update comes first in the session and its runs are looked at last.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime
from itertools import pairwise

import pytest

from support import Answer, Mock, eventually
from support.definitions import define, post, step, unique
from support.stack import FUNCTIONS, Stack, aws

# A lost call is overdue after 90 s, and the next nudge and its sweep may each be a minute away.
RECOVERY_SECONDS = 360
CONFIG = """
network.allow_private = true
schedules.beat = { workflow = "ticker", cron = "*/20 * * * * *", timezone = "America/Lima" }
"""


class Update:
    """Each run makes a call, waits in a way of its own, and makes another."""

    def __init__(self, stack, mock):
        self.stack, self.client = stack, stack.client
        self.before, self.after = mock.http("/before", Answer()), mock.http("/after", Answer())
        self.held = mock.http("/held", Answer()).hold()
        define(self.client, step("INLINE", "sum", {"expression": "1 + 1"}), name="ticker")
        stack.invoke("Sweeper", {})
        self.began = time.time()
        kind = unique("work")
        waits = {
            "ask": step("HUMAN", "ask"),
            "work": step("SIMPLE", "work", name=kind),
            "held": post("held", self.held.url),
        }
        self.open = {ref: self.client.start(self.flow(each)) for ref, each in waits.items()}
        self.client.reached(self.open["ask"], "ask", "IN_PROGRESS")
        polled = self.client.take(kind)
        self.held.called()

        self.old = [stack.function(name) for name in FUNCTIONS]
        self.started_meanwhile = self.update_under_load()
        self.statuses = [self.client.status(run) for run in self.open.values()]

        self.held.release()
        self.client.finish(polled, {})
        self.client.api("POST", f"/tasks/{self.open['ask']}/ask/COMPLETED", {})

    def flow(self, middle):
        body = {"run": "${workflow.workflowId}"}
        first, last = post("before", self.before.url, body), post("after", self.after.url, body)
        return define(self.client, first, middle, last)

    def update_under_load(self):
        """Returns the runs whose starts were acknowledged."""
        start = {"name": self.flow(step("WAIT", "nap", {"duration": "2 seconds"}))}
        replies = [self.client.request("POST", "/api/workflow", start)]
        with ThreadPoolExecutor(1) as pool:
            updating = pool.submit(self.stack.update, {"Model": "openai/newer"})
            while wait([updating], timeout=1).not_done:
                replies.append(self.client.request("POST", "/api/workflow", start))
            updating.result()
        return [reply.text for reply in replies if reply.status == 200]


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
    for old, new in zip(update.old, map(update.stack.function, FUNCTIONS), strict=True):
        assert new["CodeSha256"] != old["CodeSha256"]
        assert [it["Environment"]["Variables"]["CONVOKE_MODEL"] for it in (old, new)] == [
            "",
            "openai/newer",
        ]
    assert update.statuses == ["RUNNING"] * 3
    assert update.started_meanwhile


@pytest.mark.last
def test_an_update_loses_no_run_and_repeats_no_finished_call(update):
    client, runs = update.client, [*update.open.values(), *update.started_meanwhile]

    def have_ended():
        return all(client.status(run) != "RUNNING" for run in runs)

    eventually(have_ended, "the runs to end", RECOVERY_SECONDS, longest_pause=3)

    assert {run: client.status(run) for run in runs} == dict.fromkeys(runs, "COMPLETED")
    for route in (update.before, update.after):
        callers = [call.json()["run"] for call in route.calls]
        assert set(callers) >= set(runs)
        assert [callers.count(run) for run in update.open.values()] == [1, 1, 1]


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
