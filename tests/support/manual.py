"""The manual's code blocks, and a reader who types them."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from support.server import ROOT, free_port

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("examples/*/*.md")),
]
# A reader sees that a server is listening before typing on.
UNTIL_LISTENING = "until curl -fs localhost:8080/health >/dev/null; do kill -0 $!; sleep 0.05; done"
# And is slower than a run is at coming to its approval.
APPROVING = """
approving() {
  while [ "$(curl -fs "localhost:8080/api/workflow/$1/approvals")" = "[]" ]; do sleep 0.1; done
  convoke approve "$@"
}
"""


@dataclass(frozen=True)
class Block:
    language: str
    word: str  # What follows the language, which docs/contributing.md explains.
    text: str


def blocks(page: Path) -> list[Block]:
    found = re.findall(r"^```(\w+) ?(.*)\n([\s\S]*?)^```$", page.read_text(), re.MULTILINE)
    return [Block(*each) for each in found]


def type_in(commands: list[Block], folder: Path, env: Mapping[str, str], seconds: float) -> str:
    """Runs the `sh` blocks in one shell, with a free port in place of 8080. Gives all they said."""
    port, said = free_port(), folder.parent / "said"
    script = "".join(each.text for each in commands if each.language == "sh")
    script = script.replace("convoke approve ", "approving ")
    serving = rf"\1 --port {port} &\n{UNTIL_LISTENING}"
    script = re.sub(r"^(convoke serve.*) &$", serving, script, flags=re.MULTILINE)
    script = (APPROVING + script).replace("localhost:8080", f"localhost:{port}")
    script = re.sub(r"\bcurl (?!-fs)", "curl --fail-with-body ", script)
    with said.open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-exc", script],
            cwd=folder,
            env={**env, "CONVOKE_URL": f"http://127.0.0.1:{port}"},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        assert shell.wait(seconds) == 0, said.read_text()[-5000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return said.read_text()
