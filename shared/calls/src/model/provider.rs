//! `[providers.NAME]` in `convoke.toml`.

use serde::Deserialize;

/// For a built-in provider's name, it changes only what it gives.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderSettings {
    pub wire: Option<Wire>,
    pub url: Option<String>,
    /// The name of the secret that holds the key.
    pub secret: Option<String>,
}

/// The API that a provider is asked through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    /// OpenAI's Chat Completions.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Amazon Bedrock's Converse.
    Converse,
}
