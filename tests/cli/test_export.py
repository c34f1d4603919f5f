"""What `convoke export` and `convoke import` refuse, and what they leave out."""

import base64
import copy
import json

import pytest

from support import Answer, Client
from support.commands import command
from support.definitions import define, post, step
from support.transfer import age, entries, runs_in, write


def has(client, run):
    return client.request("GET", f"/api/workflow/{run}").status == 200


def test_an_open_copy_goes_on_elsewhere_only_if_that_is_asked_for(serve, mock, tmp_path):
    source, target, file = serve().client, serve().client, tmp_path / "runs"
    before = mock.http("/before", Answer())
    later = step(
        "SUB_WORKFLOW", "later", subWorkflowParam={"name": define(source, step("NOOP", "n"))}
    )
    run = source.start(define(source, post("before", before.url), step("HUMAN", "ask"), later))
    source.reached(run, "ask", "IN_PROGRESS")

    assert "1 open run will go on here" in command(source, "export", run, "-o", file)
    assert "--resume-copies" in command(target, "import", file, status=2)
    assert not has(target, run)
    command(target, "import", file, "--resume-copies")

    for client in (source, target):
        client.api("POST", f"/tasks/{run}/ask/COMPLETED", {})
        client.ended(run)
    assert len(before.calls) == 1
    assert target.api("GET", "/metadata/workflow") == []
    command(source, "export", run, "-o", tmp_path / "later")
    assert "has gone another way" in command(target, "import", tmp_path / "later", status=2)


def test_a_moved_run_does_nothing_until_the_move_is_undone_and_can_be_removed(server, tmp_path):
    client = server.client
    flow = define(client, step("SIMPLE", "paint"))
    undone, removed = client.start(flow), client.start(flow)
    for run in (undone, removed):
        command(client, "export", run, "--move", "-o", tmp_path / run)

    server.restart()
    assert client.poll("paint") is None
    refused = client.request("DELETE", f"/api/workflow/{undone}")
    assert refused.status == 409 and "is frozen" in refused.text
    assert client.request("POST", f"/api/workflow/{undone}/thaw", commits=7).status == 409

    client.api("DELETE", f"/workflow/{removed}/remove")
    assert "cannot be used again" in command(client, "import", tmp_path / removed, status=2)
    command(client, "import", tmp_path / undone)
    client.finish(client.take("paint"), {"colour": "red"})
    assert client.ended(undone)["output"] == {"colour": "red"}


def test_a_delegation_to_the_servers_own_agent_goes_on_where_it_is_moved(serve, tmp_path):
    source, target, file = serve().client, serve().client, tmp_path / "runs"
    agent = define(source, step("SIMPLE", "paint"), metadata={"a2a.enabled": True})
    run = source.start(
        define(source, step("AGENT", "ask", {"agentUrl": f"/a2a/{agent}", "text": "Go"}))
    )
    polled = source.take("paint")

    assert "moved 2 runs" in command(source, "export", run, "--move", "-o", file)
    target.register(source.api("GET", f"/metadata/workflow/{agent}"))
    command(target, "import", file)
    target.finish(polled, {"colour": "red"})

    assert "red" in json.dumps(target.ended(run)["output"])


def test_an_export_holds_no_secret_or_push_token_and_replaces_no_file(serve, mock, tmp_path):
    client, file = serve(env={"CONVOKE_SECRET_TOKEN": "canary-secret"}).client, tmp_path / "runs"
    call, pushes = mock.http("/call", Answer()), mock.http("/pushes", Answer())
    tasks = post("call", call.url, "${workflow.secrets.TOKEN}"), step("HUMAN", "ask")
    agent = define(client, *tasks, metadata={"a2a.enabled": True})
    message = {"role": "user", "messageId": "m", "parts": [{"kind": "text", "text": "Hi"}]}
    push = {"pushNotificationConfig": {"url": pushes.url, "token": "canary-push"}}
    run = client.rpc(agent, "message/send", {"message": message, "configuration": push})["id"]
    assert "canary-secret" in call.called().text and "canary-push" in str(pushes.called().headers)

    command(client, "export", run, "-o", file)

    assert run in file.read_text() and "canary" not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0
    file.write_text("mine")
    assert "exists" in command(client, "export", run, "--move", "-o", file, status=2)
    missing = "00000000-0000-7000-8000-000000000000"
    said = command(client, "export", run, missing, "--move", "-o", tmp_path / "none", status=2)
    assert f"there is no run {missing}" in said
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("runs", "mine")]
    client.api("PUT", f"/workflow/{run}/pause")


