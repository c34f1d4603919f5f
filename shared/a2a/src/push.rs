//! Where a client wants a task's changes to be sent.

use std::fmt;

use serde_json::{Value, json};

use crate::read::{list, text};
use crate::write::object;
use crate::{Dialect, Event, PUSH_TOKEN_HEADER, Task};

#[derive(Clone, PartialEq, Eq)]
pub struct PushConfig {
    /// Empty if the client left it to the server.
    pub id: String,
    pub url: String,
    pub token: Option<String>,
    /// An HTTP authentication scheme, such as `Bearer`.
    pub scheme: Option<String>,
    pub credentials: Option<String>,
    /// The dialect that it was written in, and that its receiver therefore reads.
    pub dialect: Dialect,
}

/// Leaves out the secrets, of which the URL may be one.
impl fmt::Debug for PushConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushConfig").field("id", &self.id).finish_non_exhaustive()
    }
}

impl PushConfig {
    /// Reads the object that holds the `url`.
    pub fn read(written: &Value, dialect: Dialect) -> Result<Self, String> {
        let authentication = &written["authentication"];
        let first_scheme = || list(&authentication["schemes"]).iter().find_map(text);
        let config = Self {
            id: text(&written["id"]).unwrap_or_default(),
            url: text(&written["url"]).ok_or("a push configuration needs a `url`")?,
            token: text(&written["token"]),
            scheme: text(&authentication["scheme"]).or_else(first_scheme),
            credentials: text(&authentication["credentials"]),
            dialect,
        };
        if config.credentials.is_some() && config.scheme.is_none() {
            return Err("a push configuration's `authentication` needs a scheme".to_owned());
        }
        Ok(config)
    }

    /// The object that holds the `url`.
    pub fn to_json(&self, dialect: Dialect) -> Value {
        let authentication = self.scheme.as_ref().map(|scheme| {
            let scheme = dialect.choose(("schemes", json!([scheme])), ("scheme", json!(scheme)));
            object([scheme, ("credentials", json!(self.credentials))])
        });
        object([
            ("id", json!(self.id)),
            ("url", json!(self.url)),
            ("token", json!(self.token)),
            ("authentication", authentication.into()),
        ])
    }

    pub(crate) fn to_json_for(&self, task_id: &str, dialect: Dialect) -> Value {
        let own = self.to_json(dialect);
        let mut written = match dialect {
            Dialect::V03 => json!({"pushNotificationConfig": own}),
            Dialect::V1 => own,
        };
        written["taskId"] = task_id.into();
        written
    }

    /// The headers by which the receiver knows that a push is genuine.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let authorization = (self.scheme.as_ref().zip(self.credentials.as_ref()))
            .map(|(scheme, credentials)| ("authorization", format!("{scheme} {credentials}")));
        self.token.clone().map(|token| (PUSH_TOKEN_HEADER, token)).into_iter().chain(authorization)
    }

    pub fn body(&self, task: Task) -> Value {
        Event::Task(task).to_json(self.dialect)
    }
}
