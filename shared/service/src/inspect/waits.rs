//! Waiting for a run to end, or to stop at a WAIT task here or in a child.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Run, RunId, TaskId};
use convoke_plan::TaskKind;
use convoke_runtime::runs::Runs;
use convoke_runtime::{Error, Identity, Runtime};
use tokio::time::Instant;

/// Children are looked at no more often than this, and no more than this many of them.
const CHECK_CHILDREN: Duration = Duration::from_millis(250);
const MOST_CHILDREN: usize = 100;

fn untimed_wait(run: &Run) -> Option<TaskId> {
    run.asking()
        .find(|(_, task)| task.kind() == TaskKind::Wait)
        .map(|(number, _)| run.task_id(number))
}

fn any_wait(run: &Run) -> Option<TaskId> {
    let open = run.open_tasks().find(|(_, task)| task.kind() == TaskKind::Wait);
    untimed_wait(run).or(open.map(|(number, _)| run.task_id(number)))
}

pub struct Waits {
    runs: Runs,
}

impl Waits {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { runs: runtime.runs(&caller.namespace) }
    }

    /// The first open WAIT task of the run or of a descendant, untimed ones first in each.
    pub async fn open_wait(&self, id: RunId) -> Result<Option<TaskId>, Error> {
        self.find_in_tree(id, any_wait, |_| ()).await
    }

    /// Waits until the run ends, one of `references` ends, an untimed WAIT is open in it or in a
    /// descendant, or the time is up. Gives the task that ended or is waiting, if that is why.
    pub async fn wait_until_blocked(
        &self,
        id: RunId,
        references: &[String],
        longest: Duration,
    ) -> Result<Option<TaskId>, Error> {
        let started = Instant::now();
        let mut blocker = None;
        loop {
            let (left, mut tree) = (longest.saturating_sub(started.elapsed()), self.runs.watch(id));
            let is_ready = |run: &Run| {
                let mut named = references.iter().filter_map(|reference| run.latest(reference));
                let ended =
                    named.find(|&task| !run.tasks[task].is_open()).map(|task| run.task_id(task));
                blocker = ended.or_else(|| untimed_wait(run));
                blocker.is_some() || run.status.is_final()
            };
            if self.runs.wait(id, left.min(CHECK_CHILDREN), is_ready).await? {
                return Ok(blocker);
            }
            let in_child = self.find_in_tree(id, untimed_wait, |child| tree.add(child)).await?;
            if in_child.is_some() || left <= CHECK_CHILDREN || self.runs.drain().is_over() {
                return Ok(in_child);
            }
            tree.changed(started.elapsed(), longest.saturating_sub(started.elapsed())).await;
        }
    }

    async fn find_in_tree(
        &self,
        root: RunId,
        find: fn(&Run) -> Option<TaskId>,
        mut before_reading: impl FnMut(RunId),
    ) -> Result<Option<TaskId>, Error> {
        let look = |run: &Run| {
            let children = run.open_tasks().filter_map(|(_, task)| task.child());
            (find(run), children.take(MOST_CHILDREN).collect::<Vec<RunId>>())
        };
        let (mut found, mut pending) = self.runs.read(root, |run, _| look(run)).await?;
        for next in 0..MOST_CHILDREN {
            let Some(&child) = pending.get(next).filter(|_| found.is_none()) else { break };
            before_reading(child);
            let (in_child, grandchildren) =
                self.runs.find(child, |run, _| look(run)).await?.unwrap_or_default();
            found = in_child;
            pending.extend(grandchildren);
        }
        Ok(found)
    }
}
