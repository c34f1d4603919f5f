"""What an approver is shown, and what they may do."""

import pytest
from playwright.sync_api import expect

from console.browsing import PHONE, holder
from support import eventually, task
from support.agents import put_flow
from support.definitions import unique


def ask(convoke, args, **terms):
    """Starts a run that waits for an approval of these arguments. Gives its flow and its id."""
    name = unique("pay")
    step = {"id": "ask", "type": "approval", "prompt": "Pay?", "args": "{{trigger.args}}", **terms}
    put_flow(convoke, name, {"steps": [step]})
    run_id = convoke.start(name, {"args": args})
    eventually(lambda: run_id in convoke.request("GET", "/inbox", workflow=name).text, "the inbox")
    return name, run_id


def button(person, name):
    return person.page.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["wide", "phone"])
def test_the_amount_is_in_sight_with_approve_however_long_the_rest_is(person, convoke, screen):
    lines = [f"item {number}" for number in range(120)]
    name, _ = ask(convoke, {"to": "Ada", "lines": lines, "payment": {"amount": 9000}})
    approver = person(holder(convoke, "approve"), **screen)
    approver.go(f"/inbox?workflow={name}")

    button(approver, "Approve").evaluate("it => it.scrollIntoView({block: 'end'})")

    expect(approver.page.locator(".briefs")).to_have_text('to"Ada"payment.amount9000')
    expect(approver.page.locator(".briefs")).to_be_in_viewport(ratio=1)
    hides = "all => all.filter(it => it.scrollHeight > it.clientHeight + 1).length"
    assert approver.page.locator("article :is(.data, .prose)").evaluate_all(hides) == 0


@pytest.mark.parametrize("length", [5_000, 250_000])
def test_approve_appears_only_with_all_of_what_it_approves(person, convoke, length):
    name, run_id = ask(convoke, {"note": "x" * length + " and the house", "amount": 5})
    approver = person(holder(convoke, "approve"))
    approver.go(f"/inbox?workflow={name}")
    expect(button(approver, "Approve")).to_have_count(0)

    approver.follow("Read all of it to approve")
    if length > 200_000:
        expect(button(approver, "Approve")).to_have_count(0)
        approver.follow("Next")

    approver.sees("and the house")
    approver.press("Approve")
    approver.sees("Approved.")
    convoke.ended(run_id)


def test_characters_that_reorder_or_hide_are_spelt_out_and_kept(person, convoke):
    args = {"amount": "\u202e005$\u202c", "to\u200b": "Ada"}
    name, run_id = ask(convoke, args, editable=["amount"])
    approver = person(holder(convoke, "approve"))
    approver.go(f"/inbox?workflow={name}")

    approver.sees(r'"amount": "\u202e005$\u202c"')
    approver.sees("invisible or that reorder text")
    assert not set("\u202e\u202c\u200b") & set(approver.page.content())
    approver.press("Approve")

    assert task(convoke.ended(run_id), "ask")["outputData"]["args"] == args


def test_a_key_that_only_approves_gets_its_own_inbox(person, convoke):
    group = unique("finance")
    _, own = ask(convoke, {"amount": 1}, approvers=[group])
    name, other = ask(convoke, {"amount": 2}, approvers=["legal"])
    approver = person(holder(convoke, "approve", groups=[group]))

    assert approver.go("/") == 200

    expect(approver.page.locator(".masthead nav a")).to_have_text(["Inbox"])
    approver.go(f"/inbox?run={own}")
    expect(button(approver, "Approve")).to_be_visible()
    approver.go(f"/inbox?workflow={name}")
    approver.sees("Nothing waits for you.")
    approver.page.locator("[name=only]").select_option("All approvals")
    approver.press("Filter")
    approver.sees(other[-8:])
    approver.sees("is not among the approvers: legal")
    expect(approver.page.locator("article").get_by_role("button")).to_have_count(0)


def test_whoever_started_a_run_is_offered_only_deny(owner, convoke):
    _, run_id = ask(convoke, {"amount": 1})
    owner.go(f"/runs/{run_id}")
    owner.sees("started this run, so cannot approve it")
    expect(owner.page.locator("article").get_by_role("button")).to_have_text(["Deny"])


def test_denying_what_another_has_just_approved_says_who_did(person, convoke):
    name, run_id = ask(convoke, {"amount": 1})
    late, first = person(holder(convoke, "approve")), unique("ann")
    late.go(f"/inbox?workflow={name}")
    late.page.get_by_label("Comment").fill("Too much")
    [shown] = convoke.api("GET", f"/workflow/{run_id}/approvals")
    yes = {"digest": shown["digest"], "comment": "Fine"}
    convoke.holder(first, "approve").api("POST", f"/approvals/{shown['taskId']}/approve", yes)

    late.is_refused("Deny", f'{first} has already approved it ("Fine")')

    expect(late.page.get_by_label("Comment")).to_have_value("Too much")


def test_an_edit_is_not_dropped_when_one_has_already_approved_elsewhere(person, convoke):
    name, run_id = ask(convoke, {"amount": 900}, editable=["amount"])
    key = holder(convoke, "approve")
    approver = person(key)
    approver.go(f"/inbox?workflow={name}")
    approver.page.get_by_label("amount").fill("90")
    [shown] = convoke.api("GET", f"/workflow/{run_id}/approvals")
    key.api("POST", f"/approvals/{shown['taskId']}/approve", {"digest": shown["digest"]})

    approver.is_refused("Approve", "has already approved it")


def test_an_edit_keeps_invisible_characters_and_every_digit(person, convoke):
    name, run_id = ask(convoke, {"to": "A\u200bda", "account": 1}, editable=["to", "account"])
    approver = person(holder(convoke, "approve"))
    approver.go(f"/inbox?workflow={name}")
    to, account = (approver.page.get_by_label(key, exact=True) for key in ("to", "account"))
    expect(to).to_have_value(r'"A\u200bda"')

    to.fill(r"A\u200bda L.")
    approver.is_refused("Approve", "keep its quotation marks")
    to.fill(r'"A\u200bda L."')
    account.fill("123456789012345678901")
    approver.is_refused("Approve", "too many digits")
    account.fill("12345678901234567890")
    approver.press("Approve")

    edited = {"to": "A\u200bda L.", "account": 12345678901234567890}
    assert task(convoke.ended(run_id), "ask")["outputData"]["args"] == edited
