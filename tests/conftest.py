"""Fixtures for every suite."""

from collections.abc import Callable, Iterator, Mapping

import pytest

from support import Mock, Server


@pytest.fixture(scope="session")
def shared_mock() -> Iterator[Mock]:
    with Mock() as mock:
        yield mock


@pytest.fixture
def mock(shared_mock: Mock) -> Iterator[Mock]:
    """The mock with no routes. Its address stays the same, so a server can outlive a test."""
    yield shared_mock
    shared_mock.reset()


@pytest.fixture
def serve(mock: Mock, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Server]]:
    """`serve(*args, env=...)` starts a server of the test's own, with its models on the mock.

    A variable set to None is left out.
    """
    servers: list[Server] = []

    def start(*args: str, env: Mapping[str, str | None] | None = None) -> Server:
        chosen = {**mock.model_env, **(env or {})}
        present = {name: value for name, value in chosen.items() if value is not None}
        servers.append(Server(tmp_path_factory.mktemp("server"), present, args))
        servers[-1].restart()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        print(server.log.read_text())  # Shown only when the test fails.


@pytest.fixture
def server(serve: Callable[..., Server]) -> Server:
    """A server with no key and an empty data directory."""
    return serve()
