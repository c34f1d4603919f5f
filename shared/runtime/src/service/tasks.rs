//! Workers' side of SIMPLE tasks, and updates to any task.

use std::collections::BTreeMap;
use std::time::Duration;

use convoke_engine::{
    CallNo, Decision, Json, LogLine, Millis, Run, RunId, Step, TaskId, TaskNo, TaskStatus, Update,
};
use convoke_plan::Plan;
use futures_util::future::join_all;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::start::check_label;
use crate::domains::queue_name;
use crate::ledger::Permit;
use crate::ports::Offer;
use crate::step::Purpose;
use crate::{Error, Runtime, TaskView};

/// How long a taken offer stays hidden if the poll that took it dies before it commits.
const HIDDEN_FOR: Millis = 30_000;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
const MOST_PER_POLL: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Poll {
    pub task_name: String,
    pub domain: Option<String>,
    pub worker: Option<String>,
    pub most: usize,
    /// How long to wait for a task when there is none.
    pub patience: Duration,
}

fn permit_of(run: &Run, plan: &Plan, number: TaskNo) -> Option<Permit> {
    const UNTIMED: Millis = 24 * 3_600_000;
    let task = run.tasks.get(number)?;
    // The run gives the place back when the task times out, so this only covers a lost run.
    let life = task.spec.timeouts.response.unwrap_or(UNTIMED) + HIDDEN_FOR;
    Permit::of(&task.spec.name, run.task_id(number), &run.node(plan, task).ok()?.policy, life)
}

impl Runtime {
    /// Hands out tasks, with their secrets filled in.
    pub async fn poll(&self, poll: &Poll) -> Result<Vec<TaskView>, Error> {
        let labels = [Some(&poll.task_name), poll.domain.as_ref(), poll.worker.as_ref()];
        labels
            .into_iter()
            .flatten()
            .try_for_each(|label| check_label("a task type, domain or worker id", label))?;
        let (queue, started) =
            (queue_name(&poll.task_name, poll.domain.as_deref()), Instant::now());
        if poll.domain.is_some() {
            self.domains.note_poll(&queue, self.now()).await?;
        }
        loop {
            let (posted, now) = (self.offers_posted.notified(), self.now());
            let most = poll.most.clamp(1, MOST_PER_POLL);
            let mut by_run = BTreeMap::<RunId, Vec<Offer>>::new();
            for offer in self.backend.board.take(&queue, most, now, now + HIDDEN_FOR).await? {
                by_run.entry(offer.run).or_default().push(offer);
            }
            let (mut tasks, mut found_stale, mut fault) = (Vec::new(), false, None);
            for handed in
                join_all(by_run.into_iter().map(|(run, offers)| self.hand_out(run, offers, poll)))
                    .await
            {
                match handed {
                    Ok((views, stale)) => {
                        tasks.extend(views);
                        found_stale |= stale;
                    }
                    Err(error) => fault = Some(error),
                }
            }
            // Tasks that are now this worker's go to it, whatever befell the others.
            if !tasks.is_empty() {
                return Ok(tasks);
            }
            fault.map_or(Ok(()), Err)?;
            let left = poll.patience.saturating_sub(started.elapsed());
            if !found_stale && left.is_zero() {
                return Ok(tasks);
            }
            if !found_stale {
                drop(tokio::time::timeout(left.min(BETWEEN_LOOKS), posted).await);
            }
        }
    }

