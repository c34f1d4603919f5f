"""Prompt caching: a request is billed by the prefix of it that the provider has seen."""

import threading
from itertools import accumulate

from support.providers.prompt import Bill, Prompt, canonical, digest

# From a cache point, Claude looks this many blocks back for an earlier one.
LOOK_BACK = 20
MARKED = ("claude", "nova")


class Cache:
    """Nothing in it expires."""

    def __init__(self) -> None:
        self._stored: set[str] = set()
        self._lock = threading.Lock()

    def bill(self, prompt: Prompt) -> Bill:
        """For the input alone."""
        family, parts = prompt.family, list(prompt.parts())
        if family.least_cached is None:
            return Bill(prompt.tokens)
        if prompt.body.get("instructions") and not family.caches_instructions:
            del parts[len(prompt.tools)]
        apart = [prompt.name, prompt.body.get("prompt_cache_key"), prompt.thinking, prompt.effort]
        keys = list(accumulate((it.digest for it in parts), digest, initial=canonical(apart)))[1:]
        sizes = list(accumulate(it.tokens for it in parts))
        places = [at for at, size in enumerate(sizes) if size >= family.least_cached]

        if family.maker in MARKED:
            writes = [at for at in places if parts[at].is_cache_point]
            reads = [at for at in places if any(0 <= to - at <= LOOK_BACK for to in writes)]
        else:
            writes, reads = places[-1:] if family.bills_cache_writes else places, places
        with self._lock:
            read = max((sizes[at] for at in reads if keys[at] in self._stored), default=0)
            self._stored.update(keys[at] for at in writes)
        is_billed = writes and (family.maker in MARKED or family.bills_cache_writes)
        written = sizes[writes[-1]] - read if is_billed else 0
        return Bill(prompt.tokens - read - written, read, written)
