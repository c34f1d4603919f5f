"""The proposal review example, as its README runs it."""

import json
import re

from support import EXAMPLES, openai

EXAMPLE = EXAMPLES / "proposal-review"
ADVICE, SECURITY, BUDGET = json.loads((EXAMPLE / "offline.json").read_text())["replies"]


def test_offline_it_gives_the_scripts_advice_and_says_where_that_came_from(cli):
    done = cli("run", EXAMPLE, "--offline").exits(0)
    findings = {"security": SECURITY["reply"], "budget": BUDGET["reply"]}
    assert done.json() == ADVICE["reply"] | findings
    assert "model answers come from the script" in done.err
    assert re.search(r"^completed budget +\d.*s +taskId \S{36}$", done.err, re.MULTILINE)
    assert "warning" not in done.err
    assert not [*cli.home.iterdir(), *cli.temporary.iterdir()]


def test_with_a_model_both_agents_work_at_once_and_the_chair_hears_both(cli, mock):
    security = mock.model(openai(SECURITY["reply"]), contains=SECURITY["when"]).hold()
    budget = mock.model(openai(BUDGET["reply"]), contains=BUDGET["when"]).hold()
    chair = mock.model(openai({"recommendation": "No.", "conditions": []}), contains=ADVICE["when"])
    command = cli("run", EXAMPLE, "--input", '{"proposal": "Buy a llama."}', env=mock.model_env)
    assert "Buy a llama." in security.called().text
    assert "Buy a llama." in budget.called().text
    command.says(r"running +security +taskId ")
    security.release()
    budget.release()
    assert command.exits(0).json()["recommendation"] == "No."
    for reviewer in (SECURITY, BUDGET):
        assert reviewer["reply"]["concerns"][0] in chair.called().text


def test_without_a_key_the_error_names_the_variable_and_the_way_round(cli, mock):
    done = cli("run", EXAMPLE, env={"OPENAI_BASE_URL": f"{mock.url}/v1"}).exits(1)
    assert "set OPENAI_API_KEY" in done.err.splitlines()[-1]
    assert "--offline" in done.err
    assert mock.unmatched == []


def test_an_agent_that_is_not_there_ends_the_run_before_anyone_is_asked(cli):
    given = '{"proposal": "x", "securityUrl": "/a2a/nobody"}'
    done = cli("run", EXAMPLE, "--offline", "--input", given).exits(1)
    assert done.json() == {"error": "remote_agent_unreachable", "url": "/a2a/nobody"}
    assert "budget" not in done.err


def test_a_review_of_the_wrong_shape_fails_the_run_and_the_slower_one_is_kept(cli, mock):
    mock.model(openai({"level": "fine"}), contains=BUDGET["when"])
    security = mock.model(openai(SECURITY["reply"]), contains=SECURITY["when"]).hold()
    command = cli("run", EXAMPLE, env=mock.model_env)
    command.says(r"failed +budget .* retry 1, taskId .*\n +.*outputSchema")
    security.release()
    assert command.exits(1).json()["security"] == SECURITY["reply"]


def test_an_input_with_no_proposal_is_bad_usage(cli):
    done = cli("run", EXAMPLE, "--offline", "--input", "{}").exits(2)
    assert '"proposal" is a required property' in done.err
