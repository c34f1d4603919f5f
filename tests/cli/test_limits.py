"""Input past a limit, on a server that has only 512 MiB."""

import gzip
import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support import Answer, Client, Mock, Server, eventually, task
from support.definitions import define, post, step

MIB = 1 << 20
LAUGHS = f"a0: &a0 {'x' * 1000}\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)
)

# Each is a request, and the words that name its limit.
REQUESTS = {
    "a large body": (
        "POST /api/workflow/w",
        lambda: b'{"a": "' + b"x" * 70 * MIB + b'"}',
        "67108864 bytes",
    ),
    "a large input": (
        "POST /api/workflow/w",
        lambda: b'{"a": "' + b"x" * 64 * MIB + b'"}',
        "67108864 bytes",
    ),
    "tiny values": (
        "POST /api/workflow/w",
        lambda: b'{"a": [' + b'{"b":0},' * 8 * MIB + b"0]}",
        "1048576 values",
    ),
    "tiny values over A2A": (
        "POST /a2a/w",
        lambda: b"[" + b"[]," * 20 * MIB + b"0]",
        "1048576 values",
    ),
    "deep data": ("POST /api/workflow/w", lambda: b'{"a":' * 110 + b"0" + b"}" * 110, "100 levels"),
    "deeper JSON": ("POST /api/workflow/w", lambda: b"[" * 100_000, "127 levels"),
    "aliases": ("PUT /api/flows/f", LAUGHS.encode, "aliases expand"),
    "deep YAML": ("PUT /api/flows/f", lambda: b"steps: " + b"[" * 100_000, "limit"),
    "a large flow": ("PUT /api/flows/f", lambda: b"#" * 2 * MIB, "1048576 bytes"),
    "a long query": (
        "GET /api/workflow/search?query=" + "+AND+".join(["version=1"] * 101),
        bytes,
        "100 terms",
    ),
}

EXPRESSIONS = {
    "endless jq": ("JSON_JQ_TRANSFORM", {"queryExpression": "last(repeat(1))"}),
    "growing jq": ("JSON_JQ_TRANSFORM", {"queryExpression": '"x" | last(repeat(. + .))'}),
    "growing script": (
        "INLINE",
        {"expression": "let a = []; while (true) a.push('x'.repeat(1e7) + a.length)"},
    ),
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("capped"), {})
    # From the start, or the allocator would already have reserved more than this.
    server.launcher = ("sh", "-c", f'ulimit -d {512 * 1024} && exec "$@"', "sh")
    server.restart()
    server.client.register(
        {"name": "w", "metadata": {"a2a.enabled": True}, "tasks": [step("NOOP", "only")]}
    )
    yield server.client
    server.kill()


@pytest.fixture
def client(capped):
    """It must still serve after each test."""
    yield capped
    capped.ended(capped.start("w"))


@pytest.mark.parametrize(("line", "body", "words"), REQUESTS.values(), ids=REQUESTS.keys())
def test_a_request_is_refused_by_the_name_of_its_limit(client: Client, line, body, words):
    reply = client.request(*line.split(), body())
    assert reply.status in (400, 413) and words in reply.text, reply.text[:500]


def test_a_compressed_request_is_not_inflated(client):
    reply = client.request(
        "POST", "/api/workflow/w", gzip.compress(b" " * MIB), {"Content-Encoding": "gzip"}
    )
    assert reply.status == 415 and "compressed" in reply.text


@pytest.mark.parametrize(("kind", "inputs"), EXPRESSIONS.values(), ids=EXPRESSIONS.keys())
def test_a_runaway_expression_fails_its_run(client, kind, inputs):
    run = client.ended(client.start(define(client, step(kind, "bad", inputs))), "FAILED")
    assert "limit" in run["reasonForIncompletion"]


def test_runaway_expressions_leave_room_for_others(client):
    def jq(query):
        return define(client, step("JSON_JQ_TRANSFORM", "jq", {"queryExpression": query}))

    endless, quick = jq("last(repeat(1))"), jq("1")

    def is_overtaken():
        """The endless ones are stopped after 4 s, so a slow machine may need several goes."""
        with ThreadPoolExecutor() as pool:
            stuck = [pool.submit(client.start, endless) for _ in range(2)]
            *_, last = (client.start(quick) for _ in range(3))
            is_first = not any(start.done() for start in stuck)
        began = max(client.ended(start.result(), "FAILED")["startTime"] for start in stuck)
        return is_first and client.ended(last)["startTime"] > began

    eventually(is_overtaken, "a quick expression to pass two endless ones")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer("bomb", headers={"Content-Encoding": "gzip"}), "compressed"),
        (Answer("[" + "0," * 20 * MIB + "0]"), "1048576 values"),
    ],
    ids=["compressed", "tiny values"],
)
def test_a_reply_that_would_fill_the_memory_fails_its_task(client, mock, answer, words):
    run = client.ended(
        client.start(define(client, post("call", mock.http("/reply", answer).url, {}))), "FAILED"
    )
    assert words in task(run, "call")["reasonForIncompletion"]


def test_an_endless_reply_fails_its_task(client):
    def pour(listener):
        with listener, listener.accept()[0] as connection, suppress(ConnectionError):
            connection.recv(1)  # A reply that comes before its request is another fault.
            for piece in itertools.chain(
                [b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(b"x" * MIB)
            ):
                connection.sendall(piece)

    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(target=pour, args=(listener,), daemon=True).start()
    run = client.ended(client.start(define(client, post("call", url, {}))), "FAILED")
    assert "67108864 bytes" in run["reasonForIncompletion"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_no_task_reaches_lambdas_runtime_api_although_loopback_is_allowed(serve, mock, host):
    with Mock() as api:
        stolen, port = api.http("/next", Answer()), api.server_port
        client = serve(env={"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{port}"}).client
        moved = Answer(status=307, headers={"Location": f"http://{host}:{port}/next"})
        flow = define(client, post("call", mock.http("/moved", moved).url, method="GET"))

        run = client.ended(client.start(flow), "FAILED")

        assert "runtime API" in run["reasonForIncompletion"] and stolen.calls == []
