//! The one table of what each family of models takes and refuses. No other code reads a model's name.
//!
//! It agrees with the providers' SDKs, and with the live checks that Pydantic AI 2.85 records.

use super::Effort::{self, High, Low, Max, Medium, Minimal, Off, Xhigh};

#[derive(Debug)]
pub struct Family {
    /// Whole words of a model's name, with `-` for `.`.
    names: &'static [&'static str],
    pub thinking: Thinking,
    /// The levels that it takes, lowest first.
    pub(super) efforts: &'static [Effort],
    pub(super) thinks_unasked: bool,
    /// The output limit, where a step sets none and the model thinks.
    pub(super) thinking_output: u64,
    pub(super) sampling: Sampling,
    pub(super) most_temperature: f64,
    pub(super) takes_top_p_with_temperature: bool,
    pub(super) takes_top_k: bool,
    pub(super) takes_penalties: bool,
    pub takes_stop_words: bool,
    pub takes_json_schema: bool,
    /// For a model that is not listed, as is `context`.
    pub(super) sees_images: bool,
    pub(super) context: Option<u64>,
    /// Even where the list, which has gaps, does not say so.
    pub(super) always_sees_images: bool,
    pub api: Api,
    /// It takes `max_completion_tokens` and `prompt_cache_key`, and on Bedrock its effort as Responses does.
    pub is_openai: bool,
    /// It ignores or refuses `max_completion_tokens`.
    pub needs_max_tokens: bool,
    /// It caches a prompt only up to a mark in it.
    pub needs_cache_marks: bool,
    /// Its thinking is refused once anything before it has changed.
    pub binds_thinking: bool,
    /// Every message of its own must have `reasoning_content`, if only an empty one.
    pub needs_reasoning_back: bool,
    /// The first call of a turn must have a signature.
    pub needs_signed_calls: bool,
    pub call_ids: CallIds,
    /// On Bedrock, a tool's result may have a `status` and images, and share its message.
    pub takes_rich_results: bool,
    /// On Bedrock, a tool's document goes inside its result, and not beside it.
    pub takes_documents_in_results: bool,
    /// A user's message may not come right after a tool's.
    pub needs_reply_to_results: bool,
}

/// How a model is told how much to think.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    /// It is sent an effort if a step gives one, and may refuse it.
    Unknown,
    /// It cannot be told.
    Fixed,
    ByEffort,
    /// By effort, and it is turned off by `thinking: {type: disabled}`.
    Adaptive,
    /// By a number of tokens.
    ByBudget,
}

/// When it takes `temperature`, `top_p`, `top_k` and the penalties.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sampling {
    Always,
    UnlessThinking,
    Never,
}

/// What a tool call's id may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallIds {
    Any,
    /// Letters, digits, `_` and `-`.
    Plain,
    /// Nine letters and digits.
    Nine,
}

/// Which of OpenAI's two APIs serve it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Either,
    ChatOnly,
    /// Chat Completions refuses tools beside an effort.
    ResponsesForToolsWithEffort,
    ResponsesForTools,
    ResponsesOnly,
}

const UNKNOWN: Family = Family {
    names: &[],
    thinking: Thinking::Unknown,
    efforts: &[Off, Minimal, Low, Medium, High, Xhigh, Max],
    thinks_unasked: false,
    thinking_output: 16_384,
    sampling: Sampling::Always,
    most_temperature: 2.0,
    takes_top_p_with_temperature: true,
    takes_top_k: false,
    takes_penalties: true,
    takes_stop_words: true,
    takes_json_schema: true,
    sees_images: false,
    context: None,
    always_sees_images: false,
    api: Api::Either,
    is_openai: false,
    needs_max_tokens: false,
    needs_cache_marks: false,
    binds_thinking: false,
    needs_reasoning_back: false,
    needs_signed_calls: false,
    call_ids: CallIds::Any,
    takes_rich_results: false,
    takes_documents_in_results: false,
    needs_reply_to_results: false,
};

const THINKER: Family = Family {
    thinking: Thinking::ByEffort,
    efforts: &[Low, Medium, High],
    thinks_unasked: true,
    thinking_output: 32_000,
    sees_images: true,
    ..UNKNOWN
};

const GPT: Family = Family {
    sampling: Sampling::UnlessThinking,
    takes_penalties: false,
    takes_stop_words: false,
    context: Some(272_000),
    is_openai: true,
    ..THINKER
};

const GPT_4: Family =
    Family { thinking: Thinking::Fixed, sees_images: true, is_openai: true, ..UNKNOWN };

const CLAUDE_4: Family = Family {
    thinking: Thinking::ByBudget,
    sampling: Sampling::UnlessThinking,
    most_temperature: 1.0,
    takes_top_p_with_temperature: false,
    takes_top_k: true,
    takes_penalties: false,
    sees_images: true,
    context: Some(200_000),
    needs_cache_marks: true,
    call_ids: CallIds::Plain,
    takes_rich_results: true,
    takes_documents_in_results: true,
    ..UNKNOWN
};

const CLAUDE_5: Family = Family {
    thinking: Thinking::Adaptive,
    efforts: &[Low, Medium, High, Xhigh, Max],
    thinks_unasked: true,
    thinking_output: 32_000,
    sampling: Sampling::Never,
    binds_thinking: true,
    ..CLAUDE_4
};

const GROK: Family = Family { takes_penalties: false, takes_stop_words: false, ..THINKER };

const MISTRAL: Family = Family {
    needs_max_tokens: true,
    call_ids: CallIds::Nine,
    needs_reply_to_results: true,
    ..THINKER
};

const OFF_TO_HIGH: &[Effort] = &[Off, Low, Medium, High];
const OFF_TO_XHIGH: &[Effort] = &[Off, Low, Medium, High, Xhigh];
const OFF_TO_MAX: &[Effort] = &[Off, Low, Medium, High, Xhigh, Max];

