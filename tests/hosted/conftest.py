"""Chooses the models by the keys in the environment. `tests/run.sh hosted` runs this folder."""

import os

import pytest

from support import Server
from support.providers.hosts import HOSTS

# By the variable that asks for each.
USUAL = {
    "OPENAI_API_KEY": "openai/gpt-6-luna",
    "ANTHROPIC_API_KEY": "anthropic/claude-haiku-5-5",
    "GEMINI_API_KEY": "gemini/gemini-3.8-flash",
    "AWS_BEARER_TOKEN_BEDROCK": "bedrock/global.anthropic.claude-haiku-5-5",
    "AZURE_OPENAI_API_KEY": "azure/gpt-6-luna",
    "OPENROUTER_API_KEY": "openrouter/openai/gpt-6-luna",
    "DEEPSEEK_API_KEY": "deepseek/deepseek-flash",
    "MISTRAL_API_KEY": "mistral/mistral-small-latest",
    "XAI_API_KEY": "grok/grok-4.3",
    "OLLAMA_BASE_URL": "ollama/qwen3-vl",
}
NAMED = os.environ.get("CONVOKE_HOSTED_MODELS", "").replace(",", " ").split()
MODELS = NAMED or [model for variable, model in USUAL.items() if os.environ.get(variable)]
UNSET = ", ".join(it for it in USUAL if not os.environ.get(it))
PASSED_ON = {
    *USUAL,
    *(host.base_variable for host in HOSTS.values()),
    *("AWS_REGION", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
}


def pytest_generate_tests(metafunc):
    if not MODELS:
        pytest.fail(f"no provider can be tried: set any of {UNSET}", pytrace=False)
    metafunc.parametrize("model", MODELS)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"tried: {', '.join(MODELS) or 'nothing'}")
    terminalreporter.line(f"not set: {UNSET or 'nothing'}")


@pytest.fixture
def next_model(model):
    return MODELS[(MODELS.index(model) + 1) % len(MODELS)]


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    env = {name: value for name, value in os.environ.items() if name.upper() in PASSED_ON}
    server = Server(tmp_path_factory.mktemp("hosted"), env)
    try:
        server.restart()
        yield server.client
    finally:
        server.kill()
