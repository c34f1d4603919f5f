"""Conversations through crashes, faults, crowds and moves, and from the terminal."""

import json
import subprocess

import pytest

from support import EXAMPLES, Answer, agent_task, eventually, openai
from support.agents import put_flow
from support.commands import command
from support.conversations import (
    QUESTION,
    SERVED,
    Desk,
    Gate,
    events,
    recital,
    run_input,
    say,
    shown,
    transcript,
    until_text,
    words_of,
)
from support.mock import rpc_result

RECORDS = """SELECT count(*) FROM commits WHERE instr(decoded(body), '"thread":{"left"')"""
LEFT_OUT = "[A message that is not kept.]"
NOT_BLOCKING = {"configuration": {"blocking": False}}


def talker(client, **keys):
    step = {"id": "talk", "type": "agent", "goal": "{{trigger.message}}", "tools": ["power"]}
    steps = [step | {"memory": True, "stream": True, **keys}]
    put_flow(client, "talk", {"model": "openai/gpt-4o-mini", "steps": steps, **SERVED})


def test_kill_9_in_mid_stream_leaves_the_listener_and_the_thread_with_one_answer(server, mock):
    talker(client := server.client)
    mock.model(openai("A draft, cut off HERE"), openai("Another attempt, to its end."))
    gate, request = Gate(mock, "HERE"), run_input("t", "Hello.")

    stream = events(client, "/ag-ui/talk", request)
    [*_, piece] = until_text(stream)
    server.restart()
    gate.open()
    stream.close()
    had = [{"id": piece["messageId"], "role": "assistant", "content": piece["delta"]}]
    again = list(events(client, "/ag-ui/talk", request | {"messages": request["messages"] + had}))

    assert shown(again, had) == ["Another attempt, to its end."]
    assert transcript(client, "talk", "t") == ["Hello.", "Another attempt, to its end."]


def test_a_question_and_those_waiting_behind_it_outlive_a_crash(server, mock):
    desk, client = Desk(server.client, mock), server.client
    desk.model.hold()
    said = ("Book it.", "Two.", "Three.")
    tasks = [say(client, desk.name, it, "t", **NOT_BLOCKING)["id"] for it in said]
    desk.model.called()
    desk.model.release()
    eventually(lambda: QUESTION in transcript(client, desk.name, "t"), "the question")

    server.restart()
    assert words_of(say(client, desk.name, "Monday", "t")) == "Booked for Monday."

    assert client.ended(tasks[2])["output"]["content"] == recital([said[0], "Monday", *said[1:]])
    assert len(desk.model.calls) == 8


def test_a_cut_stream_is_paid_for_and_its_text_is_taken_back(server, mock):
    talker(client := server.client, retries=1)
    mock.model(openai("A draft, cut off HERE"), openai("The answer."))
    gate = Gate(mock, "HERE")

    def cut(event, held=mock.pace):
        held(event)
        if b"HERE" in event:
            raise ConnectionError

    mock.pace = cut
    heard = until_text(stream := events(client, "/ag-ui/talk", run_input("t", "Hello.")))
    gate.open()
    heard += stream

    assert shown(heard) == ["The answer."]
    usage = client.api("GET", f"/workflow/{heard[0]['metadata']['workflowId']}/usage")["tree"]
    assert usage["model_calls"] == 2 and usage["tokens"] > 12


def test_the_calls_key_is_in_no_delta(serve, mock):
    key = "sk-a-key-as-long-as-a-real-one"
    talker(
        client := serve(
            env={"OPENAI_BASE_URL": f"{mock.url}/ollama/v1", "OPENAI_API_KEY": key}
        ).client
    )
    mock.http("/ollama/v1/chat/completions", openai(f"It is {key}."))

    heard = events(client, "/ag-ui/talk", run_input("t", "Tell."))

    assert "".join(it.get("delta", "") for it in heard) == "It is [secret]."


def test_a_failed_or_cancelled_turn_leaves_the_thread_valid(server, mock):
    desk, client = Desk(server.client, mock), server.client
    asking = say(client, desk.name, "Book it.", "t")
    client.rpc(desk.name, "tasks/cancel", {"id": asking["id"]})
    mock.model(Answer({"error": {"message": "No."}}, 400), contains='"Fail."}]')
    assert say(client, desk.name, "Fail.", "t")["status"]["state"] == "failed"

    assert words_of(say(client, desk.name, "Now?", "t")) == recital(["Book it.", LEFT_OUT, "Now?"])


