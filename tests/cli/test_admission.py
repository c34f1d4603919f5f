"""A server takes in only what it has memory and files for."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from support import Answer, eventually
from support.definitions import define, post, step

ROWS = {"rows": [{"id": number} for number in range(10_000)]}


def test_a_large_input_gives_way_to_busy_runs_and_a_workers_result_does_not(serve, mock):
    client = serve(env={"CONVOKE_MAX_MEMORY_BYTES": str(12 << 20)}).client
    slow = mock.http("/slow", Answer()).hold()
    name = define(client, post("slow", slow.url))
    first = client.start(name, ROWS)
    slow.called()

    refusal = client.request("POST", f"/api/workflow/{name}", ROWS)
    assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
    assert "CONVOKE_MAX_MEMORY_BYTES" in refusal.text
    small = client.start(define(client, step("SIMPLE", "paint")))
    client.finish(client.take("paint"), ROWS)
    client.ended(small)

    slow.release()
    client.ended(first)
    client.ended(client.start(name, ROWS))
    assert len(slow.calls) == 2


def with_few_files(server):
    """It then has room for 104 connections, and for 88 requests."""
    server.launcher = ("sh", "-c", 'ulimit -n 300 && exec "$@"', "sh")
    server.restart()
    return server.client


def connect(stack, server, count):
    address = ("127.0.0.1", server.port)
    return [stack.enter_context(socket.create_connection(address)) for _ in range(count)]


def test_silent_clients_give_way_and_a_slow_reader_gets_its_whole_reply(server):
    client, text = with_few_files(server), "a" * 9_000_000
    run = client.start(define(client, step("HUMAN", "ask")), {"text": text})
    with ExitStack() as stack:
        reader = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port)))
        reader.request("GET", f"/api/workflow/{run}")
        reply = reader.getresponse()
        for each in connect(stack, server, 300)[::2]:
            each.sendall(b"GET /health HTTP/1.1\r\nHost: 127.0")

        client.ended(client.start(define(client, step("NOOP", "nothing"))))
        assert json.load(reply)["input"]["text"] == text


def test_clients_that_are_never_idle_leave_room_for_others(server):
    with_few_files(server)
    with ExitStack() as stack:
        connections = [HTTPConnection("127.0.0.1", server.port) for _ in range(120)]
        closed = set()
        for each in map(stack.enter_context, map(closing, connections)):
            each.request("GET", "/health")
            closed.add(each.getresponse().getheader("Connection"))
        assert closed == {None, "close"}


def test_a_crowd_that_waits_for_the_servers_own_agents_does_not_lock_them_out(server):
    client = with_few_files(server)
    agent = define(client, step("NOOP", "only"), metadata={"a2a.enabled": True})
    ask = step("AGENT", "ask", {"agentUrl": f"/a2a/{agent}", "text": "Hi"}, retryCount=0)
    name = define(client, step("WAIT", "nap", {"duration": "2s"}), ask)

    def execute(_):
        return client.request("POST", f"/api/workflow/execute/{name}/1", {}, waitForSeconds=80)

    with ThreadPoolExecutor(95) as pool:
        replies = list(pool.map(execute, range(95)))

    assert {it.json()["status"] for it in replies} - {503} == {"COMPLETED"}


def test_requests_past_the_limit_are_told_to_come_back_and_health_still_answers(server):
    client = with_few_files(server)
    name, body = define(client, step("HUMAN", "ask")), json.dumps({})
    head = f"POST /api/workflow/execute/{name}/1?waitForSeconds=200 HTTP/1.1\r\nHost: localhost"

    def status():
        return client.request("GET", "/api/workflow/search").status

    with ExitStack() as stack:
        for each in (crowd := connect(stack, server, 100)):
            each.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        # A request of ours would take a place from the crowd, and leave it free afterwards.
        eventually(lambda: len(select.select(crowd, [], [], 0)[0]) == 12, "the crowd's refusals")
        assert status() == 503
        assert client.request("POST", f"/api/workflow/{name}", {"a": "a" * 8_000_000}).status == 503
        assert client.request("GET", "/health").status == 200
    eventually(lambda: status() == 200, "room")
