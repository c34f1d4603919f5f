//! The model providers: those that are built in, and `[providers.NAME]` in `convoke.toml`.

use std::collections::BTreeMap;

use crate::is_secret_name;
use convoke_plan::models::{Api, Effort};
use serde::Deserialize;

use super::Prompt;

/// For a built-in provider's name, it changes only what it gives.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderSettings {
    pub wire: Option<Wire>,
    pub url: Option<String>,
    /// The name of the secret that holds the key.
    pub secret: Option<String>,
    /// The most calls at once, across all runs and processes.
    pub concurrency: Option<std::num::NonZeroU32>,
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

/// How a provider departs from its wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    NoPdf,
    /// It serves both of OpenAI's wires, as OpenAI does.
    OpenAi,
    /// It takes a PDF only in the place of an image.
    Gemini,
    /// It takes a PDF as a `document_url`.
    Mistral,
    /// It has one form of `reasoning` for all makers, and passes cache marks on.
    OpenRouter,
    /// It cuts a long prompt without a word, and takes no PDF.
    Ollama,
}

#[derive(Clone)]
pub struct Provider<'a> {
    pub name: &'a str,
    /// `None` leaves the choice between OpenAI's two to each call.
    wire: Option<Wire>,
    pub dialect: Dialect,
    /// From `convoke.toml`. It comes before the variable.
    pub url: Option<&'a str>,
    pub url_variable: Option<&'static str>,
    pub default_url: Option<&'static str>,
    /// What follows the URL, unless that already ends in it.
    pub version_path: &'static str,
    /// The first that is set is sent. With none listed, none is needed.
    pub keys: Vec<Key<'a>>,
    pub headers: &'static [Header],
}

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub secret: &'a str,
    pub header: &'static str,
    pub scheme: &'static str,
}

/// A header that is not secret.
pub struct Header {
    pub name: &'static str,
    pub variable: &'static str,
    pub default: Option<&'static str>,
}

pub const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];

const BUILT_IN: [&str; 10] = [
    "openai",
    "anthropic",
    "gemini",
    "bedrock",
    "azure",
    "openrouter",
    "deepseek",
    "mistral",
    "grok",
    "ollama",
];

const OPENAI_HEADERS: &[Header] = &[
    Header { name: "openai-organization", variable: "OPENAI_ORG_ID", default: None },
    Header { name: "openai-project", variable: "OPENAI_PROJECT_ID", default: None },
];

const ANTHROPIC_HEADERS: &[Header] = &[Header {
    name: "anthropic-version",
    variable: "ANTHROPIC_VERSION",
    default: Some("2023-06-01"),
}];

const fn bearer(secret: &str) -> Key<'_> {
    Key { secret, header: "authorization", scheme: "Bearer " }
}

const fn bare<'a>(header: &'static str, secret: &'a str) -> Key<'a> {
    Key { secret, header, scheme: "" }
}

impl<'a> Provider<'a> {
    pub fn named(
        name: &'a str,
        all: &'a BTreeMap<String, ProviderSettings>,
    ) -> Result<Self, String> {
        let Some(ProviderSettings { wire, url, secret, .. }) = all.get(name) else {
            return Self::built_in(name).ok_or_else(|| {
                let known: Vec<&str> = BUILT_IN.into_iter().chain(all.keys().map(|it| &**it)).collect();
                format!(
                    "there is no provider {name:?}; use one of {}, or add [providers.{name}] to convoke.toml",
                    known.join(", ")
                )
            });
        };
        let mut provider = match (Self::built_in(name), wire, url) {
            (Some(built_in), ..) => built_in,
            (None, Some(wire), Some(_)) => Self::on(name, *wire),
            (None, ..) => {
                return Err(
                    "needs `url`, and `wire`: chat, responses, anthropic or converse".into()
                );
            }
        };
        if let Some(wire) = *wire {
            let headers = Self::on(name, wire).headers;
            provider.headers = if headers.is_empty() { provider.headers } else { headers };
            provider.wire = Some(wire);
        }
        provider.url = url.as_deref().map(check_url).transpose()?;
        if let Some(secret) = secret {
            let is_anthropic = provider.wire == Some(Wire::Anthropic);
            let usual = if is_anthropic { bare("x-api-key", "") } else { bearer("") };
            let key = provider.keys.first().copied().unwrap_or(usual);
            provider.keys = vec![Key { secret: check_secret_name(secret)?, ..key }];
        }
        Ok(provider)
    }

