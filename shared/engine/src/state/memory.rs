//! What the turns of a thread leave for the next, and what each `memory` step is shown of that.

use std::collections::BTreeMap;

use convoke_calls::RunId;
use convoke_calls::json::overlay;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::state::{Json, is_default};

/// What one turn adds. Messages have the shape of an agent's `messages`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnRecord {
    pub message: Json,
    /// What models are given in its place.
    #[serde(skip_serializing_if = "is_default")]
    pub as_remembered: Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Exchange>,
    /// Or a note that there was none.
    pub answer: Json,
    #[serde(skip_serializing_if = "is_default")]
    pub has_failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: BTreeMap<String, StepRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub question: Json,
    pub answer: Json,
    /// The step that has it among its own tool calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
}

/// Its indexes are those of the step's transcript in that turn, which begins with its memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    /// Those that its model took with the message.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) attachments: Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<Json>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) compaction: Option<Compaction>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Compaction {
    /// A message that takes the place of those before this index.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<(usize, Json)>,
    /// The results before this index are removed.
    #[serde(skip_serializing_if = "is_default")]
    pub cleared: usize,
    /// Set once the model has refused a prompt that its usual room allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub room: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// For a step that has had no turn yet.
    shared: StepMemory,
    by_step: BTreeMap<String, StepMemory>,
    /// Of the commits that it is made from.
    pub bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StepMemory {
    /// Each with the run that added it, except for a summary.
    pub messages: Vec<(Option<RunId>, Json)>,
    pub cleared: usize,
    pub room: Option<usize>,
}

impl Memory {
    pub fn add(&mut self, run: RunId, turn: &TurnRecord) {
        for step in turn.steps.keys() {
            self.by_step.entry(step.clone()).or_insert_with(|| self.shared.clone());
        }
        self.shared.add(run, turn, None);
        self.by_step.iter_mut().for_each(|(step, memory)| memory.add(run, turn, Some(step)));
    }

    /// For a run that is retried, and so adds its turn anew.
    pub fn forget(&mut self, run: RunId) {
        for memory in self.by_step.values_mut().chain([&mut self.shared]) {
            let cleared = memory.messages.iter().take(memory.cleared);
            memory.cleared = cleared.filter(|(from, _)| *from != Some(run)).count();
            memory.messages.retain(|(from, _)| *from != Some(run));
        }
    }

    pub(crate) fn of_step(&self, step: &str) -> &StepMemory {
        self.by_step.get(step).unwrap_or(&self.shared)
    }
}

impl StepMemory {
    fn add(&mut self, run: RunId, turn: &TurnRecord, step: Option<&String>) {
        let own = step.and_then(|step| turn.steps.get(step));
        let message = turn.as_remembered.as_ref().unwrap_or(&turn.message);
        let message = match own.and_then(|it| it.attachments.as_ref()) {
            Some(files) => overlay(message, &json!({ "attachments": files })).into(),
            None => message.clone(),
        };
        let others = turn.questions.iter().filter(|it| step.is_none() || it.step.as_ref() != step);
        let rest = (own.into_iter().flat_map(|it| &it.calls))
            .chain(others.flat_map(|it| [&it.question, &it.answer]))
            .chain([&turn.answer]);
        self.messages.extend([message].into_iter().chain(rest.cloned()).map(|it| (Some(run), it)));
        if let Some(Compaction { summary, cleared, room }) =
            own.and_then(|it| it.compaction.clone())
        {
            (self.cleared, self.room) = (cleared, room);
            if let Some((until, summary)) = summary {
                self.messages.splice(..until.min(self.messages.len()), [(None, summary)]);
                self.cleared = (cleared + 1).saturating_sub(until);
            }
        }
    }
}

impl TurnRecord {
    /// For when an earlier turn is erased: a summary may tell of it, and the indexes count it.
    pub fn without_compactions(&self) -> Self {
        let mut bare = self.clone();
        bare.steps.values_mut().for_each(|step| step.compaction = None);
        bare
    }

    /// As its caller had it.
    pub fn conversation(&self) -> impl Iterator<Item = &Value> {
        let questions = self.questions.iter().flat_map(|it| [&it.question, &it.answer]);
        let answer = (!self.has_failed).then_some(&self.answer);
        [&self.message].into_iter().chain(questions).chain(answer).map(|message| &**message)
    }
}
