//! A run and the runs under it, in brief.

use std::collections::HashMap;

use convoke_engine::{Cause, Millis, Run, RunId, RunStatus, TaskId, Usage};
use convoke_plan::Plan;
use convoke_runtime::Error;
use convoke_runtime::views::questions;

use super::trees::Trees;

const LONGEST_REASON: usize = 300;

#[derive(Clone, Debug)]
pub struct Family {
    /// The root first, and each run's children right after it.
    pub runs: Vec<Relative>,
    /// False if the tree has more runs than were asked for.
    pub is_whole: bool,
}

#[derive(Clone, Debug)]
pub struct Relative {
    pub id: RunId,
    pub origin: Option<TaskId>,
    /// How many levels it is below the root.
    pub level: usize,
    pub name: String,
    pub status: RunStatus,
    pub outcome: Option<Cause>,
    /// Cut short if it is long.
    pub reason: Option<String>,
    pub created: Millis,
    pub updated: Millis,
    pub ended: Option<Millis>,
    /// Of its own calls.
    pub usage: Usage,
    /// Whether an approval or a HUMAN task of its own is open.
    pub is_asking: bool,
    /// It has ended, and no call of its own is still in flight.
    pub is_quiet: bool,
    /// The tool calls of its own whose model was told of an error.
    pub failed_tools: usize,
    /// A task of its own that is held up by a worker, or by the lack of one, with the reason.
    pub stalled: Option<(TaskId, String)>,
}

impl Relative {
    fn of(run: &Run, plan: &Plan) -> Self {
        Self {
            id: run.id,
            origin: run.start.origin,
            level: 0,
            name: run.start.name.clone(),
            status: run.status,
            outcome: run.outcome(),
            reason: run.reason.as_ref().map(|why| why.chars().take(LONGEST_REASON).collect()),
            created: run.created,
            updated: run.updated,
            ended: run.ended,
            usage: run.usage(),
            is_asking: questions(run).next().is_some(),
            is_quiet: run.status.is_final() && run.calls.is_empty(),
            failed_tools: run
                .shown_tasks()
                .filter(|(_, it)| run.is_failed_tool_call(plan, it))
                .count(),
            stalled: run
                .open_tasks()
                .find_map(|(number, task)| Some((run.task_id(number), run.stall_of(task)?))),
        }
    }
}

impl Family {
    pub fn usage(&self) -> Usage {
        self.runs.iter().map(|run| run.usage).fold(Usage::default(), Usage::plus)
    }

    /// Whether this run, or one under it, waits for a person.
    pub fn needs_person(&self, id: RunId) -> bool {
        let mut runs = self.runs.iter().skip_while(|it| it.id != id);
        let Some(top) = runs.next() else { return false };
        top.is_asking || runs.take_while(|it| it.level > top.level).any(|it| it.is_asking)
    }
}

impl Trees {
    /// Reads no more than `most` runs, those nearest to the root.
    pub async fn family(&self, root: RunId, most: usize) -> Result<Family, Error> {
        let (found, is_whole) = self.runs.walk_at_most(most, root, false, Relative::of).await?;
        let mut found = found.into_iter();
        let mut pending = Vec::from_iter(found.next());
        let mut children = HashMap::<_, Vec<_>>::new();
        for child in found {
            children.entry(child.origin.map(|origin| origin.run)).or_default().push(child);
        }
        let mut runs = Vec::new();
        while let Some(run) = pending.pop() {
            let own = children.remove(&Some(run.id)).unwrap_or_default().into_iter().rev();
            pending.extend(own.map(|child| Relative { level: run.level + 1, ..child }));
            runs.push(run);
        }
        Ok(Family { runs, is_whole })
    }
}
