# mypy: disable-error-code="import-not-found, import-untyped"
"""Makes a mapping's first wait after an empty poll obey the configured maximum.

LocalStack always waits about a second the first time, which delays each step of a queue chain.
"""

from localstack.services.lambda_.event_source_mapping import esm_worker
from localstack.utils.backoff import ExponentialBackoff
from localstack.utils.patch import Patch


def apply() -> None:
    Patch(esm_worker, "ExponentialBackoff", _backoff).apply()


def _backoff(initial_interval: float, max_interval: float) -> ExponentialBackoff:
    first = min(initial_interval, max_interval / 4)
    return ExponentialBackoff(initial_interval=first, max_interval=max_interval)
