"""The page of spending."""

from playwright.sync_api import expect

from console.browsing import holder
from support import eventually, openai
from support.agents import put_flow
from support.definitions import unique


def test_spending_is_shown_by_workflow_model_and_label_against_the_cap(person, convoke, mock):
    mock.model(openai("Fine."))
    team, name, customer = (
        holder(convoke, "admin", namespace="capped"),
        unique("ask"),
        unique("acme"),
    )
    steps = [{"id": "ask", "type": "llm_call", "prompt": "Go."}]
    put_flow(team, name, {"model": "openai/gpt-4o-mini", "steps": steps})
    for context in ({"customer": customer}, {"customer": customer}, {}):
        team.ended(team.start(name, context=context))
    eventually(lambda: team.api("GET", "/cost")["total"]["model_calls"] == 3, "the totals")
    reader = person(team)
    reader.go("/")

    reader.follow("Spending")

    reader.sees("3 of a cap of 10", "#today")
    reader.page.locator("[name=unit]").select_option("Model calls")
    for by, rows in (
        ("Workflow", [f"{name}336"]),
        ("Model", ["openai/gpt-4o-mini336"]),
        ("customer", [f"{customer}224", "none112"]),
    ):
        reader.page.locator("[name=by]").select_option(by)
        reader.press("Show")
        expect(reader.page.locator("#groups tbody tr")).to_contain_text(rows)
    bars = reader.page.locator("#chart rect")
    assert [bar.get_attribute("height") for bar in bars.all()] == ["20.00", "10.00"]
    reader.sees("Daily cap: 10", "#chart")
    reader.sees("30% of the cap", "#days")
    assert reader.go("/spending?by=context.unknown") == 400
