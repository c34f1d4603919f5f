//! Handing SIMPLE tasks to the workers that poll for them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Decision, Intent, Json, Millis, Run, RunId, TaskId, TaskNo};
use convoke_expr::SecretSite;
use convoke_plan::Plan;
use convoke_runtime::base::check_label;
use convoke_runtime::limits::{Permit, Permits};
use convoke_runtime::ports::Offer;
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::stores::{Catalog, Offers, SecretStore, queue_name};
use convoke_runtime::{Error, Identity, Runtime, TaskView};
use futures_util::future::join_all;
use tokio::time::Instant;

/// How long a taken offer stays hidden if the poll that took it dies before it commits.
const HIDDEN_FOR: Millis = 30_000;
/// The wait between checks grows from the one to the other, since on AWS each is paid for.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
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

/// An offer that its run still wants taken.
struct Wanted {
    offer: Offer,
    input: Json,
    secrets: Vec<SecretSite>,
    permit: Option<Permit>,
    task: TaskId,
    is_tool_call: bool,
    is_sdk_function: bool,
}

impl Wanted {
    /// Gives a stale offer back.
    fn of(run: &Run, plan: &Plan, offer: Offer) -> Result<Self, Offer> {
        let call = run.calls.get(&offer.call).filter(|call| call.intent == Intent::Offer);
        let Some(task) = call.and_then(|call| call.task) else { return Err(offer) };
        let (spec, permit) = (&run.tasks[task].spec, permit_of(run, plan, task));
        Ok(Self {
            offer,
            input: spec.input.clone(),
            secrets: spec.secrets.clone(),
            permit,
            task: run.task_id(task),
            is_tool_call: run.tasks[task].is_tool_call(),
            is_sdk_function: plan.is_sdk_agent,
        })
    }
}

pub(super) fn permit_of(run: &Run, plan: &Plan, number: TaskNo) -> Option<Permit> {
    const UNTIMED: Millis = 24 * 3_600_000;
    let task = run.tasks.get(number)?;
    // The run releases the permit when the task times out, so this expiry only covers a lost run.
    let life = task.spec.timeouts.response.unwrap_or(UNTIMED) + HIDDEN_FOR;
    let name = run.namespace().qualify(&task.spec.name);
    Permit::of(&name, run.task_id(number), &run.node(plan, task).ok()?.policy, life)
}

pub struct Polling {
    caller: Arc<Identity>,
    runs: Runs,
    permits: Permits,
    offers: Arc<Offers>,
    secrets: SecretStore,
    catalog: Arc<Catalog>,
}

