"""`convoke serve`: starting, refusing to start, and stopping."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import EXAMPLES, Answer, Client, attempts
from support.definitions import define, step
from support.waiting import PATIENCE, eventually

EXAMPLE = EXAMPLES / "proposal-review"


def listening(command, key=None):
    return Client(command.says(r"listening at (\S+)\n")[1], key)


@pytest.mark.parametrize("key", [None, "a-key-of-the-tests"])
def test_it_registers_its_paths_prints_the_agents_and_delegates_to_itself(cli, key):
    env = {"CONVOKE_API_KEY": key or ""}
    command = cli("serve", EXAMPLE, "--offline", "--port", "0", env=env)
    client = listening(command, key)
    run = client.ended(client.start("proposal_review", {"proposal": "Buy a llama."}))
    assert run["output"]["budget"]["level"] == "minor"
    assert command.out.splitlines()[1:] == [
        f"A2A agent: {client.url}/a2a/budget_reviewer",
        f"A2A agent: {client.url}/a2a/security_reviewer",
    ]
    assert Client(client.url).request("GET", "/api/metadata/workflow").status == (
        401 if key else 200
    )
    assert "a-key-of-the-tests" not in command.out + command.err
    assert (cli.home / ".convoke").is_dir()


def test_the_public_url_is_in_the_printed_links_and_the_cards(cli, mock):
    command = cli("serve", EXAMPLE, "--port", "0", "--public-url", f"{mock.url}/prod/")
    card = listening(command).request("GET", "/a2a/budget_reviewer/.well-known/agent-card.json")
    assert card.json()["url"] == f"{mock.url}/prod/a2a/budget_reviewer"
    command.says(f"A2A agent: {mock.url}/prod/a2a/budget_reviewer\n")


def test_one_bad_definition_keeps_the_good_ones_out_too(cli):
    cli.write("flows/a.json", {"name": "good", "tasks": [step("NOOP", "rest")]})
    cli.write("flows/b.json", {"name": "bad", "tasks": [step("NOPE", "rest")]})
    assert "flows/b.json:7:15: " in cli("serve", "flows", "--port", "0").exits(2).err
    assert listening(cli("serve", "--port", "0")).api("GET", "/metadata/workflow") == []


def test_an_edited_file_replaces_its_definition_at_the_next_start(cli):
    for word in ("first", "second"):
        written = {"name": "a", "tasks": [step("NOOP", "rest")], "outputParameters": {"is": word}}
        command = cli("serve", cli.write("a.json", written), "--port", "0")
        client = listening(command)
        assert client.ended(client.start("a"))["output"] == {"is": word}
        command.process.terminate()
        command.exits(0)


@pytest.mark.parametrize("key", [{}, {"CONVOKE_API_KEY": " "}])
def test_a_bind_beyond_loopback_needs_a_key(cli, key):
    done = cli("serve", "--bind", "0.0.0.0", "--port", "0", env=key).exits(2)
    assert "set CONVOKE_API_KEY" in done.err
    assert not list(cli.home.iterdir())


def test_a_busy_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        err = cli("serve", "--port", str(port)).exits(2).err
    assert f"127.0.0.1:{port}: the port is in use" in err


def test_a_data_directory_that_is_in_use_is_named(cli, server):
    run = server.client.start(define(server.client, step("HUMAN", "ask")))
    err = cli("serve", "--port", "0", "--data-dir", server.data_dir).exits(2).err
    assert f"another Convoke process is using {server.data_dir}" in err
    server.client.api("POST", f"/tasks/{run}/ask/COMPLETED", {})
    server.client.ended(run)


@pytest.mark.parametrize(
    ("args", "env", "said"),
    [
        (["--public-url", "agents.example.com"], {}, "give an http or https URL"),
        (["--bind", "127.0.0.1:80"], {}, "give an IP address with no port"),
        (["--offline"], {}, "<PATH>"),
        ([], {"CONVOKE_MAX_DEPTH": "deep"}, "CONVOKE_MAX_DEPTH"),
    ],
)
def test_a_bad_setting_is_refused(cli, args, env, said):
    assert said in cli("serve", "--port", "0", *args, env=env).exits(2).err


def held_calls(server, mock):
    """Starts two steps in a row, and gives the run, its workflow's name and each step's route."""
    routes = [mock.http(path, Answer({"ok": True})) for path in ("/first", "/second")]
    inputs = [{"uri": it.url, "method": "POST", "readTimeOut": 0} for it in routes]
    name = define(server.client, step("HTTP", "first", inputs[0]), step("HTTP", "then", inputs[1]))
    routes[0].hold()
    run = server.client.start(name)
    routes[0].called()
    return run, name, routes


def begin_drain(server, how=signal.SIGTERM):
    assert server.client.request("GET", "/ready").status == 200
    server.process.send_signal(how)
    eventually(lambda: server.client.request("GET", "/ready").status == 503, "the drain to begin")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_calls_end_begins_none_and_answers_those_who_wait(server, mock, how):
    run, name, (first, second) = held_calls(server, mock)
    path = f"/api/workflow/execute/{name}/1?waitForSeconds=200"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.client.request, "POST", path, {})
        first.called(2)
        begin_drain(server, how)
        assert server.client.request("GET", "/health").status == 200
        first.release()
        assert server.process.wait(PATIENCE) == 0
        answer = waiting.result().json()
    assert (answer["status"], second.calls) == ("RUNNING", [])
    server.restart()
    ended = [server.client.ended(it)["status"] for it in (run, answer["workflowId"])]
    assert (ended, len(first.calls), len(second.calls)) == (["COMPLETED"] * 2, 2, 2)


@pytest.mark.parametrize("args", [(), ("--drain", "1s")])
def test_a_second_signal_or_the_limit_cuts_a_call_off_and_says_so(server, mock, args):
    server.args = args
    server.restart()
    run, _, (first, _) = held_calls(server, mock)
    if not args:
        begin_drain(server)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0
    assert "1 call did not end" in server.log.read_text()
    first.release()
    server.restart()
    assert (len(attempts(server.client.ended(run), "first")), len(first.calls)) == (1, 2)


def test_stops_under_load_repeat_no_call(server, mock):
    def slowly(_):
        time.sleep(0.05)
        return Answer()

    route = mock.http("/act", slowly)
    act = {"uri": route.url, "method": "POST", "readTimeOut": 0}
    name = define(server.client, *(step("HTTP", f"act{n}", act) for n in range(4)))
    runs = []
    for _ in range(int(os.environ.get("CONVOKE_TEST_KILLS", "10"))):
        runs += [server.client.start(name) for _ in range(10)]
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        server.restart()
    assert {server.client.ended(run)["status"] for run in runs} == {"COMPLETED"}
    keys = [call.headers["idempotency-key"] for call in route.calls]
    assert len(keys) == len(set(keys)) == 4 * len(runs)


def test_agents_are_served_and_delegated_to_under_the_chosen_base_path(cli):
    env = {"CONVOKE_A2A_PATH": "/team/agents/", "CONVOKE_API_KEY": "a-key"}
    command = cli("serve", EXAMPLE, "--offline", "--port", "0", env=env)
    client = listening(command, "a-key")
    url = f"{client.url}/team/agents/security_reviewer"
    client.ended(client.start("proposal_review", {"proposal": "Buy a llama.", "securityUrl": url}))
    card = client.request("GET", "/a2a/security_reviewer/.well-known/agent-card.json").json()
    assert card["url"] == url
    assert f"A2A agent: {url}" in command.out


def test_a2a_can_be_turned_off(serve):
    client = serve(str(EXAMPLE), env={"CONVOKE_A2A": "off"}).client
    card = client.request("GET", "/a2a/security_reviewer/.well-known/agent-card.json")
    assert (card.status, client.request("GET", "/a2a").json()) == (404, [])
    assert "CONVOKE_A2A is off" in card.text


def test_conductors_names_for_secrets_and_variables_are_read_after_convokes_own(serve):
    env = {"CONDUCTOR_SECRET_A": "a", "CONDUCTOR_ENV_B": "b", "CONDUCTOR_ENV_C": "theirs"}
    client = serve(env=env | {"CONVOKE_ENV_C": "c"}).client
    text = "${workflow.secrets.A}${workflow.env.B}${workflow.env.C}"
    client.start(define(client, step("SIMPLE", "spell", {"text": text})))
    assert client.take("spell")["inputData"] == {"text": "abc"}


def test_only_its_owner_can_read_the_data_in_a_directory_that_is_open_to_all(server):
    server.kill()
    for file in server.data_dir.iterdir():
        file.unlink()
    server.data_dir.chmod(0o755)
    server.restart()
    modes = {file.name: file.stat().st_mode & 0o777 for file in server.data_dir.glob("convoke.db*")}
    assert modes == {f"convoke.db{end}": 0o600 for end in ("", "-wal", "-shm")}
