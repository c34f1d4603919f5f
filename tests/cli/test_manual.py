"""The manual's commands run, its definitions are valid, and it names only what exists."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache

import pytest

from support import ROOT, binary, clean_env
from support.definitions import step
from support.manual import PAGES, blocks, type_in
from support.waiting import PATIENCE

# What a reader must see, besides that no command fails.
SEEN = {
    "README.md": ["TASK_STATE_COMPLETED", "Order A-17 has shipped"],
    "docs/a2a.md": ["Which colour?"],
    "docs/conductor.md": ["It is 21 degrees."],
    "docs/mcp.md": ["Hello, Ada!"],
    "examples/python-assistant/README.md": ["Lisbon.", "x is 37."],
    "docs/conversations.md": ["You come on Friday.", '"content":"Friday"', '"type":"interrupt"'],
    "docs/guide.md": [
        "\nIt failed",
        '"body": "We are sorry',
        "reused",
        "no divergence",
        "at step draft",
    ],
    "docs/recipes/chat.md": [
        "For how many?\nYour table for four is booked.\nYou booked for four people.\n",
        '"role":"user","content":"Four."',
        '"delta":"Hello! Would you like a table?"',
    ],
    "docs/recipes/fan-out.md": [
        '[{"slogan":"Tea is a minute away.","drafts":2},',
        ',{"slogan":"Read one more chapter.","drafts":1}]',
    ],
    "docs/recipes/production.md": ["Order A-17 has shipped", "COMPLETED", "default       web-app"],
    "docs/recipes/python-tool.md": ["That line has six words.", "1 case passed"],
    "docs/recipes/remote-agent.md": [
        "The warehouse says: We have 12 kettles in stock.",
        "Yes, we can send you three kettles.",
    ],
    "docs/recipes/restart.md": [
        "2 cases passed",
        '"delta":"Order A-17 is refunded."',
        "You are welcome.",
        "\npayments: 1\n",
        "this run: 2 model calls, 0 tokens, $0.00000\n",
    ],
    "docs/recipes/saga.md": [
        "completed charge:undo",
        "completed reserve:undo",
        "\nThe order was rolled back.",
        "2 cases passed",
    ],
    "docs/recipes/test-and-rehearse.md": [
        "1 case passed",
        '+    "queue": "pager"',
        "of 2 runs, 1 changed and 0 stopped",
        "diverges at step rate",
        "from there on, 2 model calls",
    ],
    "docs/testing.md": ["2 cases passed"],
    "examples/booking/README.md": ["C-Lisbon", "flight:undo", "Nothing stays booked."],
    "examples/research/README.md": ["cost more to install", "3 cases passed"],
    "examples/support-desk/README.md": ["You have 18 days.", "subagent_spawn"],
    "docs/tasks.md": ['"words": 3'],
    "examples/proposal-review/README.md": ["remote_agent_unreachable"],
}


def save_and_validate(cli, block):
    if block.language == "toml":
        config = {"CONVOKE_CONFIG": cli.write("shown.toml", block.text)}
        cli("validate", "examples/refund", env=config).exits(0)
    elif block.word == "task":
        workflow = {"name": "shown", "tasks": [json.loads(block.text)]}
        cli("validate", cli.write("shown.json", workflow)).exits(0)
    elif block.word.endswith("offline.json"):
        cli.write(block.word, block.text)
        cli.write("scripted/offline.json", block.text)
        cli(
            "run", cli.write("scripted/it.yaml", "steps: [{id: a, type: return}]"), "--offline"
        ).exits(0)
    elif block.word.endswith(".test.yaml"):
        cli("test", os.path.dirname(cli.write(block.word, block.text))).exits(0)
    else:
        assert block.word, "name the file after the language"
        cli("validate", cli.write(block.word, block.text)).exits(0)


@pytest.mark.parametrize("page", [str(it.relative_to(ROOT)) for it in PAGES if blocks(it)])
def test_a_pages_definitions_are_valid_and_its_commands_run(cli, page):
    shutil.copytree(ROOT / "examples", cli.home / "examples")
    found = blocks(ROOT / page)
    for block in found:
        if block.language == "sh":
            assert block.word in ("", "slow", "by-hand")
            check_commands_exist(block.text)
        elif block.language == "python":
            cli.write(block.word, block.text)
        elif block.language not in ("mermaid", "text"):
            save_and_validate(cli, block)

    folders = [str(binary().parent), os.path.dirname(sys.executable), os.environ["PATH"]]
    env = clean_env() | {"PATH": ":".join(folders)}
    commands = [it for it in found if (it.language, it.word) == ("sh", "")]
    said = type_in(commands, cli.home, env, PATIENCE)
    assert [it for it in SEEN.get(page, []) if it not in said] == [], said


@cache
def every_command(*path):
    """Each command's options, by its words."""
    text = subprocess.run(
        [binary(), *path, "-h"], check=True, capture_output=True, text=True
    ).stdout
    listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
    inner = [it for it in re.findall(r"^  (\S+)", listed, re.MULTILINE) if it != "help"]
    if inner:
        return {name: own for it in inner for name, own in every_command(*path, it).items()}
    return {" ".join(path): set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.MULTILINE))}


def check_commands_exist(text):
    for line in re.findall(r"\bconvoke ([^#\n]*)", text):
        [options] = (
            own for name, own in every_command().items() if f"{line} ".startswith(f"{name} ")
        )
        assert set(re.findall(r" (--[\w-]+)", line)) <= options, line


def test_the_reference_has_every_task_type_and_no_other(server):
    def is_supported(kind):
        definition = {"name": "any", "tasks": [step(kind, "it")]}
        reply = server.client.request("PUT", "/api/metadata/workflow", [definition])
        return "use the type SIMPLE" not in reply.text

    page = (ROOT / "docs/tasks.md").read_text().partition("## Retries")[0]
    types = re.findall(r"^\| ([A-Z_]+) \|", page, re.MULTILINE)
    source = "".join(file.read_text() for file in (ROOT / "shared/plan/src").glob("*.rs"))
    names = {*types, *re.findall(r'"([A-Z_]+)"', source)}
    assert sorted(types) == sorted(filter(is_supported, names)) and len(types) == 28


def test_every_test_that_backs_a_guarantee_exists():
    named = set(
        re.findall(r"`((?:[a-z0-9]+_){4,}[a-z0-9]+)`", (ROOT / "docs/guarantees.md").read_text())
    )
    files = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("shared/**/*.rs"), *ROOT.glob("fuzz/src/*.rs")]
    defined = {name for file in files for name in re.findall(r"(?:def|fn) (\w+)", file.read_text())}
    assert named and named - defined == set()


def test_every_recipe_is_in_the_readme_and_has_its_output_checked():
    recipes = {str(it.relative_to(ROOT)) for it in ROOT.glob("docs/recipes/*.md")}
    linked = set(re.findall(r"\]\(([^)#]*)", (ROOT / "README.md").read_text()))
    assert recipes and recipes - linked == recipes - set(SEEN) == set()


def test_the_manual_installs_the_python_packages_that_its_commands_run_with():
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"^pip install (\S+==\S+)$", text, re.MULTILINE))
    assert named and named <= set((ROOT / "tests/clients/requirements.txt").read_text().split())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_within_the_manual_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )
