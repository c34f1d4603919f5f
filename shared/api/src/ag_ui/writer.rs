//! Turns a feed's changes into events. It keeps the messages as the client does, to send it only what
//! it lacks, and to correct it with a snapshot.

use std::collections::{BTreeSet, HashSet};

use convoke_runtime::feed::{Change, Stage, Standing};
use convoke_runtime::views::message_text;
use convoke_runtime::{Cause, RunId};
use serde_json::{Value, json};

pub(super) struct Writer {
    root: RunId,
    thread_id: String,
    run_id: String,
    messages: Vec<Value>,
    /// The texts of the root's tree that have begun, and those of them that the client has open.
    begun: HashSet<String>,
    open: BTreeSet<String>,
    subagents: Vec<RunId>,
    events: Vec<Value>,
}

impl Writer {
    /// `messages` are those that the client has.
    pub fn new(root: RunId, thread_id: String, run_id: String, messages: Vec<Value>) -> Self {
        let (begun, open, subagents, events) = Default::default();
        let mut writer = Self { root, thread_id, run_id, messages, begun, open, subagents, events };
        let mut started = writer.ids();
        started["metadata"] = json!({ "workflowId": root });
        writer.emit("RUN_STARTED", started);
        writer
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn take_events(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.events)
    }

    /// The client refuses null for a field that is absent.
    pub fn emit(&mut self, kind: &str, fields: Value) {
        let Value::Object(fields) = fields else { return };
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        self.events
            .push([("type".to_owned(), Value::from(kind))].into_iter().chain(given).collect());
    }

    pub fn add(&mut self, change: Change) {
        match change {
            Change::Text(task, piece) => self.add_text(&task.to_string(), &piece),
            Change::TextEnded(task) => self.end_text(&task.to_string()),
            Change::TextDropped(task) => self.drop_text(&task.to_string()),
            Change::ToolCall { task, name, arguments } => {
                self.call(&task.to_string(), &name, &arguments)
            }
            Change::Turn { .. } | Change::Waiting => {}
            Change::ToolResult { call: task, text: content, .. } => {
                let (id, call) = (format!("{task}/result"), task.to_string());
                if self.place_of(&id).is_none() {
                    self.messages.push(
                        json!({ "id": id, "role": "tool", "toolCallId": call, "content": content }),
                    );
                    self.emit(
                        "TOOL_CALL_RESULT",
                        json!({ "messageId": id, "toolCallId": call, "content": content }),
                    );
                }
            }
            Change::SubagentStarted { run, name, tool_call, .. } => {
                self.subagents.push(run);
                let call = tool_call.map(|task| task.to_string());
                self.emit(
                    "SUBAGENT_STARTED",
                    json!({ "subagentRunId": run, "name": name, "parentToolCallId": call }),
                );
            }
            Change::SubagentEnded(run, reason) => {
                self.subagents.retain(|open| *open != run);
                let kind = if reason.is_some() { "SUBAGENT_ERROR" } else { "SUBAGENT_FINISHED" };
                self.emit(kind, json!({ "subagentRunId": run, "message": reason }));
            }
        }
    }

    /// The root has ended, or asks.
    pub fn finish(&mut self, Standing { stage, status, answer, outcome, .. }: &Standing) {
        let said = status.message.as_ref().map(message_text).unwrap_or_default();
        let mut finished = self.ids();
        match (stage, answer, outcome) {
            (Stage::Asking(question), ..) => {
                let id = format!("{}/{question}", self.root);
                self.say(&id, &said);
                let interrupt = json!({ "id": id, "reason": "input_required", "message": said });
                finished["outcome"] = json!({ "type": "interrupt", "interrupts": [interrupt] });
            }
            (_, Some((text, output)), _) => {
                let is_it = |it: &Value| {
                    it["content"] == *text
                        && it["id"].as_str().is_some_and(|id| self.begun.contains(id))
                };
                // An output with no words in it is only the result, if words have been sent.
                let is_data =
                    !self.begun.is_empty() && text.parse::<Value>().is_ok_and(|it| it == *output);
                if !is_data && !self.messages.iter().any(is_it) {
                    self.say(&format!("{}/answer", self.root), text);
                }
                finished["result"] = output.clone();
            }
            (_, _, Some(Cause::Cancelled | Cause::Killed)) => {
                finished["outcome"] = json!({ "type": "cancelled" })
            }
            (_, _, outcome) => return self.fail(outcome.unwrap_or(Cause::Failed).as_str(), &said),
        }
        // The client takes no end while anything is open.
        for id in self.open.clone() {
            if *stage == Stage::Ended { self.drop_text(&id) } else { self.end_text(&id) }
        }
        for run in std::mem::take(&mut self.subagents).into_iter().rev() {
            self.emit(
                "SUBAGENT_FINISHED",
                json!({ "subagentRunId": run, "outcome": { "type": "suspended" } }),
            );
        }
        self.emit("RUN_FINISHED", finished);
    }

    pub fn fail(&mut self, code: &str, message: &str) {
        self.emit("RUN_ERROR", json!({ "message": message, "code": code }));
    }

    fn ids(&self) -> Value {
        json!({ "threadId": self.thread_id, "runId": self.run_id })
    }

    fn place_of(&self, id: &str) -> Option<usize> {
        self.messages.iter().rposition(|message| message["id"] == id)
    }

    fn say(&mut self, id: &str, text: &str) {
        self.add_text(id, text);
        self.end_text(id);
    }

    fn add_text(&mut self, id: &str, mut piece: &str) {
        // A client that comes again may have some of it, or of an attempt that a crash cut off.
        if !self.begun.contains(id)
            && let Some(place) = self.place_of(id)
        {
            match self.messages[place]["content"].as_str().and_then(|had| piece.strip_prefix(had)) {
                Some(rest) => piece = rest,
                None => self.drop_text(id),
            }
        }
        self.begun.insert(id.to_owned());
        if piece.is_empty() {
            return;
        }
        if self.open.insert(id.to_owned()) {
            self.emit("TEXT_MESSAGE_START", json!({ "messageId": id, "role": "assistant" }));
        }
        match self.place_of(id).and_then(|place| self.messages[place].get_mut("content")) {
            Some(Value::String(text)) => text.push_str(piece),
            _ => self.messages.push(json!({ "id": id, "role": "assistant", "content": piece })),
        }
        self.emit("TEXT_MESSAGE_CONTENT", json!({ "messageId": id, "delta": piece }));
    }

    fn end_text(&mut self, id: &str) {
        if self.open.remove(id) {
            self.emit("TEXT_MESSAGE_END", json!({ "messageId": id }));
        }
    }

    fn drop_text(&mut self, id: &str) {
        self.end_text(id);
        self.begun.remove(id);
        if let Some(place) = self.place_of(id) {
            self.messages.remove(place);
            self.emit("MESSAGES_SNAPSHOT", json!({ "messages": self.messages }));
        }
    }

    /// The client gives a call that has no parent a message with the call's own id.
    fn call(&mut self, id: &str, name: &str, arguments: &Value) {
        if self.place_of(id).is_some() {
            return;
        }
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let calls = [json!({ "id": id, "type": "function", "function": function })];
        self.messages.push(json!({ "id": id, "role": "assistant", "toolCalls": calls }));
        self.emit("TOOL_CALL_START", json!({ "toolCallId": id, "toolCallName": name }));
        self.emit("TOOL_CALL_ARGS", json!({ "toolCallId": id, "delta": function["arguments"] }));
        self.emit("TOOL_CALL_END", json!({ "toolCallId": id }));
    }
}
