"""Fixtures for every suite."""

from collections.abc import Callable, Iterator, Mapping

import pytest

from support import Client, Mock, Server
from support.otlp import Receiver, receiving
from support.recorder import Recorder
from support.stack import ACCOUNT, Stack

# Both back ends have these secrets, and neither has a key for the provider `anthropic`.
SECRETS = {
    "OPENAI_API_KEY": "mock-openai-key",
    "GEMINI_API_KEY": "mock-gemini-key",
    "CLAUDE_KEY": "mock-anthropic-key",
    "CONVERSE_KEY": "mock-bedrock-key",
    "CONVOKE_SECRET_TOKEN": "correct-horse-battery",
    "CONVOKE_SECRET_AGENT_PATH": "partner/unlisted",
    "PARTNER_TOKEN": "the-partners-token",
    "CONVOKE_WEBHOOK_ORDERS": "whsec_dGhlLW9yZGVycy1zaWduaW5nLWtleQ==",
    "CONVOKE_WEBHOOK_GIT_PUSHES": "the-repositorys-secret",
    "CONVOKE_WEBHOOK_PAYMENTS": "whsec_the_payments_secret",
    "CONVOKE_NOTIFY_AUDIT": "whsec_dGhlLW5vdGljZXMtc2lnbmluZy1rZXk=",
}
CALLER_ROLE = "arn:aws:iam::000000000000:role/caller"


def config(mock: Mock) -> str:
    """The convoke.toml of both back ends."""
    return f"""
        cost.labels = ["customer"]
        namespaces.capped.daily_model_calls = 10

        [connections.partner]
        url = "{mock.url}/partner"
        auth = {{ type = "bearer", secret = "PARTNER_TOKEN" }}
        price_usd = 0.25

        [connections.alpha]
        url = "{mock.url}/shared"
        price_usd = 0.01
        namespaces = ["alpha"]

        [connections.beta]
        url = "{mock.url}/shared"
        price_usd = 5
        namespaces = ["beta"]

        [providers]
        gemini.url = "{mock.url}/gemini/v1beta/openai"
        claude = {{ wire = "anthropic", url = "{mock.url}/anthropic", secret = "CLAUDE_KEY" }}
        converse = {{ wire = "converse", url = "{mock.url}/bedrock", secret = "CONVERSE_KEY" }}

        [webhooks]
        orders = {{ workflow = "triggered", match.type = ["order.placed", "order.paid"] }}
        git-pushes = {{ workflow = "triggered", signature = "github" }}
        payments = {{ workflow = "triggered", signature = "stripe" }}
        unfinished = {{ workflow = "triggered" }}

        [notify.audit]
        url = "{mock.url}/ended"
        signed = true
        workflows = ["announced"]
        statuses = ["COMPLETED", "TERMINATED"]
    """


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--backend",
        choices=("embedded", "localstack"),
        default="embedded",
        help="what the `convoke` fixture talks to",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "first: runs before the tests that have no such mark")
    config.addinivalue_line("markers", "last: runs after the tests that have no such mark")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    def place(item: pytest.Item) -> int:
        return bool(item.get_closest_marker("last")) - bool(item.get_closest_marker("first"))

    items.sort(key=place)


@pytest.fixture(scope="session")
def shared_mock() -> Iterator[Mock]:
    with Mock() as mock:
        yield mock


@pytest.fixture
def mock(shared_mock: Mock) -> Iterator[Mock]:
    """The mock with no routes. Its address stays the same, so a server can outlive a test.

    The test fails if a model's provider would have refused a request.
    """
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


@pytest.fixture(scope="session")
def secrets() -> Mapping[str, str]:
    return SECRETS


@pytest.fixture(scope="session")
def receiver() -> Iterator[Receiver]:
    """Gets the traces of both shared deployments."""
    with receiving() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def keyed_server(
    shared_mock: Mock, receiver: Receiver, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Server]:
    env = shared_mock.model_env | SECRETS | {"CONVOKE_API_KEY": "the-tests-own-key"}
    env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "CONVOKE_LOG": "json"}
    del env["ANTHROPIC_API_KEY"]
    home = tmp_path_factory.mktemp("keyed")
    (home / "convoke.toml").write_text(config(shared_mock))
    server = Server(home, env | {"CONVOKE_CONFIG": "convoke.toml"})
    try:
        server.restart()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
def recorder() -> Iterator[Recorder]:
    with Recorder() as recorder:
        yield recorder


@pytest.fixture(scope="session")
def stack(shared_mock: Mock, recorder: Recorder, receiver: Receiver) -> Iterator[Stack]:
    """The template, deployed on the LocalStack at $AWS_ENDPOINT_URL."""
    parameters = {
        "OpenAiBaseUrl": f"{shared_mock.url}/v1",
        "AnthropicBaseUrl": shared_mock.url,
        "OtlpEndpoint": receiver.url,
        "RetentionDays": "3650",
        "EventQueueArns": f"arn:aws:sqs:{ACCOUNT}:orders_*",
        "FunctionArns": f"arn:aws:lambda:{ACCOUNT}:function:shop_*",
        "ConnectionRoleArns": CALLER_ROLE,
        "EventSources": "shop.orders,shop.stock",
        "NotifyBusArns": f"arn:aws:events:{ACCOUNT}:event-bus/default",
    }
    auth = f'type = "sigv4", service = "lambda", region = "us-east-1", role = "{CALLER_ROLE}"'
    only_here = f"""
        [connections.signed]
        url = "{shared_mock.url}/signed"
        auth = {{ {auth} }}

        [events]
        placed = {{ workflow = "triggered", match.source = "shop.orders" }}
        keyed = {{ workflow = "triggered", match.kind = "keyed", id = "order.number" }}
        plain = {{ workflow = "triggered", match.kind = "plain" }}
        early = {{ workflow = "not_yet_registered", match.kind = "early" }}

        [notify.bus]
        event_bus = "default"
        workflows = ["broadcast"]
    """
    stack = Stack.create(
        parameters, {"AWS_ENDPOINT_URL": recorder.url}, config(shared_mock) + only_here
    )
    for name, value in SECRETS.items():
        stack.add_secret(name, value)
    yield stack
    stack.delete()


@pytest.fixture(scope="session")
def convoke(request: pytest.FixtureRequest) -> Client:
    """A deployment that needs a key, on the back end that --backend names. Tests share it."""
    is_local = request.config.getoption("backend") == "embedded"
    deployment: Server | Stack = request.getfixturevalue("keyed_server" if is_local else "stack")
    return deployment.client