    /// Gives the tasks that the poll got, and whether any offer was stale.
    async fn hand_out(
        &self,
        id: RunId,
        offers: Vec<Offer>,
        poll: &Poll,
    ) -> Result<(Vec<TaskView>, bool), Error> {
        let look = |run: &Run, plan: &Plan, call: CallNo| {
            let task = run.calls.get(&call).filter(|call| call.step == Step::Offer)?.task?;
            Some((task, permit_of(run, plan, task)))
        };
        let wanted = self.find(id, |run, plan| {
            offers.iter().map(|o| look(run, plan, o.call)).collect::<Vec<_>>()
        });
        let mut wanted = wanted.await?.unwrap_or_default().into_iter();
        let (mut granted, mut stale) = (Vec::new(), Vec::new());
        for offer in offers {
            match wanted.next().flatten() {
                None => stale.push(offer),
                Some((_, Some(permit))) if !self.ledger.acquire(&permit, self.now()).await? => {
                    self.backend.board.give_back(&offer).await?;
                }
                Some((task, permit)) => granted.push((offer.call, task, permit)),
            }
        }
        let found_stale = !stale.is_empty();
        if found_stale {
            self.backend.board.remove(stale).await?;
        }
        if granted.is_empty() {
            return Ok((Vec::new(), found_stale));
        }
        let take_all = |decision: &mut Decision| {
            let take = |(call, ..): &(CallNo, _, _)| {
                decision.hand_out(*call, poll.worker.clone(), poll.domain.clone())
            };
            Ok(granted.iter().filter_map(take).collect::<Vec<TaskNo>>())
        };
        let taken = self.step(id, Purpose::Continue, take_all).await?;
        let describe = |run: &Run, plan: &Plan| {
            let view = |&task: &TaskNo| {
                (TaskView::of(run, plan, task), run.tasks[task].spec.secrets.clone())
            };
            let ended = granted.iter().filter(|(_, task, _)| !run.tasks[*task].is_open());
            (
                taken.iter().map(view).collect::<Vec<_>>(),
                ended.filter_map(|g| g.2.clone()).collect::<Vec<_>>(),
            )
        };
        let (described, unused) = self.read(id, describe).await?;
        for permit in unused {
            self.ledger.release(&permit.name, permit.holder, self.now()).await?;
        }
        let mut views = Vec::new();
        for (mut view, secrets) in described {
            if !secrets.is_empty() {
                self.reveal(Json::make_mut(&mut view.input_data), &secrets).await?;
            }
            views.push(view);
        }
        Ok((views, found_stale))
    }

    /// Gives the task as the update left it. A late or repeated update changes nothing.
    pub async fn update_task(
        &self,
        id: TaskId,
        update: Update,
        logs: Vec<String>,
    ) -> Result<TaskView, Error> {
        self.step(id.run, Purpose::Continue, |decision| {
            let was_open = decision.run().tasks.get(id.task).is_some_and(|task| task.is_open());
            decision.update(id.task, update.clone())?;
            if was_open {
                decision.log(id.task, lines(&logs, decision.now()))?;
            }
            Ok(())
        })
        .await?;
        let look = |run: &Run, plan: &Plan| {
            let permit = permit_of(run, plan, id.task).filter(|_| run.tasks[id.task].is_open());
            (TaskView::of(run, plan, id.task), permit)
        };
        let (view, permit) = self.read(id.run, look).await?;
        if let Some(permit) = permit {
            self.ledger.renew(&permit, self.now()).await?;
        }
        Ok(view)
    }

    /// Updates the open task that has this reference, with or without its loop's suffix. `output`
    /// is laid over the task's own.
    pub async fn update_by_reference(
        &self,
        id: RunId,
        reference: &str,
        status: TaskStatus,
        output: Map<String, Value>,
    ) -> Result<TaskId, Error> {
        self.step(id, Purpose::Continue, |decision| {
            let run = decision.run();
            let task = run.latest(reference).filter(|&task| run.tasks[task].is_open());
            let task = task.ok_or_else(|| {
                Error::NotFound(format!("run {id} has no open task \"{reference}\""))
            })?;
            let mut merged = run.tasks[task].output.as_object().cloned().unwrap_or_default();
            merged.extend(output.clone());
            decision.update(task, Update::new(status, merged.into()))?;
            Ok(TaskId { run: id, task })
        })
        .await
    }

    pub async fn add_log(&self, id: TaskId, text: String) -> Result<(), Error> {
        let texts = [text];
        let add =
            |decision: &mut Decision| Ok(decision.log(id.task, lines(&texts, decision.now()))?);
        self.step(id.run, Purpose::Continue, add).await
    }

    /// The task, and the lines logged for it.
    pub async fn task(&self, id: TaskId) -> Result<(TaskView, Vec<LogLine>), Error> {
        let look = |run: &Run, plan: &Plan| {
            let task = run.tasks.get(id.task).filter(|task| !task.dropped)?;
            Some((TaskView::of(run, plan, id.task), task.logs.clone()))
        };
        self.read(id.run, look)
            .await?
            .ok_or_else(|| Error::NotFound(format!("there is no task {id}")))
    }

    /// How many tasks wait in each queue, which is named `NAME` or `DOMAIN:NAME`.
    pub async fn queue_sizes(&self) -> Result<BTreeMap<String, u64>, Error> {
        Ok(self.backend.board.sizes().await?)
    }
}

fn lines(texts: &[String], at: Millis) -> Vec<LogLine> {
    texts.iter().map(|text| LogLine { at, text: text.clone() }).collect()
}
