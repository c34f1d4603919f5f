"""Faults under load: kill -9, a full disk and a poison message. And a backup in the midst of it."""

import itertools
import os
import random
import re
import resource
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException

from support import Answer, eventually, openai, task
from support.agents import put_flow
from support.definitions import define, post, step

KILLS = int(os.environ.get("CONVOKE_TEST_KILLS", "10"))
STEPS = ("first", "left", "right", "last")
MOST_OPEN = 24


class Load:
    """Runs of four calls: one, then two at once of which one is in a child, and then the last."""

    def __init__(self, server, mock):
        self.server, self.client = server, server.client
        self.acknowledged, self.refusals, self.done = [], [], set()
        self.calls = defaultdict(list)  # By run and step, the life of the server that made each.
        self.receipts = {}
        self.serial = itertools.count()
        url = mock.http("/work", self.answer).url

        def call(name, run="${workflow.workflowId}"):
            return post(name, url, {"run": run, "step": name, "life": "${workflow.secrets.LIFE}"})

        below = {"name": define(self.client, call("right", "${workflow.input.run}"))}
        child = step("SUB_WORKFLOW", "c", {"run": "${workflow.workflowId}"}, subWorkflowParam=below)
        fork = step("FORK_JOIN", "fork", forkTasks=[[call("left")], [child]])
        self.flow = define(self.client, call("first"), fork, step("JOIN", "join"), call("last"))

    def answer(self, call):
        asked, receipt = call.json(), f"receipt-{next(self.serial)}"
        self.receipts[receipt] = asked["run"], asked["step"]
        self.calls[self.receipts[receipt]].append(int(asked["life"].removeprefix("life-")))
        if asked["step"] == "last":
            self.done.add(asked["run"])
        return Answer({"receipt": receipt})

    @contextmanager
    def running(self):
        stopped = threading.Event()

        def start_runs():
            while not stopped.wait(0.005):
                if len(self.acknowledged) - len(self.done) < MOST_OPEN:
                    with suppress(OSError, HTTPException):
                        reply = self.client.request("POST", f"/api/workflow/{self.flow}", {})
                        if reply.status != 200:
                            self.refusals.append(reply)
                        elif reply.text:
                            self.acknowledged.append(reply.text)

        with ThreadPoolExecutor() as pool:
            starters = [pool.submit(start_runs) for _ in range(4)]
            try:
                yield
            finally:
                stopped.set()
            for starter in starters:
                starter.result()

    def wait_for_calls(self, more):
        wanted = len(self.receipts) + more
        eventually(lambda: len(self.receipts) >= wanted, "more calls", longest_pause=0.01)

    def assert_all_complete(self):
        for run in self.acknowledged:
            self.client.ended(run)
            assert all(self.calls[run, name] for name in STEPS)


def loaded(serve, mock):
    server = serve(env={"CONVOKE_SECRET_LIFE": "life-0"})
    return server, Load(server, mock)


def test_kill_9_under_load_loses_no_acknowledged_run_and_repeats_no_finished_call(serve, mock):
    server, load = loaded(serve, mock)
    finished, seen = {}, 0  # For each call, the life in which its outcome reached the disk.
    with load.running():
        for life in range(KILLS):
            load.wait_for_calls(random.randint(1, 80))
            server.kill()
            commits = server.sql("SELECT rowid, decoded(body) FROM commits WHERE rowid > ?", seen)
            seen = max([seen, *(row for row, _ in commits)])
            for _, body in commits + server.sql("SELECT key, body FROM outcomes"):
                for receipt in re.findall(r"receipt-\d+", body.decode()):
                    finished.setdefault(load.receipts[receipt], life)
            server.env["CONVOKE_SECRET_LIFE"] = f"life-{life + 1}"
            server.restart()

    load.assert_all_complete()
    assert finished and load.refusals == []
    assert [call for call, life in finished.items() if max(load.calls[call]) > life] == []
    assert [lives for lives in load.calls.values() if len(set(lives)) < len(lives)] == []
    cut_off = sum(len(lives) - 1 for lives in load.calls.values())
    print(
        f"{KILLS} kills, {len(load.acknowledged)} runs, {len(load.calls)} calls, {cut_off} cut off"
    )


def test_after_kill_9_under_load_the_statement_has_every_call_that_the_model_heard(serve, mock):
    heard = Counter()

    def slowly(call):
        heard[call.json()["messages"][-1]["content"]] += 1
        time.sleep(0.02)
        return openai("Hi")

    mock.model(slowly)
    server, runs = serve(), []
    client = server.client
    ask = {"type": "llm_call", "prompt": "{{trigger.name}}"}
    flow = {"model": "openai/gpt-4o-mini", "steps": [ask | {"id": it} for it in STEPS]}
    put_flow(client, "plain", flow)
    put_flow(client, "capped", flow | {"budget": {"usd": 100}})
    for _ in range(KILLS):
        for name in ("plain", "capped") * 4:
            runs.append(client.start(name, {"name": f"run {len(runs)}"}))
        time.sleep(random.uniform(0, 0.1))
        server.restart()

    stated = Counter()
    for number, run in enumerate(runs):
        client.ended(run)
        usage = client.api("GET", f"/workflow/{run}/usage")["run"]
        calls, in_doubt = usage["model_calls"], usage.get("calls_in_doubt", 0)
        # A call in doubt may have been cut off before it left, and before it had reserved anything.
        assert len(STEPS) <= heard[f"run {number}"] <= calls <= len(STEPS) + in_doubt
        stated.update(calls=calls, in_doubt=in_doubt)
    assert stated["in_doubt"] > 0
    assert client.api("GET", "/cost")["total"]["model_calls"] == stated["calls"]
    print(f"{KILLS} kills, {len(runs)} runs, {heard.total()} calls heard, {stated}")


