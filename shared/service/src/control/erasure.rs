//! Erasing a run with the runs that come from it, or all that have a label.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Decision, Millis, Run, RunId};
use convoke_plan::Payment;
use convoke_runtime::base::if_found;
use convoke_runtime::limits::Budgets;
use convoke_runtime::ports::{Comparison, Field, Search, Term};
use convoke_runtime::runs::{Descent, Journal, Reach, Runs, parent_notice};
use convoke_runtime::{Error, Identity, Orchestrator, Runtime};
use futures_util::future::{join_all, try_join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::access::AuditLog;

/// How long an erasure waits for a run's children and remote tasks to be cancelled.
const WINDING_DOWN: Duration = Duration::from_secs(10);
/// How long it then waits for paid calls to end, and for those that it cuts off.
const LAST_CALLS: Duration = Duration::from_secs(3);
const CUTTING_OFF: Duration = Duration::from_secs(7);
const REMOVED: &str = "the run was removed";
pub(super) const AT_ONCE: usize = 16;
const LISTED_AT_ONCE: usize = 256;
/// After this, a request for a label begins nothing new, so that it ends before a gateway's limit.
const LONGEST_REQUEST: Duration = Duration::from_secs(8);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Erased {
    /// How many runs this request erased.
    pub runs: usize,
    /// If it is set, there is more to do: send the request again with this as `from`.
    pub next: Option<Progress>,
}

/// How far the erasure of a label has come.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    #[default]
    Start,
    /// The runs that started at this time or later are done.
    Runs(Millis),
    /// All runs are done, and the entries of the audit log before this one.
    Audit(u64),
}

pub struct Erasures {
    runs: Runs,
    budgets: Budgets,
    audit: AuditLog,
}

fn is_done(journal: &Journal) -> bool {
    journal.is_frozen || journal.run.is_over() && !journal.run.awaits_bill(Payment::ByToken)
}

pub(super) fn unless_gone<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    if_found(result).map(Option::unwrap_or_default)
}

