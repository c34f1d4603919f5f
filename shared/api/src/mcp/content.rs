//! A run in MCP's shapes: as a tool's result, as a task, and as a request for input.

use convoke_a2a::{Content, Part, timestamp};
use convoke_service::control::{ToolRun, ToolState};
use convoke_service::definitions::{ANSWER_RUN, GET_RUN};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, DetailedTask, InputRequests};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
const POLL_INTERVAL_MS: u64 = 1000;

fn typed<T: DeserializeOwned>(written: Value) -> Result<T, ErrorData> {
    serde_json::from_value(written).map_err(|why| {
        ErrorData::internal_error(format!("the reply cannot be written: {why}"), None)
    })
}

pub(super) fn error(why: &str) -> Result<CallToolResult, ErrorData> {
    typed(failure(why))
}

fn failure(why: &str) -> Value {
    json!({ "content": [text(why)], "isError": true })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// With `has_schema`, a client refuses any other data than the output's, except in an error.
pub(super) fn result(run: &ToolRun, has_schema: bool) -> Result<CallToolResult, ErrorData> {
    typed(written_result(run, has_schema))
}

fn written_result(run: &ToolRun, has_schema: bool) -> Value {
    let id = run.id;
    let unfinished = |words: String, data: Value| match has_schema {
        true => failure(&words),
        false => json!({ "content": [text(&words)], "structuredContent": data, "isError": false }),
    };
    match &run.state {
        ToolState::Completed { parts, data } => {
            let blocks = parts.iter().enumerate().map(|(index, part)| block(run, index, part));
            let mut result = json!({ "content": Value::from_iter(blocks), "isError": false });
            data.iter().for_each(|data| result["structuredContent"] = data.clone());
            result
        }
        ToolState::Failed(why) | ToolState::Cancelled(why) => failure(why),
        ToolState::Working => unfinished(
            format!(
                "The run {id} is still at work. Do not call this tool again for it, since that would start another run. Call {GET_RUN} with this run_id for the result."
            ),
            json!({ "status": "working", "run_id": id }),
        ),
        ToolState::Asking { question, text, .. } => unfinished(
            format!(
                "The run {id} asks: {text}\n\nCall {ANSWER_RUN} with this run_id, the question_id {question} and the user's answer."
            ),
            json!({ "status": "input_required", "run_id": id, "question_id": question, "question": text }),
        ),
    }
}

fn block(run: &ToolRun, index: usize, part: &Part) -> Value {
    let media_type = part.media_type.as_deref().unwrap_or("application/octet-stream");
    match (&part.content, media_type.split('/').next()) {
        (Content::Text(words), _) => text(words),
        (Content::Data(data), _) => text(&data.to_string()),
        (Content::Raw(data), Some(kind @ ("image" | "audio"))) => {
            json!({ "type": kind, "data": data, "mimeType": media_type })
        }
        (Content::Raw(data), _) => {
            let name = part
                .filename
                .as_deref()
                .map(|name| format!("/{}", utf8_percent_encode(name, ESCAPED)));
            let uri =
                format!("convoke://runs/{}/parts/{index}{}", run.id, name.unwrap_or_default());
            json!({ "type": "resource", "resource": { "uri": uri, "mimeType": media_type, "blob": data } })
        }
        (Content::Url(url), _) => {
            json!({ "type": "resource_link", "uri": url, "name": part.filename.as_ref().unwrap_or(url), "mimeType": part.media_type })
        }
    }
}

pub(super) fn task(run: &ToolRun) -> Result<DetailedTask, ErrorData> {
    let mut task = json!({
        "taskId": run.id,
        "createdAt": timestamp(run.created),
        "lastUpdatedAt": timestamp(run.updated),
        "ttlMs": null,
        "pollIntervalMs": POLL_INTERVAL_MS,
    });
    let (status, key, detail) = match &run.state {
        ToolState::Working => ("working", "statusMessage", Value::Null),
        ToolState::Asking { question, text, .. } => {
            ("input_required", "inputRequests", request(question, text))
        }
        ToolState::Cancelled(why) => ("cancelled", "statusMessage", why.as_str().into()),
        ToolState::Completed { .. } | ToolState::Failed(_) => {
            ("completed", "result", written_result(run, false))
        }
    };
    (task["status"], task[key]) = (status.into(), detail);
    typed(task)
}

pub(super) fn input_requests(key: &str, question: &str) -> Result<InputRequests, ErrorData> {
    typed(request(key, question))
}

fn request(key: &str, question: &str) -> Value {
    let schema = json!({ "type": "object", "properties": { "answer": { "type": "string" } }, "required": ["answer"] });
    json!({ key: { "method": "elicitation/create", "params": { "mode": "form", "message": question, "requestedSchema": schema } } })
}

/// What the user answered, in the shape of an input. `None` if the user would not.
pub(super) fn answer_in(response: &Value) -> Result<Option<Value>, ErrorData> {
    match (response["action"].as_str(), &response["content"]) {
        (Some("accept"), content) if content["answer"].is_string() => {
            Ok(Some(json!({ "message": content["answer"] })))
        }
        (Some("accept"), content @ Value::Object(_)) => Ok(Some(content.clone())),
        (Some("decline" | "cancel"), _) => Ok(None),
        _ => Err(ErrorData::invalid_params(
            "a response needs an `action`, and `content` if that is accept",
            None,
        )),
    }
}
