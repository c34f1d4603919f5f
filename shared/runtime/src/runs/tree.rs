//! Following the links between parents and children.

use std::collections::{HashSet, VecDeque};

use convoke_engine::{Decision, Run, RunId, RunStatus};
use convoke_plan::Plan;
use futures_util::future::try_join_all;

use super::Runs;
use super::transaction::Purpose;
use crate::base::Error;

const READ_AT_ONCE: usize = 16;

impl Runs {
    /// The run that started this one, if it is still there.
    pub async fn origin(&self, id: RunId) -> Result<Option<RunId>, Error> {
        match self.glance(id, |run, _| run.start.origin).await? {
            Some(origin) => self.try_glance(origin.run, |run, _| run.id).await,
            None => Ok(None),
        }
    }

    /// Those of the run's forks that are still there.
    pub async fn forks_of(&self, id: RunId) -> Result<Vec<RunId>, Error> {
        let mut found = Vec::new();
        for fork in self.shared.forks.of(id).await? {
            found.extend(self.try_glance(fork, |run, _| run.id).await?);
        }
        Ok(found)
    }

    /// Looks at `root` and then at its descendants, level by level. With `only_awaited`, those whose
    /// task has ended are left out.
    pub async fn walk<T>(
        &self,
        root: RunId,
        only_awaited: bool,
        look: impl Fn(&Run, &Plan) -> T,
    ) -> Result<Vec<T>, Error> {
        Ok(self.walk_at_most(usize::MAX, root, only_awaited, look).await?.0)
    }

    /// As `walk`, but it stops after `most` runs. It also says whether it came to the end.
    pub async fn walk_at_most<T>(
        &self,
        most: usize,
        root: RunId,
        only_awaited: bool,
        look: impl Fn(&Run, &Plan) -> T,
    ) -> Result<(Vec<T>, bool), Error> {
        let visit = |run: &Run, plan: &Plan| {
            let tasks = run.tasks.iter().filter(|task| !only_awaited || task.is_open());
            let children = tasks.filter_map(|task| Some((run.possible_child(task)?, run.id)));
            (run.id, look(run, plan), children.collect::<VecDeque<_>>())
        };
        let (_, first, mut pending) = self.read(root, visit).await?;
        let (mut found, mut seen) = (vec![first], HashSet::from([root]));
        while !pending.is_empty() && found.len() < most {
            let mut reads = Vec::new();
            for (id, parent) in
                pending.drain(..READ_AT_ONCE.min(pending.len()).min(most - found.len()))
            {
                reads.push(self.find(id, move |run: &Run, plan: &Plan| {
                    let is_ours = run.start.origin.is_some_and(|origin| origin.run == parent);
                    is_ours.then(|| visit(run, plan))
                }));
            }
            for (id, next, children) in try_join_all(reads).await?.into_iter().flatten().flatten() {
                if seen.insert(id) {
                    found.push(next);
                    pending.extend(children);
                }
            }
        }
        Ok((found, pending.is_empty()))
    }

    /// The run, then the one that waits or waited for it, and so on upwards.
    pub async fn line_of_waiters(&self, id: RunId) -> Result<Vec<RunId>, Error> {
        let (mut line, mut next) = (vec![id], self.glance(id, |run, _| run.tie()).await?);
        while let Some(tie) = next {
            let look = |run: &Run, _: &Plan| run.waiter(&tie).map(|_| run.tie());
            let Some(above) = self.try_glance(tie.parent, look).await?.flatten() else { break };
            line.push(tie.parent);
            next = above;
        }
        Ok(line)
    }

    /// The highest run that needs this one's result, and that was cancelled or killed.
    pub async fn stopped_ancestor(&self, id: RunId) -> Result<Option<RunId>, Error> {
        let (mut next, mut stopped) = (self.glance(id, |run, _| run.tie()).await?, None);
        while let Some(tie) = next {
            let look = |run: &Run, _: &Plan| {
                run.waiter(&tie).filter(|task| !task.dropped && !task.status.is_successful())?;
                Some((run.was_stopped().then_some(run.id), run.tie()))
            };
            let Some((found, above)) = self.try_glance(tie.parent, look).await?.flatten() else {
                break;
            };
            (stopped, next) = (found.or(stopped), above);
        }
        Ok(stopped)
    }

    /// Has a parent that failed because of this run wait for it again, and so on upwards. The run
    /// also has a pending call that does this, in case the caller's request is interrupted.
    pub async fn reopen_parents(&self, mut id: RunId) -> Result<(), Error> {
        let may_succeed = |run: &Run| !run.status.is_final() || run.status == RunStatus::Completed;
        while let (Some(parent), since) = self
            .read(id, |run, _| (run.start.parent.filter(|_| may_succeed(run)), run.resumed))
            .await?
        {
            let follow =
                |decision: &mut Decision| Ok(decision.follow_reopened_child(parent.task, since));
            match self.transact(parent.run, Purpose::Command, follow).await {
                Ok(true) => id = parent.run,
                Ok(false) | Err(Error::NotFound(_)) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
