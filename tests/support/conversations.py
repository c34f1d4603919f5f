"""A served flow that remembers, streams and has a grandchild that asks, and ways to talk to it."""

import json
import threading
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from support.agents import LEVELS, calling, put_flow
from support.client import Client, Json
from support.mock import Answer, Call, Mock, openai
from support.waiting import PATIENCE

SERVED = {"a2a": {"enabled": True}, "ag_ui": {"enabled": True}}
QUESTION = "Which day suits you?"


class Desk:
    """The root repeats all that it was told. Told to book, it has its grandchild ask the day."""

    def __init__(self, client: Client, mock: Mock, **keys: Json) -> None:
        stem = uuid.uuid4().hex[:8]
        self.refs = {level: f"{level}-{stem}" for level in LEVELS}
        self.name, self.model = self.refs["root"], mock.model(self._reply, contains=stem)
        for level, ref in self.refs.items():
            put_flow(client, ref, self.flow(level, **keys))

    def flow(self, level: str, **keys: Json) -> Json:
        agent: Json = {
            "id": "work",
            "type": "agent",
            "goal": "{{trigger.message}}",
            "system_prompt": f"You are {self.refs[level]}.",
            "tools": ["ask_user" if level == "leaf" else "spawn_subagent"],
        }
        if level == "root":
            agent |= {"memory": True, "stream": True, **keys}
        return {"model": "openai/gpt-4o-mini", "steps": [agent], **SERVED}

    def _reply(self, call: Call) -> Answer:
        messages = call.json()["messages"]
        level = next(it for it in LEVELS if messages[0]["content"].startswith(f"You are {it}"))
        last = messages[-1]
        if last["role"] == "tool":
            day = next(it for it in ("Friday", "Monday", "") if it in last["content"])
            return openai(f"Booked for {day}.")
        if level == "leaf":
            return calling(("ask_user", {"question": QUESTION}))
        if "Book" in last["content"]:
            below = self.refs[LEVELS[LEVELS.index(level) + 1]]
            return calling(("spawn_subagent", {"flow_ref": below, "task": "Book it."}))
        return openai(recital(it["content"] for it in messages if it["role"] == "user"))


def recital(said: Iterable[str]) -> str:
    return f"You have said: {' | '.join(said)}"


class Gate:
    """Holds a model's streams before the event that has `words`, until it is opened."""

    def __init__(self, mock: Mock, words: str) -> None:
        self._words, self._open = words.encode(), threading.Event()
        mock.pace = self._pass

    def _pass(self, event: bytes) -> None:
        if self._words in event and not self._open.wait(PATIENCE):
            raise ConnectionError

    def open(self) -> None:
        self._open.set()


def say(client: Client, flow: str, text: str, thread: str | None, **more: Json) -> Json:
    """Over A2A 0.3. Gives the task once it has stopped."""
    parts = [{"kind": "text", "text": text}]
    sent = {"role": "user", "messageId": str(uuid.uuid4()), "parts": parts, "contextId": thread}
    return client.rpc(flow, "message/send", {"message": sent, **more})


def words_of(task: Json) -> str:
    """Its answer, or else its question or its failure."""
    said = (task.get("artifacts") or [task["status"]["message"]])[0]
    return "".join(part.get("text", "") for part in said["parts"])


def transcript(client: Client, flow: str, thread: str) -> list[str]:
    return [it["content"] for it in client.api("GET", f"/threads/{flow}/{thread}")["messages"]]


def run_input(thread: str, text: str, *earlier: Json, **more: Json) -> Json:
    said = {"id": str(uuid.uuid4()), "role": "user", "content": text}
    return {"threadId": thread, "runId": "run-1", "messages": [*earlier, said], **more}


def events(client: Client, path: str, body: Json = None) -> Generator[Json, None, None]:
    """Those of an event stream, as they come. It is asked for when the first is."""
    base, key = (
        urlsplit(client.url),
        {"Authorization": f"Bearer {client.key}"} if client.key else {},
    )
    with closing(HTTPConnection(base.netloc, timeout=PATIENCE)) as http:
        data = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/json", **key}
        http.request("POST" if data else "GET", base.path + path, data, headers)
        reply = http.getresponse()
        assert reply.status == 200, reply.read()
        yield from (json.loads(line[5:]) for line in reply if line.startswith(b"data:"))


def until_text(stream: Iterator[Json]) -> list[Json]:
    """Reads up to the first piece of text."""
    heard = [next(stream)]
    while heard[-1]["type"] != "TEXT_MESSAGE_CONTENT":
        heard.append(next(stream))
    return heard


def shown(heard: Iterable[Json], had: Iterable[Json] = ()) -> list[str]:
    """What the assistant has said, as a front end has it after these AG-UI events."""

    def texts(messages: Iterable[Json]) -> dict[str, str]:
        spoken = (it for it in messages if it["role"] == "assistant" and "content" in it)
        return {it["id"]: it["content"] for it in spoken}

    said = texts(had)
    for event in heard:
        if event["type"] == "MESSAGES_SNAPSHOT":
            said = texts(event["messages"])
        elif event["type"] == "TEXT_MESSAGE_CONTENT":
            said[event["messageId"]] = said.get(event["messageId"], "") + event["delta"]
    return list(said.values())