def test_a_damaged_or_newer_file_is_refused_before_anything_is_stored(serve, tmp_path):
    source, target, file = serve().client, serve(), tmp_path / "runs"
    flow = define(source, step("NOOP", "only"))
    runs = [source.ended(source.start(flow))["workflowId"] for _ in range(2)]
    command(source, "export", *runs, "-o", file)
    good, text = entries(file), file.read_bytes()

    def changed(change):
        lines = copy.deepcopy(good)
        change(lines)
        return write(file, lines).read_bytes()

    def last_commit(lines):
        return runs_in(lines)[-1]["commits"][-1]

    for content, said in [
        (b"", "is not a file that"),
        (b"\xff\xfe{", "is not a file that"),
        (text[:-40], "line 5"),
        (changed(lambda it: it.pop()), "was cut short"),
        (changed(lambda it: it.pop(-2)), "added or taken out"),
        (changed(lambda it: it.pop(1)), "which the file lacks"),
        (changed(lambda it: it[1]["blob"]["body"].update(more=1)), "has been altered"),
        (changed(lambda it: it[0]["convoke_export"].update(format=99)), "upgrade Convoke"),
        (changed(lambda it: last_commit(it).update(format=99)), "upgrade Convoke"),
        (changed(lambda it: last_commit(it)["events"].append({"began": 9})), "names task 9"),
        (changed(lambda it: runs_in(it)[-1]["commits"].clear()), "has no commits"),
    ]:
        file.write_bytes(content)
        assert said in command(target.client, "import", file, status=2)
    documents = target.sql("SELECT * FROM documents WHERE key <> 'relisting'")
    assert target.sql("SELECT * FROM commits") == documents == []

    file.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    command(target.client, "import", file)
    assert [target.client.read(run) for run in runs] == [source.read(run) for run in runs]


def test_the_server_checks_an_entry_itself_and_keeps_it_to_the_callers_namespace(serve, tmp_path):
    owner, file = serve(env={"CONVOKE_API_KEY": "a-key"}).client, tmp_path / "runs"
    grant = {"actor": "other", "scopes": ["admin"], "namespace": "other"}
    other = Client(owner.url, owner.api("POST", "/keys", grant)["secret"])
    ours = owner.start(define(owner, step("HUMAN", "ask")))
    theirs = other.start(define(other, step("HUMAN", "ask")))
    assert "there is no run" in command(other, "export", ours, "-o", file, status=2)
    command(other, "export", "--all", "-o", file)
    [entry] = runs_in(entries(file))
    assert entry["id"] == theirs
    assert 'the namespace "other"' in command(owner, "import", file, "--resume-copies", status=2)

    def offer(start=None, resume_copies=True, format=1, **fields):
        run = copy.deepcopy(entry) | {"id": "00000000-0000-7000-8000-000000000001"} | fields
        run["commits"][0]["events"][0]["started"].update(start or {})
        data = base64.b64encode(json.dumps({"run": run}).encode()).decode()
        body = {"format": format, "data": data, "resume_copies": resume_copies}
        return other.request("POST", "/api/imports", body).status

    account = {"holder": f"run {ours}", "budget": {"tokens": 1}}
    assert offer(id=ours) == 409
    assert offer({"parent": {"run": ours, "task": 0}}) == 403
    assert offer({"mandate": {"context": {"namespace": "other"}, "accounts": [account]}}) == 403
    assert offer(balances={f"run {ours}": {}}) == 400
    assert offer({"definition": "0" * 32}) == 400
    assert offer(format=99) == 400
    assert offer(resume_copies=False) == 409
    assert offer() == 200
    assert owner.read(ours)["status"] == "RUNNING"


def test_without_a_setting_no_run_is_ever_removed(serve, tmp_path):
    source, target, file = serve().client, serve(), tmp_path / "runs"
    run = source.ended(source.start(define(source, step("NOOP", "only"))))["workflowId"]
    command(source, "export", run, "-o", file)
    command(target.client, "import", age(file, 20 * 365 * 24 * 3600))
    nap = target.client.start(define(target.client, step("WAIT", "nap", {"duration": "1s"})))

    target.restart()

    target.client.ended(nap)
    assert has(target.client, run)


@pytest.mark.parametrize("days", ["0", "-1", "a month", "inf"])
def test_a_retention_that_could_be_misread_is_refused(cli, days):
    err = cli("serve", "--port", "0", env={"CONVOKE_RETENTION_DAYS": days}).exits(2).err
    assert "CONVOKE_RETENTION_DAYS must be a number above 0" in err
