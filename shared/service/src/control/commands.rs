//! Commands to a run that has started.

use std::sync::Arc;

use convoke_engine::{Decision, Rerun, Run, RunId, Start, TaskId};
use convoke_runtime::base::{Clock, check_label};
use convoke_runtime::launch::{Launcher, Lineage};
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::stores::Catalog;
use convoke_runtime::{Budget, Error, Identity, Runtime, StartRequest};
use serde_json::{Map, Value, json};

use crate::access::{check_earlier_approvals, check_rerun, check_restart, check_skip};

pub struct Controls {
    caller: Arc<Identity>,
    runs: Runs,
    launcher: Launcher,
    catalog: Arc<Catalog>,
    clock: Clock,
}

impl Controls {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            launcher: runtime.launcher(caller),
            catalog: runtime.catalog(),
            clock: runtime.clock(),
        }
    }

    pub async fn pause(&self, id: RunId) -> Result<(), Error> {
        self.runs.command(id, |decision| decision.pause()).await
    }

    pub async fn resume(&self, id: RunId) -> Result<(), Error> {
        self.runs.command(id, |decision| decision.resume()).await
    }

    pub async fn terminate(&self, id: RunId, reason: Option<String>) -> Result<(), Error> {
        self.runs.command(id, |decision| decision.terminate(reason.clone())).await
    }

    pub async fn cancel(&self, id: RunId, reason: Option<String>) -> Result<(), Error> {
        self.runs.command(id, |decision| decision.cancel(reason.as_deref())).await
    }

    pub async fn kill(&self, id: RunId, reason: Option<String>) -> Result<(), Error> {
        self.runs.command(id, |decision| decision.kill(reason.as_deref())).await
    }

    pub async fn skip(
        &self,
        id: RunId,
        reference: &str,
        output: Option<Map<String, Value>>,
    ) -> Result<(), Error> {
        let output = output.map(|output| Value::Object(output).into());
        self.runs
            .transact(id, Purpose::Command, |decision| {
                check_skip(&self.caller, decision.run())?;
                Ok(decision.skip(reference, output.clone())?)
            })
            .await
    }

    /// With `into_children`, sub-workflows are retried in their own runs instead of being started again.
    pub async fn retry(&self, id: RunId, into_children: bool) -> Result<(), Error> {
        self.check_may_go_on(id).await?;
        self.runs.command(id, |decision| decision.retry(into_children)).await?;
        self.runs.reopen_parents(id).await
    }

    /// Raises the budgets that bind `spender`, which is run `id` or one under it, and retries `id`.
    pub(crate) async fn raise_budget(
        &self,
        id: RunId,
        spender: RunId,
        to: Budget,
    ) -> Result<(), Error> {
        self.check_may_go_on(id).await?;
        self.runs.command(id, |decision| decision.check_retry()).await?;
        let line = self.runs.line_of_waiters(spender).await?;
        let raise =
            self.runs.read(spender, |run, _| run.raise_to(to, self.clock.now(), &line)).await?;
        if raise.is_empty() {
            return Err(Error::Conflict(format!(
                "no budget above the failed call in run {spender} has a lower limit than {}: give a \
                 higher total for the limit that the run's reason names, or retry it as it is. A daily \
                 cap is raised in convoke.toml",
                json!(to)
            )));
        }
        // The runs above are reopened with it, so they need the raise first.
        for above in self.runs.line_of_waiters(id).await?.into_iter().skip(1) {
            let inform = |decision: &mut Decision| {
                decision.raise_budget(&raise);
                Ok(())
            };
            self.runs.command(above, inform).await?;
        }
        self.runs.command(id, |decision| decision.retry_with(&raise)).await?;
        self.runs.reopen_parents(id).await
    }

    pub async fn restart(&self, id: RunId, uses_latest: bool) -> Result<(), Error> {
        let allowed = |run: &Run| check_restart(&self.caller, run).map(|()| run.start.clone());
        let start = self.runs.read(id, |run, _| allowed(run)).await??;
        self.check_may_go_on(id).await?;
        if uses_latest && start.inheritance.is_pinned {
            let why = "a flow's whole tree keeps to one release: restart its root instead";
            return Err(Error::Conflict(why.to_owned()));
        }
        let (purpose, start) = if uses_latest {
            let input = start.input.clone();
            let request =
                StartRequest { name: start.name.clone(), input, ..StartRequest::default() };
            let latest = self.launcher.prepare(&request, Lineage::default()).await?;
            let Start {
                children_may_undo,
                children_may_stream,
                version,
                definition,
                source,
                release,
                input,
                variables,
                timeout,
                own_rules,
                ..
            } = latest.start;
            (
                Purpose::Restart(latest.plan),
                Start {
                    version,
                    definition,
                    source,
                    release,
                    input,
                    variables,
                    timeout,
                    own_rules,
                    children_may_undo,
                    children_may_stream,
                    ..start
                },
            )
        } else {
            (Purpose::Restart(self.catalog.plan_of(&start).await?), start)
        };
        self.runs.transact(id, purpose, |decision| Ok(decision.restart(start.clone())?)).await?;
        self.runs.reopen_parents(id).await
    }

    /// `from` is a task of this run, or `None` for the top.
    pub async fn rerun(
        &self,
        id: RunId,
        from: Option<TaskId>,
        task_input: Option<Map<String, Value>>,
        input: Option<Map<String, Value>>,
        correlation_id: Option<String>,
    ) -> Result<(), Error> {
        let checked = self.runs.read(id, |_, plan| {
            input.map(|input| self.launcher.checked_input(plan, &input.into()))
        });
        let input = checked.await?.transpose()?;
        if let Some(foreign) = from.filter(|from| from.run != id) {
            return Err(Error::Invalid(format!(
                "task {foreign} is not in run {id}: rerun its own run"
            )));
        }
        correlation_id.iter().try_for_each(|id| check_label("correlationId", id))?;
        if let Some(from) = from {
            check_earlier_approvals(&self.caller, &self.runs, from).await?;
        }
        self.check_may_go_on(id).await?;
        let (from, task_input) = (from.map(|from| from.task), task_input.map(Value::Object));
        let rerun = Rerun { from, task_input, input, correlation_id };
        self.runs
            .transact(id, Purpose::Command, |decision| {
                check_rerun(&self.caller, decision.run(), &rerun)?;
                Ok(decision.rerun(rerun.clone())?)
            })
            .await?;
        self.runs.reopen_parents(id).await
    }

    /// A child that goes on reopens the runs above it, which must not undo a cancel or a kill, nor
    /// take a thread back.
    async fn check_may_go_on(&self, id: RunId) -> Result<(), Error> {
        let root = self.runs.line_of_waiters(id).await?.pop().unwrap_or(id);
        self.runs.check_is_last_turn(root).await?;
        let Some(above) = self.runs.stopped_ancestor(id).await? else { return Ok(()) };
        Err(Error::Conflict(format!(
            "run {id} works for run {above}, which was cancelled or killed: retry run {above} instead"
        )))
    }
}
