"""Talking to a served flow."""

from support.conversations import QUESTION, Desk, recital


def test_a_conversation_with_a_question_and_the_run_behind_each_turn(owner, convoke, mock):
    desk = Desk(convoke, mock)
    owner.go(f"/definitions?name={desk.name}")
    owner.follow("Chat")

    for label, text, heard in (
        ("Your message", "<b>I am Ada.</b>", recital(["<b>I am Ada.</b>"])),
        ("Your message", "Book a table.", QUESTION),
        ("Your answer", "Friday", "Booked for Friday."),
    ):
        owner.page.get_by_label(label).fill(text)
        owner.press("Send")
        owner.sees(heard)

    owner.follow("Run", inside="main ol:last-of-type")
    owner.sees_status("completed")
    assert convoke.read(owner.run_id)["input"]["message"] == "Book a table."


def test_the_inbox_takes_an_answer_in_words(owner, convoke, mock):
    desk = Desk(convoke, mock)
    run = convoke.start(desk.name, {"message": "Book it."})

    owner.go(f"/inbox?workflow={desk.refs['leaf']}")
    owner.sees(QUESTION)
    owner.page.get_by_label("Answer").fill("Monday")
    owner.press("Answer")

    assert convoke.ended(run)["output"]["content"] == "Booked for Monday."
