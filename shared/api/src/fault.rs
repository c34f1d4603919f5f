//! Errors in Conductor's shape.

use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use convoke_a2a::Code;
use convoke_runtime::{Error, Millis, Problem};
use schemars::JsonSchema;
use serde::Serialize;

pub type Answer<T> = Result<T, Fault>;

#[derive(Debug)]
pub struct Fault {
    status: StatusCode,
    message: String,
    problems: Vec<Problem>,
    retry_after_seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Error")]
pub(crate) struct FaultView {
    status: u16,
    message: String,
    /// The path of the request.
    instance: String,
    /// Whether the same request may succeed later. It may also have taken effect.
    retryable: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    validation_errors: Vec<ValidationError>,
}

#[derive(Serialize, JsonSchema)]
struct ValidationError {
    /// The place in the definition, such as `tasks[2].joinOn[0]`.
    path: String,
    message: String,
    /// In a flow, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<usize>,
}

impl Fault {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let retry_after_seconds = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(1);
        Self { status, message: message.into(), problems: Vec::new(), retry_after_seconds }
    }

    pub(crate) fn too_many(limit: u32, wait: Millis) -> Self {
        let seconds = wait.div_ceil(1000);
        let message =
            format!("this caller is over its limit of {limit} requests a minute: wait {seconds} s");
        Self {
            retry_after_seconds: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, message)
        }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.retry_after_seconds
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn respond(self, path: &str) -> Response {
        let Self { status, message, problems, retry_after_seconds } = self;
        // A load balancer is meant to hear that the server is stopping.
        if status.is_server_error() && path != "/ready" {
            tracing::error!(path, "{message}");
        }
        let explain = |Problem { place, message, at }| {
            let (line, column) = at.unzip();
            ValidationError { path: place, message, line, column }
        };
        let view = FaultView {
            status: status.as_u16(),
            message,
            instance: path.to_owned(),
            retryable: retry_after_seconds.is_some(),
            validation_errors: problems.into_iter().map(explain).collect(),
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let wait = retry_after_seconds.map(|seconds| [(RETRY_AFTER, seconds)]);
        (status, challenge, wait, axum::Json(view)).into_response()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => Self::invalid(message),
            Error::Definition(problems) => Self { problems: problems.0, ..Self::invalid(message) },
            Error::NotFound(_) => Self::not_found(message),
            Error::Conflict(_) | Error::Frozen(_) => Self::new(StatusCode::CONFLICT, message),
            Error::Forbidden(_) => Self::new(StatusCode::FORBIDDEN, message),
            Error::Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, message),
            Error::Unreadable(_) => Self::internal(message),
        }
    }
}

/// For the ways in that share A2A's handling of a message.
impl From<convoke_a2a::Error> for Fault {
    fn from(error: convoke_a2a::Error) -> Self {
        let status = match error.code {
            Code::TASK_NOT_FOUND => StatusCode::NOT_FOUND,
            Code::UNSUPPORTED_OPERATION => StatusCode::CONFLICT,
            Code::INTERNAL => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.message)
    }
}
