//! What a run tells a caller who may not read it.

use std::borrow::Cow;

use convoke_engine::{Run, RunStatus, Task, TaskStatus};
use convoke_plan::{CallKind, TaskKind};
use serde_json::{Value, json};

/// How much of a run a caller sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    /// The answer or the outcome, and the questions that were written for it.
    Answer,
    Whole,
}

impl Sight {
    /// What a `return` gives is the author's choice. Any other output is a step's, with its workings.
    pub fn output(self, run: &Run) -> Cow<'_, Value> {
        match self {
            Self::Answer if !has_returned(run) => Cow::Owned(last_answer(run)),
            Self::Answer if is_sdk_agents(&run.output) => {
                Cow::Owned(without_workings(&run.output, &[]))
            }
            Self::Answer | Self::Whole => Cow::Borrowed(&run.output),
        }
    }

    /// Why the run did not complete.
    pub fn reason(self, run: &Run) -> Option<String> {
        let culprit = run.culprit.map(|task| &run.tasks[task]);
        let is_written =
            culprit.is_some_and(|it| it.kind() == TaskKind::Terminate && it.status.is_successful());
        let may_name_undos = run.failed_undos().next().is_some();
        match run.outcome() {
            Some(outcome) if self == Self::Answer && (!is_written || may_name_undos) => {
                Some(format!("{}: run {} did not complete", outcome.as_str(), run.id))
            }
            _ => run.reason.clone().filter(|_| run.status != RunStatus::Completed),
        }
    }
}

/// A completed run's answer in words: its `content`, or else all of it as JSON.
pub fn answer_text(run: &Run) -> String {
    let output = Sight::Answer.output(run);
    let chosen = output["_a2a_message"].as_str().or(output["content"].as_str());
    match (chosen, output.as_object()) {
        (Some(""), Some(keys)) if keys.len() > 1 => output.to_string(),
        (Some(text), _) => text.to_owned(),
        (None, Some(keys)) if keys.is_empty() => String::new(),
        (None, Some(keys)) if keys.len() == 1 && keys.contains_key("content") => {
            output["content"].to_string()
        }
        (None, _) => output.to_string(),
    }
}

/// Its `context` is what its functions share.
fn is_sdk_agents(output: &Value) -> bool {
    ["result", "content", "finishReason", "context"].iter().all(|key| output.get(key).is_some())
}

fn has_returned(run: &Run) -> bool {
    done(run).any(|task| task.kind() == TaskKind::Return && task.output == run.output)
}

/// The last first.
fn done(run: &Run) -> impl Iterator<Item = &Task> {
    run.tasks.iter().rev().filter(|it| it.status == TaskStatus::Completed && !it.dropped)
}

fn staffs_outputs(run: &Run) -> Vec<&Value> {
    done(run).filter(|it| is_staffs(run, it)).map(|it| &*it.output).collect()
}

/// Whether its output holds what staff wrote, with no `return` to have chosen that.
pub(super) fn gives_staffs_output(run: &Run) -> bool {
    let staffs = staffs_outputs(run);
    run.status == RunStatus::Completed
        && !staffs.is_empty()
        && !has_returned(run)
        && without_workings(&run.output, &staffs) != without_workings(&run.output, &[])
}

/// The output of a run with no `return`. If its last step only acts, what was said to the caller stands.
fn last_answer(run: &Run) -> Value {
    let staffs = staffs_outputs(run);
    let only_acts = |task: &Task| {
        use CallKind::{CallMcpTool, Http};
        matches!(
            task.kind(),
            TaskKind::Call(Http | CallMcpTool)
                | TaskKind::Simple
                | TaskKind::Event
                | TaskKind::Wait
        )
    };
    let is_no_answer = staffs.contains(&&*run.output)
        || done(run).any(|it| only_acts(it) && it.output == run.output);
    let talks = |it: &&Task| it.has_memory() || it.is_streamed();
    match done(run).find(talks).filter(|_| is_no_answer) {
        Some(task) => json!({ "content": task.output["content"] }),
        None => without_workings(&run.output, &staffs),
    }
}

fn is_staffs(run: &Run, task: &Task) -> bool {
    let is_for_a_person =
        matches!(task.kind(), TaskKind::Approval | TaskKind::Human | TaskKind::Wait);
    run.is_flow() && is_for_a_person && task.question().is_null()
        || task.delegation.as_ref().is_some_and(|it| it.is_staffs)
}

/// Steps' outputs nest, so each is known by its keys, or is one of those that staff gave.
fn without_workings(output: &Value, staffs: &[&Value]) -> Value {
    let has = |keys: &[&str]| keys.iter().all(|key| output.get(key).is_some());
    let without = |hidden: &[&str]| {
        let keys = output.as_object().into_iter().flatten();
        let kept = keys.filter(|(key, _)| !hidden.contains(&key.as_str()));
        kept.map(|(key, value)| (key, without_workings(value, staffs))).collect()
    };
    match output {
        _ if staffs.contains(&output) || has(&["by", "comment", "args"]) => json!({}),
        _ if has(&["content"]) && output["usage"].get("input_tokens").is_some() => {
            json!({ "content": output["content"] })
        }
        _ if has(&["status", "headers", "body"]) || has(&["statusCode", "headers", "body"]) => {
            without(&["headers"])
        }
        _ if is_sdk_agents(output) => without(&["context"]),
        _ if has(&["results", "succeeded", "failed"]) => without(&["failed"]),
        Value::Object(_) => without(&[]),
        Value::Array(items) => items.iter().map(|it| without_workings(it, staffs)).collect(),
        other => other.clone(),
    }
}