def test_a_full_disk_refuses_starts_by_name_and_with_room_nothing_is_lost_or_repeated(serve, mock):
    server, load = loaded(serve, mock)
    slow = mock.http("/slow", Answer({"paid": True})).hold()
    paid = server.client.start(define(server.client, post("pay", slow.url)))
    slow.called()
    limit = server.process.pid, resource.RLIMIT_FSIZE
    usual = resource.prlimit(*limit)
    with load.running():
        load.wait_for_calls(20)
        # No write fits from here on: the database's log only grows, and is past this size.
        resource.prlimit(*limit, (32 << 10, usual[1]))
        eventually(lambda: load.refusals, "a refusal")
    slow.release()
    assert {(each.status, each.json()["retryable"]) for each in load.refusals} == {(503, True)}
    assert "make room on the disk" in load.refusals[0].text
    # Longer than any message is tried again for any other fault.
    threading.Event().wait(4)
    assert server.client.status(paid) == "RUNNING"

    resource.prlimit(*limit, usual)

    server.client.ended(paid)
    load.assert_all_complete()
    assert {len(lives) for lives in load.calls.values()} == {len(slow.calls)} == {1}
    server.restart()
    load.assert_all_complete()
    server.client.ended(server.client.start(load.flow))


def test_a_poison_message_holds_up_only_its_run_which_can_be_seen_and_retried(server, mock):
    client, pay = server.client, mock.http("/pay", Answer())
    flow = define(client, step("HUMAN", "ask"), post("pay", pay.url))
    poisoned, healthy = client.start(flow), client.start(flow)
    server.kill()
    server.sql("INSERT INTO outcomes VALUES (?, ?)", f"{poisoned}/0", b"not an outcome")
    server.restart()

    for run in (poisoned, healthy):
        client.api("POST", f"/tasks/{run}/ask/COMPLETED", {})

    client.ended(healthy)
    said = rf"left to the sweeper run={poisoned} error=.a recorded outcome cannot be read"
    eventually(lambda: re.search(said, server.log.read_text()), "the log to name the run")
    assert client.api("GET", f"/workflow/running/{flow}") == [poisoned]
    assert (task(client.read(poisoned), "pay")["status"], len(pay.calls)) == ("IN_PROGRESS", 1)
    client.api("DELETE", f"/workflow/{poisoned}")
    client.api("POST", f"/workflow/{poisoned}/retry")
    client.ended(poisoned)
    server.restart()  # Spares the wait for the sweep that gives the first call up.
    eventually(lambda: not server.sql("SELECT * FROM wakes"), "the run to come to rest")
    assert len(pay.calls) == 2


def test_a_backup_made_under_load_restores_every_run_acknowledged_before_it(serve, mock, cli):
    server, load = loaded(serve, mock)
    with load.running():
        load.wait_for_calls(40)
        before = list(load.acknowledged)
        cli("backup", "saved", "--data-dir", server.data_dir).exits(0)
    load.assert_all_complete()
    token = (server.data_dir / "self-token").read_text()

    server.kill()
    server.data_dir = cli.home / "saved"
    assert server.sql("SELECT * FROM pragma_integrity_check") == [("ok",)]
    server.restart()

    load.acknowledged = before
    load.assert_all_complete()
    assert before and (server.data_dir / "self-token").read_text() == token
    assert server.data_dir.stat().st_mode & 0o077 == 0


def test_a_backup_replaces_nothing_and_leaves_nothing_when_it_fails(server, cli):
    server.kill()
    cli.write("saved/notes", "mine")
    cli.write("broken/convoke.db", "not a database\n" * 100)

    assert "saved exists" in cli("backup", "saved", "--data-dir", server.data_dir).exits(2).err
    assert "holds no data" in cli("backup", "new").exits(2).err
    assert "not a database" in cli("backup", "new", "--data-dir", "broken").exits(1).err

    assert sorted(each.name for each in cli.home.iterdir()) == ["broken", "saved"]
    assert [each.name for each in (cli.home / "saved").iterdir()] == ["notes"]
    cli("backup", "after-a-crash", "--data-dir", server.data_dir).exits(0)


def test_a_backup_that_was_cut_off_is_refused(server, cli):
    server.kill()
    cli("backup", "saved", "--data-dir", server.data_dir).exits(0)
    (cli.home / "saved/convoke.db").rename(cli.home / "saved/unfinished")

    err = cli("serve", "--port", "0", "--data-dir", "saved").exits(2).err

    assert "saved is a backup that was cut off" in err
    assert not (cli.home / "saved/convoke.db").exists()
