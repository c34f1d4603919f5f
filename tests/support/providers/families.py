"""What each family of models takes."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Family:
    """The defaults are for a model that is not known here, and refuse nothing."""

    maker: str = ""
    window: int | None = None
    most_output: int | None = None
    least_cached: int | None = None  # The shortest prefix that is cached, if any is.
    thinks_by_default: bool = False
    efforts: str | None = None  # With spaces between, as are the next.
    thinking_types: str = ""
    takes_sampling: bool = True
    takes_forced_tools: bool = True
    binds_thinking: bool = False
    tools_need_responses: bool = False  # While it reasons.
    bills_cache_writes: bool = False
    caches_instructions: bool = True


GPT_4 = Family("gpt", 128_000, 16_384, 1024, efforts="")
GPT_5 = Family("gpt", 272_000, 128_000, 1024, efforts="none low medium high xhigh")
GPT_6 = replace(
    GPT_5,
    window=922_000,
    efforts="none low medium high xhigh max",
    thinks_by_default=True,
    tools_need_responses=True,
    bills_cache_writes=True,
)
GPT_6_ALWAYS = replace(GPT_6, efforts="low medium high xhigh max")

CLAUDE = Family("claude", 200_000, None, 1024, efforts="", thinking_types="enabled disabled")
CLAUDE_4_6 = Family(
    "claude",
    1_000_000,
    128_000,
    1024,
    efforts="low medium high max",
    thinking_types="enabled adaptive disabled",
)
CLAUDE_4_7 = replace(
    CLAUDE_4_6,
    efforts="low medium high xhigh max",
    thinking_types="adaptive disabled",
    takes_sampling=False,
)
CLAUDE_5 = replace(CLAUDE_4_7, thinks_by_default=True)
CLAUDE_5_5 = replace(
    CLAUDE_5,
    least_cached=512,
    thinking_types="adaptive",
    takes_forced_tools=False,
    binds_thinking=True,
)

GEMINI = Family("gemini", 1_048_576, 65_536, 4096, True, "minimal low medium high")
GROK = Family("grok", 500_000, None, 1024, True, "low medium high")

# The first that fits counts.
FAMILIES = {
    r"gpt-6\.[23]-": replace(GPT_6_ALWAYS, caches_instructions=False),
    r"gpt-6-astra|gpt-6\.1-sol": GPT_6_ALWAYS,
    r"gpt-6|gpt-5\.6": GPT_6,
    r"gpt-5\.5": replace(GPT_5, window=1_050_000, thinks_by_default=True),
    r"gpt-5\.4": replace(GPT_5, tools_need_responses=True),
    r"gpt-5\.[123]": GPT_5,
    r"gpt-5": replace(GPT_5, thinks_by_default=True, efforts="minimal low medium high"),
    r"gpt-4\.1": replace(GPT_4, window=1_047_576, most_output=32_768),
    r"gpt-4o": GPT_4,
    r"claude-haiku-5-5": replace(
        CLAUDE_5_5, thinking_types="adaptive disabled", takes_forced_tools=True
    ),
    r"claude-sonnet-5-5": replace(CLAUDE_5_5, thinking_types="adaptive between_tools"),
    r"claude-(opus|sonnet)-5-[56]|claude-fable-5-[12]|claude-mythos-5-2": CLAUDE_5_5,
    r"claude-(fable|mythos)-5": replace(CLAUDE_5, thinking_types="adaptive"),
    r"claude-(opus|sonnet)-5": CLAUDE_5,
    r"claude-opus-4-[78]": CLAUDE_4_7,
    r"claude-(opus|sonnet)-4-6": CLAUDE_4_6,
    r"claude-opus-4-5": replace(
        CLAUDE, most_output=64_000, least_cached=4096, efforts="low medium high"
    ),
    r"claude-haiku-4-5": replace(CLAUDE, most_output=64_000, least_cached=4096),
    r"claude-sonnet-4-5": replace(CLAUDE, most_output=64_000),
    r"claude-": CLAUDE,
    r"amazon\.nova-(lite|pro)": Family("nova", 300_000, 10_000, 1024),
    r"gemini-2\.5-flash": replace(GEMINI, efforts="none minimal low medium high"),
    r"gemini-": GEMINI,
    r"grok-4\.[567]": GROK,
    r"grok-4\.3": replace(GROK, window=1_000_000, efforts="none low medium high"),
    r"deepseek-(flash|v4)": Family("deepseek", 1_000_000, 393_216, 64, True),
    r"mistral-(small|medium)": Family("mistral", 262_144, efforts="none high"),
}


def family_of(model: str) -> Family:
    return next((it for name, it in FAMILIES.items() if re.search(name, model)), Family())
