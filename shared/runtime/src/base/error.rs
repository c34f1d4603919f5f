//! Why the runtime did not do what was asked.

use convoke_a2a::Code;
use convoke_engine::{Refusal, RunId};
use convoke_plan::Problems;

use crate::ports::PortError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    /// A definition was refused, and nothing was registered.
    #[error("{0}")]
    Definition(#[from] Problems),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The caller is known, and may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// A transient fault. The request may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
    #[error(
        "run {0} is frozen, having been moved away or only partly imported: \
         use it where it was imported, or import it here"
    )]
    Frozen(RunId),
    /// Stored data that this build cannot read.
    #[error("{0}")]
    Unreadable(String),
}

impl Error {
    /// Whether the request itself is at fault, so that asking again would not help.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Unavailable(_) | Self::Frozen(_) | Self::Unreadable(_))
    }

    pub fn unreadable(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Unreadable(format!("{what} cannot be read: {cause}"))
    }
}

pub fn if_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl From<PortError> for Error {
    fn from(error: PortError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(why) => Self::Invalid(why),
            Refusal::NotFound(why) => Self::NotFound(why),
            Refusal::Conflict(why) => Self::Conflict(why),
            Refusal::Forbidden(why) => Self::Forbidden(why),
        }
    }
}

impl From<Error> for convoke_a2a::Error {
    fn from(error: Error) -> Self {
        use self::Error::{Conflict, Definition, Invalid, NotFound};
        let code = match error {
            Invalid(_) | Definition(_) => Code::INVALID_PARAMS,
            NotFound(_) => Code::TASK_NOT_FOUND,
            Conflict(_) => Code::UNSUPPORTED_OPERATION,
            _ if error.is_refusal() => Code::UNSUPPORTED_OPERATION,
            _ => {
                tracing::error!("an A2A call failed: {error}");
                Code::INTERNAL
            }
        };
        Self::new(code, error.to_string())
    }
}
