"""The commands that start, look at and steer the runs on a server."""

import json
from concurrent.futures import ThreadPoolExecutor

from support import Answer, eventually
from support.agents import Tree
from support.commands import as_json, command, run
from support.definitions import define, post, step, unique
from support.review import ADVICE, FINDINGS, PROPOSAL, Review


def listed(convoke, name, count, *filters):
    """Waits, since the index may lag."""

    def found():
        runs = as_json(convoke, "list", "--workflow", name, *filters)
        return len(runs) == count and [each["workflowId"] for each in runs]

    return eventually(found, f"{count} runs of {name}")


def test_a_run_is_started_watched_shown_and_forked(convoke, mock):
    review = Review(convoke, mock)
    held = review.models["advice"].hold()
    given = json.dumps({"proposal": PROPOSAL, "reviewId": review.review_id})
    run_id = run(convoke, "start", "proposal_review", "--input", given).stdout.strip()
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(run, convoke, "watch", run_id)
        following = pool.submit(run, convoke, "events", run_id, "--follow", "--json")
        held.called()
        assert "running   advise" in command(convoke, "show", run_id)
        held.release()
        watched, followed = watching.result(), following.result()

    assert json.loads(watched.stdout) == ADVICE | FINDINGS
    assert "completed security" in watched.stderr and "proposal_review completed" in watched.stderr
    commits = [json.loads(line) for line in followed.stdout.splitlines()]
    assert commits == convoke.api("GET", f"/workflow/{run_id}/events")
    assert "started" in commits[0]["events"][0] and "finished" in commits[-1]["events"][-1]
    assert as_json(convoke, "show", run_id) == convoke.read(run_id)
    assert "with all under it: 3 model calls, 36 tokens" in command(convoke, "cost", run_id)

    forked = as_json(convoke, "fork", run_id, "--from", "advise", "--watch")
    assert forked["output"] == ADVICE | FINDINGS and review.calls()["budget"] == 1
    shown = command(convoke, "show", forked["workflowId"])
    assert f"fork of {run_id}." in shown and "reused    budget" in shown


def test_a_trees_approval_children_and_evidence_are_shown_with_its_text_made_harmless(
    convoke, mock
):
    hook = {"before": "tool_call", "when": '.tool == "act"', "then": "ask", "allow_self": True}
    tree = Tree(convoke, mock, hooks=[hook | {"reason": "Sure?\x1b[2J"}])
    root = tree.start()
    asking = tree.approval(root)["taskId"]

    shown = command(convoke, "show", root)
    assert f"convoke approve {asking}" in shown and tree.refs["leaf"] in shown
    assert "Sure?" in shown and "\x1b" not in shown
    assert as_json(convoke, "approve", root) == {"taskId": asking, "approved": True}
    assert as_json(convoke, "watch", root)["status"] == "COMPLETED"
    evidence = as_json(convoke, "evidence", root)
    assert evidence == convoke.api("GET", f"/workflow/{root}/evidence")
    assert len(command(convoke, "evidence", root).splitlines()) == len(evidence)


def test_the_controls_steer_one_run_and_watch_fails_as_it_does(convoke):
    name, key = define(convoke, step("WAIT", "hold")), unique("key")
    started = [as_json(convoke, "start", name, "--idempotency-key", key) for _ in range(2)]
    run_id = started[0]["workflowId"]
    assert started[0] == started[1]

    steps = [
        ("pause", "PAUSED"),
        ("resume", "RUNNING"),
        ("kill", "TERMINATED"),
        ("retry", "RUNNING"),
    ]
    for verb, status in steps:
        assert as_json(convoke, verb, run_id) == {"done": [run_id], "failed": []}
        assert convoke.status(run_id) == status
    assert "cannot be retried" in command(convoke, "retry", run_id, status=2)
    command(convoke, "cancel", run_id, "--reason", "a & b = c")
    assert "a & b = c" in command(convoke, "watch", run_id, status=1)
    assert "there is no run" in command(convoke, "show", run_id[:-12] + "0" * 12, status=2)


