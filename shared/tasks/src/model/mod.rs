//! LLM_CHAT_COMPLETE and LLM_TEXT_COMPLETE.

mod anthropic;
mod completion;
mod conversation;
mod openai;
mod prompt;
mod provider;
mod script;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_engine::Failure;
use convoke_runtime::ports::{Request, Secrets};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::Value;

use self::completion::Completion;
use self::prompt::Prompt;
pub(crate) use self::provider::variables;
use self::provider::{Provider, Wire};
pub use self::script::ModelScript;
use crate::input::Input;
use crate::net::{Answer, Net, Outgoing, header, parse_url, secret_header, under};

pub(crate) struct Models {
    pub script: Option<ModelScript>,
    pub variables: BTreeMap<String, String>,
    pub secrets: Arc<dyn Secrets>,
}

impl Models {
    pub async fn complete(&self, net: &Net<'_>, request: &Request) -> Result<Value, Failure> {
        let provider = Provider::named(&Input(&request.input).required("llmProvider")?)?;
        let prompt = Prompt::read(request, provider)?;
        let completion = match &self.script {
            Some(script) => script.answer(&prompt)?,
            None => self.ask(net, provider, &prompt).await?,
        };
        completion.into_output(&prompt, request.task)
    }

    async fn ask(
        &self,
        net: &Net<'_>,
        provider: &Provider,
        prompt: &Prompt,
    ) -> Result<Completion, Failure> {
        let base = self.variable(provider.base_variable).unwrap_or(provider.default_base);
        let url = under(&parse_url(base, provider.base_variable)?, provider.path);
        let (headers, key) = self.headers(provider).await?;
        let body = match provider.wire {
            Wire::OpenAi => openai::request(prompt),
            Wire::Anthropic => anthropic::request(prompt),
        };
        let answer = net.fetch(Outgoing::post_json(url, headers, &body)).await?;
        if !answer.status.is_success() {
            return Err(answer.failure(is_retryable(&answer), key));
        }
        let completion = match provider.wire {
            Wire::OpenAi => openai::read(&answer.json()),
            Wire::Anthropic => anthropic::read(&answer.json()),
        };
        completion.ok_or_else(|| answer.garbled("a model's reply"))
    }

    /// Also gives the name of the key that was used.
    async fn headers(&self, provider: &Provider) -> Result<(HeaderMap, &'static str), Failure> {
        let mut headers = HeaderMap::new();
        for setting in provider.settings {
            if let Some(value) = self.variable(setting.variable).or(setting.default) {
                headers.insert(setting.header, header(value, setting.variable)?);
            }
        }
        for key in provider.keys {
            let found = self.secrets.get(key.variable).await;
            if let Some(secret) = found.map_err(|error| Failure::retryable(error.to_string()))? {
                let value = format!("{}{}", key.scheme, secret.expose_secret().trim());
                headers.insert(key.header, secret_header(&value, key.variable)?);
                return Ok((headers, key.variable));
            }
        }
        let Some(key) = provider.keys.first() else { return Ok((headers, provider.base_variable)) };
        Err(Failure::terminal(format!(
            "the provider {} needs {}: {}",
            provider.name,
            key.variable,
            self.secrets.cure(key.variable)
        )))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}

/// The rule of the providers' own SDKs, except that waiting brings no credit.
fn is_retryable(answer: &Answer) -> bool {
    let usual = || {
        (answer.is_transient() || answer.status == StatusCode::CONFLICT)
            && answer.json()["error"]["code"] != "insufficient_quota"
    };
    answer.header("x-should-retry").and_then(|advice| advice.parse().ok()).unwrap_or_else(usual)
}
