//! The messages of a conversation, for any provider.

use serde_json::{Value, json};

use super::media::Media;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    System,
    User,
    Assistant,
    /// Holds a result for each call of the message before it.
    Tool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Part {
    Text(String),
    Media(Media),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    /// Content that must go back to a provider unchanged, such as signed thinking. It is keyed by
    /// wire format, and says which `model` wrote it, after what `prefix`.
    Native(Value),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct ToolCall {
    /// Empty if the provider gave none.
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be an object.
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct ToolResult {
    pub call: ToolCall,
    /// `None` if the call was never answered.
    content: Option<String>,
    is_error: bool,
    pub files: Vec<Media>,
}

impl ToolResult {
    pub fn has_failed(&self) -> bool {
        self.is_error || self.content.is_none()
    }

    pub fn content(&self) -> &str {
        self.content.as_deref().unwrap_or("The tool failed, or was not run.")
    }

    pub(super) fn is_answered(&self) -> bool {
        self.content.is_some()
    }

    /// Adds a line to what the model is told.
    pub(super) fn note(&mut self, line: &str) {
        self.content = Some(format!("{}\n{line}", self.content()));
    }

    pub(super) fn answer(&mut self, content: Option<String>, is_error: bool) {
        (self.content, self.is_error) = (content, is_error);
    }
}

impl Message {
    pub fn of_text(role: Role, text: impl Into<String>) -> Self {
        Self { role, parts: vec![Part::Text(text.into())] }
    }

    /// Its text and its tools' results, a line each.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::ToolResult(result) => Some(result.content()),
            Part::Media(_) | Part::ToolCall(_) | Part::Native(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|it| if let Part::ToolCall(it) = it { Some(it) } else { None })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        (self.parts.iter())
            .filter_map(|it| if let Part::ToolResult(it) = it { Some(it) } else { None })
    }

    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts.iter().filter_map(|it| if let Part::Media(it) = it { Some(it) } else { None })
    }

    pub fn native(&self, wire: &str) -> Option<&Value> {
        self.parts.iter().find_map(|it| if let Part::Native(it) = it { it.get(wire) } else { None })
    }

    pub(super) fn results_mut(&mut self) -> impl Iterator<Item = &mut ToolResult> {
        (self.parts.iter_mut())
            .filter_map(|it| if let Part::ToolResult(it) = it { Some(it) } else { None })
    }
}

/// Every tool call in it is answered by the very next message, as providers insist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation(pub(super) Vec<Message>);

impl Conversation {
    pub fn messages(&self) -> &[Message] {
        &self.0
    }

    /// With no text, nothing is added, since providers refuse an empty message.
    pub(super) fn add_text(&mut self, role: Role, text: Option<String>) {
        self.0.extend(text.map(|text| Message::of_text(role, text)));
    }

    pub(super) fn add_parts(&mut self, role: Role, parts: Vec<Part>) {
        self.0.extend((!parts.is_empty()).then_some(Message { role, parts }));
    }

    /// Adds a model's reply, and after it an unanswered result for each of its calls.
    pub(super) fn add_reply(
        &mut self,
        text: Option<String>,
        mut calls: Vec<ToolCall>,
        native: Value,
    ) {
        // Providers refuse a history with arguments that are no object, though their model wrote them.
        for call in calls.iter_mut().filter(|call| !call.arguments.is_object()) {
            call.arguments = json!({});
        }
        let unanswered = |call: &ToolCall| ToolResult {
            call: call.clone(),
            content: None,
            is_error: false,
            files: vec![],
        };
        let results = calls.iter().map(unanswered).map(Part::ToolResult).collect();
        let parts = (text.map(Part::Text).into_iter())
            .chain(calls.into_iter().map(Part::ToolCall))
            .chain((!native.is_null()).then_some(Part::Native(native)));
        let added = [
            Message { role: Role::Assistant, parts: parts.collect() },
            Message { role: Role::Tool, parts: results },
        ];
        self.0.extend(added.into_iter().filter(|message| !message.parts.is_empty()));
    }
}
