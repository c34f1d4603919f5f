"""Flows on the command line: the examples, errors, releases and keys."""

import os
import pty
import re
import select

from support import EXAMPLES, Client, eventually, openai
from support.agents import calling

SAY = "steps:\n  - id: say\n    type: return\n    output: {}\n"


def test_the_assistant_hands_an_equation_to_the_calculator_and_shows_the_tree(cli):
    done = cli("run", EXAMPLES / "assistant", "--offline").exits(0)
    assert done.json() == {"content": "x is 37.", "tools_called": ["calculator_agent"]}
    ended = [line for line in done.err.splitlines() if line.startswith("completed")]
    assert re.search(
        r'│ solve: square_root .*\{"a":1369\} = 37(?s:.*)assist: calculator_agent', "\n".join(ended)
    )


def test_the_assistant_answers_a_plain_question_itself(cli):
    asked = '{"message": "What is the capital of Portugal?"}'
    done = cli("run", EXAMPLES / "assistant", "--offline", "--input", asked).exits(0)
    assert done.json() == {"content": "Lisbon.", "tools_called": []}


def test_with_one_providers_key_an_example_falls_back_to_it_and_gives_the_bill(cli, mock):
    mock.model(calling(("refund", {"order": "B-7", "amount": 30})), openai("Paid."))
    env = {name: value for name, value in mock.model_env.items() if name != "ANTHROPIC_API_KEY"}
    done = cli("run", EXAMPLES / "refund", env=env).exits(0)
    assert done.json() == {"content": "Paid.", "tools_called": ["refund"]}
    assert "2 model calls, 24 tokens, $" in done.err


def test_the_support_desk_spawns_both_specialists(cli):
    done = cli("run", EXAMPLES / "support-desk", "--offline").exits(0)
    assert "18 days left" in done.json()["content"]
    assert "┌ policy-desk" in done.err and "┌ order-desk" in done.err


def test_the_refund_waits_for_the_command_that_it_prints(cli):
    running = cli("run", EXAMPLES / "refund", "--offline")
    cli(*running.says(r"`convoke (approve .*?)`")[1].split()).exits(0)
    assert "R-A-2210" in running.exits(0).json()["content"]


def test_on_a_terminal_the_refund_asks_and_takes_no_for_an_answer(cli):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    running = cli("run", EXAMPLES / "refund", "--offline", stdin=theirs, stderr=theirs)

    def refuse():
        # Keys that come before the question may be dropped.
        os.write(ours, b"n")
        if select.select([ours], [], [], 0)[0]:
            os.read(ours, 1 << 16)
        return running.process.poll() is not None

    eventually(refuse, "the run to end", longest_pause=0.1)
    assert running.exits(0).json() == {
        "content": "I am sorry: the refund was not approved.",
        "tools_called": [],
    }
    os.close(ours)
    os.close(theirs)


def test_a_flows_problem_has_its_file_line_and_column(cli):
    cli.write("bad.YML", SAY.format("'{{steps.sya.output}}'"))
    assert (
        "bad.YML:4:5: steps[0].output: {{steps.sya.output}} refers to nothing"
        in cli("validate", ".").exits(2).err
    )


def test_the_context_comes_from_the_option_and_a_flow_needs_no_model_offline(cli):
    cli.write("ask.yaml", "steps: [{id: ask, type: llm_call, prompt: 'In {{context.workspace}}'}]")
    cli.write("offline.json", {"replies": [{"when": "In north", "reply": "Cold."}]})
    assert (
        cli("run", ".", "--offline", "--context", '{"workspace": "north"}')
        .exits(0)
        .json()["content"]
        == "Cold."
    )
    assert "CONVOKE_MODEL" in cli("run", ".").exits(1).err


def test_apply_shows_the_difference_is_all_or_nothing_and_can_be_rolled_back(cli, server):
    def command(*args, status=0):
        return cli(*args, "--url", server.url).exits(status).out

    def says():
        return server.client.ended(server.client.start("say"))["output"]["content"]

    cli.write("say.yaml", SAY.format("one"))
    cli.write("other.yaml", SAY.format("other"))
    assert command("apply", ".").splitlines() == [
        "+ flow other",
        "+ flow say",
        "release 1 is current, with 2 changes",
    ]
    assert "nothing differs" in command("apply", ".")
    cli.write("say.yaml", SAY.format("two"))
    assert re.search(
        r"~ flow say(?s:.*)- +output: one\n.*\+ +output: two", command("apply", ".", "--dry-run")
    )
    cli.write("other.yaml", "steps: []")
    command("apply", ".", status=2)
    assert says() == "one"
    assert "- flow other" in command("apply", "say.yaml", "--prune")
    cli.write("say.yaml", SAY.format("three"))
    command("apply", "say.yaml")
    assert server.client.request("POST", "/api/releases", {"prune": True, "from": 2}).status == 409

    for expected in ("two", "one"):
        command("rollback")
        assert says() == expected
    command("rollback", status=2)
    command("rollback", "3")
    assert says() == "three"
    assert "(back to 3)" in command("rollback", "--list").splitlines()[0]


def test_keys_are_made_listed_revoked_and_audited(cli, serve):
    server = serve(env={"CONVOKE_API_KEY": "first-key"})
    env = {"CONVOKE_URL": server.url, "CONVOKE_API_KEY": "first-key"}
    key = cli("keys", "create", "dashboard", "--scopes", "read,a2a", env=env).exits(0).out.strip()
    assert Client(server.url, key).api("GET", "/releases") == []
    assert (
        "needs the scope admin"
        in cli("keys", "list", env=env | {"CONVOKE_API_KEY": key}).exits(2).err
    )
    listed = cli("keys", "list", env=env).exits(0).out
    assert "dashboard" in listed and key not in listed

    cli("keys", "revoke", listed.split()[0], env=env).exits(0)

    assert Client(server.url, key).request("GET", "/api/releases").status == 401
    assert re.search(
        r"api  200 DELETE /api/keys/\w+\n.*POST /api/keys .*dashboard",
        cli("audit", env=env).exits(0).out,
    )


def test_pruning_leaves_no_flow_without_its_child(server):
    parent = {"name": "parent", "flow": "steps: [{id: a, type: subflow, flow_ref: child}]"}
    child = {"name": "child", "flow": SAY.format("one")}
    server.client.api("POST", "/releases", {"definitions": [parent, child]})

    reply = server.client.request("POST", "/api/releases", {"definitions": [parent], "prune": True})

    assert reply.status == 409 and "pruning would remove" in reply.text
