//! `convoke show`, `events` and `evidence`.

use clap::Args;
use convoke_runtime::{Run, RunId};
use convoke_service::inspect::CommitView;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::mirror::Mirror;
use super::{Remote, RemoteArgs, approvals, watch};
use crate::progress::{Runs, Tree, line};
use crate::say::{self, count, printable};
use crate::stop::Stop;

const ARTIFACTS_AT_ONCE: usize = 200;
const LONGEST_DETAIL: usize = 100;

#[derive(Args)]
pub struct OneRun {
    pub run: RunId,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct EventsArgs {
    /// Go on printing until the run has ended
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    pub of: OneRun,
}

pub async fn show(server: &Remote, id: RunId) -> Result<(), Stop> {
    if say::is_json() {
        return say::json(server.get::<Value>(&["workflow", &id.to_string()], &[]).await?);
    }
    let mut mirror = Mirror::of(server);
    let frame = Tree::new(id).frame(&mut mirror).await?;
    let (head, foot) = mirror.look(id, |run, _| (facts(run), ending(run))).await?;
    let waiting = if frame.is_over { Vec::new() } else { approvals::waiting(server, id).await? };
    let waiting = waiting.iter().map(approvals::describe_with_command).collect();
    let parts = [head, [frame.ended, frame.moved].concat(), waiting, foot];
    let parts = parts.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
    say::result(say::fit_for_stdout(&parts.collect::<Vec<_>>().join("\n\n")))
}

fn field(name: &str, text: Option<impl ToString>) -> Option<String> {
    Some(format!("{name:>9} {}", printable(&text?.to_string())))
}

fn facts(run: &Run) -> Vec<String> {
    let start = &run.start;
    let fields = [
        field("status", Some(run.status.as_str())),
        field("waits", run.awaits_turn().then_some("for the earlier turns of its thread to end")),
        field("waits", run.open_tasks().find_map(|(_, task)| run.stall_of(task))),
        field("version", Some(start.version)),
        field("started", Some(say::time(run.created))),
        field("took", run.ended.map(|ended| line::span(ended.saturating_sub(run.created)))),
        field("by", Some(&start.inheritance.context.actor)),
        field("under", start.origin),
        field("fork of", start.forked_from),
        field("trace", start.trace.map(|trace| format!("{:032x}", trace.id))),
        field("input", Some(&*start.input)),
    ];
    std::iter::once(line::title(run)).chain(fields.into_iter().flatten()).collect()
}

fn ending(run: &Run) -> Vec<String> {
    let output = run.status.is_final().then_some(&run.output);
    [field("reason", run.reason.as_ref()), field("output", output)].into_iter().flatten().collect()
}

pub async fn events(server: &Remote, args: &EventsArgs) -> Result<(), Stop> {
    let print = |commit: &CommitView| {
        if say::is_json() {
            return say::json(commit);
        }
        let (number, at) = (commit.number, say::exact_time(commit.at));
        let line = |event: &Value| format!("{number:>5}  {at}  {}", printable(&event.to_string()));
        say::result(commit.events.iter().map(line).collect::<Vec<_>>().join("\n"))
    };
    let (mut mirror, began) = (Mirror::of(server), Instant::now());
    while !mirror.catch_up(args.of.run, print).await?.is_over() && args.follow {
        sleep(watch::pause(began)).await;
    }
    Ok(())
}

pub async fn evidence(server: &Remote, id: RunId) -> Result<(), Stop> {
    let mut all: Vec<Value> = Vec::new();
    loop {
        let query = [("start", all.len().to_string()), ("count", ARTIFACTS_AT_ONCE.to_string())];
        let page: Vec<Value> =
            server.get(&["workflow", &id.to_string(), "evidence"], &query).await?;
        let is_last = page.len() < ARTIFACTS_AT_ONCE;
        all.extend(page);
        if is_last {
            return say::list(&all, describe_artifact);
        }
    }
}

fn describe_artifact(artifact: &Value) -> String {
    let first_of = |keys: &[&str]| {
        let found = keys.iter().map(|key| &artifact[key]).find(|it| !it.is_null() && *it != "");
        found
            .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
            .unwrap_or_default()
    };
    let at = say::exact_time(artifact["at"].as_u64().unwrap_or(0));
    let (kind, step) = (first_of(&["type"]), first_of(&["reference", "childRunId"]));
    let subject = first_of(&["tool", "model", "childWorkflow", "by"]);
    let detail = first_of(&["error", "verdict", "result", "content", "toolCalls", "status"]);
    let detail = console::truncate_str(&printable(&detail), LONGEST_DETAIL, "…").into_owned();
    let lost = artifact["usage"]["calls_in_doubt"].as_u64().filter(|it| *it > 0);
    let doubt =
        lost.map(|it| format!("({} in doubt) ", count(it as usize, "call"))).unwrap_or_default();
    let marks = [("reused", "(reused) "), ("succeededLate", "(succeeded late) ")];
    let marks: String =
        marks.iter().filter(|(key, _)| artifact[key] == true).map(|it| it.1).collect();
    format!("{at}  {kind:14}  {step:24}  {subject:20}  {doubt}{marks}{detail}")
}
