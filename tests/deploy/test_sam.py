"""The commands of docs/aws.md, against LocalStack. It makes a release build, so it is opt-in."""

import os
import shutil
import subprocess
import uuid
from urllib.parse import urlsplit

import yaml

from support import ROOT
from support.review import ADVICE, FINDINGS, Review
from support.stack import TEMPLATE, Stack, aws, endpoint


def sam(*args, answers=()):
    ended = subprocess.run(
        [ROOT / "infra/localstack/sam.sh", *args],
        check=False,
        env=os.environ | {"LOCALSTACK_PORT": str(urlsplit(endpoint()).port)},
        input="".join(f"{answer}\n" for answer in answers),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout
    return ended.stdout


def guided_answers(name, parameters, config):
    """An empty answer takes the default."""
    asked = yaml.load(TEMPLATE.read_text(), yaml.BaseLoader)["Parameters"]
    region = confirm_changes = create_roles = disable_rollback = save = environment = ""
    return [
        *(name, region),
        *(parameters.get(key, "") for key in asked),
        *(confirm_changes, create_roles, disable_rollback),
        *(save, config, environment),
    ]


def test_sam_builds_and_deploys_a_stack_that_runs_the_example(mock, tmp_path):
    name = f"convoke-{uuid.uuid4().hex[:8]}"
    config = shutil.copy(ROOT / "samconfig.toml", tmp_path)  # The answers are saved to it.
    parameters = {"OpenAiBaseUrl": f"{mock.url}/v1", "MaxConcurrency": "5", "Streaming": "false"}

    sam("build")
    printed = sam("deploy", "--guided", answers=guided_answers(name, parameters, config))

    stack = Stack(name)
    try:
        # SAM wraps the table of outputs.
        for output in ("Url", "ApiKeyCommand"):
            assert "".join(stack.outputs[output].split()) in "".join(printed.split())
        stack.add_secret("OPENAI_API_KEY", "mock-openai-key")
        stack.configure("[network]\nallow_private = true")
        review = Review(stack.client, mock)
        assert stack.client.ended(review.start())["output"] == ADVICE | FINDINGS
        assert review.calls() == {"security": 1, "budget": 1, "advice": 1}

        # A later deployment needs no answers, and the saved ones mean what they did.
        before = given_parameters(name)
        sam("deploy", "--config-file", config, "--no-fail-on-empty-changeset")
        assert given_parameters(name) == before
    finally:
        stack.delete()


def given_parameters(name):
    [stack] = aws("cloudformation").describe_stacks(StackName=name)["Stacks"]
    return {it["ParameterKey"]: it["ParameterValue"] for it in stack["Parameters"]}
