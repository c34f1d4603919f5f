"""The MCP server of cart_server.py, and agents that shop there."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from support.agents import ToolCall, calling, put_flow, results_in, turn_of
from support.client import Client, Json
from support.definitions import unique
from support.mock import Answer, Call, Mock, Route, openai
from support.server import clean_env
from support.waiting import eventually

ADD: ToolCall = ("add", {"item": "tea"})
VIEW: ToolCall = ("view", {})
# An HTTP tool, whose reply a test can hold back.
PAUSE: ToolCall = ("pause", {})


class Carts:
    def __init__(self, journal: Path) -> None:
        self.journal = journal
        self.command = [sys.executable, "-P", str(Path(__file__).with_name("cart_server.py"))]
        self.command.append(str(journal))
        self.clear()

    def clear(self) -> None:
        self.journal.write_text("")

    def noted(self, kind: str) -> list[str]:
        """What the server has noted under this kind, each once."""
        lines = (line.partition(" ") for line in self.journal.read_text().splitlines())
        return list(dict.fromkeys(what for noted, _, what in lines if noted == kind))

    def all_ended(self) -> list[str]:
        """Waits until every session that was used has been ended, and gives them."""
        eventually(lambda: set(self.noted("used")) == set(self.noted("ended")), "sessions to end")
        return self.noted("ended")

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Gives its URL."""
        with subprocess.Popen(self.command, env=clean_env()) as process:
            try:
                yield eventually(lambda: self.noted("url"), "the MCP server")[0]
            finally:
                process.kill()


class Shopper:
    """An agent that makes these calls, turn by turn, and then answers."""

    def __init__(self, client: Client, mock: Mock, tool: Json, *turns: Sequence[ToolCall]) -> None:
        def reply(call: Call) -> Answer:
            left = turns[turn_of(call) :]
            return calling(*left[0]) if left else openai("Done.")

        self.client, self.ref = client, unique("shopper")
        self.model: Route = mock.model(reply, contains=self.ref)
        self.pause: Route = mock.http(f"/{self.ref}", Answer("paused")).hold()
        tools = [tool, {"name": "pause", "http": self.pause.url}]
        agent = {"id": "work", "type": "agent", "goal": self.ref, "tools": tools}
        put_flow(client, self.ref, {"model": "openai/gpt-4o-mini", "steps": [agent]})
        self.run = client.start(self.ref)

    def results(self) -> list[str]:
        """Waits for the run to complete, and gives what the model was told."""
        self.client.ended(self.run)
        return results_in(self.model.calls[-1])
