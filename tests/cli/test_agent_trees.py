"""Trees of agents, three levels deep, on a server that the test may kill."""

import threading
from collections import Counter

import pytest

from support import Answer, eventually, openai
from support.agents import LEVELS, Tree, calling, put_flow, results_in, turn_of
from support.waiting import PATIENCE


def test_kill_9_during_every_call_repeats_that_call_and_no_finished_one(server, mock):
    tree = Tree(server.client, mock)
    for level in ("root", "middle"):
        tree.script[level].insert(0, [("act", {"by": level})])
    seen, killed = [], threading.Semaphore(0)

    def cut_off_once(answer):
        def script(call):
            seen.append((call.text, call.headers.get("idempotency-key")))
            if seen.count(seen[-1]) == 1:
                killed.acquire(timeout=PATIENCE)
            return answer(call)

        return script

    mock.model(cut_off_once(tree.reply))
    mock.http(tree.act.path, cut_off_once(lambda _: Answer({"acted": True})))
    root = tree.start()
    calls = 8 + 3
    for number in range(calls):
        eventually(lambda done=number: len(seen) > 2 * done, f"call {number + 1}")
        server.kill()
        killed.release()
        server.restart()

    server.client.ended(root)
    assert seen[0::2] == seen[1::2]
    assert len(set(seen)) == calls


def test_a_kill_cuts_off_the_grandchilds_call(server, mock):
    tree = Tree(server.client, mock)
    tree.models["leaf"].hold()
    runs = tree.runs(tree.start())
    tree.models["leaf"].called()

    server.client.api("POST", f"/workflow/{runs[0]}/kill", reason="Enough.")

    assert [server.client.ended(run, "TERMINATED")["outcome"] for run in runs] == ["killed"] * 3
    # It is billed only once the worker has let go of it, and the model has not answered.
    usage = f"/workflow/{runs[2]}/usage"
    eventually(lambda: server.client.api("GET", usage)["run"]["model_calls"], "the call to end")
    assert server.client.api("GET", usage)["run"]["calls_in_doubt"] == 1


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer({"decision": "deny", "reason": "Too much."}), "Too much."),
        (Answer({"decision": "allow"}, 500), "it failed"),
        (Answer("Fine by me"), "it must answer"),
    ],
)
def test_the_roots_hook_stops_a_grandchilds_call_when_it_denies_or_fails(
    server, mock, answer, words
):
    policy = mock.http("/policy", answer)
    tree = Tree(
        server.client,
        mock,
        hooks=[{"before": "tool_call", "when": '.tool == "act"', "http": policy.url}],
    )
    put_flow(
        server.client,
        tree.refs["leaf"],
        tree.flow("leaf") | {"hooks": [{"before": "tool_call", "then": "allow"}]},
    )

    server.client.ended(tree.start())

    assert tree.act.calls == []
    assert policy.called().json()["args"] == {"amount": 500}
    [result] = results_in(tree.models["leaf"].called(2))
    assert result.startswith("denied: ") and words in result


def test_an_approval_survives_a_restart_and_fits_no_other_arguments(server, mock, cli):
    notices = mock.http("/notices", Answer())
    ask = {"before": "tool_call", "when": '.tool == "act"', "then": "ask", "notify": notices.url}
    tree = Tree(server.client, mock, hooks=[ask])
    tree.script["leaf"].append([("act", {"amount": 9000})])
    root = tree.start()
    first = tree.approval(root)
    assert notices.called().json() == first

    server.restart()
    shown = cli("approve", root, "--digest", first["digest"], "--url", server.url).exits(0).err
    assert '{"amount":500}' in shown
    tree.models["leaf"].called(2)
    assert tree.approval(root)["args"] == {"amount": 9000}
    refused = cli("approve", root, "--digest", first["digest"], "--url", server.url).exits(2)
    assert "read it again" in refused.err
    cli("deny", root, "--comment", "Far too much.", env={"CONVOKE_URL": server.url}).exits(0)

    assert "denied: api said no: Far too much." in server.client.ended(root)["output"]["said"]
    assert [call.json() for call in tree.act.calls] == [{"amount": 500}]


