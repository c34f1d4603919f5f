//! What a run asks of its caller: by a task of its own, or for a run under it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use convoke_calls::{CallNo, Millis, TaskId, TaskNo, agent};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::state::{Hold, Json, Run, Task, is_default};

/// The input of an asking task that holds what the caller is asked.
pub const QUESTION: &str = "_a2a_message";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuestionId {
    /// The task that takes the answer.
    pub asker: TaskId,
    /// How many questions that task's remote agent asked before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
}

impl fmt::Display for QuestionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.round {
            0 => write!(f, "{}", self.asker),
            round => write!(f, "{}~{round}", self.asker),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: QuestionId,
    /// Text, or `{parts}`. It is null for a task of Conductor's JSON that has none written.
    pub message: Json,
}

/// What a task's child has last said that it asks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Risen {
    /// The child's number of calls, which orders what it says.
    pub version: CallNo,
    pub question: Option<Question>,
    /// The child may still name this one, while the answer is on its way.
    pub answered: Option<QuestionId>,
}

/// The tasks with an open question. They keep the order in which they asked, so that a new question
/// never takes the answer to the one that the caller was shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Questions {
    order: BTreeMap<u64, (TaskNo, Millis)>,
    places: HashMap<TaskNo, u64>,
    last_closed: Millis,
    pub risen: HashMap<TaskNo, Risen>,
}

impl Task {
    /// Whether it waits for a person's answer, and is no approval.
    pub fn awaits_answer(&self) -> bool {
        self.is_open()
            && (self.hold == Hold::Person
                || self.delegation.as_ref().is_some_and(|it| it.is_asking))
    }

    /// What it asks, as `Question::message`.
    pub fn question(&self) -> Value {
        match self.delegation {
            Some(_) => agent::question(&self.output).into(),
            None => self.spec.input[QUESTION].clone(),
        }
    }
}

impl Run {
    /// The question that the caller's next message answers, with the run's own task for it.
    pub fn question(&self) -> Option<(TaskNo, Question)> {
        let &(task, _) = self.questions.order.values().next()?;
        Some((task, self.question_of(task)))
    }

    pub fn is_asking(&self) -> bool {
        !self.questions.order.is_empty()
    }

    /// The question that goes up to the parent. One with no message is the child's own affair.
    pub fn rising_question(&self) -> Option<Question> {
        self.start.parent?;
        let mut all = self.questions.order.values().map(|&(task, _)| self.question_of(task));
        all.find(|question| !question.message.is_null())
    }

    pub fn asked_at(&self) -> Option<Millis> {
        self.questions.order.values().next().map(|&(_, since)| since)
    }

    /// When a question was last answered or withdrawn, or 0.
    pub fn answered_at(&self) -> Millis {
        self.questions.last_closed
    }

    pub(crate) fn question_id(&self, task: TaskNo) -> QuestionId {
        let round = self.tasks[task].delegation.as_ref().map_or(0, |it| it.round);
        QuestionId { asker: self.task_id(task), round }
    }

    fn question_of(&self, task: TaskNo) -> Question {
        let own =
            || Question { id: self.question_id(task), message: self.tasks[task].question().into() };
        self.risen_question(task).cloned().unwrap_or_else(own)
    }

    fn risen_question(&self, task: TaskNo) -> Option<&Question> {
        let risen = self.questions.risen.get(&task)?;
        risen.question.as_ref().filter(|question| Some(question.id) != risen.answered)
    }

    pub(super) fn reindex_question(&mut self, number: TaskNo) {
        let task = &self.tasks[number];
        let is_for_staff = || self.is_flow() && task.question().is_null();
        let is_asking = !task.dropped
            && (task.awaits_answer() && !is_for_staff()
                || task.is_open() && self.risen_question(number).is_some());
        let Questions { order, places, last_closed, .. } = &mut self.questions;
        match (is_asking, places.get(&number).copied()) {
            (true, None) => {
                let place = order.keys().next_back().map_or(0, |last| last + 1);
                order.insert(place, (number, self.updated));
                places.insert(number, place);
            }
            (false, Some(place)) => {
                order.remove(&place);
                places.remove(&number);
                *last_closed = self.updated;
            }
            (true, Some(_)) | (false, None) => {}
        }
    }
}
