"""A database, exports and a table that a released build wrote are opened, and their runs finished.

tests/fixtures/formats/stories.py says where each run was left.
"""

import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support import Mock, Server, agent_task, eventually, task
from support.client import OPEN, outline
from support.commands import command
from support.definitions import define, step
from support.formats import RECORDINGS
from support.mock import rpc_result
from support.recordings import (
    CAP,
    LOOKALIKES,
    NAMESPACES,
    THOUGHT,
    admins,
    load,
    new_stack,
    outside,
    server_env,
    unpack,
    view,
)

FOLDERS = sorted(each.parent for each in RECORDINGS.glob("*/notes.json.xz"))
QUEUES = (*LOOKALIKES, "paint", "sand")
DAY = 24 * 3600 * 1000


def pytest_generate_tests(metafunc):
    is_local = metafunc.config.getoption("backend") == "embedded"
    forms = ("database", "export") if is_local else ("table",)
    pairs = [(folder, form) for folder in FOLDERS for form in forms]
    names = [f"{folder.name}-{form}" for folder, form in pairs]
    metafunc.parametrize("recording", pairs, ids=names, indirect=True, scope="module")


def cap_key(millis):
    """Where the released build keeps what the namespace has spent on that day."""
    account = f"the namespace sales, on day {int(millis) // DAY} of the Unix epoch,"
    return f"budget/{hashlib.sha256(account.encode()).hexdigest()[:32]}"


def cap_keys(notes):
    """The recorded balance is copied to today, and to tomorrow in case the day ends meanwhile."""
    then = cap_key(notes["views"]["sales"][notes["runs"]["capped"]]["run"]["startTime"])
    return then, {cap_key(time.time() * 1000 + later) for later in (0, DAY)} - {then}


@contextmanager
def on_embedded(folder, form, mock, home):
    notes = json.loads(unpack(folder / "notes.json.xz"))
    (home / "convoke.toml").write_text(CAP)
    server = Server(home, server_env(mock))
    if form == "database":
        server.data_dir.mkdir()
        (server.data_dir / "convoke.db").write_bytes(unpack(folder / "convoke.db.xz"))
        then, now = cap_keys(notes)
        copy = "INSERT INTO documents SELECT ?, version, body FROM documents WHERE key = ?"
        for key in now:
            server.sql(copy, key, then)
    try:
        server.restart()
        clients = admins(server.client, "heir")
        for name, client in clients.items() if form == "export" else ():
            (home / name).write_bytes(unpack(folder / f"{name}.jsonl.xz"))
            command(client, "import", home / name, "--resume-copies")
            # An import registers nothing, and START_WORKFLOW takes the present definition.
            define(client, step("NOOP", "only"), name="nothing")
        yield clients, notes, lambda: None
    finally:
        server.kill()
        print(server.log.read_text())


@contextmanager
def on_aws(folder, mock):
    table, stack = json.loads(unpack(folder / "table.json.xz")), new_stack(mock, CAP)
    then, now = cap_keys(table["notes"])
    [balance] = [it for it in table["items"] if it["pk"]["S"] == f"doc#{then}"]
    table["items"] += [balance | {"pk": {"S": f"doc#{key}"}} for key in now]
    try:
        load(stack, table)
        yield admins(stack.client, "heir"), table["notes"], lambda: stack.invoke("Sweeper", {})
    finally:
        stack.delete()


