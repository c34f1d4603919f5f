//! Why a command ends without success.

use std::process::ExitCode;

use convoke_runtime::Error;

use crate::say;

#[derive(Debug)]
pub enum Stop {
    /// Bad usage or a bad definition.
    Refused(String),
    Failed(String),
    Interrupted,
}

impl Stop {
    pub fn report(self) -> ExitCode {
        let (code, why) = match self {
            Self::Failed(why) => (1, why),
            Self::Refused(why) => (2, why),
            Self::Interrupted => (130, "interrupted".to_owned()),
        };
        say::error(why);
        code.into()
    }

    /// `doing` reads as in "cannot start the server".
    pub fn cannot(doing: &str, cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("cannot {doing}: {cause}"))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        let why = error.to_string();
        if error.is_refusal() { Self::Refused(why) } else { Self::Failed(why) }
    }
}
