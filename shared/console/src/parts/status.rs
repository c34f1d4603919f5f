//! A status as a colour, a sign and a word, so that a reader need not rely on any one of them.

use std::collections::BTreeMap;

use convoke_runtime::{Cause, Hold, RunStatus, Task, TaskStatus};
use maud::{Markup, Render, html};
use serde_json::Value;

use super::words::spoken;

/// In order of how much they matter to someone who looks at many at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Bad,
    Asking,
    Busy,
    Waiting,
    Warning,
    Stopped,
    Good,
    Reused,
}

/// Each tone's class, and its sign's path.
const TONES: [(&str, &str); 8] = [
    ("bad", "M4 4l8 8M12 4l-8 8"),
    ("asking", "M5.3 5.6a2.7 2.7 0 1 1 4 2.4c-.9.5-1.3 1-1.3 1.9M8 13v.1"),
    ("busy", "M5.5 3.5v9l7-4.5z"),
    ("waiting", "M5.5 4v8M10.5 4v8"),
    ("warning", "M8 3v6.5M8 13v.1"),
    ("stopped", "M4 8h8"),
    ("good", "M3 8.5l3.5 3.5L13 4.5"),
    ("reused", "M3 8a5 5 0 1 0 1.6-3.7M4 2v3h3"),
];
const PASSED_OVER: &str = "failed, passed over";
const ASKING: &str = "needs a person";

impl Tone {
    pub fn class(self) -> &'static str {
        TONES[self as usize].0
    }

    pub fn symbol(self) -> String {
        format!("#sign-{}", self.class())
    }

    pub fn sign(self) -> Markup {
        html! { svg.sign.(self.class()) aria-hidden="true" { use href=(self.symbol()) {} } }
    }
}

pub(crate) fn symbols() -> Markup {
    html! {
        svg.symbols aria-hidden="true" {
            @for (class, path) in TONES {
                symbol id={ "sign-" (class) } viewBox="0 0 16 16" { path d=(path) {} }
            }
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Status {
    pub tone: Tone,
    pub word: String,
}

impl Status {
    pub fn of_run(status: RunStatus, outcome: Option<Cause>) -> Self {
        let (tone, word) = match status {
            RunStatus::Running => (Tone::Busy, "running"),
            RunStatus::Paused => (Tone::Waiting, "paused"),
            RunStatus::Completed => (Tone::Good, "completed"),
            RunStatus::Failed => (Tone::Bad, "failed"),
            RunStatus::TimedOut => (Tone::Bad, "timed out"),
            RunStatus::Terminated => (Tone::Stopped, "cancelled"),
        };
        Self { tone, word: spoken(outcome.map_or(word, Cause::as_str)) }
    }

    pub fn of_task(task: &Task) -> Self {
        let (tone, word) = match (task.status, task.hold) {
            _ if task.is_reused() && task.status.is_successful() => (Tone::Reused, "reused"),
            (TaskStatus::Completed, _) => (Tone::Good, "completed"),
            (TaskStatus::CompletedWithErrors, _) => (Tone::Warning, PASSED_OVER),
            (TaskStatus::Skipped, _) => (Tone::Stopped, "skipped"),
            (TaskStatus::Canceled, _) => (Tone::Stopped, task.outcome().map_or("", Cause::as_str)),
            (
                TaskStatus::Failed | TaskStatus::TimedOut | TaskStatus::FailedWithTerminalError,
                _,
            ) => (Tone::Bad, task.outcome().map_or("failed", Cause::as_str)),
            (_, Hold::Approval(_) | Hold::Person) => (Tone::Asking, ASKING),
            (TaskStatus::Scheduled, _) => (Tone::Waiting, "scheduled"),
            (_, Hold::Alarm(_)) => (Tone::Waiting, "waiting"),
            (TaskStatus::InProgress, _) => (Tone::Busy, "running"),
        };
        Self { tone, word: spoken(word) }
    }

    /// `None` for a verdict, which has no status.
    pub fn of_artifact(artifact: &Value) -> Option<Self> {
        let outcome = artifact["outcome"].as_str();
        let (tone, word) = match artifact["status"].as_str()? {
            "COMPLETED" if !artifact["error"].is_null() => (Tone::Bad, "failed"),
            "COMPLETED" if artifact["reused"] == true => (Tone::Reused, "reused"),
            "COMPLETED" => (Tone::Good, "completed"),
            "COMPLETED_WITH_ERRORS" => (Tone::Warning, PASSED_OVER),
            "RUNNING" | "IN_PROGRESS" => (Tone::Busy, "running"),
            "CANCELED" | "TERMINATED" => (Tone::Stopped, outcome.unwrap_or("cancelled")),
            waiting @ ("SCHEDULED" | "PAUSED") => (Tone::Waiting, waiting),
            "SKIPPED" => (Tone::Stopped, "skipped"),
            _ => (Tone::Bad, outcome.unwrap_or("failed")),
        };
        Some(Self { tone, word: spoken(word) })
    }

    /// How many tasks have each, with the one that matters most first.
    pub fn tally<'a>(tasks: impl Iterator<Item = &'a Task>) -> BTreeMap<Self, usize> {
        let mut counts = BTreeMap::new();
        tasks.for_each(|task| *counts.entry(Self::of_task(task)).or_default() += 1);
        counts
    }

    /// Shows a busy status as "needs a person" if `is_asking`, which says more than "running".
    pub fn unless_asking(self, is_asking: bool) -> Self {
        match is_asking && self.tone == Tone::Busy {
            true => Self { tone: Tone::Asking, word: ASKING.to_owned() },
            false => self,
        }
    }
}

impl Render for Status {
    fn render(&self) -> Markup {
        html! { span.status.(self.tone.class()) { (self.tone.sign()) (self.word) } }
    }
}