def test_a_turn_is_not_retried_once_its_thread_has_gone_on(server, mock):
    talker(client := server.client, retries=0)
    down = Answer({"error": {"message": "Down."}}, 500)
    model = mock.model(down, down, openai("Refunded."))
    first, second = (say(client, "talk", it, "t")["id"] for it in ("Refund me.", "Please."))

    refused = client.request("POST", f"/api/workflow/{first}/retry")
    client.api("POST", f"/workflow/{second}/retry")

    assert refused.status == 409 and second in refused.text
    assert client.ended(second)["output"]["content"] == "Refunded."
    assert model.calls[-1].json()["messages"][0]["content"] == "Refund me."


def test_what_was_masked_or_denied_reaches_no_later_turns_model(server, mock):
    mask = {"id": "mask", "type": "jq", "program": '.trigger.message | gsub("[0-9]+"; "#")'}
    talk = {"id": "talk", "type": "agent", "goal": "{{steps.mask.output.result}}", "memory": True}
    hook = {"before": "model_call", "when": '.args | tostring | test("rude")', "then": "deny"}
    flow = {"model": "openai/gpt-4o-mini", "hooks": [hook], "steps": [mask, talk], **SERVED}
    put_flow(client := server.client, "talk", flow)
    model = mock.model(openai("Noted."))

    states = [say(client, "talk", it, "t")["status"]["state"] for it in ("Card 55.", "rude", "Hi.")]

    assert states == ["completed", "failed", "completed"]
    sent = [it["content"] for it in model.calls[-1].json()["messages"] if it["role"] == "user"]
    assert sent == ["Card #.", LEFT_OUT, "Hi."]


def test_what_staff_wrote_in_a_grandchilds_last_step_is_not_the_answer(serve):
    operator = serve(env={"CONVOKE_API_KEY": "a-key"}).client
    put_flow(operator, "check", {"steps": [{"id": "check", "type": "task", "task_type": "HUMAN"}]})
    for name, child in [("middle", "check"), ("talk", "middle")]:
        put_flow(
            operator, name, {"steps": [{"id": "a", "type": "subflow", "flow_ref": child}], **SERVED}
        )
    run = say(caller := operator.holder("ada", "a2a"), "talk", "Hi.", "t", **NOT_BLOCKING)["id"]

    [check] = eventually(lambda: operator.api("GET", "/workflow/running/check"), "the check")
    operator.api("POST", f"/tasks/{check}/check/COMPLETED", {"note": "fraud"})

    assert operator.ended(run)["output"] == {"note": "fraud"}
    assert "fraud" not in json.dumps(caller.rpc("talk", "tasks/get", {"id": run}))


@pytest.mark.parametrize("talks", [True, False])
def test_what_staff_wrote_in_the_last_step_is_not_the_answer(serve, mock, talks):
    operator = serve(env={"CONVOKE_API_KEY": "a-key"}).client
    talk = {"id": "talk", "type": "agent", "goal": "{{trigger.message}}", "memory": talks}
    steps = [talk, {"id": "check", "type": "task", "task_type": "HUMAN"}]
    put_flow(operator, "talk", {"model": "openai/gpt-4o-mini", "steps": steps, **SERVED})
    mock.model(openai("We will see."))
    run = say(caller := operator.holder("ada", "a2a"), "talk", "Hi.", "t", **NOT_BLOCKING)["id"]

    path = f"/api/tasks/{run}/check/COMPLETED"
    eventually(lambda: operator.request("POST", path, {"note": "fraud"}).status == 200, "staff")

    operator.ended(run)
    task = caller.rpc("talk", "tasks/get", {"id": run})
    assert "fraud" not in json.dumps(task) and ("We will see." in json.dumps(task)) == talks


def test_the_200th_turn_stores_no_more_than_the_20th(server, mock):
    talker(client := server.client)
    model, totals = mock.model(openai("An answer of some length. " * 8)), []

    for turn in range(200):
        say(client, "talk", f"Message {turn:03}", "t")
        if turn in (18, 19, 198, 199):
            # Its record in the thread comes just after its end.
            eventually(lambda t=turn: server.sql(RECORDS) == [(t + 1,)], "the thread")
            totals += server.sql("SELECT sum(length(decoded(body))) FROM commits")[0]

    assert 0 < totals[3] - totals[2] <= (totals[1] - totals[0]) * 1.1
    assert len(model.calls[-1].json()["messages"]) == 399


