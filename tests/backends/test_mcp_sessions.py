"""Sessions with a stateful server on the official MCP SDK."""

from urllib.request import Request, urlopen

import pytest

from support import attempts, eventually
from support.carts import ADD, PAUSE, VIEW, Carts, Shopper
from support.commands import command
from support.definitions import define, step


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    carts = Carts(tmp_path_factory.mktemp("carts") / "journal")
    with carts.serving() as url:
        yield carts, url


@pytest.fixture
def carts(served):
    served[0].clear()
    return served[0]


@pytest.fixture
def url(served, carts):
    return served[1]


def call(ref, url, tool, **fields):
    name, arguments = tool
    inputs = {"mcpServer": url, "method": name, "arguments": arguments}
    return step("CALL_MCP_TOOL", ref, inputs, **fields)


def expire(carts, url):
    [session] = carts.noted("used")
    urlopen(Request(url, method="DELETE", headers={"Mcp-Session-Id": session})).close()


def test_an_agent_keeps_one_session_which_is_ended_and_shown_to_nobody(convoke, mock, carts, url):
    shopper = Shopper(convoke, mock, {"mcp": url}, [ADD, ADD], [PAUSE], [VIEW])
    shopper.pause.called()
    other = Shopper(convoke, mock, {"mcp": url}, [VIEW])
    assert other.results() == ["cart: []"]
    shopper.pause.release()
    assert shopper.results() == ["added", "added", "paused", "cart: ['tea', 'tea']"]

    sessions = carts.all_ended()
    assert len(sessions) == 2
    run = convoke.read(shopper.run)
    assert run["tasks"][1]["outputData"]["instructions"] == "Add before you view."
    events = command(convoke, "events", shopper.run, "--json")
    assert "end_mcp_session" in str(events)
    assert not any(one in str(it) for one in sessions for it in (run, events, shopper.model.calls))


def test_parallel_first_calls_and_a_call_after_a_wait_share_the_runs_session(convoke, carts, url):
    refs = [f"add{n}" for n in range(10)]
    name = define(
        convoke,
        step("FORK_JOIN", "fork", forkTasks=[[call(ref, url, ADD)] for ref in refs]),
        step("JOIN", "join", joinOn=refs),
        step("HUMAN", "wait"),
        call("view", url, VIEW),
    )
    run = convoke.start(name)
    convoke.reached(run, "wait", "IN_PROGRESS")
    convoke.api("POST", f"/tasks/{run}/wait/COMPLETED", {})
    assert convoke.ended(run)["output"]["content"][0]["text"] == f"cart: {['tea'] * 10}"
    assert carts.all_ended()


def test_the_model_is_told_of_an_expired_session_by_each_call_that_counted_on_it(
    convoke, mock, carts, url
):
    tool = {"mcp": url, "retries": 1}
    shopper = Shopper(convoke, mock, tool, [ADD], [PAUSE], [ADD, VIEW], [VIEW])
    shopper.pause.called()
    expire(carts, url)
    shopper.pause.release()
    _, _, added, viewed, viewed_again = shopper.results()
    assert "is lost. This call was not made" in added and viewed == added
    assert viewed_again == "cart: []"


def test_a_session_in_which_no_tool_was_called_is_just_replaced(convoke, mock, carts, url):
    shopper = Shopper(convoke, mock, {"mcp": url}, [PAUSE], [ADD], [VIEW])
    shopper.pause.called()
    expire(carts, url)
    shopper.pause.release()
    assert shopper.results() == ["paused", "added", "cart: ['tea']"]


def test_an_expired_session_fails_a_tasks_attempt_and_its_retry_has_a_new_one(convoke, carts, url):
    tasks = call("add", url, ADD), step("HUMAN", "wait"), call("view", url, VIEW)
    run = convoke.start(define(convoke, *tasks))
    convoke.reached(run, "wait", "IN_PROGRESS")
    expire(carts, url)
    convoke.api("POST", f"/tasks/{run}/wait/COMPLETED", {})
    lost, retried = attempts(convoke.ended(run), "view")
    assert "whatever earlier calls left in it is lost" in lost["reasonForIncompletion"]
    assert retried["outputData"]["content"][0]["text"] == "cart: []"


def test_a_timeout_cancels_the_call_and_keeps_the_session(convoke, mock, carts, url):
    tool = {"mcp": url, "timeout": "8s"}
    shopper = Shopper(convoke, mock, tool, [ADD], [("hang", {})], [PAUSE], [VIEW])
    eventually(lambda: carts.noted("cancelled"), "the server to stop")
    assert carts.noted("ended") == []
    shopper.pause.release()
    _, late, _, viewed = shopper.results()
    assert late.startswith("timed_out") and viewed == "cart: ['tea']"


def test_a_kill_cancels_the_call_and_ends_the_session(convoke, carts, url):
    run = convoke.start(define(convoke, call("hang", url, ("hang", {}))))
    eventually(lambda: carts.noted("hanging"), "the call")
    convoke.api("POST", f"/workflow/{run}/kill")
    eventually(lambda: carts.noted("cancelled"), "the server to stop")
    assert len(carts.all_ended()) == 1


def test_a_command_is_never_run_for_a_definition(convoke, request):
    listing = step("LIST_MCP_TOOLS", "list", {"mcpServer": "true"})
    run = convoke.ended(convoke.start(define(convoke, listing)), "FAILED")
    is_local = request.config.getoption("backend") == "embedded"
    assert ("add [mcp.true]" if is_local else "on AWS") in run["reasonForIncompletion"]
