//! A provider's errors, and which of them another attempt may not meet.

use convoke_calls::Failure;
use convoke_calls::model::{Adapted, Dialect, ModelCall};
use reqwest::StatusCode;
use serde_json::Value;

use crate::net::Answer;

/// The words, in a 429, for an account that cannot pay.
const UNPAID: [&str; 7] = [
    "insufficient_quota",
    "billing_not_active",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "enforced_spend_limit_reached",
];

/// The words for a prompt that does not fit. Only some providers have a code for it.
const TOO_LONG: [&str; 17] = [
    "context_length_exceeded",
    "prompt_too_long",
    "prompt is too long",
    "input is too long",
    "input tokens exceed",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "max context length",
    "context limit",
    "exceeds the context window",
    "exceeds the available context size",
    "exceeds the maximum number of tokens",
    "longer than the model's context length",
    "reduce the length of the messages",
    "request_too_large",
    "string_above_max_length",
];

/// `None` if the reply is no error.
pub(super) fn of(
    call: &ModelCall,
    answer: &mut Answer,
    body: &Value,
    credential: &str,
) -> Option<Failure> {
    // Gemini's errors come in a list. A gateway that has already said 200 puts one in the body.
    let places = [&body["error"], &body[0]["error"], &body["choices"][0]["error"]];
    let error = places.into_iter().find(|error| error.is_object());
    if answer.status.is_success() {
        answer.status = status_of(error?);
    }
    if let Some(error) = error {
        // OpenRouter's own message is only "Provider returned error".
        let upstream = error["metadata"]["raw"].as_str();
        answer.body = upstream
            .map_or_else(|| serde_json::json!({ "error": error }).to_string(), str::to_owned);
    }
    let said = answer.body.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|it| said.contains(it));
    let is_busy = answer.status == StatusCode::TOO_MANY_REQUESTS;
    if answer.status == StatusCode::PAYLOAD_TOO_LARGE || !is_busy && says(&TOO_LONG) {
        return Some(call.too_long(&answer.failure(false, credential).reason));
    }
    // This follows the providers' own SDKs, except that a lack of credit is not retried.
    let usual = answer.is_transient() || answer.status == StatusCode::CONFLICT;
    let advice = answer.header("x-should-retry").and_then(|advice| advice.parse().ok());
    Some(answer.failure(advice.unwrap_or(usual) && !says(&UNPAID), credential))
}

/// The status that an error would have had, if the reply had not already begun.
fn status_of(error: &Value) -> StatusCode {
    let number = convoke_calls::json::as_text(&error["code"]).parse().ok();
    match number.filter(|status: &StatusCode| status.as_u16() >= 400) {
        Some(status) => status,
        None if error["code"] == "rate_limit_exceeded" => StatusCode::TOO_MANY_REQUESTS,
        None if error["code"] == "invalid_prompt" => StatusCode::BAD_REQUEST,
        None => StatusCode::BAD_GATEWAY,
    }
}

/// A server that read fewer tokens than this has cut the prompt, and so answered another.
pub(super) fn least_input(adapted: &Adapted) -> u64 {
    /// Twice what prose has.
    const MOST_BYTES_IN_A_TOKEN: u64 = 8;
    /// No shorter prompt can fill Ollama's smallest context.
    const SHORTEST: u64 = 8192;
    if adapted.dialect != Dialect::Ollama {
        return 0;
    }
    // A long run of spaces or dashes is only a few tokens.
    let letters = |text: String| {
        text.bytes().filter(|c| !c.is_ascii_whitespace() && !c.is_ascii_punctuation()).count()
    };
    let sent: u64 = adapted.messages.iter().map(|message| letters(message.text()) as u64).sum();
    if sent > SHORTEST { sent.div_ceil(MOST_BYTES_IN_A_TOKEN) } else { 0 }
}
