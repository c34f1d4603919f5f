# mypy: disable-error-code="import-not-found, import-untyped"
"""Binds the gateway to 127.0.0.1. LocalStack ignores the IPv4 host in GATEWAY_LISTEN."""

from collections.abc import Callable
from typing import Any

from localstack.utils.patch import patch
from twisted.internet.endpoints import TCP4ServerEndpoint


def apply() -> None:
    patch(TCP4ServerEndpoint.__init__)(_init_on_loopback)


def _init_on_loopback(
    init: Callable[..., None],
    endpoint: TCP4ServerEndpoint,
    reactor: Any,
    port: int,
    backlog: int = 512,
    interface: str = "",
) -> None:
    init(endpoint, reactor, port, backlog, interface or "127.0.0.1")
