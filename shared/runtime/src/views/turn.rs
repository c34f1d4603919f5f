//! A run as a turn of a conversation.

use convoke_a2a::{Message, Role};
use convoke_calls::json::as_text;
use convoke_engine::{Exchange, Json, Run, RunStatus, TaskId, TurnRecord};
use convoke_plan::Plan;
use serde_json::{Value, json};

use super::answer::answer_text;

/// What the run adds to its thread, as far as it has come.
pub fn turn_record(run: &Run, plan: &Plan) -> TurnRecord {
    let has_failed = run.status != RunStatus::Completed;
    let answer = match (has_failed, run.first_undone()) {
        (false, _) => answer_text(run),
        (true, None) => "[This turn ended without an answer.]".to_owned(),
        (true, Some(_)) => {
            "[This turn ended without an answer, and its steps were undone.]".to_owned()
        }
    };
    TurnRecord {
        message: said("user", &opening_text(&run.start.input)),
        as_remembered: run.message_to_remember(plan).map(|text| said("user", &text)),
        questions: exchanges(run),
        answer: said("assistant", &answer),
        has_failed,
        steps: run.step_records(plan),
    }
}

/// Providers refuse an empty message.
fn said(role: &str, text: &str) -> Json {
    json!({ "role": role, "content": if text.trim().is_empty() { "[no text]" } else { text } })
        .into()
}

/// The input's `message`, or else all that the caller put in it.
fn opening_text(input: &Value) -> String {
    let own = input.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("_a2a_"));
    match input.get("message").or(input.get("query")) {
        Some(message) => as_text(message),
        None => own.map(|(key, value)| (key, value.clone())).collect::<Value>().to_string(),
    }
}

/// Its text, and then its data.
pub fn message_text(message: &Message) -> String {
    let data = message.parts.iter().filter_map(|part| part.as_data()).map(Value::to_string);
    Vec::from_iter(message.text().into_iter().chain(data)).join("\n")
}

/// In a run's history, each question is followed by its answer.
fn exchanges(run: &Run) -> Vec<Exchange> {
    let history = Vec::from_iter(run.messages.iter().filter_map(|(_, it)| Message::read(it).ok()));
    let pairs = history.iter().zip(history.iter().skip(1)).filter(|(it, _)| it.role == Role::Agent);
    let exchange = |(question, answer): (&Message, &Message)| {
        let asker = question.id.parse::<TaskId>().ok().filter(|asker| asker.run == run.id);
        let agent = asker.and_then(|asker| run.tasks.get(asker.task)?.agent());
        Exchange {
            question: said("assistant", &message_text(question)),
            answer: said("user", &message_text(answer)),
            step: agent.map(|agent| run.tasks[agent].spec.reference.clone()),
        }
    };
    pairs.map(exchange).collect()
}