def test_a_bulk_cancel_takes_the_open_runs_that_match_and_a_dry_run_takes_none(convoke):
    name = define(convoke, step("WAIT", "hold"), name=unique("it's"))
    chosen = [convoke.start(name, correlationId="old") for _ in range(3)]
    spared = convoke.start(name, correlationId="new")
    assert listed(convoke, name, 4) == [spared, *reversed(chosen)]
    filters = ("--workflow", name, "--query", "correlationId = old")

    dry = as_json(convoke, "cancel", *filters, "--dry-run")
    assert [each["workflowId"] for each in dry] == chosen
    assert {convoke.status(each) for each in chosen} == {"RUNNING"}

    assert as_json(convoke, "cancel", *filters) == {"done": chosen, "failed": []}
    assert set(listed(convoke, name, 3, "--status", "terminated")) == set(chosen)
    assert convoke.status(spared) == "RUNNING"
    assert "cancelled 0 runs" in command(convoke, "cancel", *filters)
    assert "required" in command(convoke, "cancel", status=2)
    assert "is not a field" in command(convoke, "cancel", "--query", "state = x", status=2)


def test_a_bulk_retry_goes_through_parents_and_repeats_no_finished_call(convoke, mock):
    paid, flaky = mock.http("/paid", Answer({})), mock.http("/flaky", Answer({}, 400))
    child = define(convoke, post("paid", paid.url), post("flaky", flaky.url) | {"retryCount": 0})
    sub = step("SUB_WORKFLOW", "sub", subWorkflowParam={"name": child}, retryCount=0)
    parent, batch = define(convoke, sub), unique("batch")
    runs = [convoke.start(parent, correlationId=batch) for _ in range(2)]
    for name in (parent, child):
        listed(convoke, name, 2, "--status", "FAILED")
    mended = mock.http("/flaky", Answer({}))

    assert as_json(convoke, "retry", "--query", f"correlationId = {batch}")["done"] == runs

    assert all(map(convoke.ended, runs))
    assert (len(paid.calls), len(mended.calls)) == (2, 2)
    partly = as_json(convoke, "retry", *runs, status=1)
    assert [each["workflowId"] for each in partly["failed"]] == runs


def test_a_bulk_retry_revives_neither_a_child_that_was_made_up_for_nor_a_killed_run(convoke, mock):
    charge, batch = mock.http("/charge", Answer({}, 400), Answer({})), unique("batch")
    child = define(convoke, post("charge", charge.url))
    policy = {"taskDefinition": {"name": "sub", "retryCount": 1, "retryDelaySeconds": 0}}
    parent = define(
        convoke, step("SUB_WORKFLOW", "sub", subWorkflowParam={"name": child}, **policy)
    )
    convoke.ended(convoke.start(parent, correlationId=batch))
    held = define(convoke, step("HUMAN", "ask"))
    killed = convoke.start(held, correlationId=batch)
    command(convoke, "kill", killed)
    listed(convoke, child, 1, "--status", "FAILED")
    listed(convoke, held, 1, "--status", "TERMINATED")
    retry = ("retry", "--query", f"correlationId = {batch}")

    said = command(convoke, *retry)

    assert "retried 0 runs" in said and "leaves out 1 child run" in said and len(charge.calls) == 2
    assert as_json(convoke, *retry, "--status", "terminated")["done"] == [killed]


def test_a_bulk_retry_leaves_out_a_run_whose_fork_has_done_its_work(convoke, mock):
    charge = mock.http("/charge", Answer({}, 400), Answer({}))
    name = define(convoke, post("charge", charge.url) | {"retryCount": 0})
    run_id = convoke.ended(convoke.start(name), "FAILED")["workflowId"]
    convoke.ended(convoke.api("POST", f"/workflow/{run_id}/fork", {"fromTaskRef": "charge"}))
    listed(convoke, name, 1, "--status", "FAILED")

    said = command(convoke, "retry", "--workflow", name)

    assert "retried 0 runs" in said and "leaves out 1 forked run" in said and len(charge.calls) == 2
