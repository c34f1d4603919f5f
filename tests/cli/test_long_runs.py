"""A long run goes on, and is killed and erased, without its history."""

import pytest

from support import eventually, task
from support.agents import put_flow
from support.commands import command
from support.definitions import define, step

PASSES = 1500
# Nothing that folds this commit can go on.
SPOIL = "UPDATE commits SET body = x'00' WHERE run = ? AND seq = ?"


def do_while(client):
    body = [step("NOOP", "idle", {"filler": "x" * 200})]
    cases = {"true": [step("HUMAN", "ask", {"pass": "${loop.output.iteration}"})]}
    gate = step("SWITCH", "gate", {"n": "${loop.output.iteration}"}, decisionCases=cases)
    body.append(gate | {"evaluatorType": "javascript", "expression": f"$.n >= {PASSES}"})
    condition = f"$.loop.iteration < {PASSES + 2}"
    loop = step("DO_WHILE", "loop", loopOver=body, loopCondition=condition)
    return define(client, loop, output={"first": "${loop.output.1.gate}"})


def flows_loop(client):
    count = {"id": "count", "type": "jq", "program": "(.previous.count.output.result // 0) + 1"}
    ask = {"id": "ask", "type": "ask", "prompt": "Go on?"}
    gate = {"id": "gate", "type": "loop", "max": 1, "steps": [ask]}
    gate["when"] = f".steps.count.output.result >= {PASSES}"
    loop = {"id": "loop", "type": "loop", "max": PASSES + 2, "steps": [count, gate]}
    put_flow(client, "long", {"steps": [loop]})
    return "long"


@pytest.fixture(params=[do_while, flows_loop])
def run(request, server):
    """It waits for an answer in its pass `PASSES`, on a server that has just started."""
    run = server.client.start(request.param(server.client))
    answered(server.client, run)
    server.restart()
    return run


def answered(client, run):
    def answer():
        return client.request("POST", f"/api/tasks/{run}/ask/COMPLETED", {}).status == 200

    eventually(answer, "the question")


def test_a_long_run_steps_and_is_killed_and_erased_with_its_history_out_of_reach(server, run):
    server.kill()
    key = bytes.fromhex(run.replace("-", ""))
    [(first,)] = server.sql("SELECT body FROM commits WHERE run = ? AND seq = 1", key)
    server.sql(SPOIL, key, 1)
    server.restart()

    answered(client := server.client, run)
    command(client, "kill", run)

    assert client.status(run) == "TERMINATED"
    assert client.request("GET", f"/api/workflow/{run}").status == 500
    server.sql("UPDATE commits SET body = ? WHERE run = ? AND seq = 1", first, key)
    server.restart()
    command(client, "erase", run, "--yes")
    assert server.sql("SELECT key FROM documents WHERE instr(key, ?)", run) == []


def test_a_long_run_loads_its_history_when_that_is_needed(server, run):
    answered(client := server.client, run)
    server.restart()
    answered(client, run)

    ended = client.ended(run)
    loop = task(ended, "loop")["outputData"]
    if "iteration" in loop:
        assert len(loop) == PASSES + 3 and ended["output"] == {"first": loop["1"]["gate"]}
    else:
        assert loop["passes"] == PASSES + 2


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_huge_run_is_killed_and_erased_with_the_children_in_its_history(server, has_snapshot):
    client, passes = server.client, 36
    child = {"name": define(client, step("NOOP", "idle"))}
    body = [step("SUB_WORKFLOW", "sub", subWorkflowParam=child)]
    body.append(step("NOOP", "idle", {"filler": "${workflow.input.filler}"}))
    loop = step("DO_WHILE", "loop", loopOver=body, loopCondition=f"$.loop.iteration < {passes}")
    run = client.start(define(client, loop, step("HUMAN", "ask")), {"filler": "x" * 2**20})
    eventually(lambda: run in client.request("GET", "/inbox").text, "the question")
    server.kill()
    assert server.sql("SELECT key FROM documents WHERE key = ?", f"snapshot/{run}")
    if not has_snapshot:
        server.sql("DELETE FROM documents WHERE key = ?", f"snapshot/{run}")
    server.restart()

    command(client, "kill", run)

    assert f"erased {passes + 1} runs" in command(client, "erase", run, "--yes")
