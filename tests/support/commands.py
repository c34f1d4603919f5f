"""The `convoke` command against a server."""

import json
import subprocess
from pathlib import Path

from support.client import Client, Json
from support.server import binary, clean_env
from support.waiting import PATIENCE


def run(client: Client, *args: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    env = clean_env() | {"CONVOKE_URL": client.url, "CONVOKE_API_KEY": client.key or ""}
    done = subprocess.run(
        [binary(), *args], check=False, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command(client: Client, *args: str | Path, status: int = 0) -> str:
    """Gives all that it said."""
    done = run(client, *args, status=status)
    return done.stdout + done.stderr


def as_json(client: Client, *args: str | Path, status: int = 0) -> Json:
    """Adds --json, and gives the result, which must be one line."""
    [line] = run(client, *args, "--json", status=status).stdout.splitlines()
    return json.loads(line)
