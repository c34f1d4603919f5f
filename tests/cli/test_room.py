"""How a server shares its room for calls."""

from support import Answer, eventually, openai
from support.agents import put_flow
from support.definitions import define, post, step


def ask_many(client, count):
    ask = {"id": "ask", "type": "llm_call", "prompt": "Go.", "retries": 0}
    put_flow(client, "ask", {"model": "openai/gpt-4o-mini", "steps": [ask]})
    return [client.start("ask") for _ in range(count)]


def waiting(client, runs, words):
    reasons = [client.read(run)["tasks"][0].get("reasonForIncompletion") for run in runs]
    return sum(words in (it or "") for it in reasons)


def test_a_party_that_hangs_holds_up_only_its_own_calls(serve, mock):
    client, hung = serve(env={"CONVOKE_MAX_CALLS": "20"}).client, mock.model(openai("Hi")).hold()
    runs = ask_many(client, 120)
    eventually(lambda: waiting(client, runs, "share of the server's 20") == 102, "the waits")

    child = define(client, post("other", mock.http("/other", Answer()).url))
    parent = step("SUB_WORKFLOW", "child", subWorkflowParam={"name": child})
    client.ended(client.start(define(client, parent)))

    metrics = client.request("GET", "/metrics").text.splitlines()
    assert {"convoke_calls_in_flight 18", "convoke_calls_limit 20"} <= set(metrics)
    hung.release()
    for run in runs:
        client.ended(run)
    assert len(hung.calls) == 120


def test_a_providers_concurrency_is_kept_through_a_crash(serve, mock, tmp_path):
    (config := tmp_path / "convoke.toml").write_text("[providers.openai]\nconcurrency = 3\n")
    server = serve(env={"CONVOKE_CONFIG": str(config)})
    client, model = server.client, mock.model(openai("Hi")).hold()
    runs = ask_many(client, 10)
    eventually(lambda: waiting(client, runs, "`concurrency`") == 7, "the waits")
    model.called(3)

    server.restart()
    model.release()

    for run in runs:
        client.ended(run)
    assert len(model.calls) == 13