class Recording:
    """`opened` is how each run looked before anything was done to it."""

    def __init__(self, form, mock):
        self.form, self.mock, self.routes = form, mock, outside(mock)
        # The first message of these is refused, which shows the id of a retry that is new.
        for story in (f"cut off in {namespace}" for namespace in NAMESPACES):
            replies = (rpc_result(agent_task(state)) for state in ("failed", "completed"))
            self.routes[story] = mock.http("/agent", *replies, contains=f'"text":"{story}"')
        for route in self.routes.values():
            route.hold()

    def open(self, clients, notes):
        self.clients, self.notes, self.runs = clients, notes, notes["runs"]
        self.owner = {run: clients[name] for name, all_ in notes["views"].items() for run in all_}
        self.recorded = {run: it for all_ in notes["views"].values() for run, it in all_.items()}
        # Its call's outcome was stored, so it moves on as soon as it is opened.
        still = self.recorded.keys() - {self.runs["answered"]}
        # Those with a call in flight come first, while the mock still holds it.
        ordered = sorted(still, key=lambda run: -self.recorded[run]["run"]["startTime"])
        with ThreadPoolExecutor(3) as pool:
            self.opened = dict(pool.map(lambda run: (run, view(self.owner[run], run)), ordered))
        self.inbox = clients["default"].request("GET", "/inbox", workflow="lookalikes")
        for route in self.routes.values():
            route.release()

    def finish(self):
        failed = [run for story, run in self.runs.items() if ", ended in" in story]
        for run in (*failed, self.runs["late"]):
            self.owner[run].api("POST", f"/workflow/{run}/retry")
        self.polled, self.ends = [], {}
        were_open = [run for run, it in self.recorded.items() if it["run"]["status"] in OPEN]
        left = {*were_open, *failed, self.runs["late"]}

        def some_ended():
            now = {
                run: self.attend(self.owner[run], run) for run in sorted(left - self.ends.keys())
            }
            ended = {run: it for run, it in now.items() if it["status"] not in OPEN}
            self.ends |= ended
            return ended

        while waiting := left - self.ends.keys():
            eventually(some_ended, f"one of the runs {waiting} to end")

    def attend(self, client, run_id):
        """Does what people and workers would, and gives the run as it was before that."""
        run = client.read(run_id)
        if run["status"] == "PAUSED" and "parentWorkflowId" not in run:
            client.api("PUT", f"/workflow/{run_id}/resume")
        if run["status"] != "RUNNING":
            return run
        if run["workflowName"] in ("desk", "kept", "screened"):
            for asked in client.api("GET", f"/workflow/{run_id}/approvals"):
                digest = {"digest": asked["digest"]}
                client.api("POST", f"/approvals/{asked['taskId']}/approve", digest)
        for each in run["tasks"]:
            kind, status = each["taskType"], each["status"]
            if (kind, status) == ("HUMAN", "IN_PROGRESS"):
                client.finish(each, {})
            elif kind in QUEUES and status == "SCHEDULED" and (polled := client.poll(kind)):
                self.polled.append(polled)
                client.finish(polled, {"by": kind})
        return run

    def ended(self, story, status="COMPLETED"):
        run = self.ends[self.runs[story]]
        assert run["status"] == status, outline(run)
        return run

    def asked(self, story):
        """The model's requests since the upgrade."""
        return [it.json() for it in self.routes["model"].calls if f"Story: {story}" in it.text]

    def message_ids(self, text):
        calls = self.routes.get(text, self.routes["send"]).calls
        messages = [call.json()["params"]["message"] for call in calls]
        return [it["messageId"] for it in messages if it["parts"][0]["text"] == text]


@pytest.fixture(scope="module")
def recording(request, tmp_path_factory):
    (folder, form), home = request.param, tmp_path_factory.mktemp("recording")
    with Mock() as mock:
        recording = Recording(form, mock)
        deployment = (
            on_aws(folder, mock) if form == "table" else on_embedded(folder, form, mock, home)
        )
        with deployment as (clients, notes, sweep):
            recording.open(clients, notes)
            sweep()
            recording.finish()
            yield recording


