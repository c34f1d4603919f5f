//! The conversation of a task: its instructions, its messages, then its history.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::json::as_text;
use crate::model::media::read_file;
use crate::model::message::{Conversation, Message, Part, Role, ToolCall};
use crate::model::prompt::BEGIN;
use crate::{Failure, Input, bad_input};

const CONTINUE: &str = "Continue from here.";

/// What a chat takes from earlier tasks of its run. Messages have the shape of the input's own.
#[derive(Clone, Default)]
pub struct History {
    /// With a `previousResponseId`, the input and the answer of each exchange before this one.
    pub continued: Vec<(Arc<Value>, Value)>,
    /// What follows the task's own messages.
    pub later: Vec<Value>,
}

pub(super) fn of_text(input: Input) -> Result<Conversation, Failure> {
    let prompt = input.text("promptName").map_or_else(|| input.required("prompt"), Ok)?;
    let system = Message::of_text(Role::System, fill(&prompt, variables(input)?));
    end_on_user(Conversation(vec![system]))
}

pub(super) fn of_chat(input: Input, history: &History) -> Result<Conversation, Failure> {
    let (mut chat, variables) = (Conversation::default(), variables(input)?);
    chat.add_text(Role::System, input.text("instructions").map(|it| fill(&it, variables)));
    if input.asks_for("previousResponseId") && history.continued.is_empty() {
        let rule = "the `responseId` of an earlier task of this run";
        return Err(bad_input("previousResponseId", rule));
    }
    for (asked, answer) in &history.continued {
        add_own_messages(&mut chat, Input(asked))?;
        add(&mut chat, answer, "previousResponseId", &Value::Null)?;
    }
    add_own_messages(&mut chat, input)?;
    // What models and tools wrote is data, so nothing in it is filled in.
    for message in &history.later {
        add(&mut chat, message, "participants", &Value::Null)?;
    }
    end_on_user(chat)
}

fn variables(input: Input<'_>) -> Result<&Value, Failure> {
    Ok(input.object("promptVariables")?.unwrap_or(&Value::Null))
}

fn add_own_messages(chat: &mut Conversation, input: Input) -> Result<(), Failure> {
    let (variables, messages) = (variables(input)?, input.list("messages")?);
    if messages.is_empty() {
        chat.add_text(Role::User, input.text("userInput").map(|it| fill(&it, variables)));
    }
    for (index, message) in messages.iter().enumerate() {
        add(chat, message, &format!("messages[{index}]"), variables)?;
    }
    Ok(())
}

fn add(
    chat: &mut Conversation,
    written: &Value,
    place: &str,
    variables: &Value,
) -> Result<(), Failure> {
    let message = Input(written);
    let files = media(message, place)?;
    let listed = message.list("toolCalls")?;
    if written.get("message").is_none() && listed.is_empty() && files.is_empty() {
        return Err(bad_input(place, "an object with a `role`, and its text in `message`"));
    }
    let calls = listed.iter().map(|call| tool_call(Input(call), place));
    let calls = calls.collect::<Result<Vec<_>, _>>()?;
    let outputs = listed.iter().map(|call| Input(call).text("output"));
    let text = message.text("message").map(|template| fill(&template, variables));
    let role = message.text("role").unwrap_or("user".into()).to_lowercase();
    match (role.as_str(), calls.is_empty()) {
        ("user", true) => {
            chat.add_parts(Role::User, files.into_iter().chain(text.map(Part::Text)).collect())
        }
        _ if !files.is_empty() => {
            return Err(bad_input(&format!("{place}.role"), "user, since it has `media`"));
        }
        ("system", true) => chat.add_text(Role::System, text),
        ("tool", true) => chat.add_text(Role::User, text),
        ("assistant" | "tool_call", _) => add_calls(chat, text, calls, outputs),
        ("tool", false) => {
            calls.into_iter().zip(outputs).for_each(|(call, it)| add_result(chat, call, it));
        }
        _ => {
            let roles = "system, user or assistant, or with `toolCalls`, tool_call or tool";
            return Err(bad_input(&format!("{place}.role"), roles));
        }
    }
    Ok(())
}

/// `media` is a list of URLs, and `mimeType` says what they all are.
fn media(message: Input, place: &str) -> Result<Vec<Part>, Failure> {
    let read = |(index, url)| {
        read_file(&json!({ "url": url, "mediaType": message.text("mimeType") })).map_err(|why| {
            let why = why.replace("`mediaType`", "`mimeType`").replace("`raw` in Base64, or ", "");
            Failure::terminal(format!("`{place}.media[{index}]` {why}"))
        })
    };
    message.texts("media").into_iter().enumerate().map(read).collect()
}

fn tool_call(call: Input, place: &str) -> Result<ToolCall, Failure> {
    let (Some(id), Some(name)) = (call.text("taskReferenceName"), call.text("name")) else {
        let place = format!("{place}.toolCalls");
        return Err(bad_input(&place, "a list of objects with a `taskReferenceName` and a `name`"));
    };
    let mut arguments = call.object("inputParameters")?.cloned().unwrap_or(json!({}));
    // The model did not write this argument; the task's output added it.
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|key, value| key != "method" || *value != name);
    }
    Ok(ToolCall { id, name, arguments })
}

fn add_calls(
    chat: &mut Conversation,
    text: Option<String>,
    calls: Vec<ToolCall>,
    outputs: impl IntoIterator<Item = Option<String>>,
) {
    chat.add_reply(text, calls, Value::Null);
    let results = chat.0.last_mut().into_iter().flat_map(Message::results_mut);
    results.zip(outputs).for_each(|(result, output)| result.answer(output, false));
}

/// Attaches a result to its tool call. If that call is not in the chat, it is added too.
fn add_result(chat: &mut Conversation, call: ToolCall, output: Option<String>) {
    let mut results = chat.0.iter_mut().rev().flat_map(Message::results_mut);
    if let Some(result) = results.find(|result| result.call.id == call.id) {
        return result.answer(output, false);
    }
    drop(results);
    add_calls(chat, None, vec![call], [output]);
}

/// Some models refuse a chat that ends on their own message, and others answer it with nothing.
fn end_on_user(mut chat: Conversation) -> Result<Conversation, Failure> {
    let Some(last) = chat.0.last_mut() else {
        return Err(Failure::terminal(
            "there is nothing to ask the model; set `messages`, or check what they refer to",
        ));
    };
    match last.role {
        Role::User => {}
        Role::System => chat.0.push(Message::of_text(Role::User, BEGIN)),
        Role::Tool => chat.0.push(Message::of_text(Role::User, CONTINUE)),
        Role::Assistant => {
            let text = format!("Your last reply was:\n\n{}\n\n{CONTINUE}", last.text());
            *last = Message::of_text(Role::User, text);
        }
    }
    Ok(chat)
}

/// Replaces each `${name}` that `variables` has, in one pass, so that values stay as they are.
fn fill(template: &str, variables: &Value) -> String {
    let mut pieces = template.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
            Some((value, rest)) => filled.extend([as_text(value).as_str(), rest]),
            None => filled.extend(["${", piece]),
        }
    }
    filled
}