/// The first that fits is the one. A maker's last row also serves its models to come.
#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family { names: &["gpt-oss"], sees_images: false, ..THINKER },
    Family { names: &["search-preview", "search-api"], sampling: Sampling::Never, api: Api::ChatOnly, ..GPT_4 },
    Family { names: &["gpt-3", "gpt-4", "gpt-4o", "chatgpt-4o", "gpt-5-chat"], ..GPT_4 },
    Family { names: &["gpt-5-pro"], efforts: &[High], api: Api::ResponsesOnly, ..GPT },
    Family { names: &["gpt-5-2-pro", "gpt-5-4-pro", "gpt-5-5-pro"], efforts: &[Medium, High, Xhigh], api: Api::ResponsesOnly, ..GPT },
    Family { names: &["o1-pro", "o3-pro", "codex"], api: Api::ResponsesOnly, ..GPT },
    Family { names: &["o1", "o3", "o4"], ..GPT },
    Family { names: &["gpt-5-1"], efforts: OFF_TO_HIGH, thinks_unasked: false, ..GPT },
    Family { names: &["gpt-5-2", "gpt-5-3"], efforts: OFF_TO_XHIGH, thinks_unasked: false, ..GPT },
    Family { names: &["gpt-5-4"], efforts: OFF_TO_XHIGH, thinks_unasked: false, api: Api::ResponsesForToolsWithEffort, ..GPT },
    Family { names: &["gpt-5-5"], efforts: OFF_TO_XHIGH, api: Api::ResponsesForToolsWithEffort, ..GPT },
    Family { names: &["gpt-5-6", "gpt-6-sol", "gpt-6-luna", "gpt-6-1-terra"], efforts: OFF_TO_MAX, api: Api::ResponsesForTools, ..GPT },
    Family { names: &["gpt-5"], efforts: &[Minimal, Low, Medium, High], ..GPT },
    Family { names: &["gpt-6", "gpt-7"], efforts: &[Low, Medium, High, Xhigh, Max], api: Api::ResponsesForTools, ..GPT },

    Family { names: &["claude-opus-4-7", "claude-opus-4-8"], efforts: OFF_TO_MAX, thinks_unasked: false, binds_thinking: false, ..CLAUDE_5 },
    Family { names: &["claude-3-7", "claude-haiku-4", "claude-sonnet-4", "claude-opus-4"], ..CLAUDE_4 },
    Family { names: &["claude-3"], thinking: Thinking::Fixed, needs_cache_marks: false, ..CLAUDE_4 },
    Family { names: &["claude-opus-5-5", "claude-opus-5-6", "claude-sonnet-5-5", "claude-sonnet-5-6"], ..CLAUDE_5 },
    Family { names: &["claude-haiku-5", "claude-sonnet-5", "claude-opus-5"], efforts: OFF_TO_MAX, ..CLAUDE_5 },
    Family { names: &["claude"], ..CLAUDE_5 },
    // Another maker's model, behind Anthropic's API.
    Family { names: &["anthropic"], thinking: Thinking::ByBudget, takes_top_k: true, takes_penalties: false, ..UNKNOWN },

    Family { names: &["gemini"], takes_penalties: false, context: Some(1_000_000), needs_signed_calls: true, ..THINKER },

    Family { names: &["grok-4-3", "grok-latest"], efforts: OFF_TO_HIGH, ..GROK },
    Family { names: &["grok-4-20", "grok-3", "grok-code", "grok-build"], thinking: Thinking::Fixed, ..GROK },
    Family { names: &["grok"], ..GROK },

    Family { names: &["mistral-small-latest", "mistral-small-2603", "mistral-medium", "magistral"], efforts: &[Off, High], ..MISTRAL },
    Family { names: &["mistral-large-latest", "mistral-large-4"], ..MISTRAL },
    Family { names: &["pixtral"], always_sees_images: true, thinking: Thinking::Fixed, thinks_unasked: false, ..MISTRAL },
    Family { names: &["mistral", "ministral", "mixtral", "codestral", "devstral", "voxtral"], thinking: Thinking::Fixed, thinks_unasked: false, sees_images: false, ..MISTRAL },

    // Open weights, which many servers run, often with a small context.
    Family { names: &["vl", "vision", "llava", "gemma3", "gemma4", "gemma-3", "gemma-4", "llama4", "llama-4"], sees_images: true, always_sees_images: true, ..UNKNOWN },
    Family { names: &["deepseek-r1", "qwen3", "qwq", "kimi", "glm", "minimax"], thinks_unasked: true, ..UNKNOWN },

    Family { names: &["deepseek"], thinking: Thinking::Adaptive, efforts: &[Off, Low, High, Max], takes_json_schema: false, sees_images: false, needs_max_tokens: true, needs_reasoning_back: true, ..THINKER },
    Family { names: &["nova"], thinking: Thinking::Fixed, most_temperature: 1.0, takes_penalties: false, takes_rich_results: true, ..UNKNOWN },
];

impl Family {
    /// By the model's name, wherever it is served, and else by its provider's.
    pub(super) fn of(provider: &str, name: &str) -> &'static Self {
        let find = |name: &str| {
            let words = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let words = format!("-{words}-");
            let is_in = |name: &&str| {
                let is_whole = |(at, _): (usize, _)| {
                    words[..at].ends_with('-') && words[at + name.len()..].starts_with('-')
                };
                words.match_indices(*name).any(is_whole)
            };
            FAMILIES.iter().find(|family| family.names.iter().any(is_in))
        };
        find(name.rsplit('/').next().unwrap_or(name)).or_else(|| find(provider)).unwrap_or(&UNKNOWN)
    }
}
