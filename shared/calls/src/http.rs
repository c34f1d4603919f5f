//! The HTTP task.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::json::json_or_text;
use crate::{Failure, Headers, Input};

const DEFAULT_TIMEOUT: u64 = 3000;
const JSON: &str = "application/json";

pub struct HttpCall {
    pub uri: String,
    pub method: String,
    pub headers: Headers,
    /// A header in `headers` overrides this, and likewise `accept`.
    pub content_type: String,
    pub accept: String,
    /// Null for none.
    pub body: Value,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
}

impl HttpCall {
    pub fn read(input: Input) -> Result<Self, Failure> {
        let input = input.object("http_request")?.map_or(input, Input);
        let types = |key| match input.texts(key) {
            none if none.is_empty() => JSON.to_owned(),
            types => types.join(", "),
        };
        let timeout = |key| match input.count(key)?.unwrap_or(DEFAULT_TIMEOUT) {
            0 => Ok::<_, Failure>(Duration::MAX),
            millis => Ok(Duration::from_millis(millis)),
        };
        Ok(Self {
            uri: input.required("uri")?,
            method: input.required("method")?.trim().to_uppercase(),
            headers: input.headers()?,
            content_type: types("contentType"),
            accept: types("accept"),
            body: input.0["body"].clone(),
            read_timeout: timeout("readTimeOut")?,
            connect_timeout: timeout("connectionTimeOut")?,
        })
    }
}

pub struct HttpResponse<'a> {
    pub status: u16,
    pub reason: Option<&'a str>,
    /// Each name, in lower case, with its values.
    pub headers: Vec<(&'a str, Vec<String>)>,
    pub body: &'a str,
}

impl HttpResponse<'_> {
    pub fn output(self) -> Value {
        let headers = self.headers.into_iter();
        let headers: Map<_, _> = headers.map(|(name, it)| (capitalized(name), it.into())).collect();
        json!({"response": {
            "statusCode": self.status,
            "reasonPhrase": self.reason,
            "headers": headers,
            "body": (!self.body.is_empty()).then(|| json_or_text(self.body)),
        }})
    }
}

/// The response's body, from a task's output.
pub fn body_in(output: &Value) -> &Value {
    &output["response"]["body"]
}

/// Definitions refer to `Content-Type`, but the client gives names in lower case.
fn capitalized(name: &str) -> String {
    let before = std::iter::once('-').chain(name.chars());
    let letters = before.zip(name.chars());
    letters.map(|(before, c)| if before == '-' { c.to_ascii_uppercase() } else { c }).collect()
}
