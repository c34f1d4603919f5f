"""A run that does not complete takes its steps back."""

import pytest

from support import EXAMPLES, Answer, openai
from support.agents import put_flow
from support.definitions import unique
from support.models import start_steps

WAIT = {"id": "hold", "type": "task", "task_type": "HUMAN"}


class Shop:
    """Books and cancels by name, and keeps the order in which it was asked."""

    def __init__(self, mock):
        self.mock, self.heard = mock, []
        self.url = self.answers("").url

    def answers(self, what, *statuses):
        def answering(status):
            def answer(call):
                self.heard.append(call.json()["do"])
                return Answer({"id": call.json()["do"].split()[1]}, status)

            return answer

        return self.mock.http("/shop", *map(answering, statuses or [200]), contains=what)

    def book(self, id, name=None):
        call = {"type": "http", "url": self.url, "retries": 0}
        undo = call | {"body": {"do": f"cancel {{{{steps.{id}.output.body.id}}}}"}}
        return call | {"id": id, "body": {"do": f"book {name or id}"}, "undo": undo}


@pytest.fixture
def shop(mock):
    return Shop(mock)


def test_the_booking_example(convoke):
    for name in ("flights", "hotels", "cars", "trip"):
        put_flow(convoke, name, (EXAMPLES / "booking" / f"{name}.yaml").read_text())
    booked, failed = (convoke.start("trip", {"city": city}) for city in ("Lisbon", "Venice"))

    assert convoke.ended(booked)["output"]["car"] == "C-Lisbon"
    run = convoke.ended(failed, "FAILED")
    assert "no cars in Venice" in run["reasonForIncompletion"]
    undos = [it for it in run["tasks"] if it["referenceTaskName"].endswith(":undo")]
    assert [it["outputData"]["data"]["cancelled"] for it in undos] == ["H-Venice", "F-Venice"]
    evidence = convoke.api("GET", f"/workflow/{failed}/evidence")
    assert [it["step"] for it in evidence if it["type"] == "undo"] == ["hotel", "flight"]


def test_a_cancel_undoes_items_and_children_at_their_places(convoke, shop):
    put_flow(convoke, child := unique("child"), {"steps": [shop.book("c"), shop.book("d")]})
    items = {"id": "each", "type": "for_each", "items": ["a", "b"], "concurrency": 1}
    items["steps"] = [shop.book("one", "{{item}}")]
    sub = {"id": "sub", "type": "subflow", "flow_ref": child}
    run_id = start_steps(convoke, items, sub, shop.book("e"), WAIT)
    convoke.reached(run_id, "hold", "IN_PROGRESS")

    convoke.api("POST", f"/workflow/{run_id}/cancel")

    convoke.ended(run_id, "TERMINATED")
    assert shop.heard == [f"book {it}" for it in "abcde"] + [f"cancel {it}" for it in "edcba"]


def test_a_step_that_succeeds_after_the_cancel_is_undone_before_the_run_ends(convoke, shop):
    late = shop.answers("book b").hold()
    run_id = start_steps(convoke, shop.book("a"), shop.book("b"))
    late.called()

    convoke.api("POST", f"/workflow/{run_id}/cancel")
    assert convoke.status(run_id) == "RUNNING"
    late.release()

    convoke.ended(run_id, "TERMINATED")
    assert shop.heard == ["book a", "book b", "cancel b", "cancel a"]


def test_a_kill_undoes_nothing(convoke, shop):
    run_id = start_steps(convoke, shop.book("a"), WAIT)
    convoke.reached(run_id, "hold", "IN_PROGRESS")
    convoke.api("POST", f"/workflow/{run_id}/kill")
    assert len(convoke.ended(run_id, "TERMINATED")["tasks"]) == 2
    assert shop.heard == ["book a"]


def test_a_failed_undo_is_named_and_a_retry_repeats_it_before_it_books_again(convoke, shop):
    undo = shop.answers("cancel b", 422, 200)
    shop.answers("book c", 422, 200)
    run_id = start_steps(convoke, *map(shop.book, "abc"))
    assert "the undo of b failed" in convoke.ended(run_id, "FAILED")["reasonForIncompletion"]
    assert shop.heard[3:] == ["cancel b", "cancel a"]

    convoke.api("POST", f"/workflow/{run_id}/retry")

    convoke.ended(run_id)
    assert shop.heard[5:] == ["cancel b", "book a", "book b", "book c"]
    assert len({it.headers["idempotency-key"] for it in undo.calls}) == 1


def test_a_spent_budget_stops_no_undo(convoke, mock):
    model = mock.model(openai("Done."))
    ask = {"type": "llm_call", "model": "openai/gpt-4o-mini", "prompt": "Book."}
    first = ask | {"id": "first", "undo": ask | {"prompt": "Cancel."}}

    run_id = start_steps(convoke, first, ask | {"id": "second"}, budget={"model_calls": 1})

    assert convoke.ended(run_id, "FAILED")["outcome"] == "budget_exceeded"
    assert ["Cancel." in it.text for it in model.calls] == [False, True]


def unbooked(shop, id):
    return {key: it for key, it in shop.book(id).items() if key != "undo"}


@pytest.mark.parametrize("control", ["retry", "fork"])
def test_what_a_child_did_not_undo_is_not_paid_again(convoke, shop, control):
    put_flow(convoke, child := unique("child"), {"steps": [unbooked(shop, "a"), shop.book("b")]})
    shop.answers("book c", 422, 200)
    run_id = start_steps(
        convoke, {"id": "sub", "type": "subflow", "flow_ref": child}, shop.book("c")
    )
    convoke.ended(run_id, "FAILED")

    fork = convoke.api("POST", f"/workflow/{run_id}/{control}", {"fromTaskRef": "c"})

    convoke.ended(fork or run_id)
    assert shop.heard == ["book a", "book b", "book c", "cancel b", "book b", "book c"]


def test_a_child_that_failed_after_an_undone_step_keeps_its_work(convoke, shop):
    put_flow(convoke, child := unique("child"), {"steps": [unbooked(shop, it) for it in "bc"]})
    shop.answers("book c", 422, 200)
    run_id = start_steps(
        convoke, shop.book("a"), {"id": "sub", "type": "subflow", "flow_ref": child}
    )
    convoke.ended(run_id, "FAILED")

    convoke.api("POST", f"/workflow/{run_id}/retry")

    convoke.ended(run_id)
    assert shop.heard[3:] == ["cancel a", "book a", "book c"]


def test_a_retry_does_again_all_within_a_step_that_was_undone(convoke, shop):
    undo = {"type": "http", "url": shop.url, "body": {"do": "cancel all"}}
    both = {
        "id": "both",
        "type": "parallel",
        "branches": {"a": [unbooked(shop, "a")]},
        "undo": undo,
    }
    shop.answers("book c", 422, 200)
    run_id = start_steps(convoke, both, shop.book("c"))
    convoke.ended(run_id, "FAILED")

    convoke.api("POST", f"/workflow/{run_id}/retry")

    convoke.ended(run_id)
    assert shop.heard[2:] == ["cancel all", "book a", "book c"]


def test_a_fork_keeps_a_step_whose_undo_was_refused(convoke, shop):
    shop.answers("cancel a", 422)
    shop.answers("book b", 422, 200)
    run_id = start_steps(convoke, *map(shop.book, "ab"))
    convoke.ended(run_id, "FAILED")

    convoke.ended(convoke.api("POST", f"/workflow/{run_id}/fork", {"fromTaskRef": "b"}))

    assert shop.heard[2:] == ["cancel a", "book b"]
