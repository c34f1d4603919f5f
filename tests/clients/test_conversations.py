"""The official AG-UI and A2A clients each hold a conversation."""

import json
import subprocess

import pytest

from support import ROOT, clean_env
from support.conversations import QUESTION, Desk, Gate, recital, transcript
from support.sdk_client import SdkClient, installed, message, sdk_process, state
from support.waiting import PATIENCE

SAID = ("I am Ada.", "Book a table.", "Friday", "Thanks.")
HEARD = (recital(SAID[:1]), QUESTION, "Booked for Friday.", recital(SAID))


@pytest.mark.parametrize("scopes", [["a2a"], ["a2a", "read"]])
def test_the_ag_ui_client(convoke, mock, scopes):
    desk, caller = Desk(convoke, mock), convoke.holder("ada", *scopes)
    script, url = ROOT / "tests/clients/js/ag_ui.js", f"{convoke.url}/ag-ui/{desk.name}"
    env = clean_env() | {"CONVOKE_A2A_JS": installed("CONVOKE_A2A_JS")}

    done = subprocess.run(
        ["node", script, url, caller.key, *SAID],
        env=env,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )

    assert (done.returncode, done.stderr) == (0, "")
    turns = [json.loads(line) for line in done.stdout.splitlines()]
    spoken = [it for it in turns[-1]["messages"] if it["role"] == "assistant" and "content" in it]
    assert tuple(it["content"] for it in spoken) == HEARD
    assert [[it["message"] for it in turn["asks"]] for turn in turns] == [[], [QUESTION], [], []]
    kinds = {it["type"] for turn in turns for it in turn["heard"]}
    work = {"TOOL_CALL_START", "TOOL_CALL_RESULT", "SUBAGENT_STARTED", "SUBAGENT_FINISHED"}
    assert kinds & work == (work if "read" in scopes else set())
    assert transcript(caller, desk.name, "t") == [
        it for pair in zip(SAID, HEARD, strict=True) for it in pair
    ]


@pytest.mark.parametrize(
    "which", ["v03 JSONRPC", "v1 JSONRPC", "v1 HTTP+JSON", "js JSONRPC", "js HTTP+JSON"]
)
def test_an_a2a_client(convoke, mock, which):
    desk, caller, (name, binding) = Desk(convoke, mock), convoke.holder("ada", "a2a"), which.split()

    def turn(sdk, text):
        """The model ends its reply only once the client has had some of it."""
        gate, chunks, last = Gate(mock, '"stop"'), [], None
        if text == SAID[1]:
            gate.open()
        sent = {"message": message(text, contextId="t")}
        for event in sdk.begin(desk.name, "SendMessage", sent, stream=True):
            if update := event.get("artifactUpdate"):
                gate.open()
                chunks.append("".join(it.get("text", "") for it in update["artifact"]["parts"]))
            last = event.get("statusUpdate", last)
        if state(last) == "input_required":
            return last["status"]["message"]["parts"][0]["text"]
        *pieces, whole = chunks
        assert state(last) == "completed" and "".join(pieces) == whole
        return whole

    with sdk_process(name) as process:
        sdk = SdkClient(process, caller, binding)
        assert tuple(turn(sdk, text) for text in SAID) == HEARD
