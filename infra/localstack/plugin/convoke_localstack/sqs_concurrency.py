# mypy: disable-error-code="import-not-found, import-untyped"
"""Lets an SQS event source mapping run several batches at once. LocalStack runs one at a time."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from localstack.services.lambda_.event_source_mapping.esm_worker import EsmWorker
from localstack.services.lambda_.event_source_mapping.pollers.sqs_poller import SqsPoller
from localstack.utils.patch import patch

LOG = logging.getLogger(__name__)

# What AWS starts a mapping with. ScalingConfig.MaximumConcurrency replaces it.
DEFAULT_CONCURRENCY = 5


def apply() -> None:
    patch(EsmWorker.__init__)(_init_with_slots)
    patch(SqsPoller.poll_events)(_poll_when_a_slot_is_free)
    patch(SqsPoller.handle_messages)(_handle_in_background)


def _init_with_slots(
    init: Callable[..., None], worker: EsmWorker, *args: Any, **kwargs: Any
) -> None:
    init(worker, *args, **kwargs)
    if isinstance(worker.poller, SqsPoller):
        scaling = worker.esm_config.get("ScalingConfig") or {}
        limit = int(scaling.get("MaximumConcurrency") or DEFAULT_CONCURRENCY)
        worker.poller.batch_slots = threading.Semaphore(limit)


def _poll_when_a_slot_is_free(poll: Callable[[SqsPoller], None], poller: SqsPoller) -> None:
    # Receiving starts the visibility timeout, so wait first. Only this thread takes slots.
    with poller.batch_slots:
        pass
    poll(poller)


def _handle_in_background(
    handle: Callable[..., None], poller: SqsPoller, messages: list[dict[str, Any]]
) -> None:
    # FIFO order holds: the queue withholds a group while one of its messages is in flight.
    def run() -> None:
        try:
            handle(poller, messages)
        except Exception:
            LOG.exception("A batch from %s failed", poller.source_arn)
        finally:
            poller.batch_slots.release()

    poller.batch_slots.acquire()
    threading.Thread(target=run, name="sqs-batch", daemon=True).start()
