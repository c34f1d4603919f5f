//! A run as one turn of a thread.

use std::sync::Arc;

use convoke_calls::{Millis, Namespace, RunId};
use serde::{Deserialize, Serialize};

use crate::state::{Memory, Run, Start, is_default};

/// Names a thread, among those of one flow in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadName {
    /// The caller, as `Start::client` has it.
    pub owner: String,
    pub name: String,
}

impl ThreadName {
    /// The id of its log. It is never stored, so no imported run can name another namespace's.
    pub fn id(&self, namespace: &Namespace, flow: &str) -> RunId {
        RunId::derive(&["thread", namespace.as_str(), flow, &self.owner, &self.name])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadLink {
    #[serde(flatten)]
    pub thread: ThreadName,
    /// Set for a fork or a rehearsal. It takes no turn, and remembers this many of the thread's commits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recalls: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnState {
    /// It has never asked for a turn.
    #[default]
    None,
    /// None of its tasks begins.
    Waiting,
    Taking,
    Ended,
    /// It ended while it waited.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub state: TurnState,
    /// How often it has asked for a turn. A retry asks again.
    pub attempt: u32,
    /// When its first turn began, and how many commits the thread had then.
    pub(crate) began: Option<(Millis, u64)>,
}

/// It is in the thread's log and not in the run's, so it is ignored when runs are compared.
#[derive(Clone, Debug, Default)]
pub struct Recalled(pub Option<Arc<Memory>>);

impl PartialEq for Recalled {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Start {
    pub fn thread_id(&self) -> Option<RunId> {
        Some(self.thread.as_ref()?.thread.id(&self.inheritance.context.namespace, &self.name))
    }
}

impl Run {
    pub fn thread_id(&self) -> Option<RunId> {
        self.start.thread_id()
    }

    /// How many of its thread's commits `memory` is made from. A retry keeps that, so it asks the same.
    pub fn recalls(&self) -> Option<u64> {
        self.start.thread.as_ref()?.recalls.or(self.turn.began.map(|(_, commits)| commits))
    }

    /// For a run that remembers what this one does, and adds nothing to the thread.
    pub fn link_for_copy(&self) -> Option<ThreadLink> {
        let recalls = Some(self.recalls().unwrap_or(0));
        Some(ThreadLink { recalls, ..self.start.thread.clone()? })
    }

    pub fn awaits_turn(&self) -> bool {
        self.turn.state == TurnState::Waiting
    }
}
