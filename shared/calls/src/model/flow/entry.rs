//! The messages of an agent's transcript.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::turn::Turn;
use crate::json::{as_text, one_or_many};
use crate::model::media::{content_parts, read_file, read_part, text_of_part};
use crate::model::message::{Conversation, Part, Role, ToolCall};
use crate::{Input, ToolOutput};

const ATTACHMENTS: &str = "attachments";
/// What an image counts for, in bytes of text. It is high, since providers also limit their number.
const LEAST_FILE: usize = 25_000;
/// So many bytes of a file's Base64 count as one of text.
const FILE_DISCOUNT: usize = 20;

pub enum Entry<'a> {
    /// As the step's input has it, and not yet checked.
    Given(Cow<'a, Value>),
    Reply(Turn<'a>),
    Result(ToolCall, ToolOutput),
}

impl Entry<'_> {
    pub fn of_user(text: impl Into<String>) -> Self {
        Self::Given(Cow::Owned(json!({ "role": "user", "content": text.into() })))
    }

    /// The input `key` with the step's attachments. `None` if it has neither.
    pub fn of_step(input: Input, key: &str) -> Option<Self> {
        let (text, files) =
            (input.text(key), input.get(ATTACHMENTS).filter(|it| **it != json!([])));
        let mut message = json!({ "role": "user", "content": text.as_deref().unwrap_or_default() });
        if let Some(files) = files {
            message[ATTACHMENTS] = files.clone();
        }
        (text.is_some() || files.is_some()).then_some(Self::Given(Cow::Owned(message)))
    }

    pub fn role(&self) -> &str {
        match self {
            Self::Given(message) => message["role"].as_str().unwrap_or_default(),
            Self::Reply(_) => "assistant",
            Self::Result(..) => "tool",
        }
    }

    /// Its words and its calls, without its files.
    pub fn text(&self) -> Cow<'_, str> {
        let message = match self {
            Self::Result(_, ToolOutput { lines, .. }) => {
                return if let [only] = &lines[..] { only.into() } else { lines.join("\n").into() };
            }
            Self::Given(message) => &**message,
            Self::Reply(turn) => turn.0,
        };
        let words = match content_parts(&message["content"]) {
            Some(parts) => parts.iter().filter_map(text_of_part).map(str::to_owned).collect(),
            None => Vec::from_iter(Input(message).text("content")),
        };
        let calls =
            Turn(message).calls().map(|it| format!("Calls {} with {}", it.name, it.arguments));
        Cow::Owned(words.into_iter().chain(calls).collect::<Vec<_>>().join("\n"))
    }

    /// About how much of a model's context it takes, in bytes of text.
    pub fn size(&self) -> usize {
        const FRAME: usize = 80;
        let thinking = match self {
            Self::Given(message) => Turn(message).native(),
            Self::Reply(turn) => turn.native(),
            Self::Result(..) => &Value::Null,
        };
        // What a provider wants back repeats the reply, so it does not add to it.
        FRAME + self.text().len().max(weight(thinking)) + self.file_sizes().sum::<usize>()
    }

    fn files(&self) -> Vec<&Value> {
        match self {
            Self::Given(message) => file_parts(message).chain(attachments(message)).collect(),
            Self::Reply(_) => Vec::new(),
            Self::Result(_, output) => output.files.iter().collect(),
        }
    }

    pub fn file_sizes(&self) -> impl Iterator<Item = usize> {
        self.files().into_iter().map(|file| (weight(file) / FILE_DISCOUNT).max(LEAST_FILE))
    }

    pub fn file_names(&self) -> impl Iterator<Item = String> {
        let name = |file: &Value| Input(file.get("file").unwrap_or(file)).text("filename");
        self.files().into_iter().map(move |file| name(file).unwrap_or("one with no name".into()))
    }

    pub fn is_error(&self) -> bool {
        match self {
            Self::Given(message) => message["is_error"] == true,
            Self::Reply(_) => false,
            Self::Result(_, output) => output.is_error,
        }
    }

    /// Gives a tool's result this text in place of its own, and leaves it its first `files` files.
    pub fn replace_result(&mut self, text: String, files: usize) {
        match self {
            Self::Result(_, output) => {
                output.lines = vec![text];
                output.files.truncate(files);
            }
            Self::Given(message) => {
                let mut parts = Vec::from_iter(file_parts(message).take(files).cloned());
                let attached =
                    Vec::from_iter(attachments(message).iter().take(files - parts.len()).cloned());
                let Some(fields) = message.to_mut().as_object_mut() else { return };
                let content = if parts.is_empty() {
                    text.into()
                } else {
                    parts.push(json!({ "type": "text", "text": text }));
                    parts.into()
                };
                fields.insert("content".into(), content);
                fields.shift_remove(ATTACHMENTS);
                fields
                    .extend((!attached.is_empty()).then(|| (ATTACHMENTS.into(), attached.into())));
            }
            Self::Reply(_) => {}
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Given(message) => message.clone().into_owned(),
            Self::Reply(turn) => turn.to_message(),
            Self::Result(call, ToolOutput { is_error, files, .. }) => {
                let mut message = json!({
                    "role": "tool",
                    "tool_call_id": call.id,
                    "name": call.name,
                    "content": self.text(),
                    "is_error": is_error,
                });
                if !files.is_empty() {
                    message[ATTACHMENTS] = files.clone().into();
                }
                message
            }
        }
    }

    pub(super) fn add_to(&self, chat: &mut Conversation) -> Result<(), Fault> {
        let message = match self {
            Self::Given(message) => &**message,
            Self::Reply(turn) => {
                add_reply(chat, *turn, Input(turn.0).text("content"));
                return Ok(());
            }
            Self::Result(call, output) => {
                let files = output.files.iter().map(read_file);
                return answer(chat, &call.id, self.text().into_owned(), files, output.is_error);
            }
        };
        let has_content = message.get("content").or(message.get(ATTACHMENTS)).is_some();
        match self.role() {
            "user" if has_content => chat.add_parts(Role::User, parts(message)?),
            "system" | "developer" if has_content => chat.add_text(Role::System, words(message)?),
            "assistant" => add_reply(chat, Turn(message), words(message)?),
            "tool" => {
                let id = message["tool_call_id"].as_str().ok_or(Fault::Shape)?;
                let (text, is_error) = (self.text().into_owned(), self.is_error());
                let files = file_parts(message).map(read_part);
                answer(
                    chat,
                    id,
                    text,
                    files.chain(attachments(message).iter().map(read_file)),
                    is_error,
                )?;
            }
            _ => return Err(Fault::Shape),
        }
        Ok(())
    }
}

