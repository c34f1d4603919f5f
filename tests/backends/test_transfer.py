"""Runs that go between a laptop and the back end under test, and retention there."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Answer, eventually, task
from support.agents import Tree
from support.commands import command
from support.definitions import define, post, step
from support.stack import aws, item_key
from support.transfer import age, entries, runs_in

ASK = {"before": "tool_call", "when": '.tool == "act"', "then": "ask"}
YEAR = 365 * 24 * 3600


def test_a_tree_moves_in_mid_call_and_back_with_its_budget_and_repeats_nothing(
    convoke, server, mock, tmp_path
):
    laptop, there, back = server.client, tmp_path / "there", tmp_path / "back"
    tree = Tree(laptop, mock, hooks=[ASK], budget={"model_calls": 5})
    tree.models["leaf"].hold()
    root, _, leaf = tree.runs(tree.start())
    tree.models["leaf"].called()

    with ThreadPoolExecutor() as pool:
        moving = pool.submit(command, laptop, "export", leaf, "--move", "-o", there)
        # The run is not paused, so this changes nothing.
        probe = ("PUT", f"/api/workflow/{leaf}/resume")
        eventually(lambda: "is frozen" in laptop.request(*probe).text, "the leaf to freeze")
        assert not moving.done()
        tree.models["leaf"].release()
        assert "moved 3 runs" in moving.result()
    assert [len(run["outcomes"]) for run in runs_in(entries(there))] == [0, 0, 1]

    assert "imported 3 runs" in command(convoke, "import", there)
    eventually(lambda: convoke.api("GET", f"/workflow/{root}/approvals"), "the approval")
    assert "imported 0 runs; 3 here already" in command(convoke, "import", there)
    server.restart()
    assert laptop.api("GET", f"/workflow/{root}/approvals") == []

    command(convoke, "export", root, "--move", "-o", back)
    assert "import its newest export" in command(convoke, "import", there, status=2)
    command(laptop, "import", back)
    command(laptop, "approve", root)

    assert laptop.ended(root, "FAILED")["outcome"] == "budget_exceeded"
    assert (tree.model_calls(), len(tree.act.calls)) == ([1, 2, 2], 1)
    assert laptop.api("GET", f"/workflow/{root}/usage")["tree"]["tokens"] == 5 * 12
    assert convoke.status(root) == "RUNNING"


def test_a_commit_larger_than_a_gateway_carries_goes_both_ways(convoke, serve, mock, tmp_path):
    first, second = serve().client, serve().client
    text = base64.b64encode(os.urandom(4_800_000)).decode()
    report = mock.http("/report", Answer({"text": text}))
    run = first.start(define(first, post("fetch", report.url), output={"ok": 1}))
    first.ended(run)

    command(first, "export", run, "-o", tmp_path / "there")
    command(convoke, "import", tmp_path / "there")
    command(convoke, "export", run, "-o", tmp_path / "back")
    command(second, "import", tmp_path / "back")

    assert task(second.read(run), "fetch")["outputData"]["response"]["body"] == {"text": text}
    there, back = (
        [(each["at"], each["events"]) for each in runs_in(entries(tmp_path / name))[0]["commits"]]
        for name in ("there", "back")
    )
    assert there == back


@pytest.fixture
def keeping_ten_years(request, serve):
    """A client, and what has its deployment sweep."""
    if request.config.getoption("backend") == "embedded":
        server = serve(env={"CONVOKE_RETENTION_DAYS": "3650"})

        def sweep():
            server.kill()
            server.sql("DELETE FROM documents WHERE key = 'retention'")
            server.restart()

        return server.client, sweep
    stack = request.getfixturevalue("stack")

    def invoke():
        aws("dynamodb").delete_item(TableName=stack["Table"], Key=item_key("doc#retention"))
        stack.invoke("Sweeper", {})

    return stack.client, invoke


def test_retention_removes_old_trees_whole_and_nothing_of_one_that_is_open_or_recent(
    keeping_ten_years, server, tmp_path
):
    source, (client, sweep) = server.client, keeping_ten_years
    brief, asking = define(source, step("NOOP", "only")), define(source, step("HUMAN", "ask"))
    child = step("SUB_WORKFLOW", "child", subWorkflowParam={"name": brief})

    def start_with(name, refs=("one", "other")):
        starts = [step("START_WORKFLOW", ref, {"startWorkflow": {"name": name}}) for ref in refs]
        run = source.ended(source.start(define(source, *starts)))
        return [run["workflowId"], *(task(run, ref)["outputData"]["workflowId"] for ref in refs)]

    waiting = source.start(define(source, child, step("HUMAN", "ask")))
    open_above = [waiting, source.reached(waiting, "child", "COMPLETED")["subWorkflowId"]]
    open_below, recent_below, old = start_with(asking), start_with(brief), start_with(brief)
    # An only successor is a tree of its own.
    predecessor, successor = start_with(asking, refs=["only"])
    old.append(predecessor)
    file = tmp_path / "runs"
    command(source, "export", "--all", "--move", "-o", file)
    command(client, "import", age(file, 11 * YEAR, spared=recent_below[1:]))
    kept = {*open_above, *open_below, *recent_below, successor}

    def listed():
        query = f"workflowId IN ({','.join([*kept, *old])})"
        found = client.api("GET", "/workflow/search", query=query)["results"]
        return {each["workflowId"] for each in found}

    assert listed() >= kept
    sweep()

    eventually(lambda: listed() == kept, "the old tree to go")
    statuses = {run: client.request("GET", f"/api/workflow/{run}").status for run in [*kept, *old]}
    assert statuses == dict.fromkeys(kept, 200) | dict.fromkeys(old, 404)
    for run in (waiting, *open_below[1:], successor):
        client.api("POST", f"/tasks/{run}/ask/COMPLETED", {})
        client.ended(run)
