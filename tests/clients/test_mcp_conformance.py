"""MCP's official conformance kit, against flows that are the tools which it expects."""

import json
import os
import re
import subprocess
from pathlib import Path

from support import ROOT, clean_env
from support.agents import put_flow

# Scenarios of what a server need not offer: resources, prompts, skills, completion and logging,
# requests of its own to the client, sessions, and notifications of tasks.
OTHER_FEATURES = re.compile(
    "resource(s-|-not-found)|prompts-|non-tool|skills|completion|logging|sampling|roots"
    "|^(tools-call-)?elicitation|multiple-input-requests|capability-check"
    "|session|sse-|status-notifications"
)
# Checks of the other scenarios that need a tool which no flow is.
NEED_OTHER_TOOLS = {
    # One that refuses a client for lack of a capability.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2663-server-returns-missing-capability-when-required",
    # One that ends in a protocol error, asks two questions at once, or asks before it is a task.
    "sep-2663-tasks-get-status-failed",
    "tasks-mrtr-partial-fulfillment",
    "sep-2663-mrtr-synchronous-before-task-creation",
    # Prompts and resources.
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
}

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABAQMAAAAl21bKAAAAA1BMVEUAAACnej3aAAAA"
    "CklEQVQI12NgAAAAAgAB4iG8Mw=="
)
WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA="
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {}, "email": {}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


def flow(*steps, **keys):
    numbered = [{"id": f"step{number}"} | it for number, it in enumerate(steps, 1)]
    return {"mcp": {"enabled": True}, "steps": numbered, **keys}


def say(output):
    return {"type": "return", "output": output}


def give(*parts):
    return say({"_a2a_message": {"parts": parts}})


def file(media_type, data):
    return {"raw": data, "mediaType": media_type}


def ask(name):
    return {"id": name, "type": "ask", "prompt": f"{name}?"}


def wait(duration):
    return {"type": "task", "task_type": "WAIT", "input": {"duration": duration}}


def takes(**properties):
    return {"type": "object", "properties": properties}


FAIL = {"type": "jq", "program": 'error("It was meant to fail.")'}
MOMENT = {"type": "wait", "for": "1s"}
IMAGE, TEXT = file("image/png", PNG), file("text/plain", "SGVsbG8=")
ASKING = "test_input_required_result_"

TOOLS = {
    "test_simple_text": flow(say("This is a simple text response for testing.")),
    "test_image_content": flow(give(IMAGE)),
    "test_audio_content": flow(give(file("audio/wav", WAV))),
    "test_embedded_resource": flow(give(TEXT)),
    "test_multiple_content_types": flow(give({"text": "Three kinds:"}, IMAGE, TEXT)),
    "test_error_handling": flow(FAIL),
    "test_tool_with_progress": flow(MOMENT, MOMENT, MOMENT, say("Done.")),
    "json_schema_2020_12_tool": flow(say("Noted."), input_schema=CONTACT),
    "test_header": flow(
        say("Seen."), input_schema=takes(region={"type": "string", "x-mcp-header": "Region"})
    ),
    f"{ASKING}elicitation": flow(ask("user_name"), say("Hello.")),
    f"{ASKING}request_state": flow(ask("confirm"), say("state-ok")),
    f"{ASKING}multi_round": flow(ask("step1"), ask("step2"), say("Thanks.")),
    f"{ASKING}tampered_state": flow(ask("confirm"), say("Done.")),
    f"{ASKING}capabilities": flow(ask("confirm"), say("Done.")),
    "test_streaming_elicitation": flow(ask("confirm"), say("Done.")),
    "test_logging_tool": flow(say("Nothing is logged.")),
    "greet": flow(say("Hello, {{trigger.name}}!")),
    "slow_compute": flow(wait("{{trigger.seconds}}s"), say("Done.")),
    "failing_job": flow(MOMENT, FAIL),
    "confirm_delete": flow(ask("confirm"), say("Deleted.")),
}


def test_every_scenario_that_applies_passes(server, tmp_path):
    for name, written in TOOLS.items():
        put_flow(server.client, name, written)
    kit = Path(os.environ["CONVOKE_A2A_JS"], "node_modules/.bin/conformance")
    options = ["--url", f"{server.url}/mcp", "--suite", "all", "--output-dir", tmp_path]
    # It fails for the scenarios that do not apply.
    subprocess.run([kit, "server", *options], env=clean_env(), capture_output=True, check=False)
    reports = {
        re.fullmatch(r"server-(.*)-\d{4}-.*Z", it.name)[1]: it / "checks.json"
        for it in tmp_path.iterdir()
    }
    applying = [it for name, it in reports.items() if not OTHER_FEATURES.search(name)]
    checks = [check for it in applying for check in json.loads(it.read_text())]
    assert {it["id"] for it in checks if it["status"] == "FAILURE"} == NEED_OTHER_TOOLS
    passed = sum(it["status"] == "SUCCESS" for it in checks)
    stated = f"{len(applying)} of the kit's {len(reports)} scenarios apply, and {passed} of their"
    assert stated in (ROOT / "docs/mcp.md").read_text()
