"""Stand-ins for the hosted models, on the mock. They think, sign, run out of room and bill."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from support.mock import Answer, Mock, as_text, refused
from support.providers.cache import Cache
from support.providers.endpoints import write
from support.providers.hosts import HOSTS
from support.providers.prompt import BYTES_PER_TOKEN, Bill, Prompt, Refusal, Said, Use
from support.providers.signatures import check_signatures


@dataclass(frozen=True)
class Turn:
    """What a model means to say. It thinks only if the request lets it."""

    text: str = ""
    uses: tuple[Use, ...] = ()
    thinking_tokens: int = 40
    declines: bool = False


# A Refusal is the provider's own trouble, and fails no test.
Move: TypeAlias = str | Use | Turn | Refusal | Answer
Model: TypeAlias = Callable[[Prompt], Move]

BUSY = Refusal("The model is overloaded.", 503)


def in_turn(*moves: Move) -> Model:
    """Makes these moves, one for each request, and repeats the last."""
    left = list(moves)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def following(script: Path, failing: str | None = None) -> Model:
    """Plays an offline script. The model `failing` is down in every second turn."""
    replies = json.loads(script.read_text())["replies"]

    def model(prompt: Prompt) -> Move:
        if prompt.name == failing and prompt.turn % 2:
            return BUSY
        text, last = prompt.text, prompt.messages[-1].text
        entry = next(
            it for it in replies if it.get("when", "") in text and it.get("last", "") in last
        )
        uses = tuple(Use(it["name"], it["arguments"]) for it in entry.get("tools", ()))
        return Turn(as_text(entry.get("reply", "")), uses)

    return model


def standins_env(mock: Mock) -> dict[str, str]:
    """The variables that point every provider at the mock."""
    urls = {it.base_variable: f"{mock.url}/{it.name}{it.base}" for it in HOSTS.values()}
    keys = {it.key_variable: it.key for it in HOSTS.values() if it.key_variable}
    return urls | keys | {"AWS_REGION": "us-east-1"}


class StandIns:
    """`model` plays every model of every provider, until the mock is reset."""

    def __init__(self, mock: Mock, model: Model) -> None:
        self.prompts: deque[Prompt] = deque(maxlen=64)  # The latest that were answered.
        self.bills: list[Bill] = []
        self._model, self._cache = model, Cache()
        mock.stand_in = self._answer

    def _answer(self, prompt: Prompt) -> Answer:
        check_signatures(prompt)
        match move := self._model(prompt):
            case Answer():
                return move
            case Refusal():
                return refused(HOSTS[prompt.provider], move)
            case str():
                move = Turn(move)
            case Use():
                move = Turn(uses=(move,))
        said = within_limit(prompt, move, self._cache.bill(prompt))
        self.prompts.append(prompt)
        self.bills.append(said.bill)
        return Answer(write(prompt, said))


def within_limit(prompt: Prompt, turn: Turn, bill: Bill) -> Said:
    """Thinking comes first, and counts against the output limit except at xAI."""
    size = len(turn.text) + sum(len(json.dumps([it.name, it.arguments])) for it in turn.uses)
    answer, thinking = 1 + size // BYTES_PER_TOKEN, turn.thinking_tokens if prompt.thinks else 0
    room = prompt.limit or answer + thinking
    if prompt.provider != "grok":
        thinking = min(thinking, room)
        room -= thinking
    bill = replace(bill, answer=min(answer, room), thinking=thinking)
    if answer > room:
        return Said(turn.text[: room * BYTES_PER_TOKEN], (), bill, "cut")
    return Said(turn.text, turn.uses, bill, "refused" if turn.declines else "done")
