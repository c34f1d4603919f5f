//! Nothing acts, and no caller is answered, before the commit is durable.

use convoke_engine::Hold;
use convoke_runtime::ports::Summary;
use convoke_runtime::{CallNo, Message, RunId, RunStatus, Signal, TaskId};

use super::{Audit, require};
use crate::tests::jobs::Control;

const COMMITS: &str = "nothing acts before its commit";

impl Audit {
    fn statuses(&self, id: RunId) -> &[RunStatus] {
        self.replicas.get(&id).map_or(&[], |replica| &replica.statuses)
    }

    pub fn call_is_sent(&mut self, run: RunId, call: CallNo) {
        let is_logged = self.replicas.get(&run).is_some_and(|it| it.last_call >= Some(call));
        require!(self, COMMITS, is_logged, "call {call} of run {run} is not in the log");
    }

    pub fn sent(&mut self, message: &Message) {
        match message {
            Message::Dispatch(dispatch) => self.call_is_sent(dispatch.run, dispatch.call),
            Message::Signal { signal: Signal::ChildEnded { child, .. }, .. } => {
                let has_ended = self.statuses(*child).iter().any(|status| status.is_final());
                require!(self, COMMITS, has_ended, "run {child} is said to have ended");
            }
            Message::Signal { .. } => {}
        }
    }

    pub fn summarized(&mut self, summary: &Summary) {
        let Summary { run, seq, status, .. } = summary;
        let logged = self.statuses(*run).get(*seq as usize - 1).copied();
        require!(self, COMMITS, logged == Some(*status), "run {run} is listed as {status:?}");
    }

    pub fn handed_out(&mut self, id: TaskId, polls: u32) {
        let is_logged = self.task(id).is_some_and(|task| task.poll_count >= polls);
        require!(self, COMMITS, is_logged, "a worker has task {id}, and the log does not say so");
        let is_new = self.handouts.insert((id, polls));
        require!(self, super::calls::ONCE, is_new, "two workers were given task {id}");
    }

    pub fn start_was_taken(&mut self, id: RunId) {
        let is_logged = self.replicas.get(&id).is_some_and(|it| it.journal.run.is_started());
        require!(self, COMMITS, is_logged, "run {id} was accepted, and is not in the log");
    }

    pub fn update_was_taken(&mut self, id: TaskId, is_last: bool) {
        let is_awaited = self.task(id).is_none_or(|task| task.hold == Hold::Update);
        require!(self, COMMITS, !(is_last && is_awaited), "the result of {id} is not in the log");
    }

    pub fn last_commit(&self, id: RunId) -> usize {
        self.statuses(id).len().saturating_sub(1)
    }

    pub fn control_was_taken(&mut self, id: RunId, control: &Control, since: usize) {
        let seen = &self.statuses(id)[since..];
        let is_logged = match control {
            // A deadline may end the run in the same commit.
            Control::Pause => seen.iter().any(|&status| status != RunStatus::Running),
            Control::Terminate | Control::Cancel
                if self.replicas[&id].last_undoing >= Some(since) =>
            {
                true
            }
            Control::Terminate | Control::Cancel | Control::Kill => {
                seen.iter().any(|status| status.is_final())
            }
            Control::Remove => self.run(id).is_none(),
            _ => seen.len() > 1,
        };
        require!(self, COMMITS, is_logged, "{control:?} of run {id} is not in the log");
    }
}
