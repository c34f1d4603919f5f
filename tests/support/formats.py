"""What the recordings in tests/fixtures/formats are compared by."""

import json
import re

from support.agents import calling, results_in, turn_of
from support.client import Client, Json
from support.mock import Answer, Call, openai
from support.server import ROOT
from support.transfer import runs_in

RECORDINGS = ROOT / "tests/fixtures/formats"


def model(call: Call) -> Answer:
    """The desk spawns a clerk, who pays a refund. Each then answers with its results."""
    if turn_of(call) > 0:
        return openai(f"Done: {results_in(call)[0]}")
    if "You are the desk." in call.text:
        return calling(("spawn_subagent", {"flow_ref": "clerk", "task": "Pay it."}))
    return calling(("refund", {"amount": 500}))


def facts(client: Client, run_id: str) -> Json:
    """What every later build must still say of a run."""
    run = client.read(run_id)
    of_run = ("workflowName", "status", "input", "output", "variables", "startTime", "endTime")
    of_task = ("taskId", "referenceTaskName", "status", "inputData", "outputData", "endTime")
    evidence = client.api("GET", f"/workflow/{run_id}/evidence")
    return {name: run.get(name) for name in of_run} | {
        "tasks": [{name: each.get(name) for name in of_task} for each in run["tasks"]],
        "evidence": [each["type"] for each in evidence],
        "tokens": client.api("GET", f"/workflow/{run_id}/usage")["tree"]["tokens"],
    }


def kinds_of_event() -> set[str]:
    source = (ROOT / "shared/engine/src/log/event.rs").read_text()
    variants = source.partition("pub enum Event {")[2].partition("\n}")[0]
    variant = r'^    (?:#\[serde\(rename = "(\w+)".*\n    )?([A-Z]\w+)'
    names = re.findall(variant, variants, re.MULTILINE)
    return {stored or re.sub(r"\B([A-Z])", r"_\1", name).lower() for stored, name in names}


def kinds_in(export: bytes) -> set[str]:
    runs = runs_in([json.loads(line) for line in export.splitlines()])
    commits = [commit for run in runs for commit in run["commits"]]
    events = [event for commit in commits for event in commit["events"]]
    return {event if isinstance(event, str) else next(iter(event)) for event in events}
