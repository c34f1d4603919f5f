//! The progress of a run, and of the agents and subflows under it.

use convoke_runtime::{Plan, Run, RunId, TaskNo};
use convoke_service::inspect::Reader;

use super::changes::{Changes, Progress};
use crate::stop::Stop;

const MOST_OPEN_SHOWN: usize = 12;

/// Where runs are read from. Only this process's own come with their plans.
pub trait Runs {
    async fn look<T>(
        &mut self,
        id: RunId,
        look: impl FnOnce(&Run, Option<&Plan>) -> T,
    ) -> Result<T, Stop>;
}

impl Runs for Reader {
    async fn look<T>(
        &mut self,
        id: RunId,
        look: impl FnOnce(&Run, Option<&Plan>) -> T,
    ) -> Result<T, Stop> {
        Ok(self.read(id, |run, plan| look(run, Some(plan))).await?)
    }
}

#[derive(Default)]
pub struct Frame {
    /// The root has ended, and nothing that it set going is still going.
    pub is_over: bool,
    /// Tasks that ended, in the order in which they did.
    pub ended: Vec<String>,
    /// Open tasks that moved on.
    pub moved: Vec<String>,
    /// The newest open tasks as they stand, each under the one that started it.
    pub open: Vec<String>,
}

struct Branch {
    run: RunId,
    /// The tasks that lead to it from the root.
    path: Vec<TaskNo>,
    progress: Option<Progress>,
}

/// Holds the runs that have not been seen to end, parents first.
pub struct Tree(Vec<Branch>);

impl Tree {
    pub fn new(root: RunId) -> Self {
        Self(vec![Branch { run: root, path: Vec::new(), progress: None }])
    }

    /// If it fails, the runs that it had not come to are left for the next frame.
    pub async fn frame(&mut self, runs: &mut impl Runs) -> Result<Frame, Stop> {
        let (mut ended, mut open, mut all_open) = (Vec::new(), Vec::new(), 0);
        let (mut frame, mut place) = (Frame::default(), 0);
        while let Some(branch) = self.0.get_mut(place) {
            let depth = branch.path.len();
            let look = runs.look(branch.run, |run, plan| {
                let progress =
                    branch.progress.get_or_insert_with(|| Progress::new(run, plan, depth));
                (progress.changes(run, MOST_OPEN_SHOWN), run.is_settled())
            });
            let (changes, is_over) = match look.await {
                // A remote agent's task is no run of this server.
                Err(Stop::Refused(_)) if depth > 0 => (Changes::default(), true),
                other => other?,
            };
            let path = branch.path.clone();
            let under = |task| [path.as_slice(), &[task]].concat();
            let children = changes.children.into_iter();
            self.0.extend(children.map(|(task, run)| Branch {
                run,
                path: under(task),
                progress: None,
            }));
            open.extend(changes.open.into_iter().map(|(task, line)| (under(task), line)));
            all_open += changes.all_open;
            ended.extend(changes.ended);
            frame.moved.extend(changes.moved);
            frame.is_over |= is_over && depth == 0;
            if is_over && depth > 0 {
                self.0.remove(place);
            } else {
                place += 1;
            }
        }
        ended.sort_by_key(|(at, _)| *at);
        open.sort();
        frame.open =
            open.drain(open.len().saturating_sub(MOST_OPEN_SHOWN)..).map(|it| it.1).collect();
        if all_open > frame.open.len() {
            frame.open.push(format!("and {} more", all_open - frame.open.len()));
        }
        Ok(Frame { ended: ended.into_iter().map(|(_, line)| line).collect(), ..frame })
    }
}