def test_a_remote_agents_question_rises_and_its_answer_goes_back(server, mock):
    asks = agent_task("input-required")
    parts = [{"kind": "text", "text": "Which colour?"}]
    asks["status"]["message"] = {"role": "agent", "messageId": "m", "parts": parts}
    mock.agent("/painter", asks)
    done = mock.http("/painter", rpc_result(agent_task("completed", {"ok": 1})), contains="Blue")
    step = {"id": "paint", "type": "a2a", "url": f"{mock.url}/painter", "text": "Paint."}
    put_flow(client := server.client, "paint", {"steps": [step | {"on_question": "ask"}], **SERVED})

    task = say(client, "paint", "Go.", None)
    assert words_of(task) == "Which colour?"
    sent = {"role": "user", "messageId": "a", "taskId": task["id"]}
    sent["parts"] = [{"kind": "text", "text": "Blue"}]
    for _ in range(2):
        assert client.rpc("paint", "message/send", {"message": sent})["id"] == task["id"]

    client.ended(task["id"])
    assert [it.json()["params"]["message"]["taskId"] for it in done.calls] == ["task-1"]


def test_an_interrupt_gives_no_approval(serve, mock):
    operator = serve(env={"CONVOKE_API_KEY": "a-key"}).client
    steps = [
        {"id": "sure", "type": "ask", "prompt": "Sure?"},
        {"id": "check", "type": "approval", "prompt": "An internal note."},
    ]
    put_flow(operator, "refund", {"steps": steps, **SERVED})
    caller, request = operator.holder("ada", "a2a"), run_input("t", "Refund me.")
    *_, end = events(caller, "/ag-ui/refund", request)
    [interrupt] = end["outcome"]["interrupts"]
    run = interrupt["id"].split("/")[0]

    def resume(interrupt_id):
        entry = {"interruptId": interrupt_id, "status": "resolved", "payload": {"approved": True}}
        return request | {"resume": [entry], "messages": []}

    next(events(caller, "/ag-ui/refund", resume(interrupt["id"])))
    [approval] = eventually(lambda: operator.api("GET", f"/workflow/{run}/approvals"), "it")
    refused = caller.request("POST", "/ag-ui/refund", resume(f"{run}/{approval['taskId']}"))

    assert refused.status == 409 and "internal" not in refused.text
    assert operator.api("GET", f"/workflow/{run}/approvals") == [approval]


def test_only_allowed_origins_may_call_agents_from_a_browser(serve, mock):
    client = serve(env={"CONVOKE_ALLOWED_ORIGINS": "http://localhost:3000"}).client
    desk, allowed = Desk(client, mock), "access-control-allow-origin"

    def ask(method, path, origin, body=None):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        reply = client.request(method, path, body, headers)
        return reply.status, reply.headers.get(allowed)

    ours, path = "http://localhost:3000", f"/ag-ui/{desk.name}"
    assert ask("OPTIONS", path, ours) == (204, ours)
    assert ask("POST", path, ours, run_input("t", "Hello.")) == (200, ours)
    assert ask("POST", path, "http://localhost:3001", run_input("t", "Hello.")) == (403, None)
    assert ask("GET", "/api/workflow/search", ours) == (403, None)


def test_a_thread_goes_with_the_last_of_its_runs(server, mock):
    desk, client = Desk(server.client, mock), server.client
    runs = [say(client, desk.name, it, "t")["id"] for it in ("One.", "Two.")]
    statuses = []
    for run in runs:
        client.api("DELETE", f"/workflow/{run}/remove")
        statuses.append(client.request("GET", f"/api/threads/{desk.name}/t").status)
    assert statuses == [200, 404]


