//! A call that an agent did not carry out, and what that says about the way it was made.

use convoke_a2a::{Code, Error, Reply, read_reply};
use convoke_calls::Failure;
use convoke_calls::json::without_lone_surrogates;
use url::Url;

use crate::net::{Answer, origin};

pub(super) struct Refusal {
    pub code: Option<Code>,
    /// Nothing at this URL takes such a request.
    pub is_absent: bool,
    pub failure: Box<Failure>,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { code: None, is_absent: false, failure: failure.into() }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        *refusal.failure
    }
}

impl Refusal {
    pub fn of_error(url: &Url, error: &Error) -> Self {
        let reason = format!("the agent at {} refused the call: {error}", origin(url));
        let failure = match error.code.is_permanent() {
            true => Failure::terminal(reason),
            false => Failure::retryable(reason),
        };
        Self { code: Some(error.code), ..failure.into() }
    }

    /// The agent accepted nothing, and may be reached at another URL or in another dialect.
    pub fn is_wrong_route(&self) -> bool {
        self.is_absent || self.code.is_some_and(Code::is_wrong_dialect)
    }

    pub fn is(&self, codes: &[Code]) -> bool {
        self.code.is_some_and(|code| codes.contains(&code))
    }

    /// `credential` names the credential to blame for a 401 or 403.
    pub fn or_reply(answer: &Answer, credential: &str) -> Result<Reply, Self> {
        let reply = read_reply(&without_lone_surrogates(&answer.body));
        if !answer.status.is_success() {
            // A code that is not negative is an HTTP status, or is not one of A2A's.
            let code = reply.and_then(Result::err).map(|it| it.code).filter(|code| code.0 < 0);
            let is_absent = code.is_none() && matches!(answer.status.as_u16(), 404 | 405 | 501);
            let failure = answer.failure(answer.is_transient(), credential).into();
            return Err(Self { code, is_absent, failure });
        }
        match reply {
            Some(reply) => reply.map_err(|error| Self::of_error(&answer.url, &error)),
            None => Err(answer.garbled("an A2A task or message").into()),
        }
    }
}
