//! Where a failure began.

use convoke_engine::{Cause, Role, Run, RunId, Task, TaskNo, TaskStatus};
use convoke_plan::TaskKind;
use convoke_runtime::Error;

use super::trees::Trees;

/// Outputs can name any run as a child, so the trail could otherwise be endless.
const LONGEST_TRAIL: usize = 32;

/// One run that a failure came up through.
#[derive(Clone, Debug)]
pub struct Blame {
    pub run: RunId,
    pub workflow: String,
    /// The task at fault and its full reference, unless the run was ended from outside.
    pub task: Option<(TaskNo, String)>,
    pub reason: Option<String>,
    /// The step to fork this run from. For an agent that ran out of turns, that is its last turn.
    pub fork_from: Option<String>,
}

/// Where to fork the trail's first run, so that no call before the failure is made again.
pub fn fork_path(trail: &[Blame]) -> Option<String> {
    let steps = Vec::from_iter(trail.iter().map_while(|blame| blame.fork_from.as_deref()));
    (!steps.is_empty()).then(|| steps.join("/"))
}

impl Trees {
    /// From run `id` down to the run where its failure began. Empty if it has not failed.
    pub async fn trail(&self, id: RunId) -> Result<Vec<Blame>, Error> {
        let (mut trail, mut next) = (Vec::<Blame>::new(), Some(id));
        while let Some(id) = next.take().filter(|_| trail.len() < LONGEST_TRAIL) {
            let parent = trail.last().map(|blame| blame.run);
            let is_ours =
                |run: &Run| parent.is_none() || run.start.origin.map(|it| it.run) == parent;
            let found = self.runs.find(id, |run, _| blame(run).filter(|_| is_ours(run))).await?;
            if let Some((blame, child)) = found.flatten() {
                trail.push(blame);
                next = child;
            }
        }
        Ok(trail)
    }
}

/// Also gives the child that the task at fault waited for.
fn blame(run: &Run) -> Option<(Blame, Option<RunId>)> {
    run.outcome()?;
    let number = run.culprit.and_then(|first| {
        std::iter::successors(Some(first), |&task| failed_member(run, task))
            .take(LONGEST_TRAIL)
            .last()
    });
    let task = number.and_then(|number| run.tasks.get(number));
    let is_last_turn = |it: &&Task| {
        it.spec.role == Some(Role::Turn) && it.spec.frame.map(|frame| frame.owner) == number
    };
    let last_turn = run.tasks.iter().rfind(is_last_turn);
    let last_turn = last_turn.filter(|_| run.outcome() == Some(Cause::MaxIterations));
    let blame = Blame {
        fork_from: last_turn.or(task).filter(|it| !it.is_in_undo).map(|it| run.full_reference(it)),
        run: run.id,
        workflow: run.start.name.clone(),
        task: number.zip(task.map(|task| run.full_reference(task))),
        reason: task.and_then(|task| task.reason.clone()).or_else(|| run.reason.clone()),
    };
    let failed = task.filter(|task| task.status != TaskStatus::TimedOut);
    Some((blame, failed.and_then(|task| run.possible_child(task))))
}

/// The task whose failure a JOIN, a loop, an agent or a parallel step only passed on.
fn failed_member(run: &Run, owner: TaskNo) -> Option<TaskNo> {
    let holder = run.tasks.get(owner).filter(|task| task.status.is_bad())?;
    let is_member = |task: &Task| match holder.kind() {
        TaskKind::Join => task.kind() != TaskKind::Join && task.spec.frame == holder.spec.frame,
        // An agent goes on after a tool fails.
        _ => {
            let is_inside = |it: TaskNo, pass| {
                it == owner && (pass == holder.iteration() || holder.kind().is_fan_out())
            };
            task.spec.frame.is_some_and(|it| is_inside(it.owner, it.pass))
                && run.tool_call(task).is_none()
                && task.spec.undoes.is_none()
        }
    };
    let has_failed =
        |task: &Task| task.status.is_bad() && task.status != TaskStatus::Canceled && !task.retried;
    let failed = run.shown_tasks().filter(|(_, task)| has_failed(task) && is_member(task));
    failed.min_by_key(|(_, task)| task.ended).map(|(number, _)| number)
}
