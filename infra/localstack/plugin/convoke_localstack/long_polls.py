# mypy: disable-error-code="import-not-found, import-untyped"
"""Has a mapping keep a long poll open, as Lambda does.

LocalStack asks for what is there, and then sleeps, which delays each step of a queue chain.
"""

from collections.abc import Callable
from typing import Any

from localstack.services.lambda_.event_source_mapping import esm_worker
from localstack.services.lambda_.event_source_mapping.pollers.sqs_poller import SqsPoller
from localstack.utils.backoff import ExponentialBackoff
from localstack.utils.patch import Patch, patch

WAIT_SECONDS = 1


def apply() -> None:
    Patch(esm_worker, "ExponentialBackoff", _backoff).apply()
    patch(SqsPoller.__init__)(_init_with_long_polls)
    patch(esm_worker.EsmWorker.stop)(_stop_after_the_poll)


def _backoff(initial_interval: float, max_interval: float) -> ExponentialBackoff:
    """Its first wait would be about a second, whatever the configured maximum."""
    first = min(initial_interval, max_interval / 4)
    return ExponentialBackoff(initial_interval=first, max_interval=max_interval)


def _init_with_long_polls(
    init: Callable[..., None], poller: SqsPoller, *args: Any, **kwargs: Any
) -> None:
    init(poller, *args, **kwargs)
    receive = poller.source_client.receive_message

    def receive_or_wait(**asked: Any) -> Any:
        return receive(**asked | {"WaitTimeSeconds": max(asked["WaitTimeSeconds"], WAIT_SECONDS)})

    poller.source_client.receive_message = receive_or_wait


def _stop_after_the_poll(stop: Callable[[Any], None], worker: Any) -> None:
    """A mapping that is shown as disabled must take no more messages."""
    stop(worker)
    if worker._poller_thread:
        worker._poller_thread.join(5 * WAIT_SECONDS)
