"""What a new user does, from the last commit and in a clean home. It makes release builds."""

import os
import subprocess
from pathlib import Path

import pytest

from support import ROOT, openai
from support.agents import calling, turn_of
from support.manual import Block, blocks, type_in
from support.server import free_port

AN_HOUR = 3600
ANSWER = "Order A-17 has shipped, and arrives on Friday."
FIRST_STEPS = "convoke init demo && convoke run demo --offline\n"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def env(home):
    """Only the toolchain and the way to the registries are this machine's."""
    ours = ("CONVOKE_", "AWS_", "OPENAI_", "ANTHROPIC_", "XDG_CACHE_HOME", "CARGO_TARGET_DIR")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    toolchain = {"CARGO_HOME": f"{Path.home()}/.cargo", "RUSTUP_HOME": f"{Path.home()}/.rustup"}
    own = {"HOME": str(home), "CARGO_INSTALL_ROOT": str(home), "PATH": f"{home}/bin:{kept['PATH']}"}
    return toolchain | kept | own


def test_it_installs_from_a_git_url(home, env):
    typed = f"cargo install --locked --git {ROOT.as_uri()} convoke\n{FIRST_STEPS}"
    # No target directory is kept: Cargo would take an earlier commit's build for this one's.
    assert ANSWER in type_in([Block("sh", "", typed)], home, env, AN_HOUR)


def test_it_installs_from_the_archive(home, env):
    archive = Path(subprocess.check_output([ROOT / "scripts/archive.sh"], text=True).strip())
    typed = f"""
        (cd '{archive.parent}' && shasum -c {archive.name}.sha256)
        tar -xzf '{archive}' && mv convoke-* bin
        convoke run bin/examples/proposal-review --offline
        {FIRST_STEPS}"""
    assert ANSWER in type_in([Block("sh", "", typed)], home, env, AN_HOUR)


def test_the_readme_leads_from_a_clone_to_an_agent_on_localstack(home, env, mock):
    turns = [calling(("find_order", {"id": "A-17"})), openai("It is on its way.")]
    model = mock.model(lambda call: turns[turn_of(call)])
    subprocess.run(["git", "clone", "-q", ROOT, home / "convoke"], check=True)
    env |= {name: value for name, value in mock.model_env.items() if name.startswith("OPENAI_")}
    commands = [it for it in blocks(ROOT / "README.md") if it.word != "by-hand"]

    try:
        said = type_in(
            commands, home / "convoke", env | {"LOCALSTACK_PORT": str(free_port())}, 2 * AN_HOUR
        )
    finally:
        subprocess.run(
            [ROOT / "infra/localstack/stop.sh", home / ".cache/convoke/localstack"], check=False
        )

    assert "TASK_STATE_COMPLETED" in said and '"content": "It is on its way."' in said
    assert len(model.calls) == 2 and "shipped" in model.calls[1].text
