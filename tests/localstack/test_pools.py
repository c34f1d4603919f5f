"""Work goes to the function that suits it: small to wait, large for heavy work, and never
quick work behind slow.
"""

import secrets

from support import Answer, agent_task, eventually, task
from support.definitions import define, post, step

# As Stack.create sets it.
MAX_CONCURRENCY = 5
OVER_THE_SMALL_LIMIT = 9 << 20


def ask(ref, agent, text="Go"):
    return step("AGENT", ref, {"agentUrl": agent.url, "text": text})


def test_children_and_cancels_go_on_while_slow_calls_fill_both_workers(stack, mock):
    client = stack.client
    slow = mock.http("/slow", Answer()).hold()
    agent = mock.agent("/agent", agent_task("completed")).hold()
    flows = [define(client, post("call", slow.url)), define(client, ask("call", agent))]
    held = []
    for count in range(1, MAX_CONCURRENCY + 1):
        held += map(client.start, flows)
        slow.called(count)
        agent.called(count)
    child = {"name": define(client, step("HUMAN", "ask"))}

    parent = client.start(define(client, step("SUB_WORKFLOW", "child", subWorkflowParam=child)))
    below = eventually(lambda: task(client.read(parent), "child").get("subWorkflowId"), "the child")
    client.api("DELETE", f"/workflow/{parent}")

    client.ended(below, "TERMINATED")
    slow.release()
    agent.release()
    for run in held:
        client.ended(run)


def test_an_expression_too_large_for_the_gateway_and_the_worker_runs_all_the_same(stack, mock):
    program = {"queryExpression": '"a" * 200000000 | length'}
    first, second = (step("JSON_JQ_TRANSFORM", ref, program) for ref in ("first", "second"))
    agent = mock.agent("/agent", agent_task("completed"))

    run = stack.client.ended(
        stack.client.start(define(stack.client, first, ask("a", agent), second))
    )

    assert [task(run, it)["outputData"]["result"] for it in ("first", "second")] == [200000000] * 2


def test_a_call_under_a_run_too_large_for_the_small_worker_is_made_once(stack, mock):
    client, agent = stack.client, mock.agent("/agent", agent_task("completed"))
    child = {"name": define(client, ask("call", agent))}
    flow = define(client, step("SUB_WORKFLOW", "child", subWorkflowParam=child))

    client.ended(client.start(flow, {"unused": secrets.token_hex(1 << 20)}))

    assert len(agent.calls) == 1


def test_a_large_answer_is_polled_for_or_else_refused_with_the_cure(stack, mock):
    client, answer = stack.client, agent_task("completed", {"text": "a" * OVER_THE_SMALL_LIMIT})
    polled, direct = mock.agent("/a", agent_task("working"), answer), mock.agent("/b", answer)
    output = {"state": "${call.output.state}"}

    runs = [client.start(define(client, ask("call", it), output=output)) for it in (polled, direct)]

    def has_ended(run):
        return client.status(run) != "RUNNING"

    eventually(lambda: all(map(has_ended, runs)), "both runs to end")
    assert client.status(runs[0]) == "COMPLETED"
    assert "raise WorkerMemory" in client.read(runs[1])["reasonForIncompletion"]
    assert len(direct.calls) == 1
