"""`convoke doctor` on the embedded back end. tests/localstack has its queues and dead letters."""

from support import EXAMPLES, Answer, Client, openai
from support.agents import put_flow
from support.commands import as_json, command
from support.server import free_port


def healths(client, *args, status=0):
    return {it["check"]: it["health"] for it in as_json(client, "doctor", *args, status=status)}


def test_each_model_in_use_is_tried_once_and_no_run_is_left(serve, mock):
    client = serve(env={"ANTHROPIC_API_KEY": None, "CONVOKE_MODEL": "openai/usual"}).client
    models = mock.model(openai("OK"))
    steps = "steps: [{id: a, type: llm_call, prompt: Hi}]"
    put_flow(client, "covered", f"model: [anthropic/first, openai/usual]\n{steps}")
    checks = ("keys", "sweeper", "runs", "expressions", "large data", "delegation")
    sound = dict.fromkeys(checks, "ok")

    assert (healths(client, "--skip-models"), models.calls) == (sound, [])
    assert healths(client) == sound | {
        "model anthropic/first": "warning",
        "model openai/usual": "ok",
    }
    assert [it.json()["max_completion_tokens"] for it in models.calls] == [2048]

    put_flow(client, "bare", f"model: anthropic/first\n{steps}")
    refusing = mock.model(Answer({"error": {"message": "Try later"}}, 503))
    said = command(client, "doctor", status=1)
    assert "ANTHROPIC_API_KEY" in said and "Try later" in said and "2 checks failed" in said
    assert ["tools" in it.json() for it in refusing.calls] == [True, False]
    assert client.api("GET", "/workflow/search")["totalHits"] == 0


def test_only_the_deployments_own_key_may_examine_or_redrive(serve):
    client = serve(env={"CONVOKE_API_KEY": "the-own-key"}).client
    admin = client.api("POST", "/keys", {"actor": "ada", "scopes": ["admin"]})["secret"]

    for verb in ("doctor", "redrive"):
        assert "own key" in command(Client(client.url, admin), verb, status=2)
        assert "CONVOKE_API_KEY" in command(Client(client.url, "wrong"), verb, status=2)
    assert command(client, "redrive") == "there are no dead letters\n"


def test_a_notice_that_could_never_be_sent_and_an_event_that_could_never_come_are_named(cli, serve):
    config = """
        notify.unsigned = { url = "https://a.example", signed = true }
        notify.misspelt = { url = "https://a.example", workflows = ["refnud"] }
        notify.sound = { url = "https://a.example", workflows = ["refund"] }
        events.far = { workflow = "refund" }
    """
    env = {"CONVOKE_CONFIG": str(cli.home / cli.write("it.toml", config))}
    server = serve(str(EXAMPLES / "refund"), env=env)

    found = healths(server.client, "--skip-models", status=1)

    tables = ("[notify.unsigned]", "[notify.misspelt]", "[notify.sound]", "[events.far]")
    assert [found[it] for it in tables] == ["failed", "failed", "ok", "warning"]
    assert "CONVOKE_NOTIFY_UNSIGNED" in server.log.read_text()


def test_a_server_that_cannot_reach_itself_fails_and_only_itself_has_the_probes_agent(serve):
    client = serve("--public-url", f"http://127.0.0.1:{free_port()}").client

    found = healths(client, "--skip-models", status=1)

    assert (found["delegation"], found["expressions"]) == ("failed", "ok")
    card = "/a2a/convoke_doctor_agent/.well-known/agent-card.json"
    assert client.request("GET", card).status == 404
