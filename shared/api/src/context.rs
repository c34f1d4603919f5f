//! What a handler knows of its request, besides the query and the body.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::HeaderMap;
use convoke_runtime::{Error, RunId, TaskId};
use convoke_service::access::Detail;
use convoke_service::{Service, Session};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Settings;
use crate::access::{Caller, header};
use crate::fault::{Answer, Fault};

pub(crate) struct Context {
    pub service: Service,
    pub session: Session,
    pub settings: Arc<Settings>,
    pub caller: Caller,
    pub headers: HeaderMap,
    /// Where callers reach this server, with no slash at the end.
    pub base: String,
    /// The route's path as the table has it.
    pub pattern: &'static str,
    /// The path's parameters in order, by name and decoded.
    pub segments: Vec<(String, String)>,
    pub arrived: Instant,
    /// Closes when the caller hangs up.
    pub connection: watch::Receiver<()>,
    pub noted: Arc<OnceLock<Detail>>,
}

impl Context {
    /// Tells the audit log what the request was about.
    pub fn note(&self, detail: impl Into<Detail>) {
        self.noted.get_or_init(|| detail.into());
    }

    /// The path's first parameter: the workflow, run, task or agent that the request is about.
    pub fn subject(&self) -> &str {
        self.segments.first().map_or("", |(_, value)| value)
    }

    pub fn segment(&self, name: &str) -> &str {
        self.segments.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    pub fn traceparent(&self) -> Option<String> {
        self.header("traceparent").map(str::to_owned)
    }

    pub fn run(&self) -> Answer<RunId> {
        let id = self.subject();
        id.parse().map_err(|_| Fault::not_found(format!("there is no run \"{id}\"")))
    }

    pub fn task(&self) -> Answer<TaskId> {
        task_id(self.subject())
    }

    pub fn version(&self) -> Answer<u32> {
        let version = self.segment("version");
        let refuse = |_| Fault::invalid(format!("the version \"{version}\" is not a whole number"));
        version.parse().map_err(refuse)
    }

    /// As much of the wait that the caller asked for as the deployment allows.
    pub fn patience(&self, asked: Duration) -> Duration {
        asked.min(self.settings.longest_wait.saturating_sub(self.arrived.elapsed()))
    }

    /// A handler runs to its end whatever the caller does, except for what it passes to this.
    pub async fn while_connected<T>(
        &self,
        wait: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut connection = self.connection.clone();
        tokio::select! {
            biased;
            _ = connection.changed() => Err(Error::Invalid("the caller hung up".to_owned())),
            result = wait => result,
        }
    }
}

pub(crate) fn task_id(id: &str) -> Answer<TaskId> {
    id.parse().map_err(|_| Fault::not_found(format!("there is no task \"{id}\"")))
}
