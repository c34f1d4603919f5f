//! The built-in connection, through which a deployment calls the workflows that it serves.

use std::sync::Arc;

use convoke_a2a::{A2A_PATH, CONDUCTOR_A2A_PATH};
use convoke_a2a::{Dialect, PUSH_PATH, PushConfig, push_token};
use convoke_calls::{Failure, Secrets, TaskId};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::net::{is_local, parse_url};
use crate::{OwnServer, SetupError};

const SELF_TOKEN: &str = "CONVOKE_SELF_TOKEN";

pub(super) struct Own {
    bases: Vec<Url>,
    a2a_paths: [String; 3],
    token: Option<SecretString>,
    secrets: Arc<dyn Secrets>,
}

impl Own {
    pub fn new(server: OwnServer, secrets: Arc<dyn Secrets>) -> Result<Self, SetupError> {
        let parse = |url: String| parse_url(&url, "").map_err(|_| SetupError::OwnUrl(url));
        let bases = server.urls.into_iter().map(parse).collect::<Result<_, _>>()?;
        let a2a_paths =
            [A2A_PATH, CONDUCTOR_A2A_PATH, &server.a2a_path].map(|path| format!("{path}/"));
        Ok(Self { bases, a2a_paths, token: server.token, secrets })
    }

    pub async fn token(&self) -> Result<SecretString, Failure> {
        if let Some(token) = &self.token {
            return Ok(token.clone());
        }
        let found = self
            .secrets
            .get(SELF_TOKEN)
            .await
            .map_err(|why| Failure::retryable(why.to_string()))?;
        found.ok_or_else(|| {
            Failure::retryable(format!(
                "{SELF_TOKEN} is missing: {}",
                self.secrets.cure(SELF_TOKEN)
            ))
        })
    }

    /// Keeps the base's own path, such as an API Gateway stage.
    pub fn absolute(&self, path: &str) -> Option<String> {
        Some(format!("{}{path}", self.bases.first()?.as_str().trim_end_matches('/')))
    }

    /// Where the agent at `agent` may push its changes for `task`, unless it could not get there.
    pub fn inbox(&self, task: TaskId, agent: &Url, own_token: &SecretString) -> Option<PushConfig> {
        if is_local(self.bases.first()?) && !is_local(agent) {
            return None;
        }
        // Some agents send only the token, and others only the credentials.
        let token = push_token(own_token.expose_secret(), &task.to_string());
        Some(PushConfig {
            // One id, so that a follow-up's configuration replaces that of the turn before.
            id: "convoke".to_owned(),
            url: self.absolute(&format!("{PUSH_PATH}/{task}"))?,
            token: Some(token.clone()),
            scheme: Some("Bearer".to_owned()),
            credentials: Some(token),
            dialect: Dialect::V1,
        })
    }

    pub fn serves(&self, url: &Url) -> bool {
        (self.bases.iter().filter(|base| base.origin() == url.origin()))
            .filter_map(|base| url.path().strip_prefix(base.path().trim_end_matches('/')))
            .any(|rest| self.a2a_paths.iter().any(|path| rest.starts_with(path)))
    }
}
