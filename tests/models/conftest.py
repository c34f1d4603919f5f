"""One server whose providers are all stand-ins."""

import pytest

from support import Server
from support.standins import standins_env


@pytest.fixture(scope="session")
def client(shared_mock, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("models"), standins_env(shared_mock))
    try:
        server.restart()
        yield server.client
    finally:
        server.kill()