def within(now, then):
    """`now` without the keys that `then` lacks, since a later build may say more."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: within(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now


def test_each_log_folds_to_what_the_build_that_wrote_it_showed(recording):
    assert len(recording.opened) > 50
    for run, now in recording.opened.items():
        then = recording.recorded[run]
        assert within(now, then) == then, then["run"]["workflowName"]


def test_every_open_run_completes_unless_a_budget_stops_it(recording):
    stories = {run: story for story, run in recording.runs.items()}
    stopped = {
        stories.get(run): it.get("outcome")
        for run, it in recording.ends.items()
        if it["status"] != "COMPLETED"
    }
    spent = ["by_calls", "by_tokens", "by_usd", "capped", "answered", "patron"]
    spent += ["under a preset", "under a patron", "forked under a patron"]
    assert stopped == dict.fromkeys(spent, "budget_exceeded")
    assert recording.ended("every_type")["output"] == {"sum": 2}
    assert "500" in recording.ended("desk after 0")["output"]["said"]
    assert recording.mock.unmatched == []


@pytest.mark.parametrize(
    ("story", "refused", "why"),
    [
        ("by_calls", "b3", "its 5 model calls"),
        ("under a preset", "b3", "its 5 model calls"),
        ("under a patron", "b3", "its 5 model calls"),
        # The fork kept one answer and paid for one, from a budget of its own.
        ("forked under a patron", "b4", "its 5 model calls"),
    ],
)
def test_a_budget_that_was_partly_spent_refuses_the_same_call(recording, story, refused, why):
    *done, last = recording.ended(story, "FAILED")["tasks"]
    assert {each["status"] for each in done} == {"COMPLETED"}
    assert last["referenceTaskName"] == refused and why in last["reasonForIncompletion"]


# In the last, the call whose outcome was stored is charged once.
@pytest.mark.parametrize(
    ("story", "unit"), [("by_tokens", "tokens"), ("by_usd", "usd"), ("answered", "tokens")]
)
def test_a_budget_has_left_what_its_run_has_not_spent(recording, story, unit):
    run = recording.ended(story, "FAILED")
    said = re.search(r"has \$?([\d.]+) of its \$?([\d.]+)", run["reasonForIncompletion"])
    spent = recording.clients["default"].api("GET", f"/workflow/{run['workflowId']}/usage")["tree"]
    left, whole = map(float, said.groups())
    assert spent[unit] > 0 and left == pytest.approx(whole - spent[unit])


def test_a_daily_cap_that_was_partly_spent_refuses_the_same_call(recording):
    *done, last = recording.ended("capped", "FAILED")["tasks"]
    day = last["scheduledTime"] // DAY
    calls = [it for it in done[3:] if it["scheduledTime"] // DAY == day]
    # An export holds runs, and not what their namespace has spent.
    assert len(calls) == (5 if recording.form == "export" else 3)
    assert "namespace sales" in last["reasonForIncompletion"]


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_a_delegation_and_its_retries_keep_their_message_ids(recording, namespace):
    suffixes = {f"lost, {how}": [""] for how in ("ended", "paused", "due")}
    suffixes |= {f"refused, {how}": ["~1"] for how in ("ended", "paused", "due")}
    suffixes |= {"cut off": ["", "~1"], "at work": []}
    keys = {f"{story} in {namespace}": each for story, each in suffixes.items()}
    # Commits of format 1 put no mark of the namespace on a key.
    mark = recording.notes.get("marks", {}).get(namespace, "")

    sent = {key: recording.message_ids(key) for key in keys}

    assert sent == {key: [key + mark + suffix for suffix in each] for key, each in keys.items()}
    assert all(map(recording.ended, keys))


def test_a_message_with_no_key_keeps_its_id(recording):
    assert recording.message_ids("unkeyed") == [recording.notes["unkeyed"]]


def test_only_a_call_whose_outcome_was_not_stored_is_made_again(recording):
    assert len(recording.routes["pay"].calls) == 1
    assert [it["model"] for it in recording.asked("fallback")] == ["gpt-4o-mini"]
    _stored, *new, _refused = recording.ended("answered", "FAILED")["tasks"]
    assert len(recording.asked("answered")) == len(new)
    for story in ("late", "screened"):
        assert recording.ended(story)["output"]["content"] == "Reply 0 to []"
        assert recording.asked(story) == []


def test_a_fork_reuses_the_results_that_it_was_left(recording):
    run = recording.ended("kept")
    reused = [it["referenceTaskName"] for it in run["tasks"] if it.get("reused")]
    assert reused == ["said", "sent", "worked", "looped", "child", "left", "right"]
    assert task(run, "worked")["outputData"] == {"waited": False}
    assert (recording.asked("kept"), recording.message_ids("kept")) == ([], [])
    assert recording.message_ids("fresh") == [f"fresh~{run['workflowId']}"]


def test_an_agent_goes_on_with_its_whole_conversation(recording):
    [request] = recording.asked("talk")
    asked, first, power, unknown, second, check = request["messages"]
    assert asked == {"role": "user", "content": "Story: talk"}
    calls = [it["function"] for turn in (first, second) for it in turn["tool_calls"]]
    assert [(it["name"], json.loads(it["arguments"])) for it in calls] == [
        ("power", {"a": 2, "b": 3}),
        ("unknown", {}),
        ("check", {"order": 7}),
    ]
    ids = [it["id"] for turn in (first, second) for it in turn["tool_calls"]]
    assert [it["tool_call_id"] for it in (power, unknown, check)] == ids
    assert "8" in power["content"] and "unknown" in unknown["content"]
    assert json.loads(check["content"]) == {"by": "APPROVAL"}

    [signed] = recording.routes["thinker"].calls
    assert signed.json()["messages"][1] == {"role": "assistant", "content": THOUGHT}


def test_conductors_model_tasks_go_on_with_their_conversations(recording):
    def turns(story):
        [request] = recording.asked(story)
        return [each["content"] for each in request["messages"]]

    assert turns("thread") == ["Story: thread", "First.", "More."]
    asked, earlier = turns("loop")
    assert asked == "Story: loop" and "Reply 0 to []" in earlier


def test_workers_with_the_names_of_other_kinds_are_still_workers(recording):
    run = recording.ended("lookalikes")
    polled = [it for it in recording.polled if it["workflowInstanceId"] == run["workflowId"]]
    assert sorted(it["referenceTaskName"] for it in polled) == sorted(
        f"open_{it}" for it in LOOKALIKES
    )
    assert [task(run, f"open_{it}")["outputData"]["by"] for it in LOOKALIKES] == list(LOOKALIKES)
    assert "Nothing waits for a person." in recording.inbox.text


def test_a_new_rerun_in_a_recorded_log_keeps_its_worker_named_table_join(recording):
    client, run = recording.clients["default"], recording.runs["rerun, ended"]
    again = {"reRunFromTaskId": task(client.read(run), "review")["taskId"]}

    client.api("POST", f"/workflow/{run}/rerun", again)

    assert task(client.read(run), "kept")["status"] == "COMPLETED"
