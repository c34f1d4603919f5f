"""Threads, questions and live text."""

import json

from support import eventually, openai
from support.agents import put_flow
from support.commands import command
from support.conversations import (
    QUESTION,
    SERVED,
    Desk,
    events,
    recital,
    run_input,
    say,
    shown,
    transcript,
    words_of,
)
from support.definitions import unique


def test_a_thread_remembers_takes_a_grandchilds_question_and_is_its_callers_alone(
    convoke, mock, serve, tmp_path
):
    desk, ada, bob = Desk(convoke, mock), *(convoke.holder(unique(it), "a2a") for it in "ab")

    first = say(ada, desk.name, "I am Ada.", None)
    thread = first["contextId"]
    asking = say(ada, desk.name, "Book a table.", thread)
    assert (asking["status"]["state"], words_of(asking)) == ("input-required", QUESTION)
    assert words_of(say(bob, desk.name, "Monday", thread)) == recital(["Monday"])
    booked = say(ada, desk.name, "Friday", thread)
    heard = list(events(ada, f"/ag-ui/{desk.name}", run_input(thread, "Thanks.")))

    all_said = recital(["I am Ada.", "Book a table.", "Friday", "Thanks."])
    assert (booked["id"], words_of(booked)) == (asking["id"], "Booked for Friday.")
    assert (shown(heard), heard[-1]["result"]) == ([all_said], {"content": all_said})
    assert transcript(ada, desk.name, thread) == [
        *("I am Ada.", recital(["I am Ada."])),
        *("Book a table.", QUESTION, "Friday", "Booked for Friday."),
        *("Thanks.", all_said),
    ]
    assert convoke.read(first["id"])["correlationId"] == thread
    assert len(desk.model.calls) == 9

    # A listener that comes late gets the text and the work, if it may read the run.
    late = list(events(convoke, f"/api/workflow/{booked['id']}/stream"))
    assert shown(late)[-1] == "Booked for Friday."
    assert {"TOOL_CALL_RESULT", "SUBAGENT_FINISHED"} <= {it["type"] for it in late}
    assert ada.request("GET", f"/api/workflow/{booked['id']}/stream").status == 403

    command(convoke, "export", booked["id"], "-o", tmp_path / "runs")
    command(elsewhere := serve().client, "import", tmp_path / "runs")
    assert elsewhere.read(booked["id"])["output"]["content"] == "Booked for Friday."
    assert "I am Ada." in (tmp_path / "runs").read_text()

    [child, _] = (it["subagentRunId"] for it in late if it["type"] == "SUBAGENT_STARTED")
    path = f"/api/threads/{desk.name}/{thread}"
    assert bob.request("DELETE", path, caller="someone").status == 403
    assert ada.request("DELETE", path).status == 204
    gone = (path, *(f"/api/workflow/{run}" for run in (first["id"], booked["id"], child)))
    asked = zip((ada, convoke, convoke, convoke), gone, strict=True)
    assert [who.request("GET", it).status for who, it in asked] == [404] * 4
    assert transcript(bob, desk.name, thread)[0] == "Monday"
    assert words_of(say(ada, desk.name, "Hello.", thread)) == recital(["Hello."])


def test_a_canary_secret_is_in_no_delta(convoke, mock, secrets):
    token = secrets["CONVOKE_SECRET_TOKEN"]
    mock.model(openai(f"It is {token}, or {token[:9]}"))
    tool = {"name": "t", "http": {"url": mock.url, "headers": {"X-Token": "{{secrets.TOKEN}}"}}}
    step = {"id": "talk", "type": "agent", "goal": "Tell.", "stream": True, "memory": True}
    flow = {"model": "openai/gpt-4o-mini", "steps": [step | {"tools": [tool]}], **SERVED}
    put_flow(convoke, name := unique("canary"), flow)

    heard = list(events(convoke, f"/ag-ui/{name}", run_input("t", "Tell.")))

    said = f"It is [secret], or {token[:9]}"
    assert shown(heard) == [said] and "MESSAGES_SNAPSHOT" not in json.dumps(heard)
    assert eventually(lambda: transcript(convoke, name, "t"), "the thread") == ["Tell.", said]
