//! Starting runs. A keyed start's id is derived, so the first append is what deduplicates it.

use std::sync::Arc;

use convoke_engine::{
    Decision, Input, Json, KeptResults, OwnRules, Replaced, Run, RunId, Start, TaskId, ThreadLink,
    ThreadName, Trace,
};
use convoke_plan::{Plan, sdk};
use serde_json::Value;

use super::lineage::{Lineage, root_inheritance};
use super::request::{OnRepeat, StartRequest};
use crate::base::{Error, Identity, check_label, decode, encode, hash};
use crate::config::Settings;
use crate::limits::Budgets;
use crate::ports::{Documents, Observer};
use crate::runs::{Purpose, Runs};
use crate::stores::{Catalog, Release};

const HIGHEST_PRIORITY: u8 = 99;

/// A checked start.
#[derive(Clone)]
pub struct Launch {
    pub plan: Arc<Plan>,
    pub start: Start,
    pub kept: KeptResults,
    /// Cancels the run in its first commit, so that a start of the same id that is still on its way
    /// does nothing.
    pub cancel_reason: Option<&'static str>,
    /// See `Purpose::Start`.
    pub is_awaited: bool,
}

/// Checks starts and makes them, for one caller and in its namespace.
#[derive(Clone)]
pub struct Launcher {
    caller: Arc<Identity>,
    runs: Runs,
    catalog: Arc<Catalog>,
    budgets: Budgets,
    documents: Arc<dyn Documents>,
    settings: Arc<Settings>,
    observer: Option<Arc<dyn Observer>>,
}

impl Launcher {
    pub(crate) fn new(
        caller: Arc<Identity>,
        runs: Runs,
        catalog: Arc<Catalog>,
        budgets: Budgets,
        documents: Arc<dyn Documents>,
        settings: Arc<Settings>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        Self { caller, runs, catalog, budgets, documents, settings, observer }
    }

    /// `generation` counts the runs that `FAIL_ON_RUNNING` has started under the key before.
    pub fn keyed_id(&self, workflow: &str, key: &str, generation: u64) -> RunId {
        RunId::derive(&[
            "key",
            self.caller.namespace.as_str(),
            workflow,
            key,
            &generation.to_string(),
        ])
    }

    pub async fn prepare(&self, request: &StartRequest, lineage: Lineage) -> Result<Launch, Error> {
        let (launch, release) = self.prepare_alone(request, lineage).await?;
        for (name, version) in launch.plan.named_children() {
            let parent = &launch.plan.name;
            let explain =
                |why| Error::NotFound(format!("\"{parent}\" has a sub-workflow, but {why}"));
            release.entry(name, version).map_err(explain)?;
        }
        Ok(launch)
    }

    /// As `prepare`, but the sub-workflows need not be registered.
    pub async fn prepare_alone(
        &self,
        request: &StartRequest,
        lineage: Lineage,
    ) -> Result<(Launch, Arc<Release>), Error> {
        check_labels(request)?;
        self.settings.limits.check_depth(lineage.depth as usize).map_err(Error::Invalid)?;
        let release = self.release_for(request, &lineage).await?;
        let (definition, plan) = match &request.workflow_def {
            Some(written) => self.unregistered_plan(written, &release, lineage.is_checked).await?,
            None if request.name.is_empty() => {
                return Err(Error::Invalid(
                    "the start request needs a `name` or a `workflowDef`".to_owned(),
                ));
            }
            None => {
                let entry = release.entry(&request.name, request.wanted_version())?;
                (entry.hash.clone(), self.catalog.plan(&entry.hash, &release.hash).await?)
            }
        };
        if plan.is_sdk_agent && lineage.client.is_some() {
            sdk::check_callers_input(&request.input).map_err(Error::Invalid)?;
        }
        let is_root = lineage.inheritance.is_none();
        let trace =
            if is_root { self.first_trace(request.traceparent.as_deref()) } else { lineage.trace };
        let inheritance = lineage
            .inheritance
            .map_or_else(|| root_inheritance(request, &plan, &self.caller), Ok)?;
        let thread = match &request.thread {
            None if is_root && plan.is_sdk_agent => {
                sdk::session(&plan, &request.input).map_err(Error::Invalid)?
            }
            named => named.clone(),
        };
        self.budgets.check_prices(&plan, &inheritance.context.namespace)?;
        let start = Start {
            name: plan.name.clone(),
            version: plan.version,
            definition,
            source: request.workflow_def.clone().map(Json::new),
            release: release.hash.clone(),
            input: self.checked_input(&plan, &request.input)?,
            variables: Json::new(plan.variables.clone().into()),
            timeout: request.timeout.or(plan.timeout),
            correlation_id: request.correlation_id.clone().or_else(|| thread.clone()),
            priority: request.priority.unwrap_or(0),
            task_to_domain: request.task_to_domain.clone(),
            parent: lineage.parent,
            origin: lineage.origin,
            depth: lineage.depth,
            is_successor: lineage.is_successor,
            inheritance,
            own_rules: OwnRules::of(&plan),
            children_may_undo: self
                .catalog
                .may_have_child(&plan, &release, |it| it.has_undo)
                .await?,
            children_may_stream: self
                .catalog
                .may_have_child(&plan, &release, |it| it.has_stream)
                .await?,
            thread: self.thread_link(thread, &plan, lineage.client.as_ref())?,
            client: lineage.client,
            forked_from: None,
            trace,
            listeners: self.settings.config.listeners(&self.caller.namespace, &plan.name, is_root),
            cost_labels: self.settings.config.cost.labels.clone(),
        };
        self.settings.limits.check_variables(&start.variables).map_err(Error::Invalid)?;
        let kept = self.kept_from(lineage.replaces, &plan.name).await?;
        Ok((Launch { plan, start, kept, cancel_reason: None, is_awaited: false }, release))
    }

