//! `convoke pause`, `resume`, `cancel`, `kill` and `retry`, for named runs or all that match.

use std::collections::HashSet;

use clap::Args;
use convoke_runtime::TaskKind;
use convoke_runtime::{Budget, RunId, TaskId};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::{Value, json};

use super::list::{self, Filter, id_of};
use super::{Remote, RemoteArgs};
use crate::say::{self, count, printable};
use crate::stop::Stop;

const AT_ONCE: usize = 8;

#[derive(Args)]
pub struct ControlArgs {
    /// The runs. Without any, the filters choose them
    #[arg(value_name = "RUN", required_unless_present = "filter", conflicts_with = "filter")]
    runs: Vec<RunId>,
    #[command(flatten)]
    filter: Filter,
    /// Only list the runs that the filters choose
    #[arg(long, conflicts_with = "runs")]
    dry_run: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct EndArgs {
    /// Goes on record as why the runs ended
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    #[command(flatten)]
    pub control: ControlArgs,
}

#[derive(Args)]
pub struct RetryArgs {
    /// First raise the budget that stopped them, as in usd=5,tokens=90000,model_calls=40,time=1h
    #[arg(long, value_name = "LIMITS", value_delimiter = ',', value_parser = limit)]
    budget: Vec<(String, String)>,
    #[command(flatten)]
    pub control: ControlArgs,
}

/// A bare number is dollars.
fn limit(written: &str) -> Result<(String, String), String> {
    let (key, amount) = written.split_once('=').unwrap_or(("usd", written));
    Budget::read(&json!({ key.trim(): amount })).map(|_| (key.trim().to_owned(), amount.to_owned()))
}

impl RetryArgs {
    pub async fn retry(&self, server: &Remote) -> Result<(), Stop> {
        let budget = Value::from_iter(self.budget.iter().cloned());
        if budget.as_object().is_some_and(|limits| limits.len() < self.budget.len()) {
            return Err(Stop::Refused("--budget gives one limit twice: keep one".to_owned()));
        }
        let detail =
            if self.budget.is_empty() { Detail::IntoChildren } else { Detail::Budget(&budget) };
        Control::RETRY.apply(server, &self.control, detail).await
    }
}

/// What a control is sent with.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Reason(Option<&'a str>),
    /// A retry goes into a failed child, where a new one would repeat what that had finished.
    IntoChildren,
    Budget(&'a Value),
}

pub struct Control {
    verb: &'static str,
    done: &'static str,
    method: Method,
    /// The runs that it can apply to.
    statuses: &'static [&'static str],
}

const OPEN: &[&str] = &["RUNNING", "PAUSED"];

impl Control {
    pub const PAUSE: Self = Self::new("pause", "paused", Method::PUT, &["RUNNING"]);
    pub const RESUME: Self = Self::new("resume", "resumed", Method::PUT, &["PAUSED"]);
    pub const CANCEL: Self = Self::new("cancel", "cancelled", Method::POST, OPEN);
    pub const KILL: Self = Self::new("kill", "killed", Method::POST, OPEN);
    const RETRY: Self =
        Self::new("retry", "retried", Method::POST, &["FAILED", "TIMED_OUT", "TERMINATED"]);

    const fn new(
        verb: &'static str,
        done: &'static str,
        method: Method,
        statuses: &'static [&'static str],
    ) -> Self {
        Self { verb, done, method, statuses }
    }

    pub async fn apply(
        self,
        server: &Remote,
        args: &ControlArgs,
        detail: Detail<'_>,
    ) -> Result<(), Stop> {
        let is_retry = self.verb == Self::RETRY.verb;
        if !args.runs.is_empty() {
            if let ([run], true) = (args.runs.as_slice(), is_retry) {
                confirm_if_forked(server, *run, args.yes).await?;
            }
            return self.to_each(server, args.runs.clone(), detail).await;
        }
        // Someone meant a terminated run to end, so it is retried only when asked for.
        let takes = |status: &&str| *status != "TERMINATED" || args.filter.names_a_status();
        let statuses: Vec<&str> = self.statuses.iter().copied().filter(takes).collect();
        let (found, _) = args.filter.find(server, &statuses, "startTime:ASC", usize::MAX).await?;
        let (matched, chosen) = (found.len(), topmost(server, found, is_retry).await?);
        if is_retry && chosen.len() < matched {
            let left_out = count(matched - chosen.len(), "child run");
            say::note(format_args!(
                "a child is retried through its root, so this leaves out {left_out}"
            ));
        }
        let chosen = if is_retry { unforked(server, chosen).await? } else { chosen };
        if args.dry_run {
            say::list(&chosen, list::describe)?;
            say::note(format_args!("it would {} {}", self.verb, count(chosen.len(), "run")));
            return Ok(());
        }
        let question = format!("Really {} {}?", self.verb, count(chosen.len(), "run"));
        say::confirm(&question, args.yes || chosen.is_empty())?;
        self.to_each(server, chosen.iter().filter_map(id_of).collect(), detail).await
    }

    async fn to_each(
        &self,
        server: &Remote,
        runs: Vec<RunId>,
        detail: Detail<'_>,
    ) -> Result<(), Stop> {
        let bar = if runs.len() > 1 {
            ProgressBar::new(runs.len() as u64)
        } else {
            ProgressBar::hidden()
        };
        if let Ok(style) = ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left") {
            bar.set_style(style);
        }
        let send = async |id: &RunId| {
            let run = id.to_string();
            let query = match detail {
                Detail::Budget(to) => {
                    return (*id, server.post(&["workflow", &run, "budget"], to).await);
                }
                Detail::IntoChildren => ("resumeSubworkflowTasks", "true".to_owned()),
                Detail::Reason(reason) => ("reason", reason.unwrap_or_default().to_owned()),
            };
            (
                *id,
                server.command(self.method.clone(), &["workflow", &run, self.verb], &[query]).await,
            )
        };
        let mut answers = stream::iter(&runs).map(send).buffered(AT_ONCE);
        let (mut done, mut failed) = (Vec::new(), Vec::new());
        while let Some((id, answer)) = answers.next().await {
            match answer {
                Ok(()) => done.push(id),
                Err(stop) if runs.len() == 1 => return Err(stop),
                Err(stop) => {
                    bar.suspend(|| say::error(format_args!("run {id}: {stop}")));
                    failed.push(json!({ "workflowId": id, "error": stop.to_string() }));
                }
            }
            bar.inc(1);
        }
        bar.finish_and_clear();
        let summary = format!("{} {}", self.done, count(done.len(), "run"));
        say::report(json!({ "done": done, "failed": failed }), summary)?;
        match failed.len() {
            0 => Ok(()),
            some => Err(Stop::Failed(format!("could not {} {}", self.verb, count(some, "run")))),
        }
    }
}