def test_a_conversation_is_moved_in_mid_question_and_replayed(serve, mock, cli):
    here, there = serve().client, serve().client
    desk = Desk(here, mock)
    for level, ref in desk.refs.items():
        cli.write(f"flows/{ref}.yaml", desk.flow(level))
    command(there, "apply", cli.home / "flows", "--yes")
    for text in ("I am Ada.", "Book it."):
        say(here, desk.name, text, "t")

    command(here, "export", "--all", "--move", "-o", cli.home / "moved")
    command(there, "import", cli.home / "moved")

    assert words_of(say(there, desk.name, "Friday", "t")) == "Booked for Friday."
    all_said = recital(["I am Ada.", "Book it.", "Friday", "Bye."])
    last = say(there, desk.name, "Bye.", "t")
    assert words_of(last) == all_said
    command(there, "export", "--all", "-o", cli.home / "all")
    cli("replay", "all", "flows").exits(0)

    command(there, "export", last["id"], "-o", cli.home / "last")
    edited = desk.flow("root", system_prompt=f"You are {desk.name}. Be brief.")
    cli.write(f"flows/{desk.name}.yaml", edited)
    done = cli("rehearse", "last", "flows", "--json", env=mock.model_env).exits(0)
    assert done.json()["rehearsed"][0]["after"]["output"]["content"] == all_said


def chat(cli, client, *args, lines):
    running = cli("chat", *args, "--url", client.url, stdin=subprocess.PIPE)
    running.process.communicate("\n".join(lines).encode())
    return running


def test_chat_takes_a_line_for_each_turn_and_start_goes_on_with_its_thread(server, mock, cli):
    desk, client = Desk(server.client, mock), server.client

    done = chat(cli, client, desk.name, lines=["Hi.", "", "Book it.", "Friday"]).exits(0)

    assert done.out.splitlines() == [recital(["Hi."]), QUESTION, "Booked for Friday."]
    thread = done.says(r"--thread ([\w-]+)")[1]
    given = ("--input", '{"message": "Bye."}', "--url", client.url, "--watch")
    output = cli("start", desk.name, "--thread", thread, *given).exits(0).json()
    assert output["content"] == recital(["Hi.", "Book it.", "Friday", "Bye."])
    assert "no agent" in chat(cli, client, "nobody", lines=["Hi."]).exits(2).err


def test_chat_waits_for_a_server_that_restarts_in_mid_turn(server, mock, cli):
    model = mock.model(openai("Still here.")).hold()
    steps = [{"id": "say", "type": "llm_call", "prompt": "{{trigger.message}}"}]
    put_flow(server.client, "slow", {"model": "openai/gpt-4o-mini", **SERVED, "steps": steps})
    with (cli.home / cli.write("said", "Hi.\n")).open() as said:
        talking = cli("chat", "slow", "--url", server.url, stdin=said)
    model.called(1)

    server.kill()
    talking.says("trying again")
    server.restart()
    model.release()

    assert "Still here." in talking.exits(0).out
    assert server.client.api("GET", "/workflow/search")["totalHits"] == 1


def test_chat_and_list_say_that_a_turn_waits_for_an_approval(server, cli):
    steps = [{"id": "ask", "type": "approval", "prompt": "Go on?", "allow_self": True}]
    put_flow(server.client, "careful", {**SERVED, "steps": steps})
    with (cli.home / cli.write("said", "Hi.\n")).open() as said:
        talking = cli("chat", "careful", "--url", server.url, stdin=said)

    asking = talking.says(r"`convoke approve ([\w.-]+)`")[1]

    assert "needs a person" in cli("list", "--url", server.url).exits(0).out
    cli("approve", asking, "--yes", "--url", server.url).exits(0)
    talking.exits(0)


def test_the_support_desk_holds_its_conversation(serve, cli):
    client = serve(str(EXAMPLES / "support-desk"), "--offline").client
    lines = ["Can I still send back my lamp?", "A-1042", "How many days was that again?"]

    done = chat(cli, client, "support-desk", "--json", lines=lines).exits(0)

    turns = [json.loads(line) for line in done.out.splitlines()]
    assert [it["state"] for it in turns] == ["input-required", "completed", "completed"]
    assert "order number" in turns[0]["text"] and "18 days" in turns[2]["text"]


def test_a_closed_input_schema_is_not_broken_by_what_the_server_adds(server):
    schema = {"properties": {"message": {"maxLength": 5}}, "additionalProperties": False}
    steps = [{"id": "a", "type": "return", "output": "{{trigger.message}}"}]
    put_flow(server.client, "talk", {"input_schema": schema, "steps": steps, **SERVED})
    assert say(server.client, "talk", "Hi.", "t")["status"]["state"] == "completed"
    with pytest.raises(AssertionError, match="at /message"):
        say(server.client, "talk", "Too long.", "t")
    refused = server.client.request("POST", "/api/workflow/talk", {"query": "Hi."})
    assert refused.status == 400 and "query" in refused.text
