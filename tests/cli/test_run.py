"""`convoke run`: what it runs, with what input, and what it shows."""

import os
import pty
import re
import signal
from contextlib import suppress

import pytest

from support import Answer, Client, agent_task
from support.definitions import post, step


def flow(name, *tasks, **fields):
    """Its output says which workflow ran, and with what."""
    output = {"ran": name, "input": "${workflow.input}"}
    tasks = tasks or [step("NOOP", "rest")]
    return {"name": name, "tasks": tasks, "outputParameters": output, **fields}


def child(name):
    return step("SUB_WORKFLOW", name, subWorkflowParam={"name": name})


def test_it_runs_the_one_workflow_that_is_not_there_for_another(cli):
    served = flow("agent", metadata={"a2a.enabled": True})
    main = flow("main", child("part"), failureWorkflow="undo")
    file = cli.write("all.json", [flow("part"), served, main, flow("undo")])
    assert cli("run", file).exits(0).json()["ran"] == "main"
    assert cli("run", file, "--workflow", "part").exits(0).json()["ran"] == "part"
    assert cli("run", cli.write("agent.json", served)).exits(0).json()["ran"] == "agent"


def test_of_two_versions_it_runs_the_higher(cli):
    newer = flow("main", version=2, outputParameters={"ran": 2})
    assert cli("run", cli.write("a.json", [newer, flow("main")])).exits(0).json() == {"ran": 2}


def test_with_json_the_output_is_one_line_however_the_run_ends(cli):
    ran = cli("run", cli.write("a.json", flow("main")), "--json").exits(0)
    assert ran.json_line() == {"ran": "main", "input": {}}
    failing = flow("main", step("JSON_JQ_TRANSFORM", "jq", {"queryExpression": "error"}))
    assert cli("run", cli.write("a.json", failing), "--json").exits(1).json_line()["ran"] == "main"


def test_in_doubt_it_lists_the_choices(cli):
    file = cli.write("all.json", [flow("b"), flow("a")])
    assert "give --workflow one of a, b" in cli("run", file).exits(2).err
    assert 'no workflow "c"' in cli("run", file, "--workflow", "c").exits(2).err
    only_defs = cli.write("defs.json", {"name": "slow", "retryCount": 1})
    assert "no workflow to run" in cli("run", only_defs).exits(2).err


def test_the_input_is_given_or_in_a_named_file_or_beside_the_definition(cli):
    def input_of(*args):
        return cli("run", *args).exits(0).json()["input"]

    file = cli.write("main.json", flow("main"))
    assert input_of(file) == {}
    cli.write("input.json", {"from": "beside"})
    assert input_of(file) == input_of(".") == input_of(file, "input.json") == {"from": "beside"}
    assert input_of(file, "--input", '{"from": "given"}') == {"from": "given"}
    named = cli.write("other.txt", '{"from": "a filé"}\r\n'.encode("utf-8-sig"))
    assert input_of(file, "--input", f"@{named}") == {"from": "a filé"}


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--input", "{'a': 1}"], "--input:1:2: JSON needs straight double quotes"),
        (["--input", "data.json"], "write --input @FILE"),
        (["--input", "[1]"], "must be an object"),
        (["--input", "@absent.json"], "absent.json: there is no such file"),
        (["--offline"], "--offline needs offline.json"),
        (["--wokflow", "main"], "--workflow"),
    ],
)
def test_bad_usage_exits_2_and_prints_no_output(cli, args, said):
    done = cli("run", cli.write("main.json", flow("main")), *args).exits(2)
    assert said in done.err
    assert done.out == ""


def test_a_missing_sub_workflow_is_a_bad_definition(cli):
    assert '"part"' in cli("run", cli.write("a.json", flow("main", child("part")))).exits(2).err


@pytest.mark.parametrize(
    ("written", "verdict"),
    [
        (flow("main", step("JSON_JQ_TRANSFORM", "jq", {"queryExpression": "error"})), "failed"),
        (flow("main", step("TERMINATE", "end", {"terminationStatus": "TERMINATED"})), "terminated"),
        (
            flow("main", step("HUMAN", "ask"), timeoutSeconds=1, timeoutPolicy="TIME_OUT_WF"),
            "timed out",
        ),
    ],
)
def test_a_run_that_ends_badly_exits_1_and_still_prints_its_output(cli, written, verdict):
    done = cli("run", cli.write("main.json", written)).exits(1)
    assert f"main {verdict} after " in done.err
    assert isinstance(done.json(), dict)