/// A fork has taken over its original's work, so retrying both would pay for it twice.
async fn unforked(server: &Remote, found: Vec<Value>) -> Result<Vec<Value>, Stop> {
    let has_forks =
        async |summary: &Value| status_of(server, summary).await.map(|it| it["forks"].is_array());
    let forked: Vec<bool> =
        stream::iter(&found).map(has_forks).buffered(AT_ONCE).try_collect().await?;
    if forked.contains(&true) {
        let left_out = count(forked.iter().filter(|it| **it).count(), "forked run");
        say::note(format_args!(
            "this leaves out {left_out}: to retry one all the same, give its id"
        ));
    }
    Ok(found.into_iter().zip(forked).filter(|(_, is_forked)| !is_forked).map(|it| it.0).collect())
}

async fn confirm_if_forked(server: &Remote, run: RunId, is_confirmed: bool) -> Result<(), Stop> {
    // A key may be allowed to retry a run, and not to read it.
    let status = status_of(server, &json!({ "workflowId": run })).await.unwrap_or_default();
    let Some(fork) = status["forks"][0].as_str() else { return Ok(()) };
    say::warning(format_args!(
        "it was forked as run {}, which may have done its work",
        printable(fork)
    ));
    say::confirm("Retry it all the same?", is_confirmed)
}

/// Null if the run is gone.
async fn status_of(server: &Remote, summary: &Value) -> Result<Value, Stop> {
    let path = ["workflow", summary["workflowId"].as_str().unwrap_or_default(), "status"];
    Ok(server.find(&path).await?.unwrap_or_default())
}

/// Leaves out each run whose parent is chosen too, since the command reaches it through the parent.
/// With `only_roots`, it leaves out every run that a parent waits for, since that parent may since
/// have had the work done by another child.
async fn topmost(
    server: &Remote,
    mut found: Vec<Value>,
    only_roots: bool,
) -> Result<Vec<Value>, Stop> {
    let mut chosen = HashSet::new();
    found.retain(|summary| id_of(summary).is_some_and(|id| chosen.insert(id)));
    let counts = |waiter: RunId| only_roots || chosen.contains(&waiter);
    let is_reached = async |summary: &Value| {
        if let Some(parent) = summary["parentWorkflowId"].as_str() {
            return Ok(parent.parse().is_ok_and(counts));
        }
        let status = status_of(server, summary).await?;
        let waiter = status["startedByTaskId"].as_str().and_then(|id| id.parse::<TaskId>().ok());
        let Some(waiter) = waiter.filter(|task| counts(task.run)) else {
            return Ok(false);
        };
        match server.get::<Value>(&["tasks", &waiter.to_string()], &[]).await {
            Ok(task) => Ok(task["kind"] != json!(TaskKind::StartWorkflow)),
            // The run that waited for it has been removed.
            Err(Stop::Refused(_)) => Ok(false),
            Err(stop) => Err(stop),
        }
    };
    let reached: Vec<bool> =
        stream::iter(&found).map(is_reached).buffered(AT_ONCE).try_collect().await?;
    Ok(found
        .into_iter()
        .zip(reached)
        .filter(|(_, is_reached)| !is_reached)
        .map(|it| it.0)
        .collect())
}