def test_a_flow_that_spawns_itself_ends_depth_exceeded(server, mock):
    put_flow(server.client, "again", "steps: [{id: more, type: subflow, flow_ref: again}]")
    run = server.client.ended(server.client.start("again"), "FAILED")
    assert run["outcome"] == "depth_exceeded"
    assert run["reasonForIncompletion"].startswith("depth_exceeded")

    tree = Tree(server.client, mock, max_depth=2)
    tree.script["root"] = [[tree.spawn("root")]]
    assert "depth_exceeded" in server.client.ended(tree.start())["output"]["said"]
    assert Counter(map(turn_of, tree.models["root"].calls)) == {0: 3, 1: 3}


def test_depth_is_counted_through_a2a_calls_between_flows(server):
    inputs = "{agentUrl: /a2a/echo, text: Hi}"
    ask = f"{{id: ask, type: task, task_type: AGENT, retries: 0, input: {inputs}}}"
    put_flow(server.client, "echo", f"a2a: {{enabled: true}}\nmax_depth: 2\nsteps: [{ask}]")
    run = server.client.ended(server.client.start("echo"), "FAILED")
    assert "depth_exceeded" in run["reasonForIncompletion"]


def test_neither_a_caller_nor_a_model_nor_a_child_can_alter_the_context(server, mock):
    tree, client = Tree(server.client, mock), server.client
    forged = {"actor": "boss", "workspace": "south"}
    tree.script["root"] = [
        [tree.spawn("middle", context=forged)],
        [tree.spawn("middle", input={"context": forged})],
    ]
    tree.script["middle"] = [[tree.spawn("leaf", input={"context": forged} | forged)]]
    start = {"startWorkflow": {"name": "last", "context": forged}}
    put_flow(client, "last", "steps: [{id: tell, type: return, output: '{{context}}'}]")
    put_flow(
        client,
        tree.refs["leaf"],
        {"steps": [{"id": "go", "type": "task", "task_type": "START_WORKFLOW", "input": start}]},
    )

    root = client.ended(tree.start(context={"workspace": "north"}))

    below = [each["childRunId"] for each in tree.evidence(root["workflowId"], "subagent_spawn")]
    assert [client.read(run)["context"] for run in below] == [root["context"]] * len(LEVELS)
    assert client.ended(below[-1])["output"] == root["context"]
    assert (root["context"]["actor"], root["context"]["workspace"]) == ("api", "north")
    assert (
        client.request("POST", "/api/workflow", {"name": "last", "context": forged}).status == 400
    )


def test_a_flow_and_a_conductor_workflow_call_each_other_and_are_served(server):
    client = server.client
    inner = {
        "name": "inner",
        "taskReferenceName": "inner",
        "type": "SUB_WORKFLOW",
        "subWorkflowParam": {"name": "inner"},
    }
    put_flow(client, "inner", "steps: [{id: say, type: return, output: 'Heard {{trigger.text}}'}]")
    client.register(
        {
            "name": "between",
            "tasks": [inner | {"inputParameters": {"text": "${workflow.input.it}"}}],
        }
    )
    step = "{id: call, type: subflow, flow_ref: between, input: {it: '{{trigger.query}}'}}"
    put_flow(client, "outer", f"a2a: {{enabled: true}}\nsteps: [{step}]")
    message = {"role": "user", "messageId": "m", "parts": [{"kind": "text", "text": "hello"}]}

    task = client.rpc(
        "outer", "message/send", {"message": message, "configuration": {"blocking": True}}
    )

    assert {"kind": "text", "text": "Heard hello"} in task["artifacts"][0]["parts"]


def test_ten_times_the_turns_store_at_most_fifteen_times_the_bytes(server, mock):
    def script(call):
        wanted, turn = int(call.json()["messages"][0]["content"]), turn_of(call) + 1
        return calling(("note", {"text": f"{turn} " * 50})) if turn < wanted else openai("Done.")

    def stored():
        return server.sql("SELECT total(length(decoded(body))) FROM commits")[0][0]

    mock.model(script)
    step = """{id: work, type: agent, goal: '{{trigger.turns}}', max_iterations: 200,
      tools: [{name: note, jq: .}]}"""
    put_flow(server.client, "long", f"model: openai/gpt-4o-mini\nsteps: [{step}]")
    sizes = []
    for turns in (20, 200):
        assert (
            server.client.ended(server.client.start("long", {"turns": turns}))["output"][
                "iterations"
            ]
            == turns
        )
        sizes.append(stored() - sum(sizes))
    print(sizes)
    assert sizes[0] * 5 < sizes[1] <= sizes[0] * 15
