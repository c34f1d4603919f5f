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
mod stream;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::model::{
    Adapted, Completion, Dialect, ModelCall, Provider, ProviderSettings, Seal, Wire,
};
use convoke_calls::{Failure, Reply, Request, Revealed, Secrets, Spent, TaskId, Tokens};
use serde_json::Value;

use self::endpoint::Endpoints;
pub use self::script::ModelScript;
use crate::net::{Answer, Clients, Net, Outgoing, is_local};
use crate::{Settings, SetupError};

/// Said for a model that takes nothing of the user's right after a tool's result.
const ACKNOWLEDGED: &str = "OK.";
/// Local servers are given words such as `not-needed` for a key, and a reply may well have those.
const SHORTEST_REAL_KEY: usize = 20;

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

    pub async fn call(&self, net: &Net<'_>, call: &ModelCall, request: &Request) -> Reply {
        if let Some(script) = &self.script {
            let answer = script.answer(&call.prompt);
            return answer.map_or_else(Reply::not_called, |it| call.reply(it, request.task));
        }
        let mut streams = request.live.is_some() || call.prompt.tuning.is_long();
        loop {
            let (exchange, outgoing) = match Box::pin(self.prepare(call, streams)).await {
                Ok(prepared) => prepared,
                Err(failure) => return Reply::not_called(failure),
            };
            // A proxy cannot reach this machine's own servers.
            let clients = if exchange.is_local { net.clients } else { &self.proxied };
            let opened = net.open(clients, outgoing).await;
            let speaker = request.live.as_ref().map(|live| live.speaker(&exchange.keys));
            let answer =
                Box::pin(async { stream::read(opened?, exchange.wire, speaker).await }).await;
            if streams && answer.as_ref().is_ok_and(stream::is_refused) {
                streams = false;
                continue;
            }
            let mut reply =
                answer.map_or_else(Reply::unanswered, |it| exchange.read(call, request.task, it));
            exchange.keys.hide_in(&mut reply.outcome);
            return reply;
        }
    }

    async fn prepare(
        &self,
        call: &ModelCall,
        streams: bool,
    ) -> Result<(Exchange, Outgoing), Failure> {
        let provider =
            Provider::named(&call.provider, &self.providers).map_err(Failure::terminal)?;
        let wire = provider.wire_for(&call.prompt, self.endpoints.has_own_url(&provider));
        let adapted = call.adapted(wire, provider.dialect)?;
        check_inputs(&adapted, &call.provider)?;
        let Codec { path, request, .. } = codec(wire);
        let path = path.replace("MODEL", &endpoint::path_segment(&call.prompt.name));
        let (path, body) = match request(&adapted) {
            body if streams => stream::request(&adapted, &path, &body),
            body => (path, body),
        };
        let (outgoing, credential) = self.endpoints.address(&provider, wire, &path, &body).await?;
        let sent = outgoing.headers.values().filter(|value| value.is_sensitive());
        let keys = sent.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let keys = Revealed::of(keys.filter(|key| key.len() >= SHORTEST_REAL_KEY));
        let (least_input, seal) = (refusal::least_input(&adapted), adapted.seal);
        let is_local = is_local(&outgoing.url);
        Ok((Exchange { wire, is_local, seal, least_input, credential, keys }, outgoing))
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

/// What is kept of a request for reading its reply. The messages are not, since thousands of calls may be in flight.
struct Exchange {
    wire: Wire,
    is_local: bool,
    seal: Seal,
    least_input: u64,
    /// What to check if the provider refuses the credential.
    credential: String,
    keys: Revealed,
}

impl Exchange {
    fn read(&self, call: &ModelCall, task: TaskId, mut answer: Answer) -> Reply {
        let (body, Codec { read, usage, .. }) = (answer.json(), codec(self.wire));
        let is_cut = |it: &Completion| it.usage.is_some_and(|usage| usage.input < self.least_input);
        let failure = match (refusal::of(call, &mut answer, &body, &self.credential), read(&body)) {
            (Some(failure), _) => failure,
            (None, None) => answer.garbled("a model's reply"),
            (None, Some(completion)) if is_cut(&completion) => call.too_long(
                "the prompt is longer than the model's context, so the server cut it: \
                 raise OLLAMA_CONTEXT_LENGTH there, or send less",
            ),
            (None, Some(mut completion)) => {
                self.seal.mark(&mut completion.native);
                return call.reply(completion, task);
            }
        };
        // A reply that cannot be used is billed for what it counted.
        let reply = Reply::unanswered(failure);
        Reply { spent: usage(&body).map_or(reply.spent, Spent::Known), ..reply }
    }
}
