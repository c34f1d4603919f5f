//! Who is notified when a run ends.

use convoke_engine::{Listener, Namespace, RunStatus};
use serde::Deserialize;
use url::Url;

use super::secret_name;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    url: Option<String>,
    #[serde(default)]
    signed: bool,
    /// A name or an ARN.
    event_bus: Option<String>,
    /// The workflows to report on. If absent, every run that no other run started.
    pub workflows: Option<Vec<String>>,
    #[serde(default)]
    statuses: Vec<RunStatus>,
    #[serde(default)]
    pub namespace: Namespace,
}

pub enum Destination<'a> {
    Webhook { url: &'a str, is_signed: bool },
    Bus(&'a str),
}

impl Notify {
    pub fn destination(&self) -> Option<Destination<'_>> {
        match (&self.url, self.signed, &self.event_bus) {
            (Some(url), is_signed, None) => Some(Destination::Webhook { url, is_signed }),
            (None, false, Some(bus)) => Some(Destination::Bus(bus)),
            _ => None,
        }
    }

    pub fn secret_name(name: &str) -> String {
        secret_name("NOTIFY", name)
    }

    pub fn listener(&self, name: &str, workflow: &str, is_root: bool) -> Option<Listener> {
        let is_named = |names: &Vec<String>| names.iter().any(|name| name == workflow);
        let listens = self.workflows.as_ref().map_or(is_root, is_named);
        listens.then(|| Listener { name: name.to_owned(), statuses: self.statuses.clone() })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_http = |url: Url| matches!(url.scheme(), "http" | "https");
        let fault = match self.destination() {
            None => "give either `url`, with or without `signed`, or `event_bus`",
            Some(Destination::Webhook { url, .. }) if !Url::parse(url).is_ok_and(is_http) => {
                "`url` must be an http or https URL"
            }
            _ if !self.statuses.iter().all(|status| status.is_final()) => {
                "`statuses` may hold only COMPLETED, FAILED, TIMED_OUT and TERMINATED"
            }
            _ => return Ok(()),
        };
        Err(fault.to_owned())
    }
}
