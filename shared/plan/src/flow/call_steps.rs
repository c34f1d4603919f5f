//! The nodes of the steps `a2a`, `ask`, `http`, `lambda` and `wait`, each of which is one plain task.

use serde_json::{Value, json};

use super::nodes::{Reach, as_literal};
use super::steps::Builder;
use super::written::{A2aStep, HttpStep, LambdaStep, Number, Text, WaitStep};
use crate::problem::join;
use crate::{CallKind, Kind, Node, StepType, WaitFor};

impl Builder<'_> {
    pub fn a2a(&self, id: &str, step: &A2aStep, place: &str) -> Node {
        if step.text.is_none() && step.data.is_none() && step.files.is_none() {
            self.refuse(place, "has nothing to send: give `text`, `data` or `files`");
        }
        self.check_url(&step.url.0, &["http://", "https://", "/"], place);
        let is_shared =
            |Text(key): &Text| ["item", "index", "steps."].iter().all(|it| !key.contains(it));
        if step.idempotency_key.as_ref().is_some_and(is_shared)
            && self.out_of_sight(&["item"], place).is_none()
        {
            let why = "is the same for every item, so all would get the first one's answer: add {{item}} or {{index}}";
            self.refuse(&join(place, "idempotency_key"), why);
        }
        let schema = self.schema(&step.output_schema, &join(place, "output_schema"));
        let number = |written: Option<Number<u32>>| written.map(|it| it.0);
        let input = json!({
            "agentUrl": step.url,
            "text": step.text,
            "data": step.data,
            "files": step.files,
            "headers": Some(&step.headers).filter(|headers| !headers.is_empty()),
            "outputSchema": schema.map(|schema| as_literal(schema.source())),
            "idempotencyKey": step.idempotency_key,
            "taskId": step.task_id,
            "contextId": step.context_id,
            "streaming": step.streaming,
            "pushNotification": step.push_notification,
            "pollIntervalSeconds": number(step.poll_interval_seconds),
            "pushBackstopPollSeconds": number(step.push_backstop_poll_seconds),
            "maxPollFailures": number(step.max_poll_failures),
            "maxDurationSeconds": number(step.max_duration_seconds),
        });
        let mut node =
            self.new_node(id, Kind::Call(CallKind::Agent), &input, place, Reach::Secrets);
        node.step.written_as = Some(StepType::A2a);
        node.step.on_question = Some(step.on_question);
        node
    }

    /// With no `prompt`, it is the tool `ask_user`.
    pub fn ask(&self, id: &str, prompt: Option<&Text>, place: &str) -> Node {
        let input = json!({ "_a2a_message": prompt });
        let mut node = self.new_node(id, Kind::Human, &input, place, Reach::Run);
        node.step.written_as = Some(StepType::Ask);
        node
    }

    pub fn http(&self, id: &str, step: &HttpStep, place: &str) -> Node {
        self.check_url(&step.url.0, &["http://", "https://"], place);
        step.query.iter().for_each(|query| self.check_keys(query, &join(place, "query")));
        let usual = if step.body.is_some() { "POST" } else { "GET" };
        let input = json!({
            "uri": step.url,
            "method": step.method.as_ref().map_or(usual, |method| &method.0),
            "query": step.query,
            "headers": Some(&step.headers).filter(|headers| !headers.is_empty()),
            "body": step.body,
            // The step's own `timeout` bounds the call.
            "readTimeOut": 0,
        });
        let mut node = self.new_node(id, Kind::Call(CallKind::Http), &input, place, Reach::Secrets);
        node.step.written_as = Some(StepType::Http);
        node
    }

    pub fn lambda(&self, id: &str, step: &LambdaStep, place: &str) -> Node {
        self.check_function(&step.function.0, &join(place, "function"));
        let payload = step.payload.clone().unwrap_or_else(|| json!({}));
        let input = json!({ "function": step.function, "payload": payload });
        self.new_node(id, Kind::Call(CallKind::Invoke), &input, place, Reach::Secrets)
    }

    pub fn wait(&self, id: &str, step: &WaitStep, place: &str) -> Node {
        let input = json!({ "duration": step.span, "until": step.until });
        match (&step.span, &step.until) {
            (Some(time), None) | (None, Some(time)) if time.0.contains("{{") => {}
            (Some(_), None) | (None, Some(_)) => {
                let key = if step.span.is_some() { "for" } else { "until" };
                if let Err(why) = WaitFor::read_step(&input["duration"], &input["until"]) {
                    self.refuse(&join(place, key), why);
                }
            }
            _ => self.refuse(place, "needs exactly one of `for` and `until`"),
        }
        let mut node = self.new_node(id, Kind::Wait, &input, place, Reach::Run);
        node.step.written_as = Some(StepType::Wait);
        node
    }

    pub fn check_function(&self, name: &str, place: &str) {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.:$".contains(it);
        if name.is_empty() || !(name.contains("{{") || name.chars().all(is_allowed)) {
            self.refuse(place, "must be a Lambda function's name or ARN, such as shop-order:live");
        }
    }

    fn check_url(&self, url: &str, starts: &[&str], place: &str) {
        let url = url.trim_start().to_lowercase();
        if !starts.iter().chain(&["{{"]).any(|start| url.starts_with(start)) {
            self.refuse(&join(place, "url"), "must be a full http:// or https:// URL");
        }
    }

    pub fn check_keys(&self, written: &Value, place: &str) {
        if !written.is_object() && !written.as_str().is_some_and(|text| text.starts_with("{{")) {
            self.refuse(place, "must be keys with values, or one reference to them");
        }
    }
}

/// The key of a step that a task's input is written under.
pub(super) fn written_key(input: &str) -> &str {
    match input {
        "uri" | "agentUrl" => "url",
        "idempotencyKey" => "idempotency_key",
        "taskId" => "task_id",
        "contextId" => "context_id",
        "duration" => "for",
        "_a2a_message" => "prompt",
        other => other,
    }
}
