//! JSON-RPC calls to one agent, in whichever dialect it speaks.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use convoke_a2a::{
    Call, Code, DEPTH_HEADER, Dialect, ForeignCard, Reply, Task, VERSION_HEADER, WATCHER_HEADER,
    read_reply,
};
use convoke_engine::Failure;
use convoke_runtime::ports::Request;
use reqwest::header::{HeaderMap, HeaderValue};
use url::Url;

use super::card;
use super::target::Target;
use crate::net::{Answer, Net, Outgoing, header, origin, parse_url};

const MOST_REMEMBERED: usize = 1024;

/// The endpoints that turned out to speak another dialect than the one first tried.
#[derive(Default)]
pub(super) struct Dialects(Mutex<HashMap<Url, Dialect>>);

impl Dialects {
    fn known(&self) -> MutexGuard<'_, HashMap<Url, Dialect>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remember(&self, endpoint: &Url, dialect: Dialect) {
        let mut known = self.known();
        // Forgetting costs an endpoint one refused request.
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(endpoint.clone(), dialect);
    }
}

/// A failed call, with the agent's error code if it gave one.
pub(super) struct Refusal {
    pub code: Option<Code>,
    pub failure: Failure,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { code: None, failure }
    }
}

pub(super) struct Remote<'a> {
    net: &'a Net<'a>,
    dialects: &'a Dialects,
    url: Url,
    likely_dialect: Dialect,
    tenant: Option<String>,
    headers: HeaderMap,
    /// Further headers for a send.
    lineage: HeaderMap,
    pub is_own: bool,
}

impl<'a> Remote<'a> {
    /// The endpoint is `agentUrl` itself, unless that is a card or the task's metadata holds one.
    pub async fn locate(
        net: &'a Net<'a>,
        dialects: &'a Dialects,
        target: &Target<'_>,
        request: &Request,
    ) -> Result<Self, Failure> {
        let written = ForeignCard::read(request.metadata["agent"]["a2a"]["agentCard"].clone());
        let mut interface = written.and_then(|card| card.interface());
        if interface.is_none() && target.names_card() {
            interface = Some(card::fetch(net, target).await?.interface().ok_or_else(|| {
                Failure::terminal("the agent's card offers no JSON-RPC endpoint for A2A 0.3 or 1.0")
            })?);
        }
        let (url, likely_dialect, tenant) = match interface {
            Some(it) => (parse_url(&it.url, "agentCard.url")?, it.dialect, it.tenant),
            None => (target.url.clone(), Dialect::V03, None),
        };
        let is_own = target.is_own(&url);
        let mut lineage = HeaderMap::new();
        if is_own {
            lineage.insert(WATCHER_HEADER, header(&request.task.to_string(), "taskId")?);
            lineage.insert(DEPTH_HEADER, request.depth.saturating_add(1).into());
        }
        let headers = target.headers_for(&url)?;
        Ok(Self { net, dialects, url, likely_dialect, tenant, headers, lineage, is_own })
    }

    pub async fn ask(&self, call: &Call) -> Result<Reply, Refusal> {
        let is_misunderstood = |result: &Result<Reply, Refusal>| matches!(result, Err(Refusal { code: Some(code), .. }) if code.is_wrong_dialect());
        let dialect = self.dialects.known().get(&self.url).copied().unwrap_or(self.likely_dialect);
        let first = self.ask_in(dialect, call).await;
        if !is_misunderstood(&first) {
            return first;
        }
        let second = self.ask_in(dialect.other(), call).await;
        if is_misunderstood(&second) {
            return first;
        }
        self.dialects.remember(&self.url, dialect.other());
        second
    }

    pub async fn ask_for_task(&self, call: &Call) -> Result<Task, Refusal> {
        match self.ask(call).await? {
            Reply::Task(task) => Ok(task),
            Reply::Message(_) => {
                Err(Failure::retryable("the agent gave a message when asked about a task").into())
            }
        }
    }

    async fn ask_in(&self, dialect: Dialect, call: &Call) -> Result<Reply, Refusal> {
        let mut headers = self.headers.clone();
        headers.insert(VERSION_HEADER, HeaderValue::from_static(dialect.version()));
        if matches!(call, Call::Send { .. }) {
            headers.extend(self.lineage.clone());
        }
        let body = call.to_request(dialect, self.tenant.as_deref());
        read(&self.net.fetch(Outgoing::post_json(self.url.clone(), headers, &body)).await?)
    }
}

#[expect(clippy::result_large_err, reason = "a reply is larger still")]
fn read(answer: &Answer) -> Result<Reply, Refusal> {
    let reply = read_reply(&answer.body);
    let code = reply.as_ref().and_then(|reply| reply.as_ref().err()).map(|error| error.code);
    let failure = match reply {
        _ if !answer.status.is_success() => {
            answer.failure(answer.is_transient(), "the task's `headers`")
        }
        Some(Ok(reply)) => return Ok(reply),
        Some(Err(error)) => {
            let reason = format!("the agent at {} refused the call: {error}", origin(&answer.url));
            if error.code.is_permanent() {
                Failure::terminal(reason)
            } else {
                Failure::retryable(reason)
            }
        }
        None => answer.garbled("an A2A task or message"),
    };
    Err(Refusal { code, failure })
}
