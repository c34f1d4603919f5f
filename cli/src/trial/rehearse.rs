//! `convoke rehearse`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use convoke_runtime::{Cause, Plan, Run, RunId, Settings, Usage};
use convoke_service::Session;
use convoke_service::transfer::{ThreadEntry, definitions_in, task_defs_in};
use convoke_service::trial::{Played, Recording, is_model_call};
use serde::Serialize;
use serde_json::{Value, json};

use crate::export_file::Contents;
use crate::project::{Project, Purpose};
use crate::replayed::{Replayed, ReplayedRun};
use crate::say::{self, count, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct RehearseArgs {
    /// A file that `convoke export` made
    file: PathBuf,
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The most that all its model calls together may cost
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<f64>,
    /// Only say what it would cost
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
}

fn dollars(written: &str) -> Result<f64, &'static str> {
    let usd = written.trim_start_matches('$').parse().ok();
    usd.filter(|usd: &f64| usd.is_finite() && *usd >= 0.0).ok_or("give dollars, as in 2.50")
}

/// A recorded root, and then all under it.
struct Tree<'a>(Vec<&'a ReplayedRun>);

impl Tree<'_> {
    fn root(&self) -> &Run {
        &self.0[0].run
    }

    /// What the model calls from its first difference on had cost. `None` if nothing differs.
    fn tail(&self) -> Option<Usage> {
        let from = self.0.iter().filter_map(|it| Some(it.divergence.as_ref()?.at)).min()?;
        let tasks = self.0.iter().flat_map(|it| it.run.tasks.iter());
        let later = tasks.filter(|task| is_model_call(task) && task.scheduled >= from);
        Some(later.filter_map(|task| task.usage).fold(Usage::default(), Usage::plus))
    }
}

fn usage_of<'a>(runs: impl Iterator<Item = &'a Run>) -> Usage {
    runs.map(Run::usage).fold(Usage::default(), Usage::plus)
}

fn trees(runs: &[ReplayedRun]) -> Vec<Tree<'_>> {
    let (mut trees, mut places) = (Vec::<Tree>::new(), HashMap::<RunId, usize>::new());
    for each in runs {
        let origin = each.run.start.origin.filter(|_| !each.run.start.is_successor);
        let place =
            origin.and_then(|origin| places.get(&origin.run).copied()).unwrap_or(trees.len());
        places.insert(each.run.id, place);
        match trees.get_mut(place) {
            Some(tree) => tree.0.push(each),
            None => trees.push(Tree(vec![each])),
        }
    }
    trees
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rehearsed {
    workflow: String,
    workflow_id: RunId,
    /// Why it did not come to its end.
    stopped: Option<String>,
    changed: bool,
    before: Value,
    after: Value,
    /// The steps that got their recorded answer, although they asked something else.
    asked_otherwise: Vec<String>,
    /// The steps and tools that were called before, and are not now.
    left_out: Vec<String>,
    usd_before: f64,
    /// With what the recording answered, at its recorded price.
    usd_after: f64,
    usd_paid: f64,
}

pub fn rehearse(args: &RehearseArgs) -> Result<(), Stop> {
    let settings = crate::settings::read(&args.paths)?;
    let mut project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let Replayed { runs, contents, .. } = Replayed::of(&args.file, &project, &settings)?;
    let all = trees(&runs);
    let differing = Vec::from_iter(all.iter().filter(|tree| tree.tail().is_some()));
    let quote = differing.iter().filter_map(|tree| tree.tail()).fold(Usage::default(), Usage::plus);
    let offer = format!(
        "the edits touch {} of {}; from there on, {} cost ${:.4} as recorded",
        differing.len(),
        count(all.len(), "run"),
        count(quote.model_calls as usize, "model call"),
        quote.usd()
    );
    if args.dry_run {
        let all = json!({ "runs": all.len(), "touched": differing.len(), "modelCalls": quote.model_calls, "usd": quote.usd() });
        return say::report(all, offer);
    }
    say::note(offer);
    say::confirm("Make such calls now?", args.yes || differing.is_empty())?;
    add_recorded_definitions(&mut project, &contents, &differing, &settings)?;
    let (mut results, mut paid) = (Vec::new(), 0.0);
    for tree in differing {
        let left = args.budget.map(|most| (most - paid).max(0.0));
        let result =
            rehearse_tree(tree, contents.thread_of(tree.root()), &project, settings.clone(), left)?;
        if !say::is_json() {
            say::result(describe(&result))?;
        }
        paid += result.usd_paid;
        results.push(result);
    }
    report(all.len(), &results)
}

/// What the files do not have runs as it was recorded.
fn add_recorded_definitions(
    project: &mut Project,
    contents: &Contents,
    trees: &[&Tree],
    settings: &Settings,
) -> Result<(), Stop> {
    let mut releases = Vec::from_iter(trees.iter().rev().map(|tree| &tree.root().start.release));
    releases.dedup();
    for release in releases.into_iter().filter_map(|hash| contents.blobs.get(hash)) {
        let bodies =
            definitions_in(release)?.into_iter().filter_map(|hash| contents.blobs.get(&hash));
        let definitions = bodies.filter_map(|body| serde_json::from_str(body.get()).ok());
        project.add_lacking(task_defs_in(release)?, definitions, &settings.limits);
    }
    Ok(())
}