    /// The variables that configure providers, keys aside.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        let own = BUILT_IN.into_iter().filter_map(Provider::built_in).flat_map(|provider| {
            provider.headers.iter().map(|header| header.variable).chain(provider.url_variable)
        });
        own.chain(REGIONS)
    }

    /// A server that has taken OpenAI's place may know only Chat Completions, so it is asked
    /// through Responses only when it must be.
    pub fn wire_for(&self, prompt: &Prompt, has_own_url: bool) -> Wire {
        let (has_tools, tuning) = (!prompt.tools.is_empty(), &prompt.tuning);
        let has_effort = tuning.effort.is_some_and(|effort| effort != Effort::Off);
        let has_penalty = tuning.frequency_penalty.or(tuning.presence_penalty).is_some();
        let is_responses = match prompt.model.family.api {
            Api::ChatOnly => false,
            Api::ResponsesOnly => true,
            Api::ResponsesForTools if has_tools => true,
            Api::ResponsesForToolsWithEffort if has_tools && has_effort => true,
            _ => !(has_penalty || has_own_url && self.default_url.is_some()),
        };
        self.wire.unwrap_or(if is_responses { Wire::Responses } else { Wire::Chat })
    }

    fn on(name: &'a str, wire: Wire) -> Self {
        let is_anthropic = wire == Wire::Anthropic;
        Self {
            name,
            wire: Some(wire),
            dialect: Dialect::Plain,
            url: None,
            url_variable: None,
            default_url: None,
            version_path: if is_anthropic { "v1" } else { "" },
            keys: Vec::new(),
            headers: if is_anthropic { ANTHROPIC_HEADERS } else { &[] },
        }
    }

    #[rustfmt::skip]
    fn built_in(name: &'a str) -> Option<Self> {
        use {Dialect::*, Wire::*};
        let anthropic = vec![bare("x-api-key", "ANTHROPIC_API_KEY"), bearer("ANTHROPIC_AUTH_TOKEN")];
        let gemini = vec![bearer("GEMINI_API_KEY"), bearer("GOOGLE_API_KEY")];
        let (wire, dialect, variable, url, version_path, keys) = match name {
            "openai"     => (None,            OpenAi,     "OPENAI_BASE_URL",       "https://api.openai.com/v1",                    "",          vec![bearer("OPENAI_API_KEY")]),
            "anthropic"  => (Some(Anthropic), Plain,      "ANTHROPIC_BASE_URL",    "https://api.anthropic.com",                    "v1",        anthropic),
            "gemini"     => (Some(Chat),      Gemini,     "GEMINI_BASE_URL",       "https://generativelanguage.googleapis.com/v1beta/openai", "", gemini),
            "bedrock"    => (Some(Converse),  Plain,      "BEDROCK_BASE_URL",      "https://bedrock-runtime.REGION.amazonaws.com", "",          vec![bearer("AWS_BEARER_TOKEN_BEDROCK")]),
            "azure"      => (None,            OpenAi,     "AZURE_OPENAI_ENDPOINT", "",                                             "openai/v1", vec![bare("api-key", "AZURE_OPENAI_API_KEY")]),
            "openrouter" => (Some(Chat),      OpenRouter, "OPENROUTER_BASE_URL",   "https://openrouter.ai/api/v1",                 "",          vec![bearer("OPENROUTER_API_KEY")]),
            "deepseek"   => (Some(Chat),      NoPdf,      "DEEPSEEK_BASE_URL",     "https://api.deepseek.com",                     "",          vec![bearer("DEEPSEEK_API_KEY")]),
            "mistral"    => (Some(Chat),      Mistral,    "MISTRAL_BASE_URL",      "https://api.mistral.ai",                       "v1",        vec![bearer("MISTRAL_API_KEY")]),
            "grok"       => (Some(Chat),      NoPdf,      "XAI_BASE_URL",          "https://api.x.ai/v1",                          "",          vec![bearer("XAI_API_KEY")]),
            "ollama"     => (Some(Chat),      Ollama,     "OLLAMA_BASE_URL",       "http://localhost:11434",                       "v1",        vec![]),
            _ => return None,
        };
        let headers = match name {
            "openai" => OPENAI_HEADERS,
            "anthropic" => ANTHROPIC_HEADERS,
            _ => &[],
        };
        let (url_variable, default_url) = (Some(variable), Some(url).filter(|url| !url.is_empty()));
        Some(Self { name, wire, dialect, url: None, url_variable, default_url, version_path, keys, headers })
    }
}

fn check_url(written: &str) -> Result<&str, String> {
    let is_http =
        url::Url::parse(written).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    is_http.then_some(written).ok_or_else(|| "`url` must be a full http:// or https:// URL".into())
}

fn check_secret_name(name: &str) -> Result<&str, String> {
    let rule = "`secret` must be the name of a secret, such as LOCAL_API_KEY, and never its value";
    is_secret_name(name).then_some(name).ok_or_else(|| rule.into())
}
