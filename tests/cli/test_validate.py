"""`convoke validate`, and the reading of files that all commands share."""

import json
import os
import subprocess

import pytest

from support import EXAMPLES
from support.definitions import step

GOOD = {"name": "good", "tasks": [step("NOOP", "rest")]}
TEXT = json.dumps(GOOD, indent=2)


def test_every_problem_of_every_file_gets_its_line_column_and_cure(cli):
    cli.write(
        "flows/a.json",
        """{"name": "a", "tasks": [
  {"name": "é", "taskReferenceName": "risk", "type": "NOOP"},
  {"name": "é", "taskReferenceName": "join", "type": "JOIN", "joinOn": ["rsik"]},
  {"name": "é", "taskReferenceName": "risk", "type": "NOOP"}
]}""",
    )
    cli.write("flows/b.json", [GOOD, {"name": "b", "tasks": [step("HTPP", "fetch")]}])
    cli.write("flows/c.json", "{")
    done = cli("validate", "flows", "absent.json").exits(2)
    assert 'flows/a.json:3:73: tasks[1].joinOn[0]: no task is named "rsik"; did you' in done.err
    assert "flows/a.json:4:38: tasks[2].taskReferenceName: " in done.err
    assert "flows/b.json:19:17: [1].tasks[0].type: " in done.err
    assert "flows/c.json:1:1: the JSON ends too early" in done.err
    assert "absent.json: there is no such file or folder" in done.err
    assert done.err.endswith("found 5 problems\n")
    assert done.out == ""


def test_a_folder_gives_its_json_files_in_any_case_and_nothing_else(cli):
    cli.write("flows/one.JSON", GOOD)
    cli.write("flows/more.json", [{**GOOD, "name": "two"}, {**GOOD, "name": "three"}])
    cli.write("flows/defs.json", [{"name": "slow", "retryCount": 1}, {"name": "plain"}])
    cli.write("flows/Input.json", {"tasks": 3})
    cli.write("flows/offline.json", {"replies": []})
    cli.write("flows/._one.json", b"\x00\x05\x16\x07")
    cli.write("flows/notes.txt", "not JSON")
    done = cli("validate", "flows").exits(0)
    assert (done.out, done.err) == ("valid: 3 workflows, 2 TaskDefs\n", "")


