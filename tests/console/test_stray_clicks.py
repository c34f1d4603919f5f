"""A button that comes under the pointer takes no click that was meant for another."""

import pytest

from support import eventually
from support.agents import put_flow
from support.definitions import define, step, unique

# Counts the forms that a page sends, and keeps them from leaving it.
COUNT_FORMS = """() => {
    window.sent = 0;
    addEventListener("submit", event => {
        window.sent += !event.defaultPrevented;
        event.preventDefault();
    }, {capture: true});
}"""


def stop_time(page):
    """However slow the machine is, the page's timers fire only when the test says so."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def middle_of(button):
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def first(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def sent_by(page, gesture):
    page.evaluate(COUNT_FORMS)
    gesture()
    return page.evaluate("sent")


def inbox_of(owner, convoke, verb, count):
    """Opens an inbox of questions that look alike, as it is after an answer. Gives their runs."""
    name = unique("refund")
    if verb == "Approve":
        ask = {"id": "ask", "type": "approval", "prompt": "Pay?", "allow_self": True}
        put_flow(convoke, name, {"steps": [ask]})
    else:
        define(convoke, step("HUMAN", "ask"), name=name)
    runs = [convoke.start(name) for _ in range(count)]
    path = f"/inbox?workflow={name}&done={'approved' if verb == 'Approve' else 'answered'}"
    eventually(lambda: convoke.request("GET", path).text.count("<article") == count, "questions")
    stop_time(owner.page)
    owner.go(path)
    for answer in owner.page.get_by_label("Answer").all():
        answer.fill("Yes")
    owner.page.evaluate("scrollTo(0, 0)")
    return runs


def click_through(page, place):
    with page.expect_navigation():
        page.mouse.click(*place)


@pytest.mark.parametrize("verb", ["Approve", "Answer"])
def test_a_second_click_after_the_page_has_loaded_answers_nothing(owner, convoke, verb):
    runs, page = inbox_of(owner, convoke, verb, 3), owner.page
    x, y = place = middle_of(first(page, verb))

    click_through(page, place)

    convoke.ended(runs[0])
    assert middle_of(first(page, verb)) == place, "the next button is not under the pointer"
    for tremor in range(4):
        assert sent_by(page, lambda by=tremor: page.mouse.click(x + by, y)) == 0
        page.clock.run_for(300)
    assert [convoke.status(run) for run in runs[1:]] == ["RUNNING", "RUNNING"]


def test_a_click_that_is_aimed_acts_at_once_and_so_does_one_after_a_pause(owner, convoke):
    runs, page = inbox_of(owner, convoke, "Approve", 3), owner.page
    x, y = middle_of(first(page, "Approve"))
    click_through(page, (x, y))

    click_through(page, (x + 15, y))
    convoke.ended(runs[1])
    page.clock.run_for(1000)
    click_through(page, (x + 15, y))
    convoke.ended(runs[2])


def test_a_double_click_however_slow_does_not_undo_a_pause(owner, convoke):
    run_id, page = convoke.start(define(convoke, step("WAIT", "hold"))), owner.page
    stop_time(page)
    owner.go(f"/runs/{run_id}")
    place = middle_of(first(page, "Pause"))
    click_through(page, place)
    page.clock.run_for(1000)
    owner.sees_status("paused")

    def second_click():
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    assert sent_by(page, second_click) == 0
    assert sent_by(page, lambda: page.mouse.click(*place)) == 1


def test_a_button_that_an_update_puts_under_the_pointer_is_held(owner, convoke):
    run_id, page = convoke.start(define(convoke, step("WAIT", "hold"))), owner.page
    stop_time(page)
    owner.go(f"/runs/{run_id}")
    place = middle_of(first(page, "Pause"))

    convoke.api("PUT", f"/workflow/{run_id}/pause")
    page.clock.run_for(int(page.locator("main").get_attribute("data-refresh")))
    owner.sees_status("paused")

    assert sent_by(page, lambda: page.mouse.click(*place)) == 0
    page.clock.run_for(1000)
    assert sent_by(page, lambda: page.mouse.click(*place)) == 1


def test_enter_pressed_again_or_held_down_answers_once(owner, convoke):
    runs, page = inbox_of(owner, convoke, "Approve", 2), owner.page
    first(page, "Approve").focus()
    with page.expect_navigation():
        page.keyboard.press("Enter")
    convoke.ended(runs[0])

    assert sent_by(page, lambda: page.keyboard.down("Enter")) == 0
    first(page, "Approve").focus()
    assert sent_by(page, lambda: page.keyboard.down("Enter")) == 0
    page.keyboard.up("Enter")
    assert sent_by(page, lambda: page.keyboard.press("Enter")) == 1
