//! One call's way to the network, with the connections that its task named.
//!
//! A connection's credential goes to a URL only if the task named a URL under its prefix, and this
//! one is under it too. So a redirect or a card can neither lead a credential out of its prefix,
//! nor borrow one by pointing into a prefix.

use std::sync::Arc;

use convoke_calls::{Failure, Outcome};
use reqwest::StatusCode;
use url::Url;

use super::Connections;
use super::connection::Connection;
use crate::net::{Answer, Clients, Net, Opened, Outgoing};

#[derive(Clone)]
pub(crate) struct Link<'a> {
    pub net: &'a Net<'a>,
    /// The value of the session header, if a connection has one.
    pub session: Option<String>,
    pub(super) named: Vec<&'a Arc<Connection>>,
    /// The clients for URLs that none of those connections covers.
    pub(super) others: &'a Clients,
    pub(super) all: &'a Connections,
}

impl Link<'_> {
    /// For calls to the deployment itself, whose address may well be private.
    pub fn inward(&self) -> Self {
        Self { others: &self.all.open, ..self.clone() }
    }

    /// For a URL that a caller chose, and that must not lead into the deployment's network.
    pub fn outward(&self) -> Self {
        Self { others: &self.all.public, ..self.clone() }
    }

    pub async fn fetch(&self, outgoing: Outgoing) -> Result<Answer, Failure> {
        self.open(outgoing).await?.whole().await
    }

    /// Makes one exchange, or a second one if the first was refused for a token that has expired.
    pub async fn open(&self, mut outgoing: Outgoing) -> Result<Opened, Failure> {
        let Some(connection) = self.covering(&outgoing.url) else {
            return self.net.open(self.others, outgoing).await;
        };
        Box::pin(connection.equip(&mut outgoing, self.session.as_deref())).await?;
        let opened = self.net.open(&connection.clients, outgoing.clone()).await?;
        if opened.status() != StatusCode::UNAUTHORIZED || !connection.renew(&outgoing.headers).await
        {
            return Ok(opened);
        }
        Box::pin(connection.equip(&mut outgoing, self.session.as_deref())).await?;
        self.net.open(&connection.clients, outgoing).await
    }

    /// Whether `url` is outside the connections that the task named, if it named any.
    pub fn strays_to(&self, url: &Url) -> bool {
        !self.named.is_empty() && self.covering(url).is_none()
    }

    /// Names the credential to blame for a 401 or 403 from `url`.
    pub fn credential_for(&self, url: &Url) -> String {
        match self.covering(url) {
            Some(connection) => format!("the connection `{}`", connection.name),
            None => "the task's `headers`".to_owned(),
        }
    }

    pub fn hide_credentials(&self, mut outcome: Outcome) -> Outcome {
        for credential in self.named.iter().filter_map(|it| it.credential.as_ref()) {
            credential.hide_in(&mut outcome);
        }
        outcome
    }

    fn covering(&self, url: &Url) -> Option<&Arc<Connection>> {
        let covering = self.named.iter().filter(|connection| connection.prefix.covers(url));
        covering.max_by_key(|connection| connection.prefix.depth()).copied()
    }
}
