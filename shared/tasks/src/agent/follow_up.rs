//! Tells a new question from the one that a follow-up has just answered.
//!
//! The official servers add a follow-up to the task's history, but leave its state at
//! `input-required` until the agent reports another.

use convoke_a2a::{Role, Task};
use convoke_runtime::ports::{Action, Request};
use jiff::Timestamp;

pub(super) fn shows_old_question(task: &Task, request: &Request) -> bool {
    let input = &request.input;
    let is_follow_up =
        [&input["taskId"], &input["message"]["taskId"], &input["message"]["task_id"]]
            .into_iter()
            .any(|continued| continued == task.id.as_str());
    if !is_follow_up || !task.status.state.is_interrupted() || is_newer(task, request) {
        return false;
    }
    // Doubting the reply to the send costs one poll. Doubting a poll needs evidence, or the task
    // would wait for ever.
    matches!(request.action, Action::Send { .. }) || ends_on_the_answer(task)
}

fn is_newer(task: &Task, request: &Request) -> bool {
    let changed = task.status.timestamp.as_ref().and_then(|at| at.parse::<Timestamp>().ok());
    changed.is_some_and(|at| i128::from(at.as_millisecond()) > i128::from(request.started))
}

/// The history ends on the caller's message, and the status says nothing that came after it.
fn ends_on_the_answer(task: &Task) -> bool {
    task.history.split_last().is_some_and(|(last, earlier)| {
        let question = task.status.message.as_ref();
        last.role == Role::User && question.is_none_or(|question| earlier.contains(question))
    })
}