def test_a_file_saved_on_windows_is_read_like_any_other(cli):
    windows = cli.write("a.json", TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli("validate", windows).exits(0).out == "valid: 1 workflow\n"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TEXT.encode("utf-16"), "UTF-16"),
        (TEXT.encode("utf-16-le"), "UTF-16"),
        (TEXT.replace("good", "café").encode("cp1252"), "save it as UTF-8"),
        ("// mine\n" + TEXT, "a.json:1:1: JSON allows no comments"),
        (TEXT.replace('"good",', '"good", /* mine */'), "a.json:2:19: JSON allows no comments"),
        (TEXT.replace("{}", "{},"), "a.json:9:5: JSON allows no trailing comma"),
        (TEXT.replace('"good"', "“good”"), "a.json:2:11: JSON needs straight double quotes"),
        (TEXT.replace('"good"', '"good'), "a.json:2:17: a JSON string holds no raw line break"),
        (f"```json\n{TEXT}\n```", "a.json:1:1: this is Markdown's fence"),
        (TEXT.replace("{}", "NaN"), "a.json:8:26: JSON's only bare words are true, false and null"),
        (TEXT + TEXT, "put several in one [list]"),
        ("[" * 100_000, "limit of 127 levels"),
        ("\n", "is empty"),
        ("[]", "the list is empty"),
        ("7", "must be an object"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_a_file_that_holds_no_definition_is_refused_with_the_cause(cli, content, said):
    assert said in cli("validate", cli.write("a.json", content)).exits(2).err


@pytest.mark.parametrize(
    "written",
    [
        {"name": "lone"},
        {"name": "lone", "timeoutSeconds": 60, "ownerEmail": "a@example.com"},
        {"name": "lone", "version": 1, "retryCount": 2, "taks": []},
        [GOOD, {"name": "slow", "retryCount": 1}, {"name": "lone"}],
    ],
)
def test_a_workflow_that_lacks_its_tasks_is_not_taken_for_a_task_def(cli, written):
    assert "tasks: " in cli("validate", cli.write("a.json", written)).exits(2).err


def test_task_defs_the_input_and_the_script_are_checked_too(cli):
    cli.write("flows/defs.json", {"name": "slow", "retryLogic": "SOMETIMES"})
    cli.write("flows/input.json", [1])
    cli.write("flows/offline.json", {"answers": []})
    err = cli("validate", "flows").exits(2).err
    assert "defs.json:3:17: retryLogic: " in err
    assert "input.json: it must be an object" in err
    assert "offline.json: unknown field `answers`" in err


def test_rival_definitions_are_a_warning_here_and_stop_a_run_or_a_server(cli):
    rivals = cli.write("a.json", GOOD), cli.write("b.json", {**GOOD, "description": "another"})
    said = 'b.json:1:1: "good" version 1 is defined differently at a.json:1:1'
    assert f"warning: {said}" in cli("validate", *rivals).exits(0).err
    assert f"error: {said}" in cli("run", *rivals).exits(2).err
    assert f"error: {said}" in cli("serve", "--port", "0", *rivals).exits(2).err
    cli("run", "a.json", cli.write("copy.json", GOOD)).exits(0)


def test_a_folder_with_nothing_to_check_is_refused(cli):
    assert "holds no .json or .yaml file" in cli("validate", ".").exits(2).err


def test_a_file_past_the_limit_is_refused_by_the_limits_name(cli):
    done = cli("validate", cli.write("a.json", GOOD), env={"CONVOKE_MAX_PAYLOAD_BYTES": "50"})
    assert "limit of 50 bytes: raise CONVOKE_MAX_PAYLOAD_BYTES" in done.exits(2).err


@pytest.mark.parametrize("command", ["validate", "run"])
def test_closed_pipes_change_no_exit_status(cli, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        cli(command, cli.write("a.json", GOOD), stdout=pipe, stderr=pipe).exits(0)
        cli(command, "absent.json", stdout=pipe, stderr=pipe).exits(2)


def test_a_fault_inside_a_schema_is_given_its_own_place(cli):
    schema = {"properties": {"city": {"minLength": "1"}}}
    err = cli("validate", cli.write("a.json", {**GOOD, "inputSchema": schema})).exits(2).err
    assert "inputSchema: not a valid JSON Schema: at /properties/city/minLength" in err


def test_a_graph_keeps_a_name_from_being_read_as_mermaid(cli):
    name = 'a"] --> x["<b>'
    tasks = [{"name": "n", "taskReferenceName": it, "type": "NOOP"} for it in (name, "end")]
    file = cli.write("it.json", {"name": "it", "tasks": tasks})

    lines = cli("graph", file).exits(0).out.splitlines()

    assert (lines[0], lines[-1].strip(), len(lines)) == ("flowchart TD", "n0 --> n1", 4)
    assert lines[1].count('"') == 2 and "<b>" not in lines[1]


def test_bash_completes_a_command_with_the_script(cli):
    script = cli("completions", "bash").exits(0).out
    typing = 'COMP_WORDS=(convoke repl) COMP_CWORD=1; _convoke convoke repl; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash"], input=script + typing, text=True) == "replay\n"


@pytest.mark.parametrize(
    ("keys", "fault", "cure"),
    [
        ("type: for_each, items: [], steps: [BODY], need: 120%", "need", "a share such as 80%"),
        ("type: for_each, items: [], steps: [BODY], concurrency: 0", "concurrency", "1 or more"),
        ("type: loop, max: 2, steps: [BODY], until: .steps.b.result", "until", ".b.output.result"),
        ("type: http, url: 'https://a.example/{{item}}'", "url", "only in the steps of a for_each"),
        ("type: jq, program: .previous.a", "program", "only in a loop"),
        ("type: jq, program: '1', when: '{{trigger.x}}'", "when", "like .trigger.amount"),
        ("type: jq, program: '1', when: trigger.x", "when", "begins with a dot"),
        ("type: jq, program: '1', undo: b", "undo", "write a subflow"),
        ("type: wait, for: soon", "for", '"30 seconds"'),
        ("type: approval, prompt: Pay?, args: {n: 1}, editable: [m]", "editable", "`args`"),
    ],
)
def test_a_fault_in_a_step_has_its_line_its_column_and_its_cure(cli, keys, fault, cure):
    line = f"  - {{id: a, {keys}}}".replace("BODY", "{id: b, type: jq, program: '1'}")
    err = cli("validate", cli.write("a.yaml", f"steps:\n{line}\n")).exits(2).err
    assert f"a.yaml:2:{line.rindex(f' {fault}:') + 2}: steps[0].{fault}: " in err
    assert cure in err


def test_a_graph_shows_items_passes_and_undos(cli):
    research = cli("graph", EXAMPLES / "research", "--workflow", "research").exits(0).out
    assert 'n1 -->|"each item"| n2' in research and 'n5 -.->|"again"| n3' in research
    trip = cli("graph", EXAMPLES / "booking", "--workflow", "trip").exits(0).out
    assert trip.count('-.->|"undo"|') == 3
