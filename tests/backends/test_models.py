"""Conversations that span several model tasks."""

from support import openai
from support.definitions import define, step, unique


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
