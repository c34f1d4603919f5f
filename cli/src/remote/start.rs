//! `convoke start` and `convoke fork`.

use clap::Args;
use convoke_runtime::{Plan, Run, RunId};
use convoke_service::control::{ForkRequest, RepeatedCall};
use serde_json::json;

use super::mirror::Mirror;
use super::{Remote, RemoteArgs, watch};
use crate::progress::Runs;
use crate::progress::line::label;
use crate::project::object;
use crate::say::{self, count, printable};
use crate::stop::Stop;

const MOST_LISTED: usize = 20;

#[derive(Args)]
pub struct StartArgs {
    /// A workflow or flow that the server has
    name: String,
    /// The version to run [default: the highest]
    #[arg(long)]
    version: Option<u32>,
    /// Labels that every run of the tree can read as {{context.NAME}}, a JSON object
    #[arg(long, value_name = "JSON|@FILE")]
    context: Option<String>,
    /// A label of your own to find the run by
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// The conversation that this is the next turn of, for a flow with `memory`
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct ForkArgs {
    /// The original, which is left as it is
    run: RunId,
    /// The first step to run afresh, as `convoke show` names it
    #[arg(long, value_name = "STEP")]
    from: String,
    /// Follow this version as it is registered now [default: the original's own definition]
    #[arg(long)]
    version: Option<u32>,
    /// Follow the highest version, or a flow as it is now
    #[arg(long, conflicts_with = "version")]
    latest: bool,
    /// Only list the calls that it would make again
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
struct Common {
    /// The new run's input, a JSON object
    #[arg(long, value_name = "JSON|@FILE")]
    input: Option<String>,
    /// A second request with this key gives the first one's run
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Go on as `convoke watch` does
    #[arg(long, short)]
    watch: bool,
}

pub async fn start(server: &Remote, args: &StartArgs) -> Result<(), Stop> {
    let request = json!({
        "name": args.name,
        "version": args.version,
        "input": object("--input", args.common.input.as_deref())?,
        "context": object("--context", args.context.as_deref())?,
        "correlationId": args.correlation_id,
        "thread": args.thread,
        "idempotencyKey": args.common.idempotency_key,
    });
    args.common.after(server, server.start(&["workflow"], request).await?).await
}

pub async fn fork(server: &Remote, args: &ForkArgs) -> Result<(), Stop> {
    let request = ForkRequest {
        from_task_ref: reference(server, args).await?,
        input: object("--input", args.common.input.as_deref())?,
        version: args.version.or(args.latest.then_some(0)),
        idempotency_key: args.common.idempotency_key.clone(),
    };
    let mut from = vec![("fromTaskRef", request.from_task_ref.clone())];
    from.extend(request.version.map(|version| ("version", version.to_string())));
    let run = args.run.to_string();
    let calls: Vec<RepeatedCall> = server.get(&["workflow", &run, "fork"], &from).await?;
    if args.dry_run {
        return say::list(&calls, describe);
    }
    if !calls.is_empty() {
        say::aside(format_args!("the fork makes {} again:", count(calls.len(), "call")));
        calls
            .iter()
            .take(MOST_LISTED)
            .for_each(|call| say::aside(format_args!("  {}", describe(call))));
        if calls.len() > MOST_LISTED {
            say::aside("  and more, which --dry-run lists");
        }
    }
    say::confirm("Fork?", args.yes || calls.is_empty())?;
    let fork = server.start(&["workflow", &run, "fork"], request).await?;
    args.common.after(server, fork).await
}

fn describe(call: &RepeatedCall) -> String {
    let what = call.calls.as_ref().unwrap_or(&call.task_type);
    let cost = if call.usd > 0.0 { format!(", ${:.4}", call.usd) } else { String::new() };
    printable(&format!("{}: {what}{cost}{}", call.reference, call.condition()))
}

/// An agent's tasks are shown by labels, such as `help: turn 2`, which the server does not know.
async fn reference(server: &Remote, ForkArgs { run, from, .. }: &ForkArgs) -> Result<String, Stop> {
    if !from.contains(": ") {
        return Ok(from.clone());
    }
    let find = |run: &Run, _: Option<&Plan>| {
        let labelled = run.shown_tasks().filter(|(_, task)| label(run, task) == *from);
        labelled.last().map_or_else(|| from.clone(), |(_, task)| run.full_reference(task))
    };
    Mirror::of(server).look(*run, find).await
}

impl Common {
    async fn after(&self, server: &Remote, id: RunId) -> Result<(), Stop> {
        if self.watch {
            watch::watch(server, id).await
        } else {
            say::report(json!({ "workflowId": id }), id)
        }
    }
}