pub(super) enum Fault {
    /// It is no message, or answers no call.
    Shape,
    /// The place of a part within the message, and what is wrong with it.
    Part(String, String),
}

fn weight(value: &Value) -> usize {
    convoke_expr::weigh(value, usize::MAX).unwrap_or_default()
}

fn attachments(message: &Value) -> &[Value] {
    one_or_many(&message[ATTACHMENTS])
}

fn file_parts(message: &Value) -> impl Iterator<Item = &Value> {
    let parts = content_parts(&message["content"]).unwrap_or_default().iter();
    parts.filter(|part| text_of_part(part).is_none())
}

/// Files come before the text about them, which is the order that providers advise.
fn parts(message: &Value) -> Result<Vec<Part>, Fault> {
    let read = |key: &str, all: &[Value], read: fn(&Value) -> Result<Part, String>| {
        let each =
            |(index, it)| read(it).map_err(|why| Fault::Part(format!("{key}[{index}]"), why));
        all.iter().enumerate().map(each).collect::<Result<Vec<_>, _>>()
    };
    let mut parts = read(ATTACHMENTS, attachments(message), read_file)?;
    match content_parts(&message["content"]) {
        Some(written) => parts.extend(read("content", written, read_part)?),
        None => parts.extend(Input(message).get("content").map(as_text).map(Part::Text)),
    }
    parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
    Ok(parts)
}

/// The text of a message that can hold no file.
fn words(message: &Value) -> Result<Option<String>, Fault> {
    let text = |part| match part {
        Part::Text(text) => Ok(text),
        _ => Err(Fault::Part("content".into(), "has a file, and only a user's message may".into())),
    };
    let texts = parts(message)?.into_iter().map(text).collect::<Result<Vec<_>, _>>()?;
    Ok((!texts.is_empty()).then(|| texts.join("\n")))
}

fn add_reply(chat: &mut Conversation, turn: Turn, text: Option<String>) {
    chat.add_reply(text, turn.calls().collect(), turn.native().clone());
}

fn answer(
    chat: &mut Conversation,
    id: &str,
    text: String,
    files: impl Iterator<Item = Result<Part, String>>,
    is_error: bool,
) -> Result<(), Fault> {
    let mut results = chat.0.last_mut().into_iter().flat_map(|last| last.results_mut());
    let result = results.find(|it| it.call.id == id && !it.is_answered()).ok_or(Fault::Shape)?;
    // Some providers refuse an empty result.
    result.answer(Some(if text.trim().is_empty() { "(no output)".into() } else { text }), is_error);
    for file in files {
        match file {
            Ok(Part::Media(media)) => result.files.push(media),
            Ok(Part::Text(text)) => result.note(&text),
            Ok(_) => {}
            Err(why) => {
                result.note(&format!("[It also gave a file that cannot be shown: it {why}.]"))
            }
        }
    }
    Ok(())
}
