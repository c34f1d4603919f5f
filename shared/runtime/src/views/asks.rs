//! What a run waits for from people.

use convoke_engine::{Hold, Run, Task, TaskNo};
use convoke_plan::TaskKind;

/// The values of a summary's `asks`. They are stored.
pub struct Asks;

impl Asks {
    pub const APPROVAL: &str = "approval";
    pub const ANSWER: &str = "answer";
    pub const BOTH: &str = "both";
    pub const ANYTHING: [&str; 3] = [Self::APPROVAL, Self::BOTH, Self::ANSWER];

    pub(crate) fn of(run: &Run) -> Option<&'static str> {
        let kinds = questions(run)
            .map(|(_, task)| if is_approval(task) { Self::APPROVAL } else { Self::ANSWER });
        kinds.reduce(|one, other| if one == other { one } else { Self::BOTH })
    }
}

pub fn is_approval(task: &Task) -> bool {
    matches!(task.hold, Hold::Approval(_))
}

/// The open approvals, HUMAN tasks and questions of remote agents.
pub fn questions(run: &Run) -> impl Iterator<Item = (TaskNo, &Task)> {
    let is_human = |task: &Task| task.awaits_answer() && task.kind() != TaskKind::Wait;
    run.open_tasks().filter(move |(_, task)| is_approval(task) || is_human(task))
}
