//! `convoke replay`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use convoke_runtime::ports::HelperProcesses;
use convoke_runtime::{Plan, Run, TaskDefs};
use convoke_service::replay::Divergence;
use convoke_service::transfer::task_defs_in;
use serde_json::{Value, json};

use crate::export_file::{self, Contents};
use crate::process::block_on;
use crate::project::{Project, Purpose};
use crate::say::{self, count, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct ReplayArgs {
    /// A file that `convoke export` made
    file: PathBuf,
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub fn replay(args: &ReplayArgs) -> Result<(), Stop> {
    let settings = crate::settings::read(&args.paths)?;
    let project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let mut runs = Vec::new();
    let contents = export_file::read(&args.file, |_, run| {
        runs.push(run);
        Ok(())
    })?;
    block_on(async {
        let (evaluator, mut found) = (HelperProcesses::default(), Vec::new());
        let (mut replayed, mut lacking) = (0, BTreeSet::new());
        for run in &runs {
            let Some(written) = edited_definition(&project, run) else {
                lacking.insert(run.start.name.as_str());
                continue;
            };
            let (own, edited) = plans(&contents, &project, run, written)?;
            let divergence =
                convoke_service::replay::replay(run, &own, &edited, &evaluator, &settings);
            found.extend(divergence.await.map(|divergence| (run, divergence)));
            replayed += 1;
        }
        let names = Vec::from_iter(lacking.iter().copied()).join(", ");
        if replayed == 0 {
            let file = args.file.display();
            return Err(Stop::Refused(format!(
                "no run in {file} is of a workflow in these files: give the files of {names}"
            )));
        }
        if !lacking.is_empty() {
            say::warning(format_args!("not replayed, since these files do not have them: {names}"));
        }
        found.sort_by_key(|(_, divergence)| divergence.at);
        report(replayed, &lacking, &found)
    })
}

/// What would run now in its place: the highest version, unless it is a child of a version that is
/// still there, which its parent may have named.
fn edited_definition<'a>(project: &'a Project, run: &Run) -> Option<&'a Value> {
    let named = project.workflows.iter().filter(|it| it.checked.name == run.start.name);
    let is_pinned = |version| run.start.parent.is_some() && version == run.start.version;
    let best = named.max_by_key(|it| (is_pinned(it.checked.version), it.checked.version));
    let all = project.workflows.iter().map(|workflow| &workflow.written);
    best.map(|workflow| &workflow.written)
        .or_else(|| written_in_place(all.collect(), &run.start.name))
}

fn written_in_place<'a>(mut pending: Vec<&'a Value>, name: &str) -> Option<&'a Value> {
    while let Some(value) = pending.pop() {
        let child = &value["subWorkflowParam"]["workflowDefinition"];
        if child["name"] == name {
            return Some(child);
        }
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
    }
    None
}

/// The run's own plan, and the edited one. A TaskDef that the files lack stays as it was.
fn plans(
    contents: &Contents,
    project: &Project,
    run: &Run,
    edited: &Value,
) -> Result<(Plan, Plan), Stop> {
    let unreadable =
        |why: String| Stop::Refused(format!("the definition of run {}: {why}", run.id));
    let release = contents.blobs.get(&run.start.release).map(|body| task_defs_in(body));
    let own_defs: TaskDefs = release.transpose()?.unwrap_or_default();
    let mut edited_defs = own_defs.clone();
    edited_defs.extend((*project.task_defs).clone());
    let own = contents.blobs.get(&run.start.definition).map_or("null", |body| body.get());
    let own = serde_json::from_str(own).map_err(|why| unreadable(why.to_string()))?;
    let load = |written, task_defs| {
        Plan::load(written, &Arc::new(task_defs)).map_err(|why| unreadable(why.to_string()))
    };
    Ok((load(&own, own_defs)?, load(edited, edited_defs)?))
}

fn report(
    replayed: usize,
    lacking: &BTreeSet<&str>,
    found: &[(&Run, Divergence)],
) -> Result<(), Stop> {
    let each = found.iter().map(|(run, divergence)| {
        let mut entry = json!(divergence);
        (entry["workflow"], entry["workflowId"]) = (json!(run.start.name), json!(run.id));
        entry
    });
    let all = json!({ "replayed": replayed, "notReplayed": lacking, "divergences": Vec::from_iter(each) });
    let Some((run, first)) = found.first() else {
        return say::report(all, format_args!("no divergence in {}", count(replayed, "run")));
    };
    say::report(all, describe(run, first))?;
    Err(Stop::Failed(format!("{} of {} diverged", found.len(), count(replayed, "run"))))
}

fn describe(
    run: &Run,
    Divergence { step, what, path, recorded, replayed, .. }: &Divergence,
) -> String {
    let step = step.as_ref().map(|step| format!(" at step {step}")).unwrap_or_default();
    let heading = format!("{} diverges{step} (run {}): {what}", run.start.name, run.id);
    let Some(path) = path else { return printable(&heading) };
    let text = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
    let (before, after) = match (recorded, replayed) {
        (Value::String(_), Value::String(_)) => (text(recorded), text(replayed)),
        _ => (format!("{recorded:#}"), format!("{replayed:#}")),
    };
    format!("{}\n  {}\n{}", printable(&heading), printable(path), say::difference(&before, &after))
}
