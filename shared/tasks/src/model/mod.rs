//! Model calls: a flow's, LLM_CHAT_COMPLETE and LLM_TEXT_COMPLETE.

mod anthropic;
mod converse;
mod openai;
mod provider;
mod script;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::model::{Completion, ModelCall, Prompt};
use convoke_calls::{Failure, Reply, Secrets, Spent, TaskId, Tokens};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

pub(crate) use self::provider::variables;
use self::provider::{Provider, REGIONS, Wire};
pub use self::script::ModelScript;
use crate::net::{Answer, Net, Outgoing, header, parse_url, secret_header, under};
use crate::{Settings, SetupError};

pub(crate) struct Models {
    pub script: Option<ModelScript>,
    pub variables: BTreeMap<String, String>,
    pub secrets: Arc<dyn Secrets>,
    #[cfg(feature = "aws")]
    pub signer: crate::sigv4::Signer,
}

impl Models {
    pub fn new(settings: &Settings, secrets: Arc<dyn Secrets>) -> Result<Self, SetupError> {
        Ok(Self {
            script: settings.script.clone(),
            variables: settings.model_variables.clone(),
            secrets,
            #[cfg(feature = "aws")]
            signer: Default::default(),
        })
    }

    pub fn is_scripted(&self) -> bool {
        self.script.is_some()
    }

    pub async fn call(&self, net: &Net<'_>, call: &ModelCall, task: TaskId) -> Reply {
        let provider = Provider::named(&call.provider);
        if let Ok(Err(failure)) = provider.as_ref().map(|provider| provider.check(&call.prompt)) {
            return Reply::not_called(failure);
        }
        let completion = match &self.script {
            Some(script) => script.answer(&call.prompt).map_err(Reply::not_called),
            None => match async { self.prepare(provider?, &call.prompt).await }.await {
                Ok(prepared) => prepared.send(net).await,
                Err(failure) => Err(Reply::not_called(failure)),
            },
        };
        completion.map_or_else(|failed| failed, |completion| call.reply(completion, task))
    }

    async fn prepare(&self, provider: &Provider, prompt: &Prompt) -> Result<Prepared, Failure> {
        let (body, read, usage): (_, Reader<_>, Reader<_>) = match provider.wire {
            Wire::OpenAi => {
                (openai::request(prompt, provider.limit_field), openai::read, openai::usage)
            }
            Wire::Anthropic => (anthropic::request(prompt), anthropic::read, anthropic::usage),
            Wire::Converse => (converse::request(prompt), converse::read, converse::usage),
        };
        let (headers, key) = self.headers(provider).await?;
        let mut outgoing = Outgoing::post_json(self.url(provider, &prompt.model)?, headers, &body);
        let credential = match (key, provider.wire, provider.keys.first()) {
            (Some(key), ..) => key,
            (None, Wire::Converse, _) => self.sign(&mut outgoing).await?,
            (None, _, None) => provider.base_variable,
            (None, _, Some(key)) => return Err(self.missing(provider.name, key.variable)),
        };
        Ok(Prepared { outgoing, credential, read, usage })
    }

    fn url(&self, provider: &Provider, model: &str) -> Result<Url, Failure> {
        let base = match self.variable(provider.base_variable) {
            Some(base) => base.to_owned(),
            None if matches!(provider.wire, Wire::Converse) => {
                provider.default_base.replace("REGION", self.region()?)
            }
            None => provider.default_base.to_owned(),
        };
        // A model's id may be an ARN.
        let model: String = url::form_urlencoded::byte_serialize(model.as_bytes()).collect();
        Ok(under(
            &parse_url(&base, provider.base_variable)?,
            &provider.path.replace("MODEL", &model),
        ))
    }

    fn region(&self) -> Result<&str, Failure> {
        let region = REGIONS.iter().find_map(|name| self.variable(name));
        region
            .ok_or_else(|| Failure::terminal("the provider bedrock needs a region: set AWS_REGION"))
    }

    /// Gives what to check if the provider refuses the signature.
    #[cfg(feature = "aws")]
    async fn sign(&self, outgoing: &mut Outgoing) -> Result<&'static str, Failure> {
        self.signer.sign(outgoing, "bedrock", self.region()?).await?;
        Ok("that the AWS role may bedrock:InvokeModel this model")
    }

    #[cfg(not(feature = "aws"))]
    async fn sign(&self, _: &mut Outgoing) -> Result<&'static str, Failure> {
        let mut failure = self.missing("bedrock", provider::BEDROCK_KEY);
        failure.reason += ", or build with `--features aws` to sign with AWS credentials";
        Err(failure)
    }

    fn missing(&self, provider: &str, key: &str) -> Failure {
        let why = format!("the provider {provider} needs {key}: {}", self.secrets.cure(key));
        Failure::terminal(why)
    }

    /// Also gives the name of the key that was used.
    async fn headers(
        &self,
        provider: &Provider,
    ) -> Result<(HeaderMap, Option<&'static str>), Failure> {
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
                return Ok((headers, Some(key.variable)));
            }
        }
        Ok((headers, None))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}

/// Reads one thing from a provider's reply.
type Reader<T> = fn(&Value) -> T;

/// A request that is ready to go. Until it is sent, nothing has been spent.
struct Prepared {
    outgoing: Outgoing,
    /// What to check after a 401 or 403.
    credential: &'static str,
    read: Reader<Option<Completion>>,
    usage: Reader<Option<Tokens>>,
}

impl Prepared {
    async fn send(self, net: &Net<'_>) -> Result<Completion, Reply> {
        let answer = net.fetch(self.outgoing).await.map_err(Reply::unanswered)?;
        if !answer.status.is_success() {
            return Err(Reply::unanswered(answer.failure(is_retryable(&answer), self.credential)));
        }
        let body = answer.json();
        (self.read)(&body).ok_or_else(|| {
            let garbled = Reply::unanswered(answer.garbled("a model's reply"));
            // A reply that cannot be read is billed all the same.
            Reply { spent: (self.usage)(&body).map_or(garbled.spent, Spent::Known), ..garbled }
        })
    }
}

/// For a wire that counts cached tokens apart from the rest of the input. `keys` name the plain
/// input, the cache's reads, its writes and the output.
fn tokens_with_cache_apart(usage: &Value, keys: [&str; 4]) -> Option<Tokens> {
    let [plain, others @ ..] = keys.map(|key| count(&usage[key]));
    let [cached, cache_write, output] = others.map(|count| count.unwrap_or(0));
    let input = plain?.saturating_add(cached).saturating_add(cache_write);
    Some(Tokens { input, cached, cache_write, output, reasoning: 0 })
}

/// Some compatible servers write a count as `1000.0`.
fn count(tokens: &Value) -> Option<u64> {
    tokens.as_f64().filter(|tokens| *tokens >= 0.0).map(|tokens| tokens as u64)
}

/// OpenAI's words, in the `type` or the `code` of a 429, for an account that cannot pay.
const UNPAID: [&str; 6] = [
    "insufficient_quota",
    "billing_not_active",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
];

/// Follows the providers' own SDKs, except that a lack of credit is not retried.
fn is_retryable(answer: &Answer) -> bool {
    let usual = || {
        let error = &answer.json()["error"];
        (answer.is_transient() || answer.status == StatusCode::CONFLICT)
            && !UNPAID.iter().any(|word| error["type"] == *word || error["code"] == *word)
    };
    answer.header("x-should-retry").and_then(|advice| advice.parse().ok()).unwrap_or_else(usual)
}
