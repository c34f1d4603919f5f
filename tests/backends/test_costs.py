"""Totals of cost by label, and searches by label."""

import pytest

from support import eventually, openai
from support.agents import put_flow
from support.commands import as_json, command
from support.definitions import unique

MODELS = "openai/gpt-4o-mini", "openai/gpt-4o"


def define_tree(client):
    """The parent asks one model, and its child another."""
    small, large = ({"id": "ask", "type": "llm_call", "prompt": "Hi", "model": it} for it in MODELS)
    put_flow(client, child := unique("child"), {"steps": [large]})
    sub = {"id": "sub", "type": "subflow", "flow_ref": child}
    put_flow(client, parent := unique("parent"), {"steps": [small, sub]})
    return parent, child


def finish(client, name, **context):
    run = client.api("POST", "/workflow", {"name": name, "context": context})
    return client.ended(run)["workflowId"]


def test_totals_are_kept_by_label_and_outlast_their_runs(convoke, mock):
    mock.model(openai("Hi"))
    (parent, child), acme = define_tree(convoke), unique("Müller & Co")
    runs = [finish(convoke, parent, customer=acme) for _ in range(2)]
    finish(convoke, parent)
    usd = convoke.api("GET", f"/workflow/{runs[0]}/usage")["tree"]["usd"]
    convoke.api("DELETE", f"/workflow/{runs[0]}/remove")

    def calls():
        by = "workflow,model,context.customer"
        groups = as_json(convoke, "cost", "--since", "2020-01-01", "--by", by)["groups"]
        counts = {tuple(it["by"].values()): it["usage"]["model_calls"] for it in groups}
        return {key: count for key, count in counts.items() if key[0] in (parent, child)}

    pairs = zip((parent, child), MODELS, strict=True)
    expected = {(*pair, who): count for pair in pairs for who, count in ((acme, 2), (None, 1))}
    eventually(lambda: calls() == expected, "the totals")
    groups = convoke.api("GET", "/cost", by="context.customer")["groups"]
    [of_acme] = [it["usage"] for it in groups if it["by"]["context.customer"] == acme]
    assert of_acme["usd"] == pytest.approx(2 * usd)
    assert acme in command(convoke, "cost", "--by", "day,context.customer")
    assert convoke.api("GET", "/cost", until="2020-01-01")["total"]["model_calls"] == 0


@pytest.mark.parametrize(
    ("option", "value", "cure"),
    [
        ("--by", "context.team", 'add "team" to `labels`'),
        ("--by", "customer", "context.KEY"),
        ("--since", "2026-12-01T10:00", "such as 2026-12-01"),
    ],
)
def test_what_the_totals_cannot_answer_is_refused(convoke, option, value, cure):
    assert cure in command(convoke, "cost", option, value, status=2)


def test_runs_are_found_by_their_context(convoke, mock):
    mock.model(openai("Hi"))
    (parent, _), team = define_tree(convoke), unique("a b")
    wanted = finish(convoke, parent, team=team, site={"floor": 3})
    finish(convoke, parent, team=f"{team}x", site={"floor": 4})

    def listed(*filters):
        return [it["workflowId"] for it in as_json(convoke, "list", *filters)]

    eventually(lambda: len(listed("--query", f"context.team = '{team}*'")) == 4, "both trees")
    assert len(listed("--context", f"team={team}")) == 2
    assert listed("--workflow", parent, "--context", "site.floor=3") == [wanted]
    assert listed("--context", f"team={team}*") == []


def test_a_call_in_flight_is_counted_although_its_run_is_removed(convoke, mock):
    model, (_, name) = mock.model(openai("Hi")).hold(), define_tree(convoke)
    run = convoke.start(name)
    model.called()

    convoke.api("DELETE", f"/workflow/{run}/remove")

    groups = convoke.api("GET", "/cost", by="workflow")["groups"]
    [usage] = [it["usage"] for it in groups if it["by"]["workflow"] == name]
    assert usage["calls_in_doubt"] == 1 and usage["usd"] > 0
