"""Runs that are open while their stack is updated."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

from support.client import Json
from support.definitions import define, post, step, unique
from support.mock import Answer, Call, Mock
from support.stack import FUNCTIONS, Stack
from support.waiting import eventually

# A lost call is overdue after 90 s, and the next nudge and its sweep may each be a minute away.
RECOVERY_SECONDS = 360
CONFIG = """
network.allow_private = true
schedules.beat = { workflow = "ticker", cron = "*/20 * * * * *", timezone = "America/Lima" }
"""


class Update:
    """Each run makes a call, waits in a way of its own, and makes another."""

    def __init__(self, stack: Stack, mock: Mock) -> None:
        self.stack, self.client = stack, stack.client
        self.before, self.after = mock.http("/before", Answer()), mock.http("/after", Answer())
        self.held_at: list[float] = []
        self.held = mock.http("/held", self.answer_held).hold()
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

        self.old = {it: stack.function(it) for it in FUNCTIONS if it in stack.resources}
        self.started_meanwhile = self.update_under_load()
        self.updated_at = time.time()
        self.statuses = [self.client.status(run) for run in self.open.values()]

        self.held.release()
        self.client.finish(polled, {})
        self.client.api("POST", f"/tasks/{self.open['ask']}/ask/COMPLETED", {})

    def flow(self, middle: Json) -> str:
        body = {"run": "${workflow.workflowId}"}
        first, last = post("before", self.before.url, body), post("after", self.after.url, body)
        return define(self.client, first, middle, last)

    def update_under_load(self) -> list[str]:
        """Returns the runs whose starts were acknowledged."""
        start = {"name": self.flow(step("WAIT", "nap", {"duration": "2 seconds"}))}
        replies = [self.client.request("POST", "/api/workflow", start)]
        with ThreadPoolExecutor(1) as pool:
            updating = pool.submit(self.stack.update, {"Model": "openai/newer"})
            while wait([updating], timeout=1).not_done:
                replies.append(self.client.request("POST", "/api/workflow", start))
            updating.result()
        return [reply.text for reply in replies if reply.status == 200]

    def answer_held(self, _: Call) -> Answer:
        self.held_at.append(time.time())
        return Answer()

    def check_runs(self) -> None:
        """None is lost, and none repeats a finished call."""
        client, runs = self.client, [*self.open.values(), *self.started_meanwhile]

        def have_ended() -> bool:
            return all(client.status(run) != "RUNNING" for run in runs)

        eventually(have_ended, "the runs to end", RECOVERY_SECONDS, longest_pause=3)

        assert {run: client.status(run) for run in runs} == dict.fromkeys(runs, "COMPLETED")
        for route in (self.before, self.after):
            callers = [call.json()["run"] for call in route.calls]
            assert set(callers) >= set(runs)
            assert [callers.count(run) for run in self.open.values()] == [1, 1, 1]
