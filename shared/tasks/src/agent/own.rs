//! The built-in connection, through which a deployment calls the workflows that it serves.

use convoke_runtime::A2A_PATH;
use secrecy::SecretString;
use url::Url;

use crate::net::parse_url;
use crate::{OwnServer, SetupError};

pub(super) struct Own {
    bases: Vec<Url>,
    a2a_paths: [String; 3],
    pub token: SecretString,
}

impl Own {
    pub fn new(server: OwnServer) -> Result<Self, SetupError> {
        let parse = |url: String| parse_url(&url, "").map_err(|_| SetupError::OwnUrl(url));
        let bases = server.urls.into_iter().map(parse).collect::<Result<_, _>>()?;
        let a2a_paths =
            [A2A_PATH, "/api/a2a/workflow", &server.a2a_path].map(|path| format!("{path}/"));
        Ok(Self { bases, a2a_paths, token: server.token })
    }

    /// Keeps the base's own path, such as an API Gateway stage.
    pub fn absolute(&self, path: &str) -> Option<String> {
        Some(format!("{}{path}", self.bases.first()?.as_str().trim_end_matches('/')))
    }

    pub fn serves(&self, url: &Url) -> bool {
        (self.bases.iter().filter(|base| base.origin() == url.origin()))
            .filter_map(|base| url.path().strip_prefix(base.path().trim_end_matches('/')))
            .any(|rest| self.a2a_paths.iter().any(|path| rest.starts_with(path)))
    }
}
