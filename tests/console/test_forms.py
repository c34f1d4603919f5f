"""Starting and answering through fields, and keeping what was typed."""

from playwright.sync_api import expect

from console.browsing import PHONE
from support import eventually, task
from support.definitions import define, step, unique
from support.review import PROPOSAL, Review

SCHEMA = {
    "type": "object",
    "required": ["approved"],
    "properties": {
        "approved": {"type": "boolean"},
        "amount": {"type": "number", "maximum": 100},
        "reason": {"enum": ["late", "broken"]},
        "order": {"type": "string", "minLength": 1},
        "note": {"type": "string", "minLength": 1},
    },
}


def test_a_review_started_twice_with_only_its_proposal_is_two_fresh_reviews(owner, convoke, mock):
    review = Review(convoke, mock)

    for _ in range(2):
        owner.go("/definitions?name=proposal_review")
        owner.page.get_by_label("proposal (required)").fill(PROPOSAL)
        owner.press("Start")
        owner.sees_status("completed")

    assert "reviewId" not in convoke.read(owner.run_id)["input"]
    assert review.calls() == {"security": 2, "budget": 2, "advice": 2}


def test_a_human_task_is_answered_on_a_phone_in_the_fields_of_its_schema(person, convoke):
    terms = {"name": "ask", "enforceSchema": True, "outputSchema": SCHEMA}
    run_id = convoke.start(define(convoke, step("HUMAN", "ask", taskDefinition=terms)))
    staff = person(convoke, **PHONE)
    staff.go(f"/runs/{run_id}")
    field = staff.page.locator("article").get_by_label
    staff.is_refused("Answer", "the answer is empty")

    field("approved").select_option("No")
    field("reason").select_option("broken")
    field("order").fill("007")
    field("amount").fill("250")
    staff.is_refused("Answer", "at /amount: value is greater than the maximum of 100")
    field("amount").fill("12.5")
    staff.press("Answer")

    [answered] = convoke.ended(run_id)["tasks"]
    given = {"approved": False, "amount": 12.5, "reason": "broken", "order": "007"}
    assert answered["outputData"] == given


def test_with_no_schema_the_fields_are_the_keys_that_later_steps_read(owner, convoke):
    read = {key: f"${{ask.output.{key}}}" for key in ("ok", "order", "count", "items")}
    run_id = convoke.start(define(convoke, step("HUMAN", "ask"), output=read))
    owner.go(f"/runs/{run_id}")
    field = owner.page.locator("article").get_by_label
    for key, typed in {"ok": "false", "order": "1.10", "count": "3", "items": "[1,]"}.items():
        field(key, exact=True).fill(typed)
    owner.is_refused("Answer", "`items` is not JSON")
    field("items").fill("[1]")
    owner.press("Answer")
    assert convoke.ended(run_id)["output"] == {
        "ok": False,
        "order": "1.10",
        "count": 3,
        "items": [1],
    }


def test_an_answer_that_comes_second_is_told_who_was_first(person, owner, convoke):
    run_id, ann = convoke.start(define(convoke, step("HUMAN", "ask"))), unique("ann")
    first = person(convoke.holder(ann, "read", "run"))
    for each, text in ((owner, "No"), (first, "Yes")):
        each.go(f"/inbox?run={run_id}")
        each.page.get_by_label("Answer").fill(text)
    first.press("Answer")
    owner.is_refused("Answer", f"it was already answered by {ann}")
    assert task(convoke.ended(run_id), "ask")["outputData"] == {"content": "Yes"}


def test_what_is_typed_outlasts_another_cards_answer_and_a_server_that_is_down(owner, convoke):
    name = define(convoke, step("HUMAN", "ask", {"about": "${workflow.input.about}"}))
    runs = {about: convoke.start(name, {"about": about}) for about in ("apples", "pears")}
    path = f"/inbox?workflow={name}"
    eventually(lambda: convoke.request("GET", path).text.count("<article") == 2, "both questions")
    owner.go(path)
    apples, pears = (owner.page.locator("article", has_text=about) for about in runs)
    apples.get_by_label("Answer").fill("Sour")
    pears.get_by_label("Answer").fill("Ripe,\nand sweet")

    owner.press("Answer", apples)
    expect(pears.get_by_label("Answer")).to_have_value("Ripe,\nand sweet")
    owner.page.route("**/answer*", lambda route: route.abort("connectionrefused"), times=1)
    owner.is_refused("Answer", "The server does not answer", pears)
    owner.page.reload()
    owner.press("Answer", pears)

    answers = [task(convoke.ended(it), "ask")["outputData"]["content"] for it in runs.values()]
    assert answers == ["Sour", "Ripe,\nand sweet"]


def test_a_start_whose_reply_was_lost_is_sent_again_and_starts_one_run(owner, convoke):
    name, first = define(convoke, step("NOOP", "only", {"to": "${workflow.input.to}"})), []
    owner.go(f"/definitions?name={name}")
    owner.page.get_by_label("to", exact=True).fill("Ada")

    def lose_the_reply(route):
        headers = route.request.all_headers() | {"sec-fetch-site": "same-origin"}
        first.append(route.fetch(headers=headers).headers["location"])
        route.abort()

    owner.page.route("**/runs?*", lose_the_reply, times=1)
    owner.is_refused("Start", "The server does not answer")
    owner.page.reload()
    owner.press("Start")

    assert first[0].endswith(owner.run_id)


def test_without_the_script_a_refused_form_comes_back_as_it_was_typed(person, convoke):
    terms = {"name": "ask", "enforceSchema": True, "outputSchema": SCHEMA}
    run_id = convoke.start(define(convoke, step("HUMAN", "ask", taskDefinition=terms)))
    staff = person(convoke, java_script_enabled=False)
    staff.go(f"/inbox?run={run_id}")
    staff.page.get_by_label("note").fill("A long thought")
    with staff.page.expect_navigation():
        staff.page.get_by_role("button", name="Answer").press("Enter")
    staff.sees('"approved" is a required property', "[role=alert]")
    expect(staff.page.get_by_label("note")).to_have_value("A long thought")


def test_going_back_after_a_start_shows_an_empty_form(owner, convoke):
    owner.go(f"/definitions?name={define(convoke, step('NOOP', 'only'))}")
    owner.page.get_by_label("Input").fill('{"order": 7}')
    owner.press("Start")
    owner.sees_status("completed")

    owner.page.go_back()

    expect(owner.page.get_by_label("Input")).to_have_value("")
