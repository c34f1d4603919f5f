"""The inbox, and pages that change under their reader."""

from playwright.sync_api import expect

from console.browsing import holder
from support import task
from support.agents import Tree
from support.definitions import define, step

ASK = {"before": "tool_call", "when": '.tool == "act"', "then": "ask", "approvers": ["finance"]}


def test_an_action_deep_in_a_tree_is_approved_by_the_right_person(person, owner, convoke, mock):
    tree = Tree(convoke, mock, hooks=[ASK])
    approver = person(holder(convoke, "approve", groups=["finance"]))
    root = tree.start()
    owner.go(f"/runs/{root}")
    owner.sees("is not among the approvers: finance", "article")
    expect(owner.page.locator("article").get_by_role("button")).to_have_count(0)

    approver.go(f"/inbox?workflow={tree.refs['leaf']}")
    approver.sees('"amount": 500')
    approver.page.get_by_label("Comment").fill("Within policy")
    approver.page.get_by_label("Comment").press("Enter")
    digest = tree.approval(root)["digest"]
    approver.press("Approve")

    approver.sees("Nothing waits for you.")
    convoke.ended(root)
    [given] = [each for each in tree.evidence(root, "approval") if "by" in each]
    assert (given["comment"], len(tree.act.calls)) == ("Within policy", 1)
    [entry] = convoke.api("GET", "/audit", count=1)
    assert (entry["actor"], entry["detail"]) == (given["by"], f"digest {digest}")


def test_an_approver_changes_an_editable_argument(person, convoke, mock):
    tree = Tree(convoke, mock, hooks=[ASK | {"editable": ["amount"]}])
    approver = person(holder(convoke, "approve", groups=["finance"]))
    root = tree.start()
    approver.go(f"/inbox?run={tree.approval(root)['runId']}")
    expect(approver.page.get_by_label("amount")).to_have_value("500")
    approver.page.get_by_label("amount").fill("120")
    approver.press("Approve")
    convoke.ended(root)
    assert [call.json()["amount"] for call in tree.act.calls] == [120]


def test_a_denied_action_is_not_taken(person, convoke, mock):
    tree = Tree(convoke, mock, hooks=[ASK])
    approver = person(holder(convoke, "approve", groups=["finance"]))
    root = tree.start()
    approver.go(f"/inbox?run={tree.approval(root)['runId']}")
    approver.press("Deny")
    assert "said no" in convoke.ended(root)["output"]["said"]
    assert tree.act.calls == []


def test_an_answer_that_is_half_typed_outlasts_updates(owner, convoke):
    name = define(convoke, step("HUMAN", "ask", {"about": "${workflow.input.about}"}))
    first, second = (convoke.start(name, {"about": about}) for about in ("apples", "pears"))
    owner.go(f"/inbox?workflow={name}")
    card = owner.page.locator("article", has_text="pears")
    answer = card.get_by_label("Answer")
    answer.fill("Quite ")

    convoke.api("POST", f"/tasks/{first}/ask/COMPLETED", {})
    convoke.start(name, {"about": "plums"})

    owner.sees("plums")
    expect(owner.page.locator("article")).to_have_count(2)
    expect(answer).to_be_focused()
    owner.page.keyboard.type("ripe")
    owner.press("Answer", card)
    owner.sees("Answered.")
    assert task(convoke.ended(second), "ask")["outputData"] == {"content": "Quite ripe"}


def test_updates_keep_scroll_and_details_and_rest_while_the_tab_is_hidden(owner, convoke):
    name = define(convoke, step("WAIT", "first"), step("WAIT", "second"))
    run_id, page, polls = convoke.start(name, {"rows": list(range(200))}), owner.page, []
    page.clock.install()
    owner.go(f"/runs/{run_id}?task=0")
    page.on("request", lambda request: polls.append(request.url))
    page.get_by_text("Fork from here").click()
    page.get_by_text("Cancel…").click()
    page.evaluate("scrollTo(0, 30)")
    hide = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    page.clock.run_for(60_000)
    polls.clear()

    convoke.api("POST", f"/tasks/{run_id}/first/COMPLETED", {})
    page.clock.run_for(60_000)
    assert polls == []
    page.evaluate(hide, False)

    owner.sees("second", "#timeline")
    assert (page.locator("#fork[open], #cancel[open]").count(), page.evaluate("scrollY")) == (2, 30)


def test_the_inbox_reads_no_log_of_a_run_that_asks_nothing(server):
    client = server.client
    asking, idle = (client.start(define(client, step(kind, "it"))) for kind in ("HUMAN", "WAIT"))
    client.api("GET", "/workflow/search")
    server.kill()
    # A read of this log now fails, and the server says so.
    spoil = "UPDATE commits SET body = x'00' WHERE run = ?"
    server.sql(spoil, bytes.fromhex(idle.replace("-", "")))
    server.sql("DELETE FROM wakes")
    server.restart()

    assert asking in client.request("GET", "/inbox").text
    assert idle not in server.log.read_text()
    assert client.request("GET", f"/runs/{idle}").status == 500 and idle in server.log.read_text()
