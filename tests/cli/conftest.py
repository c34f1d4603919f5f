"""The `convoke` command, run in an empty folder as a user would run it."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from support import Json, binary, clean_env, eventually
from support.waiting import PATIENCE


class Command:
    """A command under way. Its output goes to files, so that it can be read at any time."""

    def __init__(self, process: subprocess.Popen[bytes], logs: Path) -> None:
        self.process = process
        self._logs = logs

    @property
    def out(self) -> str:
        return (self._logs / "out").read_text()

    @property
    def err(self) -> str:
        return (self._logs / "err").read_text()

    def json(self) -> Json:
        return json.loads(self.out)

    def json_line(self) -> Json:
        [line] = self.out.splitlines()
        return json.loads(line)

    def says(self, pattern: str) -> re.Match[str]:
        """Waits for the pattern to appear on either stream."""
        return eventually(lambda: re.search(pattern, self.out + self.err), pattern)

    def exits(self, status: int) -> "Command":
        assert self.process.wait(PATIENCE) == status, self.err
        return self


class Shell:
    def __init__(self, root: Path) -> None:
        self.home, self.temporary, self._logs = root / "home", root / "tmp", root / "logs"
        for folder in (self.home, self.temporary, self._logs):
            folder.mkdir()
        self.commands: list[Command] = []

    def write(self, name: str, content: Json) -> str:
        """Bytes and text are written as they are, all else as JSON."""
        if not isinstance(content, bytes | str):
            content = json.dumps(content, indent=2)
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def __call__(
        self, *args: str | Path, env: Mapping[str, str] | None = None, **streams: Any
    ) -> Command:
        logs = self._logs / str(len(self.commands))
        logs.mkdir()
        with (logs / "out").open("wb") as out, (logs / "err").open("wb") as err:
            process = subprocess.Popen(
                [binary(), *args],
                cwd=self.home,
                env={**clean_env(), "TMPDIR": str(self.temporary), **(env or {})},
                **{"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **streams},
            )
        self.commands.append(Command(process, logs))
        return self.commands[-1]


@pytest.fixture
def cli(tmp_path: Path) -> Iterator[Shell]:
    """`cli(*args)` starts the command."""
    shell = Shell(tmp_path)
    yield shell
    for command in shell.commands:
        command.process.kill()
        command.process.wait()
        print(command.err)  # Shown only when the test fails.
