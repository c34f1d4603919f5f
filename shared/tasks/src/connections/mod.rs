//! The connections of `convoke.toml`: which credentials and headers go to which URLs.

mod connection;
mod credential;
mod link;
mod oauth;
mod prefix;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::{Call, Request, RunId, Secrets, connection as written};
use url::Url;

use self::connection::Connection;
pub(crate) use self::link::Link;
use crate::SetupError;
use crate::net::{Clients, Net, Reach};

pub(crate) struct Connections {
    /// The longest prefix first.
    all: Vec<Arc<Connection>>,
    open: Clients,
    public: Clients,
    /// Whether a URL that no connection covers may be private.
    allows_private: bool,
}

impl Connections {
    /// `open` may reach private addresses.
    pub fn new(
        listed: &BTreeMap<String, written::Connection>,
        allows_private: bool,
        open: &Clients,
        secrets: &Arc<dyn Secrets>,
    ) -> Result<Self, SetupError> {
        let mut all: Vec<Arc<Connection>> = Vec::new();
        for (name, written) in listed {
            let connection = Connection::new(name, written, allows_private, open, secrets)?;
            if let Some(twin) = all.iter().find(|other| {
                other.prefix == connection.prefix && other.namespaces == connection.namespaces
            }) {
                let fault =
                    format!("`url` is also that of [connections.{}]; merge the two", twin.name);
                return Err(SetupError::Connection { name: name.clone(), fault });
            }
            all.push(Arc::new(connection));
        }
        all.sort_by_key(|connection| std::cmp::Reverse(connection.prefix.depth()));
        let public = Clients::confined(Reach::Public, |_| true)?;
        Ok(Self { all, open: open.clone(), public, allows_private })
    }

    pub fn link<'a>(&'a self, net: &'a Net<'a>, request: &Request) -> Link<'a> {
        let named: Vec<_> = self.named_by(request).collect();
        let session = named.iter().any(|it| it.has_sessions()).then(|| session(request));
        let others = if self.allows_private { &self.open } else { &self.public };
        Link { net, named, session, others, all: self }
    }

    pub fn price(&self, request: &Request) -> Option<f64> {
        self.named_by(request).find_map(|connection| connection.price)
    }

    /// For each URL that the call names, the connection that its namespace has for it.
    fn named_by(&self, request: &Request) -> impl Iterator<Item = &Arc<Connection>> {
        let urls = request.call.urls().into_iter().filter(|_| !self.all.is_empty());
        urls.filter_map(|url| {
            let url = Url::parse(url.trim()).ok()?;
            self.all.iter().find(|it| it.prefix.covers(&url) && it.serves(&request.namespace))
        })
    }
}

/// The session header's value, which is the same for every attempt of a task. A later turn with an
/// agent can supply an earlier turn's value instead, and an MCP session has one of its own.
fn session(request: &Request) -> String {
    let given = match &request.call {
        Call::Agent(call) => call.address.session.clone(),
        Call::CancelAgent(call) => call.address.session.clone(),
        other => other.mcp_server().map(|server| server.session_key.clone()),
    };
    given.unwrap_or_else(|| RunId::derive(&["session", &request.idempotency_key]).to_string())
}
