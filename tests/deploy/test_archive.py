"""The archive for AWS, deployed to LocalStack by someone who has no Rust."""

import os
import platform
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

from support import ROOT
from support.commands import as_json
from support.stack import Stack

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "convoke"


def test_it_deploys_with_no_rust_and_passes_the_doctors_checks(tmp_path):
    # This installs SAM and Cargo Lambda.
    subprocess.run([ROOT / "infra/localstack/sam.sh", "build", "--help"], check=True)
    home = Path(os.environ.get("CONVOKE_SAM_HOME", CACHE / "sam"))
    architecture = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
    with_tools = os.environ | {"PATH": f"{home}/bin:{os.environ['PATH']}"}
    script = [ROOT / "scripts/aws_archive.sh", architecture]
    with tarfile.open(
        subprocess.check_output(script, env=with_tools, text=True).strip()
    ) as archive:
        archive.extractall(tmp_path, filter="data")
    [unpacked] = tmp_path.iterdir()
    name, path = f"convoke-{uuid.uuid4().hex[:8]}", "/usr/bin:/bin"
    assert not any(shutil.which(it, path=path) for it in ("cargo", "rustc"))

    deploy = [home / "bin/sam", "deploy", "--stack-name", name, "--parameter-overrides"]
    subprocess.run(
        [*deploy, "MaxConcurrency=5", "Streaming=false"],
        cwd=unpacked,
        env=os.environ | {"PATH": path, "__SAM_CLI_APP_DIR": str(home)},
        check=True,
    )

    stack = Stack(name)
    try:
        stack.invoke("Sweeper", {})
        found = {it["check"]: it["health"] for it in as_json(stack.client, "doctor")}
        assert set(found.values()) == {"ok"} and {"delegation", "concurrency"} <= set(found)
    finally:
        stack.delete()
