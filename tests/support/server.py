"""`convoke serve` as a child process."""

import os
import socket
import sqlite3
import subprocess
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from support.client import Client, Json
from support.stored import decoded
from support.waiting import eventually

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"


def built(name: str) -> Path:
    """The debug build of one of the workspace's programs."""
    path = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / name
    assert path.is_file(), f"{path} is missing: run cargo build --workspace"
    return path


def binary() -> Path:
    """The `convoke` under test: $CONVOKE_BIN, or else the debug build."""
    chosen = os.environ.get("CONVOKE_BIN")
    return Path(chosen).resolve(strict=True) if chosen else built("convoke")


def clean_env() -> dict[str, str]:
    """An environment without the keys, proxies and settings of whoever runs the tests."""
    kept = ("PATH", "TMPDIR", "LLVM_PROFILE_FILE")
    return {name: os.environ[name] for name in kept if name in os.environ}


def free_port() -> int:
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


class Server:
    """Keeps its port and data directory over restarts. `env` and `args` apply from the next one."""

    def __init__(self, home: Path, env: Mapping[str, str], args: tuple[str, ...] = ()) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url, env.get("CONVOKE_API_KEY"))
        self.data_dir = home / "data"
        self.log = home / "server.log"
        self.env = dict(env)
        self.args = args
        self.launcher: tuple[str, ...] = ()
        self.process: subprocess.Popen[bytes] | None = None

    def restart(self) -> None:
        """Starts the server, after kill -9 if it is running, and returns when it is healthy."""
        self.kill()
        place = ("--port", str(self.port), "--data-dir", str(self.data_dir))
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.launcher, binary(), "serve", *place, *self.args],
                env=clean_env() | self.env,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(self._healthy, "the server to start")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def sql(self, statement: str, *values: object) -> list[Json]:
        """A SELECT leaves the files as it finds them, even after a crash.

        `decoded(body)` gives a commit's JSON.
        """
        mode = "ro" if statement.startswith("SELECT") else "rw"
        uri = f"{(self.data_dir / 'convoke.db').as_uri()}?mode={mode}"
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as database:
            database.create_function("decoded", 1, decoded)
            return database.execute(statement, values).fetchall()

    def _healthy(self) -> bool:
        assert self.process and self.process.poll() is None, f"exited: {self.log.read_text()}"
        try:
            return self.client.request("GET", "/health").status == 200
        except ConnectionError:
            return False