fn rehearse_tree(
    tree: &Tree,
    thread: Option<&ThreadEntry>,
    project: &Project,
    mut settings: Settings,
    usd: Option<f64>,
) -> Result<Rehearsed, Stop> {
    let recording = Arc::new(Recording::of(tree.0.iter().map(|it| (&it.run, &*it.plan))));
    settings.stand_in = Some(recording.clone());
    // Its wait for a busy provider would pass in no time.
    settings.limits.patience = 0;
    let start = async |session: &Session| {
        if let Some(thread) = thread {
            session.imports().import_thread(thread).await?;
        }
        session.trials().start_as(tree.root(), usd).await
    };
    let approver = |run: &Run, plan: &Plan, task| recording.approver(run, plan, task);
    let Played { runs, stuck } = super::play(project, settings, None, start, approver)?
        .unwrap_or_else(|why| Played { runs: Vec::new(), stuck: Some(why) });
    let is_spent =
        usd.is_some() && runs.iter().any(|run| run.outcome() == Some(Cause::BudgetExceeded));
    let stopped =
        recording.stop().or(stuck).or_else(|| is_spent.then(|| "a budget is spent".to_owned()));
    let (before, after) = (ending(tree.root()), runs.first().map(ending).unwrap_or_default());
    let paid = usage_of(runs.iter());
    let asked_otherwise = recording.asked_otherwise();
    let left_out = if stopped.is_none() { recording.left_out() } else { Vec::new() };
    let acts_otherwise = !asked_otherwise.is_empty() || !left_out.is_empty();
    Ok(Rehearsed {
        workflow: tree.root().start.name.clone(),
        workflow_id: tree.root().id,
        changed: stopped.is_none() && (acts_otherwise || ends_otherwise(&before, &after)),
        stopped,
        before,
        after,
        asked_otherwise,
        left_out,
        usd_before: usage_of(tree.0.iter().map(|it| &it.run)).usd(),
        usd_after: paid.plus(recording.reused()).usd(),
        usd_paid: paid.usd(),
    })
}

fn ends_otherwise(before: &Value, after: &Value) -> bool {
    before["status"] != after["status"] || before["output"] != after["output"]
}

fn ending(run: &Run) -> Value {
    let mut ending = json!({ "status": run.status, "output": answer_in(&run.output) });
    run.reason.iter().for_each(|reason| ending["reason"] = reason.as_str().into());
    ending
}

/// An output without the costs and transcripts of its model steps, which differ with every edit.
fn answer_in(output: &Value) -> Value {
    match output {
        Value::Object(keys) => {
            let is_models = keys.contains_key("content") && keys.contains_key("usage");
            let kept = keys
                .iter()
                .filter(|(key, _)| !is_models || !["usage", "messages"].contains(&key.as_str()));
            kept.map(|(key, it)| (key, answer_in(it))).collect()
        }
        Value::Array(items) => items.iter().map(answer_in).collect(),
        other => other.clone(),
    }
}

fn describe(it: &Rehearsed) -> String {
    let cost = format!("${:.4} before and ${:.4} after", it.usd_before, it.usd_after);
    let verdict = match &it.stopped {
        Some(why) => format!("stopped: {why}"),
        None if it.changed => format!("changed, {cost}"),
        None => format!("the same, {cost}"),
    };
    let mut lines =
        vec![printable(&format!("{} (run {}): {verdict}", it.workflow, it.workflow_id))];
    for (what, names) in [
        ("given a different input, and the recorded result", &it.asked_otherwise),
        ("no longer called", &it.left_out),
    ] {
        lines.extend(
            (!names.is_empty()).then(|| printable(&format!("  {what}: {}", names.join(", ")))),
        );
    }
    if it.changed && ends_otherwise(&it.before, &it.after) {
        lines.push(say::difference(&format!("{:#}", it.before), &format!("{:#}", it.after)));
    }
    lines.join("\n")
}

fn report(runs: usize, results: &[Rehearsed]) -> Result<(), Stop> {
    let ended = || results.iter().filter(|it| it.stopped.is_none());
    let (changed, stopped) =
        (ended().filter(|it| it.changed).count(), results.len() - ended().count());
    let (before, after) =
        ended().fold((0.0, 0.0), |sum, it| (sum.0 + it.usd_before, sum.1 + it.usd_after));
    let paid = results.iter().fold(0.0, |sum, it| sum + it.usd_paid);
    let all = json!({
        "runs": runs, "changed": changed, "stopped": stopped,
        "usdBefore": before, "usdAfter": after, "usdPaid": paid, "rehearsed": results,
    });
    let tally = format!("of {}, {changed} changed and {stopped} stopped", count(runs, "run"));
    let cost = format!(
        "those rehearsed to their end cost ${before:.4} before and ${after:.4} after; this paid ${paid:.4}"
    );
    say::report(all, format_args!("{tally}; {cost}"))?;
    if changed + stopped > 0 { Err(Stop::Failed(tally)) } else { Ok(()) }
}