impl Polling {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            permits: runtime.permits(&caller.namespace),
            offers: runtime.offers(),
            secrets: runtime.secrets(),
            catalog: runtime.catalog(),
        }
    }

    /// Hands out tasks, with their secrets filled in.
    pub async fn poll(&self, poll: &Poll) -> Result<Vec<TaskView>, Error> {
        let labels = [Some(&poll.task_name), poll.domain.as_ref(), poll.worker.as_ref()];
        labels
            .into_iter()
            .flatten()
            .try_for_each(|label| check_label("a task type, domain or worker id", label))?;
        let (queue, started) = (
            queue_name(&self.caller.namespace, &poll.task_name, poll.domain.as_deref()),
            Instant::now(),
        );
        if poll.domain.is_some() {
            self.offers.note_poll(&queue).await?;
        }
        loop {
            let posted = self.offers.posted();
            let most = poll.most.clamp(1, MOST_PER_POLL);
            let mut by_run = BTreeMap::<RunId, Vec<Offer>>::new();
            for offer in self.offers.take(&queue, most, HIDDEN_FOR).await? {
                by_run.entry(offer.run).or_default().push(offer);
            }
            let (mut tasks, mut found_stale, mut fault) = (Vec::new(), false, None);
            for handed in join_all(
                by_run.into_iter().map(|(run, offers)| self.hand_out(run, offers, poll, &queue)),
            )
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
            // Tasks that are now this worker's go to it, even if another run failed.
            if !tasks.is_empty() {
                return Ok(tasks);
            }
            fault.map_or(Ok(()), Err)?;
            let left = poll.patience.saturating_sub(started.elapsed());
            if !found_stale && left.is_zero() {
                return Ok(tasks);
            }
            if !found_stale {
                let wait = started.elapsed().clamp(FIRST_WAIT, LONGEST_WAIT);
                tokio::select! {
                    biased;
                    () = self.runs.drain().until_over() => return Ok(tasks),
                    _ = tokio::time::timeout(left.min(wait), posted) => {}
                }
            }
        }
    }

    /// How many tasks wait in each queue, which is named `NAME` or `DOMAIN:NAME`.
    pub async fn queue_sizes(&self) -> Result<BTreeMap<String, u64>, Error> {
        self.offers.sizes(&self.caller.namespace).await
    }

    /// Gives the tasks that the poll got, and whether any offer was stale.
    async fn hand_out(
        &self,
        id: RunId,
        offers: Vec<Offer>,
        poll: &Poll,
        queue: &str,
    ) -> Result<(Vec<TaskView>, bool), Error> {
        let sort = |run: &Run, plan: &Plan| {
            offers.iter().map(|offer| Wanted::of(run, plan, offer.clone())).collect()
        };
        let sorted: Option<Vec<_>> = self.runs.find_unfrozen(id, sort).await?;
        let (mut granted, mut stale) = (Vec::new(), Vec::new());
        for each in sorted.unwrap_or_else(|| offers.into_iter().map(Err).collect()) {
            match each {
                Ok(wanted) => granted.extend(self.make_ready(wanted).await?),
                Err(offer) => stale.push(offer),
            }
        }
        let found_stale = !stale.is_empty();
        if found_stale {
            self.offers.remove(stale).await?;
        }
        let Some(last) = granted.last() else { return Ok((Vec::new(), found_stale)) };
        let task_defs = match last.is_sdk_function {
            true => self.catalog.current_release(&self.caller.namespace).await?.task_defs.clone(),
            false => Arc::default(),
        };
        self.offers.note_taken(queue, last.task, last.is_tool_call).await?;
        let take_all = |decision: &mut Decision| {
            let take = |wanted: &Wanted| {
                let task = decision.hand_out(
                    wanted.offer.call,
                    poll.worker.clone(),
                    poll.domain.clone(),
                    &task_defs,
                )?;
                let view = TaskView::of(decision.run(), decision.plan(), task);
                Some((TaskView { input_data: wanted.input.clone(), ..view }, wanted.permit.clone()))
            };
            Ok(granted.iter().filter_map(take).unzip())
        };
        let (views, permits): (Vec<_>, Vec<_>) =
            match self.runs.transact(id, Purpose::Command, take_all).await {
                // The run was removed meanwhile, which is no fault of the poll.
                Err(Error::NotFound(_)) => Default::default(),
                taken => taken?,
            };
        // The tasks now belong to this worker, so a failure here must not fail the poll.
        for permit in permits.into_iter().flatten() {
            if let Err(error) = self.permits.renew(&permit).await {
                tracing::warn!(task = %permit.holder, %error, "a permit was not extended");
            }
        }
        Ok((views, found_stale))
    }

    /// Does all that can fail before the task is handed out. `None` if its limits hold it back.
    async fn make_ready(&self, mut wanted: Wanted) -> Result<Option<Wanted>, Error> {
        // The permit is short-lived until the log records it, as only then will the run release it.
        let brief = wanted.permit.clone().map(|permit| Permit { life: HIDDEN_FOR, ..permit });
        if let Some(brief) = brief
            && !self.permits.acquire(&brief).await?
        {
            self.offers.give_back(&wanted.offer).await?;
            return Ok(None);
        }
        if !wanted.secrets.is_empty() {
            self.secrets
                .reveal(&self.caller.namespace, Json::make_mut(&mut wanted.input), &wanted.secrets)
                .await?;
        }
        Ok(Some(wanted))
    }
}
