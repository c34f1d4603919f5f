"""Traces, metrics and logs of a local server."""

import json

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from support import EXAMPLES, Answer, Client, agent_task, eventually
from support.agents import Tree
from support.definitions import define, post, step
from support.review import PROPOSAL, Review
from support.server import free_port

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
CALLER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_a_trace_joins_its_callers_and_goes_on_to_other_peoples_agents(serve, mock, receiver):
    client = serve(env={ENDPOINT: receiver.url}).client
    agent = mock.agent("/theirs", agent_task("completed", {}))
    name = define(client, step("AGENT", "ask", {"agentUrl": agent.url, "text": "Hi"}))
    run_id = client.request("POST", "/api/workflow", {"name": name}, {"traceparent": CALLER}).text

    spans = {span.name: span for span in receiver.trace_of(run_id, 2)}

    run, ask = spans[f"invoke_workflow {name}"], spans["invoke_agent ask"]
    assert f"00-{run.trace}-{run.parent}-01" == CALLER and ask.parent == run.id
    assert agent.called().headers["traceparent"] == f"00-{ask.trace}-{ask.id}-01"


def test_a_caller_that_does_not_sample_gets_no_spans_and_a_bad_header_a_new_trace(serve, receiver):
    client = serve(env={ENDPOINT: receiver.url}).client
    name = define(client, step("NOOP", "a"))
    unsampled, garbled = (
        client.request("POST", "/api/workflow", {"name": name}, {"traceparent": header}).text
        for header in (CALLER[:-1] + "0", "00-zz")
    )
    assert [span.parent for span in receiver.trace_of(garbled, 2)].count("") == 1
    assert all(span.attributes["convoke.run.id"] != unsampled for span in receiver.spans())


@pytest.mark.parametrize("asked", [False, True])
def test_prompts_are_in_the_spans_of_a_tree_only_if_asked_for(serve, mock, receiver, asked):
    content = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": str(asked)}
    tree = Tree(serve(env={ENDPOINT: receiver.url, **content}).client, mock)

    # Each level has a run, an agent, two turns, a tool call and a return.
    spans = receiver.trace_of(tree.start(), 18)

    by_id = {span.id: span for span in spans}
    act = next(span for span in spans if span.name == "execute_tool act")
    above = [act := by_id[act.parent] for _ in range(3)]
    assert [span.name for span in above] == [
        "invoke_agent work",
        f"invoke_workflow {tree.refs['leaf']}",
        "execute_tool spawn_subagent",
    ]
    for private in ("You are", "Go on.", "amount", "acted"):
        assert (private in repr(spans)) == asked
    if asked:
        sent = [json.loads(span.attributes.get("gen_ai.input.messages", "[]")) for span in spans]
        kinds = {part["type"] for each in sent for message in each for part in message["parts"]}
        assert kinds == {"text", "tool_call", "tool_call_response"}


def test_a_failure_and_its_retry_after_a_crash_are_in_one_trace(serve, mock, receiver):
    server = serve(env={ENDPOINT: receiver.url})
    flaky = mock.http("/flaky", Answer({"said": "private"}, 400), Answer({}))
    run_id = server.client.start(define(server.client, post("call", flaky.url) | {"retryCount": 0}))
    failed = receiver.trace_of(run_id, 2)
    assert all(span.status["code"] == "STATUS_CODE_ERROR" for span in failed)
    assert "private" not in repr(failed)

    server.restart()
    server.client.api("POST", f"/workflow/{run_id}/retry")

    spans = receiver.trace_of(run_id, 4)
    assert len({span.id for span in spans}) == 4 and len({span.trace for span in spans}) == 1
    assert [span.status for span in spans].count(None) == 2


def test_a_single_run_sends_its_spans_and_headers_before_it_exits(cli, mock, receiver):
    example = ("run", EXAMPLES / "proposal-review", "--offline")
    said = cli(*example, env={ENDPOINT: receiver.url, "OTEL_SERVICE_NAME": "panel"}).exits(0)
    run_id = said.says(r"proposal_review run (\S+)")[1]
    assert any(span.attributes["convoke.run.id"] == run_id for span in receiver.spans())
    assert '"panel"' in json.dumps(receiver.exports())

    vendor = mock.http("/v1/traces", Answer({}))
    cli(*example, env={ENDPOINT: mock.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b"}).exits(0)
    assert vendor.calls[0].headers["x-key"] == "a b"


def test_a_receiver_that_is_down_fails_no_run_and_a_bad_address_is_refused(cli):
    example = ("run", EXAMPLES / "proposal-review", "--offline")
    down = cli(*example, env={ENDPOINT: f"http://127.0.0.1:{free_port()}"}).exits(0)
    assert "spans wait for the receiver" in down.err
    assert f"{ENDPOINT} must be a URL" in cli(*example, env={ENDPOINT: "host:4318"}).exits(2).err


def samples(client):
    families = text_string_to_metric_families(client.request("GET", "/metrics").text)
    every = [sample for family in families for sample in family.samples]
    return {(each.name, *each.labels.values()): each.value for each in every}


def test_metrics_count_a_namespaces_own_runs_tokens_and_cost(serve, mock):
    client = serve(env={"CONVOKE_API_KEY": "the-key"}).client
    run_id = client.ended(Review(client, mock).start())["workflowId"]
    odd = define(client, step("NOOP", "a"), name='say "hi" \\')
    client.start(odd)

    found = samples(client)

    assert found["convoke_runs_ended_total", "proposal_review", "COMPLETED"] == 1
    assert found["convoke_run_duration_seconds_count", "budget_reviewer"] == 1
    assert found["convoke_tasks_ended_total", "AGENT", "COMPLETED"] == 2
    assert found["convoke_runs_started_total", odd] == 1
    usage = client.api("GET", f"/workflow/{run_id}/usage")["tree"]
    for name, total in [("convoke_tokens_total", "tokens"), ("convoke_cost_usd_total", "usd")]:
        counted = sum(value for key, value in found.items() if key[0] == name)
        assert counted == pytest.approx(usage[total]) and counted > 0
    key = client.api(
        "POST", "/keys", {"actor": "scraper", "scopes": ["read"], "namespace": "other"}
    )
    limit = ("convoke_calls_limit",)
    expected = {("convoke_calls_in_flight",): 0, limit: found[limit]}
    assert samples(Client(client.url, key["secret"])) == expected


def test_json_logs_name_each_run_and_hold_none_of_its_data(serve, mock):
    server = serve(env={"CONVOKE_LOG": "json"})
    run_id = Review(server.client, mock).start()

    def about_it():
        lines = [line for line in server.log.read_text().splitlines() if line.startswith("{")]
        found = [line for line in map(json.loads, lines) if line.get("run") == run_id]
        return found[1:] and found

    logged = [(line["message"], line.get("status")) for line in eventually(about_it, "two lines")]
    assert logged == [("run started", None), ("run ended", "COMPLETED")]
    assert PROPOSAL not in server.log.read_text()
