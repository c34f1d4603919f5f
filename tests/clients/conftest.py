"""Other people's libraries, each in a process of its own."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest

from support import clean_env


@pytest.fixture(scope="module")
def spawn() -> Iterator[Callable[..., subprocess.Popen[str]]]:
    """`spawn(python, script, *args)` runs a script of this folder until the module's tests end."""
    processes: list[subprocess.Popen[str]] = []

    def start(
        python: str, script: str, *args: str, env: Mapping[str, str] = {}
    ) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            [python, Path(__file__).parent / script, *args],
            env={**clean_env(), **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,  # Conductor's worker starts processes of its own.
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
