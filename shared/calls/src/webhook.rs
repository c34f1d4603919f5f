//! One JSON post that follows no redirect: to a hook, an approver, a subscriber or a listener.

use serde_json::{Value, json};

use crate::json::json_or_text;
use crate::{Failure, Headers, Input};

pub struct Webhook {
    pub url: String,
    pub headers: Headers,
    pub body: Value,
    /// An A2A caller chose the URL, so it gets no connection's credential.
    pub is_callers: bool,
    /// The URL must not lead into the deployment's network.
    pub is_public_only: bool,
}

impl Webhook {
    /// To a URL that the deployment or a definition chose.
    pub fn new(url: String, headers: Headers, body: Value) -> Self {
        Self { url, headers, body, is_callers: false, is_public_only: false }
    }

    /// `endpoint` is `{url, headers}`.
    pub fn read(endpoint: Input, body: Value) -> Result<Self, Failure> {
        Ok(Self::new(endpoint.required("url")?, endpoint.headers()?, body))
    }
}

pub fn output(body: &str) -> Value {
    json!({ "body": json_or_text(body) })
}

/// The response's body, from an output.
pub fn body_in(output: &Value) -> &Value {
    &output["body"]
}
