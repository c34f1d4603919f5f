//! Model calls: a flow's, LLM_CHAT_COMPLETE and LLM_TEXT_COMPLETE.

mod anthropic;
mod chat;
mod claude;
mod converse;
mod endpoint;
mod openai;
mod refusal;
mod responses;
mod script;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::model::{
    Adapted, Completion, Dialect, ModelCall, Provider, ProviderSettings, Wire,
};
use convoke_calls::{Failure, Reply, Secrets, Spent, TaskId, Tokens};
use serde_json::Value;

use self::endpoint::Endpoints;
pub use self::script::ModelScript;
use crate::net::{Answer, Clients, Net, is_local};
use crate::{Settings, SetupError};

pub(crate) struct Models {
    script: Option<ModelScript>,
    providers: BTreeMap<String, ProviderSettings>,
    endpoints: Endpoints,
    /// Only the operator names a provider's URL, so these need no guard that a proxy would pass.
    proxied: Clients,
}

/// What is particular to a wire.
struct Codec {
    /// `MODEL` stands for the model's name.
    path: &'static str,
    request: fn(&Adapted) -> Value,
    read: fn(&Value) -> Option<Completion>,
    usage: fn(&Value) -> Option<Tokens>,
}

fn codec(wire: Wire) -> Codec {
    match wire {
        Wire::Chat => chat::CODEC,
        Wire::Responses => responses::CODEC,
        Wire::Anthropic => anthropic::CODEC,
        Wire::Converse => converse::CODEC,
    }
}

impl Models {
    pub fn new(settings: &Settings, secrets: Arc<dyn Secrets>) -> Result<Self, SetupError> {
        Ok(Self {
            script: settings.script.clone(),
            providers: settings.providers.clone(),
            endpoints: Endpoints::new(settings.model_variables.clone(), secrets),
            proxied: Clients::proxied()?,
        })
    }

    pub fn is_scripted(&self) -> bool {
        self.script.is_some()
    }

    pub async fn call(&self, net: &Net<'_>, call: &ModelCall, task: TaskId) -> Reply {
        let completion = match &self.script {
            Some(script) => script.answer(&call.prompt).map_err(Reply::not_called),
            None => self.ask(net, call).await,
        };
        completion.map_or_else(|failed| failed, |completion| call.reply(completion, task))
    }

    async fn ask(&self, net: &Net<'_>, call: &ModelCall) -> Result<Completion, Reply> {
        let prepared = async {
            let provider =
                Provider::named(&call.provider, &self.providers).map_err(Failure::terminal)?;
            let wire = provider.wire_for(&call.prompt, self.endpoints.has_own_url(&provider));
            let adapted = call.adapted(wire, provider.dialect)?;
            check_inputs(&adapted, &call.provider)?;
            let Codec { path, request, .. } = codec(wire);
            let path = path.replace("MODEL", &endpoint::path_segment(&call.prompt.name));
            let addressed =
                self.endpoints.address(&provider, wire, &path, &request(&adapted)).await?;
            Ok::<_, Failure>((adapted, addressed))
        };
        let (adapted, (outgoing, credential)) = prepared.await.map_err(Reply::not_called)?;
        let answer = match is_local(&outgoing.url) {
            // A proxy cannot reach this machine's own servers.
            true => net.fetch(outgoing).await,
            false => async { net.open(&self.proxied, outgoing).await?.whole().await }.await,
        };
        read(call, &adapted, answer.map_err(Reply::unanswered)?, &credential)
    }
}

/// Refuses what the wire has no place for, since dropping it would silently change the answer.
fn check_inputs(
    Adapted { prompt, wire, dialect, .. }: &Adapted,
    provider: &str,
) -> Result<(), Failure> {
    let asked = [
        ("webSearch", prompt.web_search && *dialect != Dialect::OpenAi),
        ("frequencyPenalty", prompt.tuning.frequency_penalty.is_some() && *wire != Wire::Chat),
        ("presencePenalty", prompt.tuning.presence_penalty.is_some() && *wire != Wire::Chat),
    ];
    asked.into_iter().find(|(_, is_refused)| *is_refused).map_or(Ok(()), |(key, _)| {
        let why =
            format!("the input `{key}` is not supported with the provider {provider}; remove it");
        Err(Failure::terminal(why))
    })
}

fn read(
    call: &ModelCall,
    adapted: &Adapted,
    mut answer: Answer,
    credential: &str,
) -> Result<Completion, Reply> {
    let (body, Codec { read, usage, .. }) = (answer.json(), codec(adapted.wire));
    // A reply that cannot be used is billed all the same.
    let failed = |failure| {
        let reply = Reply::unanswered(failure);
        Reply { spent: usage(&body).map_or(reply.spent, Spent::Known), ..reply }
    };
    if let Some(failure) = refusal::of(call, &mut answer, &body, credential) {
        return Err(failed(failure));
    }
    let mut completion = read(&body).ok_or_else(|| failed(answer.garbled("a model's reply")))?;
    if refusal::was_cut_silently(adapted, completion.usage) {
        let why = "the prompt is longer than the model's context, so the server cut it: \
                   raise OLLAMA_CONTEXT_LENGTH there, or send less";
        return Err(failed(call.too_long(why)));
    }
    adapted.seal(&mut completion.native);
    Ok(completion)
}
