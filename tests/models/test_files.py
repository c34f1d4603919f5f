"""Images and PDFs reach the model, or the step says which did not."""

import base64

import pytest

from support import Answer
from support.agents import put_flow
from support.definitions import define, step, unique
from support.models import (
    EVERY,
    IMAGE,
    NEWEST,
    PDF,
    agent,
    attachment,
    failure_of,
    llm_call,
    output_of,
    squaring,
)
from support.providers.prompt import Use
from support.standins import StandIns, Turn, in_turn

WIRES = [*NEWEST, "openai/gpt-4.1-mini"]
TAKES_NO_PDF = ("deepseek", "grok", "ollama")


def data_url(file):
    return f"data:{file['mediaType']};base64,{file['raw']}"


def shown(prompt):
    return [(it.name, it.value) for it in prompt.files]


def contents(*files):
    return [(it["mediaType"], it["raw"]) for it in files]


@pytest.mark.parametrize("model", EVERY)
def test_attachments_stay_in_every_turn(client, mock, model):
    models = StandIns(mock, squaring)
    files = [IMAGE] if model.startswith(TAKES_NO_PDF) else [IMAGE, PDF, PDF]
    given = {"attachments": "{{trigger.scans}}"}

    steps = llm_call(model, id="first", **given), agent(model, **given)
    output_of(client, *steps, input={"scans": files})

    assert list(map(shown, models.prompts)) == [contents(*files)] * 3


@pytest.mark.parametrize("model", [*EVERY, "bedrock/us.mistral.pixtral-large-2502-v1:0"])
def test_the_files_that_tools_give(client, mock, model):
    def tool(name, file):
        answer = Answer(base64.b64decode(file["raw"]), headers={"Content-Type": file["mediaType"]})
        return {"name": name, "http": mock.http(f"/{name}", answer).url}

    both = Turn(uses=(Use("draw"), Use("print")))
    models = StandIns(mock, in_turn(both, both, "Done."))

    output_of(client, agent(model, tool("draw", IMAGE), tool("print", PDF)))

    # Ollama's qwen3 reads only text.
    count = 0 if model == "ollama/qwen3" else 1 if model.startswith(TAKES_NO_PDF) else 2
    last = models.prompts[-1]
    assert shown(last) == contents(IMAGE, PDF)[:count] * 2 and IMAGE["raw"] not in last.text
    assert sum("cannot be shown" in it for it in last.results) == 2 * (2 - count)


@pytest.mark.parametrize(
    ("body", "media_type", "words"),
    [
        (b"<html>denied</html>", "image/png", "is said to be image/png, and its bytes are not"),
        (base64.b64decode(IMAGE["raw"]), "application/octet-stream", "[a file: image/png]"),
        (b"1.10", "text/plain", "1.10"),
        (b"1234e56", "text/plain", "1234e56"),
    ],
    ids=["page", "download", "version", "hash"],
)
def test_a_tools_reply_is_shown_as_what_it_is(client, mock, body, media_type, words):
    url = mock.http("/get", Answer(body, headers={"Content-Type": media_type})).url
    models = StandIns(mock, in_turn(Turn(uses=(Use("get"),)), "Done."))

    output_of(client, agent(NEWEST[1], {"name": "get", "http": url}))

    assert words in models.prompts[-1].results[0]
    assert len(shown(models.prompts[-1])) == words.startswith("[a file:")


@pytest.mark.parametrize("model", WIRES)
def test_content_parts_in_messages(client, mock, model):
    models = StandIns(mock, squaring)
    content = [
        {"type": "text", "text": "What are these?"},
        {"type": "image_url", "image_url": {"url": data_url(IMAGE)}},
        {"type": "file", "file": {"filename": PDF["filename"], "file_data": data_url(PDF)}},
    ]

    output_of(client, agent(model, messages=[{"role": "user", "content": content}]))

    last = models.prompts[-1]
    assert shown(last) == contents(IMAGE, PDF)
    assert "What are these?" in last.text and IMAGE["raw"] not in last.text


@pytest.mark.parametrize("model", WIRES)
def test_conductors_media(client, mock, model):
    models = StandIns(mock, squaring)
    provider, _, name = model.partition("/")
    message = {
        "role": "user",
        "message": "What are these?",
        "media": [*map(data_url, (IMAGE, PDF))],
    }
    inputs = {"llmProvider": provider, "model": name, "messages": [message]}

    client.ended(client.start(define(client, step("LLM_CHAT_COMPLETE", "chat", inputs))))

    assert shown(models.prompts[0]) == contents(IMAGE, PDF)


@pytest.mark.parametrize("model", NEWEST)
@pytest.mark.parametrize("keys", [{}, {"attachments": "{{trigger.files}}"}], ids=["unsaid", "said"])
def test_a_callers_files_go_with_its_text(client, mock, model, keys):
    models = StandIns(mock, squaring)
    steps = [agent(model, goal="{{trigger.message}}", **keys), llm_call(model, id="unrelated")]
    flow = {"description": "It needs no trigger.files.", "a2a": {"enabled": True}, "steps": steps}
    put_flow(client, name := unique("served"), flow)
    file = {"bytes": IMAGE["raw"], "mimeType": IMAGE["mediaType"], "name": IMAGE["filename"]}
    parts = [{"kind": "text", "text": "What is this?"}, {"kind": "file", "file": file}]
    message = {"kind": "message", "messageId": name, "role": "user", "parts": parts}

    client.ended(client.rpc(name, "message/send", {"message": message})["id"])

    assert list(map(shown, models.prompts)) == [contents(IMAGE), contents(IMAGE), []]


@pytest.mark.parametrize(
    ("model", "file"),
    [
        *((it, attachment(b"BM", "scan.bmp", "image/bmp")) for it in NEWEST),
        *((it, PDF) for it in EVERY if it.startswith(TAKES_NO_PDF)),
        (NEWEST[0], IMAGE | {"raw": "not Base64!"}),
    ],
)
def test_a_file_that_cannot_be_sent_fails_the_step_by_name(client, mock, model, file):
    models = StandIns(mock, squaring)
    ask = llm_call(model, attachments="{{trigger.scans}}")
    assert file["filename"] in failure_of(client, ask, input={"scans": [file]})
    assert not models.prompts
