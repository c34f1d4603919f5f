//! The model providers: where each is, how it is addressed, and which inputs it acts on.

use convoke_calls::Failure;
use convoke_calls::model::Prompt;

#[derive(Clone, Copy)]
pub(super) enum Wire {
    /// Chat Completions.
    OpenAi,
    /// Messages.
    Anthropic,
    Converse,
}

pub(super) const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
pub(super) const BEDROCK_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";

pub(super) struct Provider {
    pub name: &'static str,
    pub wire: Wire,
    pub base_variable: &'static str,
    pub default_base: &'static str,
    pub path: &'static str,
    /// The first that is set is sent.
    pub keys: &'static [Key],
    pub settings: &'static [Setting],
    /// On OpenAI's wire, the request's field for `maxTokens`.
    pub limit_field: &'static str,
    /// Which of the provider-specific inputs it supports.
    pub extras: &'static [&'static str],
}

pub(super) struct Key {
    pub variable: &'static str,
    pub header: &'static str,
    pub scheme: &'static str,
}

/// A header that is not secret.
pub(super) struct Setting {
    pub variable: &'static str,
    pub header: &'static str,
    pub default: Option<&'static str>,
}

const fn bearer(variable: &'static str) -> Key {
    Key { variable, header: "authorization", scheme: "Bearer " }
}

const OLLAMA: Provider = Provider {
    name: "ollama",
    wire: Wire::OpenAi,
    base_variable: "OLLAMA_BASE_URL",
    default_base: "http://localhost:11434",
    path: "v1/chat/completions",
    keys: &[],
    settings: &[],
    limit_field: "max_tokens",
    extras: &["frequencyPenalty", "presencePenalty"],
};

const PROVIDERS: &[Provider] = &[
    Provider {
        name: "openai",
        wire: Wire::OpenAi,
        base_variable: "OPENAI_BASE_URL",
        default_base: "https://api.openai.com/v1",
        path: "chat/completions",
        keys: &[bearer("OPENAI_API_KEY")],
        settings: &[
            Setting { variable: "OPENAI_ORG_ID", header: "openai-organization", default: None },
            Setting { variable: "OPENAI_PROJECT_ID", header: "openai-project", default: None },
        ],
        limit_field: "max_completion_tokens",
        extras: &["frequencyPenalty", "presencePenalty", "reasoningEffort", "webSearch"],
    },
    Provider {
        name: "anthropic",
        wire: Wire::Anthropic,
        base_variable: "ANTHROPIC_BASE_URL",
        default_base: "https://api.anthropic.com",
        path: "v1/messages",
        keys: &[
            Key { variable: "ANTHROPIC_API_KEY", header: "x-api-key", scheme: "" },
            bearer("ANTHROPIC_AUTH_TOKEN"),
        ],
        settings: &[Setting {
            variable: "ANTHROPIC_VERSION",
            header: "anthropic-version",
            default: Some("2023-06-01"),
        }],
        limit_field: "max_tokens",
        extras: &["topK", "thinkingTokenLimit"],
    },
    Provider {
        name: "mistral",
        base_variable: "MISTRAL_BASE_URL",
        default_base: "https://api.mistral.ai",
        keys: &[bearer("MISTRAL_API_KEY")],
        ..OLLAMA
    },
    Provider {
        name: "grok",
        base_variable: "XAI_BASE_URL",
        default_base: "https://api.x.ai/v1",
        path: "chat/completions",
        keys: &[bearer("XAI_API_KEY")],
        ..OLLAMA
    },
    OLLAMA,
    Provider {
        name: "bedrock",
        wire: Wire::Converse,
        base_variable: "BEDROCK_BASE_URL",
        default_base: "https://bedrock-runtime.REGION.amazonaws.com",
        path: "model/MODEL/converse",
        keys: &[bearer(BEDROCK_KEY)],
        extras: &[],
        ..OLLAMA
    },
];

impl Provider {
    pub fn named(name: &str) -> Result<&'static Self, Failure> {
        PROVIDERS.iter().find(|it| it.name == name).ok_or_else(|| {
            let known: Vec<&str> = PROVIDERS.iter().map(|provider| provider.name).collect();
            Failure::terminal(format!(
                "the provider {name:?} is not supported; use one of {}. For any server with \
                 OpenAI's API, use openai and set OPENAI_BASE_URL",
                known.join(", ")
            ))
        })
    }

    /// Refuses an input that the provider does not support, since dropping it would silently change
    /// the answer.
    pub fn check(&self, prompt: &Prompt) -> Result<(), Failure> {
        let Some(key) = prompt.extras.iter().find(|key| !self.extras.contains(key)) else {
            return Ok(());
        };
        Err(Failure::terminal(format!(
            "the input `{key}` is not supported with the provider {}; remove it",
            self.name
        )))
    }
}

/// The names of the variables that configure providers, keys aside.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    let own = PROVIDERS.iter().flat_map(|provider| {
        provider.settings.iter().map(|setting| setting.variable).chain([provider.base_variable])
    });
    own.chain(REGIONS)
}
