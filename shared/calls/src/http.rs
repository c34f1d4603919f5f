//! The HTTP task.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::json::{as_text, items, json_or_text, pairs};
use crate::tool_output::File;
use crate::{Failure, Headers, Input, ToolOutput};

const DEFAULT_TIMEOUT: u64 = 3000;
const JSON: &str = "application/json";

pub struct HttpCall {
    pub uri: String,
    /// To be added to the query of `uri`.
    pub query: Vec<(String, String)>,
    pub method: String,
    pub headers: Headers,
    /// A header in `headers` overrides this, and likewise `accept`.
    pub content_type: Option<String>,
    pub accept: String,
    /// Null for none.
    pub body: Value,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
}

impl HttpCall {
    pub fn read(input: Input) -> Result<Self, Failure> {
        Self::read_with(input, DEFAULT_TIMEOUT, true)
    }

    /// For a flow's step or tool. If it `has_timeout`, that governs unless it writes a
    /// `readTimeOut`.
    pub fn read_in_flow(input: Input, has_timeout: bool) -> Result<Self, Failure> {
        Self::read_with(input, if has_timeout { 0 } else { DEFAULT_TIMEOUT }, false)
    }

    /// For an `http` step. In its `query`, a list repeats its key, and null leaves it out.
    pub fn read_step(input: Input) -> Result<Self, Failure> {
        let query = input.object("query")?.and_then(Value::as_object).map(pairs);
        Ok(Self { query: query.unwrap_or_default(), ..Self::read_with(input, 0, false)? })
    }

    /// Conductor names a content type even for no body, which some servers refuse as empty JSON.
    fn read_with(input: Input, usual_wait: u64, is_always_typed: bool) -> Result<Self, Failure> {
        let input = input.object("http_request")?.map_or(input, Input);
        let types = |key| Some(input.texts(key).join(", ")).filter(|types| !types.is_empty());
        let timeout = |key, usual| match input.count(key)?.unwrap_or(usual) {
            0 => Ok::<_, Failure>(Duration::MAX),
            millis => Ok(Duration::from_millis(millis)),
        };
        let body = input.0["body"].clone();
        let usual_type = (is_always_typed || !body.is_null()).then(|| JSON.to_owned());
        Ok(Self {
            uri: input.required("uri")?,
            query: Vec::new(),
            method: input.required("method")?.trim().to_uppercase(),
            headers: input.headers()?,
            content_type: types("contentType").or(usual_type),
            accept: types("accept").unwrap_or_else(|| JSON.to_owned()),
            body,
            read_timeout: timeout("readTimeOut", usual_wait)?,
            connect_timeout: timeout("connectionTimeOut", DEFAULT_TIMEOUT)?,
        })
    }
}

pub enum Body<'a> {
    Text(&'a str),
    /// Bytes that are no text.
    Base64(String),
}

pub struct HttpResponse<'a> {
    pub status: u16,
    pub reason: Option<&'a str>,
    /// Each name, in lower case, with its values.
    pub headers: Vec<(&'a str, Vec<String>)>,
    pub body: Body<'a>,
}

impl HttpResponse<'_> {
    pub fn output(self) -> Value {
        let headers = self.headers.into_iter();
        let headers: Map<_, _> = headers.map(|(name, it)| (capitalized(name), it.into())).collect();
        let mut response =
            json!({"statusCode": self.status, "reasonPhrase": self.reason, "headers": headers});
        match self.body {
            Body::Text("") => response["body"] = Value::Null,
            Body::Text(text) => {
                let body = json_or_text(text);
                // What looks like a number may be a version, a hash or an id.
                let is_altered = body.is_number() && as_text(&body) != text.trim();
                response["body"] = body;
                if is_altered {
                    response["bodyText"] = text.into();
                }
            }
            Body::Base64(bytes) => {
                (response["body"], response["bodyEncoding"]) = (bytes.into(), "base64".into());
            }
        }
        Value::from_iter([("response", response)])
    }
}

/// A task's output, as an `http` step gives it.
pub fn step_output(mut output: Value) -> Value {
    let response = &mut output["response"];
    let joined = |values| Vec::from_iter(items(values).iter().map(as_text)).join(", ");
    let headers = response["headers"].as_object().into_iter().flatten();
    let headers: Value =
        headers.map(|(name, values)| (name.to_lowercase(), joined(values))).collect();
    let body = if response["bodyText"].is_null() { "body" } else { "bodyText" };
    let mut shaped = json!({ "status": response["statusCode"], "headers": headers });
    shaped["body"] = response[body].take();
    if let Some(encoding) = response.get("bodyEncoding") {
        shaped["body_encoding"] = encoding.clone();
    }
    shaped
}

/// The response's body, from a task's output.
pub fn tool_output(output: &Value) -> ToolOutput {
    let response = &output["response"];
    match response.get("bodyText").unwrap_or(&response["body"]) {
        Value::Null => ToolOutput::of(format!("HTTP {}, with no content", response["statusCode"])),
        Value::String(bytes) if response["bodyEncoding"] == "base64" => {
            let mut shown = ToolOutput::default();
            let media_type = response["headers"]["Content-Type"][0].as_str();
            shown.add_file(File::Base64(bytes), media_type, None);
            shown
        }
        body => ToolOutput::of(as_text(body)),
    }
}

/// Definitions refer to `Content-Type`, but the client gives names in lower case.
fn capitalized(name: &str) -> String {
    let before = std::iter::once('-').chain(name.chars());
    let letters = before.zip(name.chars());
    letters.map(|(before, c)| if before == '-' { c.to_ascii_uppercase() } else { c }).collect()
}
