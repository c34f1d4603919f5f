"""`convoke agent`, where things go wrong. tests/clients has it talk to real agents."""

import signal

from support import Answer, agent_task
from support.waiting import LONGER_AND_LONGER


def test_a_connection_and_a_header_go_with_the_message(cli, mock):
    sends = mock.agent("/risk", agent_task("working"), agent_task("completed", {"ok": True}))
    toml = f'[connections.risk]\nurl = "{sends.url}"\nauth = {{type = "bearer", secret = "RISK"}}'
    env = {"CONVOKE_CONFIG": cli.write("convoke.toml", toml), "RISK": "the-risk-token"}

    sent = cli("agent", "send", sends.url, "Go?", "-H", "X-Team: blue", env=env).exits(0)

    assert sent.json()["artifacts"][0]["parts"][0]["data"] == {"ok": True}
    [call] = sends.calls
    assert call.headers["authorization"] == "Bearer the-risk-token"
    assert call.headers["x-team"] == "blue"


def test_with_json_a_card_and_an_answer_are_one_line_each(cli, mock):
    url = mock.agent("/risk", agent_task("completed", {"ok": True})).url
    assert cli("agent", "card", url, "--json").exits(0).json_line()["name"] == "risk"
    assert cli("agent", "send", url, "Go?", "--json").exits(0).json_line()["state"] == "completed"


def test_a_failure_is_status_1_and_names_its_cause(cli, mock):
    failing = mock.agent("/failing", agent_task("failed"))
    locked = mock.http("/locked", Answer("", 401))
    for args, words in [
        (("send", failing.url, "Go?"), "failed its task task-1"),
        (("send", locked.url, "Go?"), "check --header"),
        (("card", f"{mock.url}/nobody"), "no agent card"),
    ]:
        command = cli("agent", *args).exits(1)
        assert words in command.err and command.out == ""


def test_a_card_with_only_grpc_is_shown_with_a_warning(cli, mock):
    card = {"name": "far", "url": "far.test:443", "preferredTransport": "GRPC"}
    shown = cli("agent", "card", mock.http("/far.json", Answer(card)).url).exits(0)
    assert shown.json() == card and "offers only gRPC" in shown.err


def test_bad_usage_and_a_bad_connection_are_status_2(cli, mock):
    assert "http or https URL" in cli("agent", "card", "localhost:9999").exits(2).err
    env = {"CONVOKE_CONFIG": cli.write("convoke.toml", '[connections.risk]\nurl = "risk"')}
    for args in [("agent", "card", mock.url), ("serve", "--port", "0")]:
        assert "[connections.risk]: `url` must be" in cli(*args, env=env).exits(2).err


def busy_agent(mock):
    """Gives its URL, and the route that gets its cancels."""
    agent = mock.agent("/busy", agent_task("working"))
    canceled = Answer({"jsonrpc": "2.0", "id": 1, "result": agent_task("canceled")})
    return agent.url, mock.http("/busy", canceled, contains="tasks/cancel")


def test_an_interrupt_cancels_the_agents_task(cli, mock):
    url, cancels = busy_agent(mock)
    interrupted = cli("agent", "send", url, "Go?")

    interrupted.says("task-1 is working")
    interrupted.process.send_signal(signal.SIGINT)

    interrupted.exits(130)
    assert cancels.called() and len(cancels.calls) == 1


def test_a_timeout_cancels_the_agents_task(cli, mock):
    url, cancels = busy_agent(mock)
    # There is a task to cancel only if the reply to the send came in time.
    tries = (cli("agent", "send", url, "Go?", "--timeout", str(it)) for it in LONGER_AND_LONGER)
    late = next(it for it in tries if "task-1 is working" in it.exits(1).err)

    assert "raise --timeout" in late.err
    assert cancels.called() and len(cancels.calls) == 1