impl Erasures {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        let (runs, audit) = (runtime.runs(&caller.namespace), AuditLog::new(runtime, caller));
        Self { runs, budgets: runtime.budgets(), audit }
    }

    /// The run, and all that it waited for.
    pub async fn remove(&self, id: RunId) -> Result<(), Error> {
        self.runs.glance(id, |_, _| ()).await?;
        self.erase_tree(id, Reach::AWAITED, false).await.map(drop)
    }

    /// The runs that `erase` would take. With `as_labelled`, those that a label of this run would.
    pub async fn reach(&self, id: RunId, as_labelled: bool) -> Result<Vec<RunId>, Error> {
        let root = if as_labelled { self.top(id).await? } else { self.check_is_top(id).await? };
        let Descent { levels, .. } = self.runs.descent(root, Reach::ALL, |_| ()).await?;
        Ok(levels.into_iter().flatten().map(|(id, ())| id).collect())
    }

    /// The run, and every run that holds its data.
    pub async fn erase(&self, id: RunId) -> Result<Erased, Error> {
        let root = self.check_is_top(id).await?;
        Ok(Erased { runs: self.erase_tree(root, Reach::ALL, false).await?, next: None })
    }

    async fn check_is_top(&self, id: RunId) -> Result<RunId, Error> {
        // A run that was removed may have left others that hold its data.
        let Some(top) = if_found(self.top(id).await)?.filter(|top| *top != id) else {
            return Ok(id);
        };
        let why = format!("run {id} was started under run {top}, which holds its data too");
        Err(Error::Conflict(format!("{why}: erase that one")))
    }

    /// Every run with the label, and then the label itself.
    pub async fn erase_label(
        &self,
        key: &str,
        value: &str,
        mut progress: Progress,
    ) -> Result<Erased, Error> {
        let (until, mut runs) = (Instant::now() + LONGEST_REQUEST, 0);
        let terms = vec![Term::one_of(Field::Label(key.to_owned()), [value])];
        // The newest first, since an open turn keeps the earlier ones of its thread.
        let (sort, most) = (Field::Started, LISTED_AT_ONCE);
        let search = Search { terms, text: None, sort, descending: true, skip: 0, most };
        let from = loop {
            let started = match progress {
                Progress::Audit(from) => break from,
                _ if Instant::now() >= until => return Ok(Erased { runs, next: Some(progress) }),
                Progress::Start => None,
                Progress::Runs(before) => Some(Comparison::Below(before)),
            };
            let found = self.runs.search(&search.among(started)).await?;
            progress = match found.rest {
                _ if !found.runs.is_empty() => progress,
                Some(Comparison::Below(before)) => Progress::Runs(before),
                _ => Progress::Audit(0),
            };
            let mut tops = HashSet::new();
            for summary in &found.runs {
                match self.top(summary.run).await {
                    Err(Error::NotFound(_)) => self.runs.correct_summary(summary).await?,
                    Ok(top) if !tops.insert(top) => {}
                    top => runs += unless_gone(self.erase_tree(top?, Reach::ALL, false).await)?,
                }
                if Instant::now() >= until {
                    break;
                }
            }
        };
        let next = self.audit.mask(value, from, until).await?.map(Progress::Audit);
        if next.is_none() {
            self.runs.drop_label(key, value).await?;
        }
        Ok(Erased { runs, next })
    }

    /// The highest run above this one that is still there.
    async fn top(&self, mut id: RunId) -> Result<RunId, Error> {
        let mut seen = HashSet::new();
        while let Some(origin) = self.runs.origin(id).await?.filter(|it| seen.insert(*it)) {
            id = origin;
        }
        Ok(id)
    }

    /// Ends the runs from the top down, and erases them from the bottom up, so that an interruption
    /// leaves the rest to be found again. Gives their number.
    pub(super) async fn erase_tree(
        &self,
        root: RunId,
        reach: Reach,
        all_turns: bool,
    ) -> Result<usize, Error> {
        unless_gone(self.wind_down(root).await)?;
        let mut ended = HashSet::from([root]);
        let tree = loop {
            let tree = self.runs.descent(root, reach, is_done).await?;
            let open = |level: &Vec<(RunId, bool)>| {
                let open = level.iter().filter(|(id, is_done)| !is_done && !ended.contains(id));
                Some(Vec::from_iter(open.map(|(id, _)| *id))).filter(|it| !it.is_empty())
            };
            let Some(open) = tree.levels.iter().find_map(open) else { break tree };
            let all = join_all(open.iter().map(|&id| self.wind_down(id))).await;
            all.into_iter().try_for_each(unless_gone)?;
            ended.extend(open);
        };
        self.runs.note_survivors(&tree).await?;
        for group in tree.levels.iter().rev().flat_map(|level| level.chunks(AT_ONCE)) {
            try_join_all(Vec::from_iter(
                group.iter().map(|&(id, _)| self.erase_one(id, all_turns)),
            ))
            .await?;
        }
        self.runs.forget_survivors(&tree).await?;
        self.budgets.close(&tree.accounts).await?;
        Ok(tree.levels.iter().map(Vec::len).sum())
    }

    async fn erase_one(&self, id: RunId, all_turns: bool) -> Result<(), Error> {
        match self.runs.erase_if(id, all_turns, is_done).await {
            Ok(false) => Err(Error::Conflict(format!(
                "run {id} still has work under way: try again shortly"
            ))),
            other => unless_gone(other.map(drop)),
        }
    }

    async fn wind_down(&self, id: RunId) -> Result<(), Error> {
        let terminate = |decision: &mut Decision| {
            decision.discard(REMOVED);
            Ok(())
        };
        match self.runs.command(id, terminate).await {
            // Its children and remote tasks go on where it was moved to.
            Err(Error::Frozen(_)) => return Ok(()),
            other => other?,
        }
        self.runs.wait(id, WINDING_DOWN, Run::is_over).await?;
        self.collect_bills(id).await?;
        let if_over = |run: &Run| parent_notice(run, None).filter(|_| run.is_over());
        if let Some((parent, signal)) = self.runs.glance(id, |run, _| if_over(run)).await? {
            Orchestrator::new(self.runs.clone()).orchestrate(parent, vec![signal]).await?;
        }
        Ok(())
    }

    /// What a call in flight costs must reach the totals. A slow model's is cut off, and so is in doubt.
    async fn collect_bills(&self, id: RunId) -> Result<(), Error> {
        let models_are_billed = |run: &Run| !run.awaits_bill(Payment::ByToken);
        let all_are = |run: &Run| models_are_billed(run) && !run.awaits_bill(Payment::ByCall);
        if self.runs.wait(id, LAST_CALLS, all_are).await? {
            return Ok(());
        }
        let cut_off = |decision: &mut Decision| {
            if !models_are_billed(decision.run()) {
                let _ = decision.kill(Some(REMOVED));
                decision.drop_notices();
            }
            Ok(())
        };
        self.runs.command(id, cut_off).await?;
        self.runs.wait(id, CUTTING_OFF, models_are_billed).await.map(drop)
    }
}
