//! Sends a task's message, and does without what the agent turns out not to offer.

use convoke_a2a::{Call, Code, Message, PushConfig, Reply, State};
use convoke_calls::Failure;

use super::refusal::Refusal;
use super::remote::{Received, Remote};

/// The ways in which the official servers refuse a message to a task that has ended.
const HAS_ENDED: [Code; 3] =
    [Code::UNSUPPORTED_OPERATION, Code::INVALID_PARAMS, Code::INVALID_REQUEST];

pub(super) struct Sending {
    pub message: Message,
    pub history_length: Option<usize>,
    pub push: Option<PushConfig>,
    pub is_streamed: bool,
}

impl Sending {
    /// Afterwards the fields say what was in fact sent. Only a refused message is sent again.
    pub async fn send(&mut self, remote: &mut Remote<'_>) -> Result<Received, Failure> {
        loop {
            let refusal = match remote.ask(&self.call()).await {
                Ok(received) => return Ok(received),
                Err(refusal) => refusal,
            };
            if self.do_without(&refusal) {
                continue;
            }
            let Some(continued) = self.message.task_id.clone().filter(|_| refusal.is(&HAS_ENDED))
            else {
                return Err(refusal.into());
            };
            let task = match remote.get(&continued, None).await {
                Ok(task) => task,
                Err(failure) if failure.is_transient() => return Err(failure),
                Err(_) => return Err(refusal.into()),
            };
            // An earlier try, whose reply was lost, may be what ended the task.
            if task.history.iter().any(|received| received.id == self.message.id) {
                return Ok(Received::Whole(Reply::Task(
                    task.with_history_length(self.history_length),
                )));
            }
            let state = task.status.state;
            if !state.is_terminal() {
                return Err(refusal.into());
            }
            // If the task failed meanwhile, or is a run of this deployment, the answer must not
            // start a new task.
            if state != State::Completed || remote.is_own() {
                return Err(Failure::terminal(format!(
                    "the agent's task {continued} is {} and takes no more messages; \
                     leave out `taskId` to start another",
                    state.name()
                )));
            }
            // A completed task takes no more turns, so this one opens a task in its context.
            self.message.context_id = self.message.context_id.take().or(task.context_id);
            self.message.reference_task_ids.extend(self.message.task_id.take());
        }
    }

    fn do_without(&mut self, refusal: &Refusal) -> bool {
        let is_unsupported = refusal.is(&[Code::UNSUPPORTED_OPERATION]);
        if self.is_streamed && (is_unsupported || refusal.is_wrong_route()) {
            self.is_streamed = false;
            return true;
        }
        refusal.is(&[Code::PUSH_NOT_SUPPORTED]) && self.push.take().is_some()
    }

    fn call(&self) -> Call {
        let Self { history_length, is_streamed, .. } = *self;
        Call::Send {
            message: self.message.clone(),
            history_length,
            push: self.push.clone(),
            is_streamed,
        }
    }
}
