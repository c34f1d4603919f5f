//! A model's reply, from any provider.

use std::collections::HashSet;

use serde_json::Value;

use super::message::ToolCall;
use crate::{Failure, TaskId, Tokens};

pub(super) const EMPTY: &str = "the model's reply was empty";

#[derive(Default)]
pub struct Completion {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub ending: Ending,
    pub id: Option<String>,
    pub reasoning: Option<String>,
    /// `None` if the provider did not say.
    pub usage: Option<Tokens>,
    /// As `Part::Native`, or null.
    pub native: Value,
}

impl Completion {
    /// Gives each call an id of its own. Some providers give none, and some give one twice.
    pub(super) fn name_calls(&mut self, task: TaskId) {
        let mut seen = HashSet::new();
        for (index, call) in self.calls.iter_mut().enumerate() {
            if call.id.is_empty() || !seen.insert(call.id.clone()) {
                call.id = format!("call_{}_{index}", task.task);
            }
        }
    }

    /// Not every model takes stop words, so the reply is ended here where it would have been.
    pub(super) fn stop_at(&mut self, words: &[String]) {
        let found =
            words.iter().filter(|word| !word.is_empty()).filter_map(|it| self.text.find(it));
        if let Some(end) = found.min() {
            self.text.truncate(end);
            self.calls.clear();
            if matches!(self.ending, Ending::CutOff) {
                self.ending = Ending::Done;
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }
}

#[derive(Default)]
pub enum Ending {
    #[default]
    Done,
    CutOff,
    /// The context filled up before the reply had ended.
    ContextFull,
    /// The model paused its turn, and continues when its reply is sent back to it.
    Paused,
    Refused(String),
    /// The provider's word for an ending that leaves the reply unfinished.
    Other(String),
}

impl Ending {
    pub(super) fn word(&self) -> &str {
        match self {
            Self::Done => "stop",
            Self::CutOff | Self::ContextFull => "max_tokens",
            Self::Paused => "pause_turn",
            Self::Refused(_) => "content_filter",
            Self::Other(word) => word,
        }
    }

    /// For an ending that leaves the reply of no use.
    pub(super) fn failure(&self) -> Failure {
        match self {
            Self::Refused(why) => Failure::terminal(format!("the model refused to answer: {why}")),
            other => Failure::retryable(format!(
                "the model did not finish its reply; it stopped with {:?}",
                other.word()
            )),
        }
    }
}