def test_each_attempt_is_shown_with_its_reason_and_no_escape_codes(cli, mock):
    route = mock.http("/flaky", Answer("busy\x1b[2J", 503), Answer())
    policy = {"name": "fetch", "retryCount": 1, "retryDelaySeconds": 0}
    file = cli.write("a.json", [flow("main", post("fetch", route.url)), policy])
    err = cli("run", file).exits(0).err
    assert re.search(r"failed +fetch .*\n +.*503(?s:.*)completed fetch .* retry 1, HTTP", err)
    assert "\x1b" not in err


def test_every_pass_of_a_loop_gets_one_line(cli):
    body = [step("NOOP", "lap")]
    loop = step("DO_WHILE", "laps", loopCondition="$.laps.iteration < 300", loopOver=body)
    err = cli("run", cli.write("a.json", flow("main", loop))).exits(0).err
    assert re.findall(r"completed lap__(\d+)", err) == [str(lap) for lap in range(1, 301)]


def test_the_failure_workflow_is_seen_to_its_end(cli, mock):
    undone = mock.http("/undo", Answer())
    main = flow("main", post("fetch", f"{mock.url}/absent"), failureWorkflow="undo")
    undo = flow("undo", step("WAIT", "nap", {"duration": "1s"}), post("revert", undone.url))
    done = cli("run", cli.write("a.json", [main, undo])).exits(1)
    assert len(undone.calls) == 1
    assert done.json()["ran"] == "main"


def test_a_started_run_that_it_leaves_behind_is_warned_of(cli):
    start = step("START_WORKFLOW", "start", {"startWorkflow": {"name": "long"}})
    file = cli.write("a.json", [flow("main", start), flow("long", step("HUMAN", "ask"))])
    assert "1 other run will be cut short" in cli("run", file).exits(0).err


def test_it_says_once_where_a_worker_and_a_childs_person_can_reach_it(cli):
    main = flow("main", step("SIMPLE", "paint"), child("part"))
    command = cli("run", cli.write("a.json", [main, flow("part", step("HUMAN", "approve"))]))
    client = Client(command.says(r"paint waits for a worker: .* (http\S+)/api")[1])
    polled = client.take("paint")
    client.finish(polled, {})
    path = command.says(r"approve waits for a person: .*/api(/\S+)")[1]
    client.api("POST", path, {"approved": True})
    assert command.exits(0).err.count("waits for a") == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_remote_task_and_removes_the_data(cli, mock, how):
    agent = mock.agent("/agent", agent_task("working"))
    cancels = next(route for route in mock.routes if "tasks/cancel" in route.contains)
    ask = step("AGENT", "ask", {"agentUrl": agent.url, "text": "hi"})
    command = cli("run", cli.write("a.json", flow("main", ask)))
    command.says("taskId task-1")
    assert list(cli.temporary.iterdir())
    command.process.send_signal(how)
    assert command.exits(130).out == ""
    assert cancels.called().json()["params"]["id"] == "task-1"
    assert not list(cli.temporary.iterdir())


def test_a_terminal_gets_open_tasks_redrawn_and_stdout_stays_plain(cli):
    ours, theirs = pty.openpty()
    file = cli.write("a.json", flow("main", step("HUMAN", "ask")))
    command = cli("run", file, env={"TERM": "xterm"}, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal:
        while shown.count(b"running") < 3 or b"/COMPLETED" not in shown:
            shown += terminal.read(4096)
        base, path = re.search(r"(http\S+)/api(\S+/COMPLETED)", shown.decode()).groups()
        Client(base).api("POST", path, {})
        with suppress(OSError):  # How Linux says that the other end has closed.
            while more := terminal.read(4096):
                shown += more
    assert re.search(rb"\x1b\[32mcompleted\x1b\[0m \S*ask", shown)
    assert command.exits(0).json()["ran"] == "main"
