"""Every example, and what `convoke init` writes, with stand-ins that follow its offline script."""

import json
import re
import shutil
import subprocess
from itertools import permutations

import pytest

from support import EXAMPLES, binary, clean_env, eventually
from support.models import NEWEST
from support.standins import StandIns, following, standins_env

# By folder, the workflow to start and what its output says.
PROJECTS = {
    "demo": ("demo", "Order A-17 has shipped"),
    "assistant": ("assistant", "x is 37."),
    "support-desk": ("support-desk", "18 days left"),
    "refund": ("refund", "R-A-2210"),
    "proposal-review": ("proposal_review", "Go ahead with a pilot"),
    "research": ("research", "cost more to install than a boiler"),
}
# The first has no model, and the second is a program, which tests/backends runs.
OTHERS = {"booking", "python-assistant"}
WITHOUT_TURNS = {"proposal-review", "research"}


def convoke(*args, cwd):
    done = subprocess.run(
        [binary(), *args], cwd=cwd, env=clean_env(), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def projects(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    convoke("init", "demo", cwd=tmp_path)
    assert {it.name for it in tmp_path.iterdir()} == {*PROJECTS, *OTHERS}
    return tmp_path


def name_models(projects, models):
    """A Conductor task names one model, so it gets the first."""
    provider, _, model = models[0].partition("/")
    for file in projects.glob("*/*.yaml"):
        file.write_text(re.sub(r"(?m)^model: .*", f"model: {json.dumps(models)}", file.read_text()))
    for file in projects.glob("*/*.json"):
        text = re.sub(r'"llmProvider": ".*"', f'"llmProvider": "{provider}"', file.read_text())
        file.write_text(re.sub(r'"model": ".*"', f'"model": "{model}"', text))


def run_all(serve, mock, projects, failing=None):
    """Gives the models that answered in each project."""
    client = serve(*(str(projects / it) for it in PROJECTS), env=standins_env(mock)).client
    answered = {}
    for folder, (workflow, expected) in PROJECTS.items():
        models = StandIns(mock, following(projects / folder / "offline.json", failing))
        run = client.start(workflow, json.loads((projects / folder / "input.json").read_text()))
        if folder == "refund":
            approve(client, run)
        assert expected in json.dumps(client.ended(run)["output"])
        assert client.api("GET", f"/workflow/{run}/usage")["tree"]["usd"] > 0
        answered[folder] = {it.name for it in models.prompts}
    return answered


def approve(client, run):
    def asked():
        assert client.status(run) == "RUNNING", client.read(run)["reasonForIncompletion"]
        return client.api("GET", f"/workflow/{run}/approvals")

    [it] = eventually(asked, "an approval")
    client.api("POST", f"/approvals/{it['taskId']}/approve", {"digest": it["digest"]})


def test_as_they_are_shipped(serve, mock, projects):
    for folder in [*PROJECTS, "booking"]:
        assert "warning" not in convoke("validate", folder, cwd=projects)
        assert " passed" in convoke("test", folder, cwd=projects)
    assert all(run_all(serve, mock, projects).values())


@pytest.mark.parametrize("model", NEWEST)
def test_on_one_model(serve, mock, projects, model):
    name_models(projects, [model])
    assert run_all(serve, mock, projects) == {it: {model} for it in PROJECTS}


@pytest.mark.parametrize(("first", "second"), list(permutations(NEWEST, 2)))
def test_with_a_fallback_in_mid_loop(serve, mock, projects, first, second):
    name_models(projects, [first, second])
    expected = {it: {first, second} for it in PROJECTS} | {it: {first} for it in WITHOUT_TURNS}
    assert run_all(serve, mock, projects, failing=first) == expected
