//! Streamed replies. Each wire's events are put together into the body that it gives unstreamed, so
//! one reader serves both.

mod anthropic;
mod chat;
mod converse;
mod responses;

use std::collections::BTreeMap;

use convoke_calls::json::{object, overlay, parse};
use convoke_calls::model::{Adapted, Dialect, Wire};
use convoke_calls::{Failure, Speaker};
use futures_util::StreamExt;
use serde_json::{Map, Value, json};

use crate::net::{Answer, Opened, origin};

/// An event for each token takes far more bytes than the reply that they make.
const FRAMING: usize = 16;

type Fields = Map<String, Value>;

#[derive(Default)]
struct Assembly {
    body: Fields,
    /// Blocks of content, or tool calls, by the index that the events give them.
    items: BTreeMap<u64, Fields>,
    is_complete: bool,
    /// Whether the model has written anything, which is then paid for.
    has_output: bool,
    /// Text of the answer that the listener has yet to be given.
    text: String,
}

/// What is particular to a wire.
struct Assembler {
    add: fn(&mut Assembly, &Value),
    finish: fn(Assembly) -> Value,
}

/// The path and the body that ask for a stream.
pub(super) fn request(adapted: &Adapted, path: &str, body: &Value) -> (String, Value) {
    // Mistral counts tokens unasked, and refuses the option.
    let counts = adapted.wire == Wire::Chat && adapted.dialect != Dialect::Mistral;
    let options = counts.then(|| json!({ "include_usage": true }));
    match adapted.wire {
        Wire::Converse => (format!("{path}-stream"), body.clone()),
        Wire::Chat | Wire::Responses | Wire::Anthropic => {
            let more = object([("stream", true.into()), ("stream_options", options.into())]);
            (path.to_owned(), overlay(body, &more))
        }
    }
}

/// Whether a request was turned down only for being streamed, as for a role or an organization that may not.
pub(super) fn is_refused(answer: &Answer) -> bool {
    let is_refusal = answer.status.is_client_error() && !answer.is_transient();
    let said = answer.body.to_lowercase().replace("upstream", "");
    is_refusal && said.contains("stream")
}

/// Reads a reply of either form. A stream that is cut short is in doubt.
pub(super) async fn read(
    opened: Opened,
    wire: Wire,
    mut speaker: Option<Speaker<'_>>,
) -> Result<Answer, Failure> {
    let mut answer = opened.head();
    let mut events = match (opened.has_events(), opened.has_frames()) {
        (true, _) => opened.with_limit_times(FRAMING).events(),
        (_, true) => opened.with_limit_times(FRAMING).frames(),
        _ => return opened.whole().await,
    };
    let Assembler { add, finish } = match wire {
        Wire::Chat => chat::ASSEMBLER,
        Wire::Responses => responses::ASSEMBLER,
        Wire::Anthropic => anthropic::ASSEMBLER,
        Wire::Converse => converse::ASSEMBLER,
    };
    let (mut assembly, mut why) = (Assembly::default(), "it ended before the reply did".to_owned());
    while let Some(data) = events.next().await {
        let event = match data {
            Ok(data) if data.trim() == "[DONE]" => {
                assembly.is_complete = true;
                break;
            }
            Ok(data) => parse(&data).unwrap_or_default(),
            Err(failure) if !failure.is_transient() => return Err(failure),
            Err(failure) => {
                why = failure.reason;
                break;
            }
        };
        if let Some(error) = error_in(&event).filter(|_| !assembly.is_complete) {
            if !assembly.has_output {
                answer.body = json!({ "error": error }).to_string();
                return Ok(answer);
            }
            why = error["message"].as_str().unwrap_or("it gave an error").to_owned();
            break;
        }
        add(&mut assembly, &event);
        speaker.iter_mut().for_each(|speaker| speaker.say(&assembly.text));
        assembly.text.clear();
    }
    if !assembly.is_complete {
        let why = format!("the stream from {} was cut: {why}", origin(&answer.url));
        return Err(Failure::retryable(why).lost());
    }
    answer.body = finish(assembly).to_string();
    Ok(answer)
}

/// With the status that it would have had as its `code`, where its type tells that.
fn error_in(event: &Value) -> Option<Value> {
    let own = (event["type"] == "error").then_some(event);
    let error = event.get("error").filter(|it| it.is_object()).or(own)?;
    let status = match error["type"].as_str().unwrap_or_default() {
        "overloaded_error" | "serviceUnavailableException" => Some(503),
        "rate_limit_error" | "throttlingException" => Some(429),
        "invalid_request_error" | "validationException" => Some(400),
        _ => None,
    };
    Some(overlay(error, &object([("code", status.into())])))
}

impl Assembly {
    fn item(&mut self, index: &Value) -> &mut Fields {
        self.has_output = true;
        self.items.entry(index.as_u64().unwrap_or(0)).or_default()
    }

    fn say(&mut self, text: &Value) {
        self.text += text.as_str().unwrap_or_default();
    }
}

/// Adds a piece of text to the field `key`.
fn append(fields: &mut Fields, key: &str, piece: &Value) {
    match (fields.get_mut(key), piece.as_str()) {
        (Some(Value::String(text)), Some(piece)) => text.push_str(piece),
        (_, Some(piece)) => drop(fields.insert(key.to_owned(), piece.into())),
        (_, None) => {}
    }
}

/// Sets every field that `more` has, but for those that are null.
fn merge(fields: &mut Fields, more: &Value) {
    let given = more.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.extend(given.map(|(key, value)| (key.clone(), value.clone())));
}
