//! The task that waits for a run, in the run that started it, and what that means for the run's calls.

use convoke_calls::{CallNo, RunId, RunStatus, TaskNo};
use convoke_plan::{CallKind, TaskKind};

use crate::state::{Intent, Run, Task};

/// A child's side of the link to the run that started it. It borrows nothing, so that the two runs
/// need not be locked together.
pub struct Tie {
    pub parent: RunId,
    child: RunId,
    /// The task that started the child, and those that have sent it a follow-up.
    tasks: Vec<TaskNo>,
}

/// How a run stands towards a child of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// The child goes on, whatever is done to this run or to those above it.
    Detached,
    Waiting,
    Paused,
    /// A cancel is on its way to the child.
    Cancelling,
    /// It waited once, and any cancel has arrived.
    Done,
}

impl Run {
    pub fn stance(&self, tie: &Tie) -> Stance {
        let Some(task) = self.waiter(tie) else { return Stance::Detached };
        let is_unwanted = !task.is_open()
            || task.delegation.as_ref().is_some_and(|it| it.is_predecessors && !it.resumes);
        // A cancel follows the reply to an abandoned send.
        let mut calls = self.calls_of_attempts(task.first_attempt);
        if is_unwanted
            && calls.any(|(_, call)| matches!(call.intent, Intent::Cancel | Intent::Collect))
        {
            return Stance::Cancelling;
        }
        match self.status {
            _ if !task.is_open() => Stance::Done,
            _ if task.is_in_undo => Stance::Detached,
            RunStatus::Running => Stance::Waiting,
            RunStatus::Paused => Stance::Paused,
            // A failed run lets its agents finish.
            RunStatus::Completed
            | RunStatus::Failed
            | RunStatus::TimedOut
            | RunStatus::Terminated => Stance::Detached,
        }
    }

    /// The task of a call that begins work which a control could not take back. A cancel does not,
    /// nor does the start of a child, whose own calls are gated.
    pub fn task_to_gate(&self, call: CallNo) -> Option<TaskNo> {
        let call = self.calls.get(&call)?;
        let task = &self.tasks[call.task?];
        let begins_work = match call.intent {
            Intent::Perform => task.kind() != TaskKind::Call(CallKind::CancelAgent),
            Intent::Send => task.delegation.as_ref().is_some_and(|it| !it.is_local),
            _ => false,
        };
        call.task.filter(|_| begins_work)
    }

    /// `None` if no run started it, or it is a successor.
    pub fn tie(&self) -> Option<Tie> {
        let origin = self.start.origin.filter(|_| !self.start.is_successor)?;
        let watchers = self.watchers.iter().filter(|watcher| watcher.run == origin.run);
        let tasks = watchers.chain([&origin]).map(|it| it.task).collect();
        Some(Tie { parent: origin.run, child: self.id, tasks })
    }

    /// The attempt that waits for the child, or did last. `None` if the child was never waited for,
    /// or another has taken its place.
    pub fn waiter(&self, tie: &Tie) -> Option<&Task> {
        let is_delegation =
            |task: &&TaskNo| self.tasks.get(**task).is_some_and(|it| it.delegation.is_some());
        let waiters = tie.tasks.iter().filter(is_delegation).map(|&task| self.newest_attempt(task));
        let waiter = &self.tasks[waiters.max()?];
        waiter.followed_run().is_none_or(|run| run == tie.child).then_some(waiter)
    }
}
