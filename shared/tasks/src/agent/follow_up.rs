//! Distinguishes a new question from the one that a follow-up has just answered.
//!
//! The official servers add a follow-up to the task's history, but leave its state at
//! `input-required` until the agent reports another.

use convoke_a2a::{Role, Task};
use convoke_calls::Millis;
use convoke_calls::agent::{Action, AgentCall};
use jiff::Timestamp;

/// `started` is when the attempt that sent the follow-up began.
pub(super) fn shows_old_question(task: &Task, call: &AgentCall, started: Millis) -> bool {
    let is_follow_up = call.continues.as_ref() == Some(&task.id);
    if !is_follow_up || !task.status.state.is_interrupted() || is_newer(task, started) {
        return false;
    }
    // Wrongly taking a send's reply for the old question costs only one poll. A poll's reply needs
    // evidence, or the task would wait for ever.
    matches!(call.action, Action::Send { .. }) || ends_on_the_answer(task)
}

fn is_newer(task: &Task, started: Millis) -> bool {
    let changed = task.status.timestamp.as_ref().and_then(|at| at.parse::<Timestamp>().ok());
    changed.is_some_and(|at| i128::from(at.as_millisecond()) > i128::from(started))
}

/// The history ends on the caller's message, and the status says nothing that came after it.
fn ends_on_the_answer(task: &Task) -> bool {
    task.history.split_last().is_some_and(|(last, earlier)| {
        let question = task.status.message.as_ref();
        last.role == Role::User && question.is_none_or(|question| earlier.contains(question))
    })
}
