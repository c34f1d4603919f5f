"""Large inputs and large results."""

import json
import secrets

import pytest

from support import Answer, openai
from support.agents import calling, put_flow, turn_of
from support.commands import command
from support.definitions import define, step, unique

ROWS = [{"n": n, "name": "Müller"} for n in range(12_000)]


def test_a_large_input_reads_as_a_small_one_does(convoke):
    inputs = {"id": "${workflow.input.id}", "last": "${workflow.input.rows[-1].name}"}
    inputs |= {"none": "${workflow.input.none.at_all}", "count": "${workflow.input.*.length()}"}
    name = define(convoke, step("NOOP", "nothing"), output=inputs)
    body = json.dumps({"id": 1, "rows": ROWS}, indent=1)[:-1] + ', "id": 7.50}'

    large = convoke.ended(convoke.api("POST", f"/workflow/{name}", body.encode()))
    small = convoke.ended(convoke.start(name, {"id": 7.5, "rows": ROWS[-1:]}))

    assert large["input"] == {"id": 7.5, "rows": ROWS}
    assert large["output"] | {"count": 0} == small["output"] | {"count": 0}
    assert (large["output"]["last"], large["output"]["count"][-1]) == ("Müller", len(ROWS))


@pytest.mark.parametrize(
    ("flaw", "why"),
    [("[" * 101 + "]" * 101, "100 levels"), ('"\\ud83d"', "not JSON"), ("1e999", "not JSON")],
    ids=["deep", "surrogate", "number"],
)
def test_a_large_input_is_checked_as_a_small_one_is(convoke, flaw, why):
    name = define(convoke, step("NOOP", "nothing"))
    body = json.dumps({"rows": ROWS})[:-1] + f', "odd": {flaw}}}'
    reply = convoke.request("POST", f"/api/workflow/{name}", body.encode())
    assert reply.status == 400 and why in reply.text


@pytest.mark.parametrize("as_json", [False, True], ids=["text", "JSON"])
def test_an_agent_stores_each_result_once(convoke, mock, serve, tmp_path, as_json):
    texts = [secrets.token_urlsafe(75_000) + '\n"é"' for _ in range(3)]
    bodies = [{"found": [it]} for it in texts] if as_json else texts
    tool = mock.http("/look", *map(Answer, bodies))
    model = mock.model(lambda it: calling(("look", {})) if turn_of(it) < 3 else openai("Done."))
    agent = {"id": "work", "type": "agent", "goal": "Look."}
    agent["tools"] = [{"name": "look", "http": tool.url}]
    put_flow(convoke, name := unique("looker"), {"model": "openai/gpt-4o-mini", "steps": [agent]})
    run = convoke.ended(convoke.start(name))

    command(convoke, "export", run["workflowId"], "-o", file := tmp_path / "runs")
    command(elsewhere := serve().client, "import", file)

    commits = convoke.request("GET", f"/api/workflow/{run['workflowId']}/events").text
    assert 1 < len(commits) / sum(map(len, texts)) < 1.2
    assert elsewhere.read(run["workflowId"])["output"] == run["output"]
    kept = [it["content"] for it in run["output"]["messages"] if it["role"] == "tool"]
    assert kept == [
        it["content"] for it in model.calls[-1].json()["messages"] if it["role"] == "tool"
    ]
