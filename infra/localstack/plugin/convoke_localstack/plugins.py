# mypy: disable-error-code="import-not-found, import-untyped"
"""The entry points LocalStack discovers. Imports are late because it loads this module early."""

from typing import Any

from localstack.runtime import hooks
from localstack.services.lambda_.invocation.plugins import RuntimeExecutorPlugin


class SubprocessExecutorPlugin(RuntimeExecutorPlugin):  # type: ignore[misc]
    """Selected by LAMBDA_RUNTIME_EXECUTOR=subprocess."""

    name = "subprocess"

    def load(self, *args: Any, **kwargs: Any) -> type:
        from .executor import SubprocessExecutor

        return SubprocessExecutor


@hooks.on_infra_start(priority=100)  # type: ignore[untyped-decorator]
def apply_convoke_patches() -> None:
    from . import dynamodb, long_polls, loopback, sqs_concurrency, stack_updates

    loopback.apply()
    dynamodb.apply()
    sqs_concurrency.apply()
    long_polls.apply()
    stack_updates.apply()
