"""A stack of the released version is updated in place, under open runs."""

import os
import subprocess

import pytest

from support import ROOT, Mock
from support.stack import Stack
from support.update import CONFIG, Update

RELEASE = "a7a3d8f"


@pytest.fixture(scope="module")
def released():
    checkout = ROOT / "target" / f"release-{RELEASE}"
    checkout.mkdir(parents=True, exist_ok=True)
    files = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-xC", checkout], input=files, check=True)
    env = os.environ | {"CARGO_TARGET_DIR": str(checkout / "target")}
    build = ["cargo", "build", "--locked", "-p", "convoke-functions"]
    subprocess.run(build, cwd=checkout, env=env, check=True)
    return checkout


def test_no_run_is_lost_no_finished_call_is_repeated_and_the_audit_log_goes_on(released):
    stack = Stack.create({}, config=CONFIG, checkout=released)
    try:
        with Mock() as mock:
            Update(stack, mock).check_runs()
        entries = stack.client.api("GET", "/audit", count=1000)
        numbers = [it["number"] for it in entries]
        assert numbers == sorted(set(numbers), reverse=True)
        assert entries[0]["request"].endswith("/ask/COMPLETED")
        assert entries[-1]["request"].startswith("POST /api/metadata/workflow")
    finally:
        stack.delete()