    /// Nothing is kept from a run of another workflow.
    async fn kept_from(&self, earlier: Option<Replaced>, name: &str) -> Result<KeptResults, Error> {
        let Some(Replaced { run, from }) = earlier else { return Ok(KeptResults::new()) };
        let results = |run: &Run, plan: &Plan| {
            (run.start.name == name).then(|| run.results_for_replacement(plan, &from))
        };
        Ok(Box::pin(self.runs.find(run, results)).await?.flatten().unwrap_or_default())
    }

    fn thread_link(
        &self,
        name: Option<String>,
        plan: &Plan,
        client: Option<&String>,
    ) -> Result<Option<ThreadLink>, Error> {
        let Some(name) = name else { return Ok(None) };
        if !plan.has_memory() {
            return Err(Error::Invalid(format!(
                "\"{}\" would remember nothing: give an agent step `memory: true`, or leave `thread` out",
                plan.name
            )));
        }
        if name.trim().is_empty() {
            return Err(Error::Invalid("`thread` is empty: name one, or leave it out".to_owned()));
        }
        check_label("thread", &name)?;
        let owner = client.cloned().unwrap_or_else(|| self.caller.stored_name());
        Ok(Some(ThreadLink { thread: ThreadName { owner, name }, recalls: None }))
    }

    /// The release that the request's names resolve in. A Conductor workflow may register a child
    /// and then run it, so there a name that the tree's release lacks is looked up in the current one.
    pub(crate) async fn release_for(
        &self,
        request: &StartRequest,
        lineage: &Lineage,
    ) -> Result<Arc<Release>, Error> {
        let Some(hash) = &lineage.release else {
            return self.catalog.current_release(&self.caller.namespace).await;
        };
        let release = self.catalog.release(hash).await?;
        let has_it = request.workflow_def.is_some()
            || release.entry(&request.name, request.wanted_version()).is_ok();
        if has_it || lineage.is_pinned() {
            Ok(release)
        } else {
            self.catalog.current_release(&self.caller.namespace).await
        }
    }

    async fn unregistered_plan(
        &self,
        written: &Value,
        release: &Release,
        is_checked: bool,
    ) -> Result<(String, Arc<Plan>), Error> {
        let definition = hash(&encode(written)?);
        if let Some(plan) = self.catalog.cached_plan(&definition, &release.hash) {
            return Ok((definition, plan));
        }
        let compiled = match is_checked {
            true => Plan::load(written, &release.task_defs),
            false => Plan::check(written, &release.task_defs, &self.settings.limits)
                .map(|(plan, _)| plan),
        };
        let place = if sdk::config_of(written).is_some() { "" } else { "workflowDef" };
        let plan = compiled.map_err(|problems| problems.under(place))?;
        let plan = self.catalog.remember(&definition, &release.hash, plan);
        Ok((definition, plan))
    }

    /// For the root of a tree, which joins its caller's trace or begins one.
    pub fn first_trace(&self, traceparent: Option<&str>) -> Option<Trace> {
        let fresh = || Trace { id: uuid::Uuid::new_v4().as_u128(), parent: 0, is_sampled: true };
        let traces = self.observer.as_ref().is_some_and(|observer| observer.traces());
        traces.then(|| traceparent.and_then(Trace::from_header).unwrap_or_else(fresh))
    }

    pub fn checked_input(&self, plan: &Plan, given: &Input) -> Result<Input, Error> {
        let is_complete =
            !plan.is_sdk_agent && plan.input_template.keys().all(|key| given.has(key));
        if let Some(text) = given.as_text().filter(|_| is_complete && plan.input_schema.is_none()) {
            self.settings
                .limits
                .check_payload_text("the run's input", text)
                .map_err(Error::Invalid)?;
            return Ok(given.clone());
        }
        let mut input = given.to_map();
        for (key, default) in &plan.input_template {
            input.entry(key).or_insert_with(|| default.clone());
        }
        if plan.is_sdk_agent {
            sdk::complete_input(&mut input).map_err(Error::Invalid)?;
            if self.settings.models.is_empty() {
                sdk::check_models(&plan.source).map_err(Error::Invalid)?;
            }
        }
        let input = Value::Object(input);
        self.settings.limits.check_payload("the run's input", &input).map_err(Error::Invalid)?;
        if let Err(why) = plan.check_input(&input) {
            return Err(Error::Invalid(format!(
                "the input breaks the inputSchema of \"{}\": {why}",
                plan.name
            )));
        }
        Ok(input.into())
    }

