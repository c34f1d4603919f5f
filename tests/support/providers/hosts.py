"""Each provider's address, key, and way of saying no."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from support.client import Json
from support.providers.prompt import Refusal


def openai_error(refusal: Refusal) -> Json:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {
        "error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.code}
    }


def anthropic_error(refusal: Refusal) -> Json:
    kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit"}
    error = {"type": f"{kinds.get(refusal.status, 'api')}_error", "message": refusal.message}
    return {"type": "error", "error": error, "request_id": "req_1"}


def gemini_error(refusal: Refusal) -> Json:
    status = "UNAVAILABLE" if refusal.status >= 500 else "INVALID_ARGUMENT"
    return [{"error": {"code": refusal.status, "message": refusal.message, "status": status}}]


def mistral_error(refusal: Refusal) -> Json:
    return {"object": "error", "message": refusal.message, "type": "invalid_request_error"}


@dataclass(frozen=True)
class Host:
    name: str
    base_variable: str
    base: str  # What that variable's URL ends in.
    wires: Mapping[str, str]  # By the pattern of the path that follows.
    key_variable: str | None
    too_long: str
    error: Callable[[Refusal], Json] = openai_error
    key_headers: tuple[str, ...] = ("authorization",)

    @property
    def key(self) -> str:
        return f"mock-{self.name}-key"


CHAT = {"/chat/completions": "chat"}
CHAT_AT_V1 = {"/v1/chat/completions": "chat"}
BOTH = CHAT | {"/responses": "responses"}
MAXIMUM = "This model's maximum context length is {window} tokens. However, "
OPENAI_TOO_LONG = MAXIMUM + "your messages resulted in {tokens} tokens."
RESPONSES_TOO_LONG = (
    "Your input exceeds the context window of this model. Please adjust your input and try again."
)

ALL = (
    Host("openai", "OPENAI_BASE_URL", "/v1", BOTH, "OPENAI_API_KEY", OPENAI_TOO_LONG),
    Host(
        "azure",
        "AZURE_OPENAI_ENDPOINT",
        "",
        {f"/openai/v1{path}": wire for path, wire in BOTH.items()},
        "AZURE_OPENAI_API_KEY",
        OPENAI_TOO_LONG,
        key_headers=("api-key", "authorization"),
    ),
    Host(
        "anthropic",
        "ANTHROPIC_BASE_URL",
        "",
        {"/v1/messages": "anthropic"},
        "ANTHROPIC_API_KEY",
        "prompt is too long: {tokens} tokens > {window} maximum",
        anthropic_error,
        ("x-api-key", "authorization"),
    ),
    Host(
        "bedrock",
        "BEDROCK_BASE_URL",
        "",
        {"/model/(?P<model>[^/]+)/converse(?P<stream>-stream)?": "converse"},
        "AWS_BEARER_TOKEN_BEDROCK",
        "Input is too long for requested model.",
        lambda refusal: {"message": refusal.message},
    ),
    Host(
        "gemini",
        "GEMINI_BASE_URL",
        "/v1beta/openai",
        CHAT,
        "GEMINI_API_KEY",
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).",
        gemini_error,
    ),
    Host(
        "mistral",
        "MISTRAL_BASE_URL",
        "",
        CHAT_AT_V1,
        "MISTRAL_API_KEY",
        "Prompt contains {tokens} tokens and 0 draft tokens, "
        "too large for model with {window} maximum context length",
        mistral_error,
    ),
    Host(
        "grok",
        "XAI_BASE_URL",
        "/v1",
        CHAT,
        "XAI_API_KEY",
        "This model's maximum prompt length is {window} but the request contains {tokens} tokens.",
        lambda refusal: {"code": "Client specified an invalid argument", "error": refusal.message},
    ),
    Host(
        "deepseek",
        "DEEPSEEK_BASE_URL",
        "",
        CHAT | CHAT_AT_V1,
        "DEEPSEEK_API_KEY",
        MAXIMUM + "you requested {tokens} tokens ({tokens} in the messages, 0 in the completion).",
    ),
    Host(
        "openrouter",
        "OPENROUTER_BASE_URL",
        "/api/v1",
        CHAT,
        "OPENROUTER_API_KEY",
        "This endpoint's maximum context length is {window} tokens. "
        "However, you requested about {tokens} tokens.",
        lambda refusal: {"error": {"message": refusal.message, "code": refusal.status}},
    ),
    # It cuts a long prompt without a word.
    Host("ollama", "OLLAMA_BASE_URL", "", CHAT_AT_V1, None, ""),
)
HOSTS = {host.name: host for host in ALL}

BEDROCK_ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
