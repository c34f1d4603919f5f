"""Data that earlier builds recorded is opened whole, and newer data is refused.

tests/backends/test_recordings.py opens the recordings that have a table too.
"""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from support import Answer, eventually
from support.commands import command
from support.definitions import define, step
from support.formats import RECORDINGS, facts, kinds_in, kinds_of_event, model
from support.recordings import unpack
from support.stored import in_files

FOLDERS = sorted(each.parent for each in RECORDINGS.glob("*/facts.json"))


def found(client, query=""):
    return client.api("GET", "/workflow/search", query=query)["results"]


def attend(client):
    """Does what people and workers would, and says whether every run has ended."""
    for run in found(client, "status = PAUSED"):
        if "parentWorkflowId" not in run:
            client.api("PUT", f"/workflow/{run['workflowId']}/resume")
    for run in (each["workflowId"] for each in found(client, "status = RUNNING")):
        for asked in client.api("GET", f"/workflow/{run}/approvals"):
            client.api("POST", f"/approvals/{asked['taskId']}/approve", {"digest": asked["digest"]})
        if client.read(run)["workflowName"] == "question":
            client.api("POST", f"/tasks/{run}/ask/COMPLETED", {})
    if polled := client.poll("paint"):
        client.finish(polled, {"coats": 2})
    return not found(client, "status IN (RUNNING,PAUSED)")


@pytest.mark.parametrize("form", ["runs.jsonl", "convoke.db"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_recording_reads_as_it_did_and_its_open_runs_finish(serve, mock, folder, form):
    models, pay = mock.model(model), mock.http("/pay", Answer({"paid": True}))
    server = serve(env={"CONVOKE_SECRET_SHOP": mock.url})
    client, known = server.client, json.loads((folder / "facts.json").read_text())
    if form == "runs.jsonl":
        command(client, "import", folder / form)
    else:
        server.kill()
        server.data_dir = server.data_dir.with_name("recorded")
        server.data_dir.mkdir()
        shutil.copy(folder / form, server.data_dir)
        server.restart()

    assert {run: facts(client, run) for run in known} == known
    [order] = {each["workflowId"] for each in found(client)} - set(known)
    eventually(lambda: attend(client), "the open runs to end")

    were_open = [run for run, was in known.items() if was["status"] in ("RUNNING", "PAUSED")]
    outputs = [(known[run]["workflowName"], str(client.ended(run)["output"])) for run in were_open]
    assert ["500" in said for name, said in outputs if name == "desk"] == [True, True]
    assert client.ended(order)["output"]["response"]["body"] == {"paid": True}
    # Only the database has a call in flight. One desk and its clerk each have a turn to go.
    assert (len(pay.calls), len(models.calls), mock.unmatched) == (form == "convoke.db", 2, [])

    def spent():
        usages = [client.api("GET", f"/workflow/{it['workflowId']}/usage") for it in found(client)]
        return sum(it["run"]["tokens"] for it in usages)

    eventually(lambda: client.api("GET", "/cost")["total"]["tokens"] == spent() > 0, "the totals")
    assert len(found(client, "context.actor = ''")) == 0


def test_an_upgrade_clears_what_the_first_release_deleted(server):
    server.kill()
    server.data_dir = server.data_dir.with_name("recorded")
    server.data_dir.mkdir()
    file = shutil.copy(FOLDERS[0] / "convoke.db", server.data_dir)
    with closing(sqlite3.connect(file, isolation_level=None)) as old:
        assert old.execute("PRAGMA user_version").fetchall() == [(4,)]
        old.execute("PRAGMA secure_delete = OFF")
        old.execute("INSERT INTO commits VALUES (zeroblob(16), 0, ?)", [b"deleted text " * 9999])
        old.execute("DELETE FROM commits WHERE run = zeroblob(16)")

    def is_there():
        return any(b"deleted text" in content for _, content in in_files(server.data_dir))

    assert is_there()
    server.restart()
    assert not is_there()


def test_the_recordings_hold_every_kind_of_event():
    exports = [file.read_bytes() for file in RECORDINGS.glob("*/*.jsonl")]
    exports += map(unpack, RECORDINGS.glob("*/*.jsonl.xz"))
    recorded = {kind for export in exports for kind in kinds_in(export)}
    assert recorded and recorded == kinds_of_event(), "record again: see docs/contributing.md"


def test_a_newer_commit_is_refused_and_left_alone_and_so_is_a_newer_database(server, cli):
    client = server.client
    flow = define(client, step("HUMAN", "ask"))
    newer, usual = client.start(flow), client.start(flow)
    # A search has the summaries written, which this build could not do for the newer run again.
    assert len(found(client)) == 2
    server.kill()
    commit = b'{"format":99,"what":"only a later build knows"}'
    server.sql(
        "INSERT INTO commits VALUES (?, 1, ?)", bytes.fromhex(newer.replace("-", "")), commit
    )
    server.restart()

    for method in ("GET", "DELETE"):
        reply = client.request(method, f"/api/workflow/{newer}")
        assert reply.status == 500 and "it has format 99; upgrade Convoke" in reply.text
    client.api("POST", f"/tasks/{usual}/ask/COMPLETED", {})
    client.ended(usual)
    assert client.api("GET", f"/workflow/running/{flow}") == [newer]

    server.kill()
    server.sql("PRAGMA user_version = 99")
    stored = (server.data_dir / "convoke.db").read_bytes()
    err = cli("serve", "--port", "0", "--data-dir", server.data_dir).exits(2).err
    assert "holds data of format 99" in err and "upgrade Convoke" in err
    assert (server.data_dir / "convoke.db").read_bytes() == stored