    /// Starts the run under the request's key if it has one, else as `unkeyed` or under a new id.
    pub async fn launch_as_asked(
        &self,
        request: &StartRequest,
        launch: &Launch,
        unkeyed: Option<RunId>,
    ) -> Result<RunId, Error> {
        let Some(key) = &request.idempotency_key else {
            let id = unkeyed.unwrap_or_else(|| uuid::Uuid::now_v7().into());
            return self.launch(id, launch, unkeyed.is_none(), None).await.map(|_| id);
        };
        let (name, strategy) = (&launch.start.name, request.idempotency_strategy);
        // This document only says which generation to try first: the runs' logs decide.
        let hint = format!("generation/{}", self.keyed_id(name, key, 0));
        let noted = match strategy {
            OnRepeat::FailOnRunning => self.documents.get(&hint).await?,
            OnRepeat::ReturnExisting | OnRepeat::Fail => None,
        };
        let mut generation =
            noted.as_ref().map_or(Ok(0), |noted| decode("a key's generation", &noted.body))?;
        loop {
            let id = self.keyed_id(name, key, generation);
            match (self.launch(id, launch, false, None).await?, strategy) {
                (Launched::Ours, _) if generation > 0 => {
                    let version = noted.map_or(0, |noted| noted.version);
                    let _ = self.documents.put(&hint, version, encode(&generation)?).await?;
                    return Ok(id);
                }
                (Launched::Ours, _) | (_, OnRepeat::ReturnExisting) => return Ok(id),
                (Launched::Earlier { is_open: false }, OnRepeat::FailOnRunning) => generation += 1,
                (Launched::Earlier { .. }, _) => {
                    return Err(Error::Conflict(format!(
                        "run {id} already has the idempotency key \"{key}\""
                    )));
                }
            }
        }
    }

    /// Starts run `id` unless it exists. `watcher` gets a hint when it ends or asks for input.
    pub async fn launch(
        &self,
        id: RunId,
        launch: &Launch,
        is_fresh: bool,
        watcher: Option<TaskId>,
    ) -> Result<Launched, Error> {
        self.launch_with(id, launch, is_fresh, watcher, |_| ()).await
    }

    /// As `launch`. If the run is new, `also` goes into its first commit.
    pub async fn launch_with(
        &self,
        id: RunId,
        launch: &Launch,
        is_fresh: bool,
        watcher: Option<TaskId>,
        also: impl Fn(&mut Decision),
    ) -> Result<Launched, Error> {
        let purpose = Purpose::Start {
            plan: Arc::clone(&launch.plan),
            is_fresh,
            is_awaited: launch.is_awaited,
        };
        let thread = launch.start.thread_id();
        let memory = match thread.zip(launch.start.thread.as_ref().and_then(|it| it.recalls)) {
            Some((thread, commits)) => self.runs.memory(thread, commits).await?,
            None => None,
        };
        let launched = self.runs.transact(id, purpose, |decision| {
            memory.iter().for_each(|memory| decision.recall(memory));
            let is_new = decision.start_with(launch.start.clone(), launch.kept.clone());
            if is_new {
                also(decision);
                launch
                    .cancel_reason
                    .into_iter()
                    .try_for_each(|reason| decision.cancel(Some(reason)))?;
            }
            watcher.into_iter().for_each(|watcher| decision.watch(watcher));
            let run = decision.run();
            let is_ours =
                is_new || run.start.origin.is_some() && run.start.origin == launch.start.origin;
            Ok(if is_ours {
                Launched::Ours
            } else {
                Launched::Earlier { is_open: !run.status.is_final() }
            })
        });
        let launched = launched.await;
        // The run owes this call too. Making it now keeps turns in the order in which they were taken.
        if thread.is_some()
            && let Err(error) = Box::pin(self.runs.update_thread(id)).await
        {
            tracing::warn!(run = %id, %error, "a run joins its thread later");
        }
        match launched {
            // It was removed, and its tombstone still holds the key.
            Err(Error::NotFound(_)) => Ok(Launched::Earlier { is_open: false }),
            other => other,
        }
    }
}

pub enum Launched {
    Ours,
    Earlier { is_open: bool },
}

fn check_labels(request: &StartRequest) -> Result<(), Error> {
    if request.priority > Some(HIGHEST_PRIORITY) {
        return Err(Error::Invalid(format!("priority must be from 0 to {HIGHEST_PRIORITY}")));
    }
    request.correlation_id.iter().try_for_each(|id| check_label("correlationId", id))?;
    request
        .task_to_domain
        .values()
        .try_for_each(|domains| check_label("an entry of taskToDomain", domains))
}
