"""Conversations that span several model tasks. tests/models has more, on one back end."""

from support import openai
from support.definitions import define, step, unique
from support.models import GEMINI, GPT, IMAGE, PDF, Reader, agent, output_of, square
from support.standins import BUSY, StandIns, in_turn

# The second and the last are providers of convoke.toml.
WIRES = [GPT, "claude/claude-sonnet-5-5", GEMINI, "converse/us.anthropic.claude-sonnet-5-5"]


def test_a_chat_continues_the_conversation_that_a_response_id_names(convoke, mock):
    topic = unique("topic")
    model = mock.model(openai("One."), openai("Two."), openai("Three."), contains=topic)

    def chat(ref, text, after=None):
        inputs = {"llmProvider": "openai", "model": "m", "messages": [{"message": text}]}
        link = {"previousResponseId": f"${{{after}.output.responseId}}"} if after else {}
        return step("LLM_CHAT_COMPLETE", ref, inputs | link)

    chats = [chat("a", topic), chat("b", "More.", after="a"), chat("c", "Again.", after="b")]
    convoke.ended(convoke.start(define(convoke, *chats)))
    assert [(each["role"], each["content"]) for each in model.calls[2].json()["messages"]] == [
        ("user", topic),
        ("assistant", "One."),
        ("user", "More."),
        ("assistant", "Two."),
        ("user", "Again."),
    ]


def test_an_agent_moves_over_all_four_wires_with_its_files(convoke, mock):
    def in_rotation(prompt):
        if prompt.model != WIRES[prompt.turn % 4].partition("/")[2]:
            return BUSY
        return square(prompt.turn) if prompt.turn < 5 else "Done."

    models = StandIns(mock, in_rotation)
    work = agent(WIRES, attachments="{{trigger.scans}}", temperature=0.2, effort="low")

    assert output_of(convoke, work, input={"scans": [IMAGE, PDF]})["content"] == "Done."
    wires = ["responses", "anthropic", "chat", "converse", "responses", "anthropic"]
    assert [it.wire for it in models.prompts] == wires
    for prompt in models.prompts:
        assert [it.value for it in prompt.files] == [IMAGE["raw"], PDF["raw"]]


def test_an_agents_answer_is_corrected_until_it_fits_and_its_loop_is_cached(convoke, mock):
    models = StandIns(mock, in_turn(square(12), "", "{}", '{"score": 8}'))
    schema = {"type": "object", "required": ["score"]}

    output = output_of(convoke, agent(WIRES[1], goal="word " * 1000, output_schema=schema))

    assert output["content"] == {"score": 8}
    assert [it.cache_read > 1000 for it in models.bills] == [False, True, True, True]


def test_a_history_is_summarised_once_the_provider_says_that_it_is_too_long(convoke, mock):
    reader = Reader(mock, pages=7, page_bytes=100, note_bytes=16_000)
    StandIns(mock, reader)
    mock.window = 20_000

    reader.check(output_of(convoke, reader.step(WIRES[1])))

    assert reader.summaries > 0 and mock.overflows > 0
