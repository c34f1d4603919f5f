//! The port for secrets, and the error that every port gives.

use async_trait::async_trait;
use secrecy::SecretString;

/// A port could not do what was asked, or cannot tell whether it did. Asking again is safe.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PortError(String);

impl PortError {
    /// `doing` reads as in "appending to the log".
    pub fn new(doing: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("{doing}: {cause}"))
    }
}

pub type PortResult<T> = Result<T, PortError>;

#[async_trait]
pub trait Secrets: Send + Sync {
    /// `name` is spelt as a variable: `OPENAI_API_KEY`, or `CONVOKE_SECRET_TOKEN` for
    /// `${workflow.secrets.TOKEN}`. An empty value counts as none.
    async fn get(&self, name: &str) -> PortResult<Option<SecretString>>;

    /// Tells a user how to supply `name` here, as in "set OPENAI_API_KEY in the environment".
    fn cure(&self, name: &str) -> String;
}

/// A setting that fails this must not be quoted, since it may be the secret's value.
pub fn is_secret_name(name: &str) -> bool {
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}
