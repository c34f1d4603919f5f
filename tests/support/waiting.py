"""Waiting for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can allow for a very busy machine.
PATIENCE = 90.0
# For a test that must act before a timer fires: if it was too late, it tries the next of these.
LONGER_AND_LONGER = (2, 8, 32)


def eventually(
    read: Callable[[], T | None], what: str, seconds: float = PATIENCE, longest_pause: float = 0.5
) -> T:
    """Returns the first true value that `read` gives."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while not (value := read()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
    return value
