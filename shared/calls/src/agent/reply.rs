//! An agent's answer, and how it becomes the task's outcome.

use convoke_a2a::{Artifact, Dialect, ForeignCard, Message, Part, Role, State, Task};
use convoke_plan::Schema;
use serde_json::{Value, json};

use super::request::AgentCall;
use crate::json::{conforming, object, unfence};
use crate::{Cause, Failure, Follow, Millis, Outcome, TaskStatus};

pub enum AgentReply {
    Message(Message),
    Task(Task, Follow),
    /// A run of this deployment, which sends hints and names the cause of its failure.
    OwnTask(Task),
}

impl AgentReply {
    /// `session` is the value of the connection's session header, which a follow-up must repeat.
    pub fn outcome(&self, call: &AgentCall, started: Millis, session: Option<&str>) -> Outcome {
        let shape = Shape { schema: call.schema.as_ref(), started, session };
        let outcome = match self {
            Self::Message(message) => shape.message(message),
            Self::Task(task, follow) => shape.task(task, *follow),
            Self::OwnTask(task) => {
                shape.task(task, Follow::Hint).map_err(|it| with_cause(it, task))
            }
        };
        outcome.unwrap_or_else(Outcome::from)
    }
}

pub fn card_output(card: ForeignCard) -> Value {
    json!({ "agentCard": card.into_v03() })
}

pub fn cancel_output(task: &Task) -> Value {
    json!({ "task": task.to_json(Dialect::V03) })
}

/// Gives a failure of this deployment's own run the cause that it had there.
fn with_cause(failure: Failure, task: &Task) -> Failure {
    let told = |key: &str| task.metadata.as_ref().map(|it| it[key].clone()).unwrap_or_default();
    let spent_budget = serde_json::from_value(told("spentBudget")).ok();
    match serde_json::from_value(told("outcome")).ok() {
        None | Some(Cause::Failed | Cause::TimedOut | Cause::Cancelled) => failure,
        Some(control) => {
            Failure { output: failure.output, spent_budget, ..control.failure(&failure.reason) }
                .confirmed()
        }
    }
}

/// What goes into every output, besides the reply.
struct Shape<'a> {
    schema: Option<&'a Schema>,
    started: Millis,
    session: Option<&'a str>,
}

impl Shape<'_> {
    fn task(&self, task: &Task, follow: Follow) -> Result<Outcome, Failure> {
        let ended = |status, how: &str| {
            let why = task.status.message.as_ref().and_then(Message::text);
            let why = why.map_or(", and gave no reason".to_owned(), |why| format!(": {why}"));
            let failure =
                Failure::new(status, format!("the agent {how} its task {}{why}", task.id));
            Err(failure.with_output(self.output(task)).confirmed())
        };
        match task.status.state {
            State::Submitted | State::Working | State::Unknown => Ok(Outcome::Working {
                remote: task.id.clone(),
                output: self.progress(task),
                follow,
            }),
            State::Completed => {
                let produced = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
                let closing = final_message(task).into_iter().flat_map(|message| &message.parts);
                self.checked(self.output(task), produced.chain(closing))
            }
            State::InputRequired | State::AuthRequired => Ok(Outcome::Completed(self.output(task))),
            State::Failed => ended(TaskStatus::Failed, "failed"),
            State::Rejected => ended(TaskStatus::Failed, "rejected"),
            State::Canceled => ended(TaskStatus::Canceled, "canceled"),
        }
    }

    fn message(&self, message: &Message) -> Result<Outcome, Failure> {
        let output = object([
            ("state", json!("message")),
            ("taskId", json!(message.task_id)),
            ("contextId", json!(message.context_id)),
            ("text", json!(message.text())),
            ("agentMessage", message.to_json(Dialect::V03)),
            ("sessionId", json!(self.session)),
            ("a2aStartedAt", json!(self.started)),
        ]);
        self.checked(output, message.parts.iter())
    }

    fn output(&self, task: &Task) -> Value {
        let whole = task.to_json(Dialect::V03);
        let texts: Vec<String> = task.artifacts.iter().filter_map(Artifact::text).collect();
        let produced = (!texts.is_empty()).then(|| texts.join("\n"));
        object([
            ("state", json!(task.status.state.name())),
            ("taskId", json!(task.id)),
            ("contextId", json!(task.context_id)),
            ("artifacts", whole["artifacts"].clone()),
            ("text", json!(produced.or_else(|| final_message(task)?.text()))),
            ("agentMessage", whole["status"]["message"].clone()),
            ("task", whole),
            ("sessionId", json!(self.session)),
            ("a2aStartedAt", json!(self.started)),
        ])
    }

    /// Checks the first data part, or else the output's text, against `outputSchema`, and adds it
    /// as `data`.
    fn checked<'a>(
        &self,
        mut output: Value,
        mut parts: impl Iterator<Item = &'a Part>,
    ) -> Result<Outcome, Failure> {
        let Some(schema) = self.schema else { return Ok(Outcome::Completed(output)) };
        let verdict = match (parts.find_map(Part::as_data), output["text"].as_str()) {
            (Some(data), _) => schema.check(data).map(|()| data.clone()),
            (None, Some(text)) => conforming(unfence(text), schema),
            (None, None) => schema.check(&Value::Null).map(|()| Value::Null),
        };
        match verdict {
            Ok(data) => {
                output["data"] = data;
                Ok(Outcome::Completed(output))
            }
            Err(faults) => {
                let reason = format!("the agent's reply does not match `outputSchema`: {faults}");
                Err(Failure::retryable(reason).with_output(output).confirmed())
            }
        }
    }

    /// Leaves out timestamps and remarks, so that only a change of state is worth a commit.
    fn progress(&self, task: &Task) -> Value {
        object([
            ("state", json!(task.status.state.name())),
            ("taskId", json!(task.id)),
            ("contextId", json!(task.context_id)),
            ("sessionId", json!(self.session)),
        ])
    }
}

/// Where agents that make no artifact put their answer: the status, or the end of the history.
fn final_message(task: &Task) -> Option<&Message> {
    let closing = task.history.last().filter(|message| message.role == Role::Agent);
    task.status.message.as_ref().or(closing.filter(|_| task.artifacts.is_empty()))
}
