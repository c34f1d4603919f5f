//! `convoke test`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use convoke_runtime::{Answer, Plan, Run, Settings, StartRequest, Task, TaskNo, TaskStatus};
use convoke_service::Session;
use convoke_service::trial::{Played, Reply, Stubs, name_of};
use convoke_tasks::ModelScript;
use serde::Serialize;
use serde_json::{Value, json};

use crate::offline::Script;
use crate::project::{self, Case, Choice, Expectation, Project, Purpose, read_cases};
use crate::say::{self, count, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct TestArgs {
    /// Files of tests, flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub file: String,
    pub name: String,
    pub seconds: f64,
    /// Empty if it passed.
    pub faults: Vec<String>,
}

pub fn test(args: &TestArgs) -> Result<(), Stop> {
    let settings = crate::settings::read(&args.paths)?;
    let project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let script = project.script()?.map(|(_, script)| script).unwrap_or_default();
    let mut cases = Vec::new();
    for file in project.test_files() {
        let read = read_cases(file, settings.limits.payload_bytes).map_err(Stop::Refused)?;
        cases.extend(read.into_iter().map(|case| (file.display().to_string(), case)));
    }
    if cases.is_empty() || project.workflows.is_empty() {
        let why = "there is nothing to test: give a folder that has flows, and a NAME.test.yaml beside them";
        return Err(Stop::Refused(why.to_owned()));
    }
    let mut verdicts = Vec::new();
    for (file, case) in cases {
        let began = Instant::now();
        let faults = faults_of(&case, &project, &script, settings.clone())?;
        let verdict =
            Verdict { file, name: case.name, seconds: began.elapsed().as_secs_f64(), faults };
        if !say::is_json() {
            say::result(describe(&verdict))?;
        }
        verdicts.push(verdict);
    }
    if let Some(file) = &args.junit {
        std::fs::write(file, super::junit::report(&verdicts))
            .map_err(|why| Stop::cannot(&format!("write {}", file.display()), why))?;
    }
    let failed = verdicts.iter().filter(|it| !it.faults.is_empty()).count();
    let passed = verdicts.len() - failed;
    let all = json!({ "passed": passed, "failed": failed, "cases": verdicts });
    say::report(all, format_args!("{} passed", count(passed, "case")))?;
    if failed > 0 { Err(Stop::Failed(format!("{} failed", count(failed, "case")))) } else { Ok(()) }
}

fn describe(Verdict { file, name, faults, .. }: &Verdict) -> String {
    let lines: String =
        faults.iter().map(|fault| format!("\n       {}", printable(fault))).collect();
    match faults.is_empty() {
        true => format!("ok     {}", printable(name)),
        false => format!("FAILED {} ({}){lines}", printable(name), printable(file)),
    }
}

fn faults_of(
    case: &Case,
    project: &Project,
    script: &Script,
    mut settings: Settings,
) -> Result<Vec<String>, Stop> {
    let names = case.stubs.keys().chain(case.approvals.keys()).chain(case.expect.calls.keys());
    let misspelt = project.unknown_names(names);
    let name = match project.choose(case.flow.as_deref()) {
        _ if !misspelt.is_empty() => return Ok(misspelt),
        Ok(workflow) => workflow.checked.name.clone(),
        Err(why) => return Ok(vec![why.to_string().replace("--workflow", "`flow`")]),
    };
    let stubs = script.stubs.clone().into_iter().chain(case.stubs.clone());
    let stubs = Arc::new(Stubs::new(stubs.collect(), true));
    settings.stand_in = Some(stubs.clone());
    let (input, context) = (case.input.clone(), case.context.clone());
    let request = StartRequest { name, input: input.into(), context, ..StartRequest::default() };
    let start = async |session: &Session| session.starts().start(&request).await;
    let replies = case.replies.clone().unwrap_or_else(|| script.replies.clone());
    let approver = |run: &Run, _: &Plan, task| choose(case, run, task);
    Ok(match super::play(project, settings, Some(replies), start, approver)? {
        Ok(played) => match stubs.missing().or_else(|| unanswered_prompt(&played)).or(played.stuck)
        {
            Some(why) => vec![why],
            None => [compare(&case.expect, &played.runs), unasked(case, &played.runs)].concat(),
        },
        Err(why) => vec![why],
    })
}

/// A hook that asks about a model call goes by its agent's id.
fn approval_name(run: &Run, task: &Task) -> String {
    name_of(run, task).trim_end_matches(":model").to_owned()
}

/// A case that answers an approval counts on that approval being asked for.
fn unasked(case: &Case, runs: &[Run]) -> Vec<String> {
    let tasks = runs.iter().flat_map(|run| run.tasks.iter().map(move |task| (run, task)));
    let mut unasked = BTreeSet::new();
    let mut asked = BTreeSet::new();
    for (run, task) in tasks.filter(|(_, task)| task.status != TaskStatus::Skipped) {
        if task.was_asked_about() { &mut asked } else { &mut unasked }
            .insert(approval_name(run, task));
    }
    let has_slipped = |name: &&String| unasked.contains(*name) && !asked.contains(*name);
    let describe =
        |name| format!("approvals.{name}: it was reached, and no approval was asked for");
    case.approvals.keys().filter(has_slipped).map(describe).collect()
}

fn choose(case: &Case, run: &Run, task: TaskNo) -> Result<Reply, String> {
    let name = approval_name(run, &run.tasks[task]);
    Ok(match case.approvals.get(&name) {
        Some(Choice::Plain(project::Verdict::Expire)) => Reply::Nothing,
        Some(Choice::Plain(verdict)) => Reply::Answer(Answer {
            approves: *verdict == project::Verdict::Approve,
            ..Answer::default()
        }),
        Some(Choice::Edited { set }) => {
            Reply::Answer(Answer { approves: true, edits: set.clone(), ..Answer::default() })
        }
        None => {
            return Err(format!(
                "\"{name}\" waits for an approval, and has no entry under `approvals`"
            ));
        }
    })
}

fn unanswered_prompt(played: &Played) -> Option<String> {
    let tasks = played.runs.iter().flat_map(|run| run.tasks.iter().map(move |task| (run, task)));
    let mut failed = tasks.filter(|(_, task)| task.why().starts_with(ModelScript::NO_REPLY));
    failed.next().map(|(run, task)| format!("{}: {}", run.full_reference(task), task.why()))
}

fn compare(expected: &Expectation, runs: &[Run]) -> Vec<String> {
    let (mut faults, Some(root)) = (Vec::new(), runs.first()) else { return Vec::new() };
    let (status, reason) =
        (root.status.as_str().to_lowercase(), root.reason.as_deref().unwrap_or_default());
    let usual = if expected.error.is_some() { "failed" } else { "completed" };
    let wanted = expected.status.as_deref().unwrap_or(usual).to_lowercase();
    if wanted != status && root.outcome().is_none_or(|outcome| outcome.as_str() != wanted) {
        let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        faults.push(format!("status: expected {wanted}, and got {status}{why}"));
    }
    if let Some(error) = expected.error.as_ref().filter(|error| !reason.contains(*error)) {
        faults.push(format!("error: expected one with {error:?}, and got {reason:?}"));
    }
    faults.extend(
        expected.output.iter().flat_map(|output| mismatches("output", output, &root.output)),
    );
    for (name, wanted) in &expected.calls {
        let begun = runs.iter().flat_map(|run| run.tasks.iter().map(move |task| (run, task)));
        let made = begun
            .filter(|(run, task)| task.started.is_some() && name_of(run, task) == *name)
            .count();
        faults.extend(
            (made != *wanted).then(|| format!("calls.{name}: expected {wanted}, and got {made}")),
        );
    }
    faults
}

/// An object may hold more keys than are expected, at any depth.
fn mismatches(place: &str, expected: &Value, found: &Value) -> Vec<String> {
    match (expected, found) {
        (Value::Object(keys), Value::Object(_)) => keys
            .iter()
            .flat_map(|(key, it)| mismatches(&format!("{place}.{key}"), it, &found[key]))
            .collect(),
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            let pairs = items.iter().zip(others).enumerate();
            pairs
                .flat_map(|(index, (it, other))| {
                    mismatches(&format!("{place}[{index}]"), it, other)
                })
                .collect()
        }
        // YAML's 2.0 is JSON's 2.
        (Value::Number(one), Value::Number(other))
            if (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64() =>
        {
            Vec::new()
        }
        _ if expected == found => Vec::new(),
        _ => vec![format!("{place}: expected {expected}, and got {:.2000}", found.to_string())],
    }
}
