//! The runs of an export, each with where it first differs under a project's definitions.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use convoke_runtime::ports::HelperProcesses;
use convoke_runtime::{Plan, Run, Settings, TaskDefs};
use convoke_service::replay::{Divergence, replay};
use convoke_service::transfer::task_defs_in;
use serde_json::Value;

use crate::export_file::{self, Contents};
use crate::process::block_on;
use crate::project::Project;
use crate::stop::Stop;

pub struct Replayed {
    /// Parents first.
    pub runs: Vec<ReplayedRun>,
    /// The workflows whose runs were not replayed, since the project does not have them.
    pub lacking: BTreeSet<String>,
    pub contents: Contents,
}

pub struct ReplayedRun {
    pub run: Run,
    /// The plan that it was recorded under.
    pub plan: Arc<Plan>,
    pub divergence: Option<Divergence>,
}

impl Replayed {
    /// It is refused if no run is of the project.
    pub fn of(file: &Path, project: &Project, settings: &Settings) -> Result<Self, Stop> {
        let mut recorded = Vec::new();
        let contents = export_file::read(file, |_, run| {
            recorded.push(run);
            Ok(())
        })?;
        let (mut runs, mut lacking, mut known) = (Vec::new(), BTreeSet::new(), HashMap::new());
        block_on(async {
            let evaluator = HelperProcesses::default();
            for mut run in recorded {
                contents.thread_of(&run).into_iter().for_each(|thread| thread.recall(&mut run));
                let key = (
                    run.start.definition.clone(),
                    run.start.release.clone(),
                    run.start.parent.is_some(),
                );
                let (plan, edited) = match known.entry(key) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(plans(&contents, project, &run)?),
                };
                lacking.extend(edited.is_none().then(|| run.start.name.clone()));
                let divergence = match edited {
                    Some(edited) => replay(&run, plan, edited, &evaluator, settings).await,
                    None => None,
                };
                runs.push(ReplayedRun { run, plan: Arc::clone(plan), divergence });
            }
            Ok(())
        })?;
        if runs.iter().all(|it| lacking.contains(&it.run.start.name)) {
            let (file, names) = (file.display(), Vec::from_iter(lacking).join(", "));
            return Err(Stop::Refused(format!(
                "no run in {file} is of a workflow in these files: give the files of {names}"
            )));
        }
        Ok(Self { runs, lacking, contents })
    }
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
) -> Result<(Arc<Plan>, Option<Plan>), Stop> {
    let unreadable =
        |why: String| Stop::Refused(format!("the definition of run {}: {why}", run.id));
    let release = contents.blobs.get(&run.start.release).map(|body| task_defs_in(body));
    let own_defs: TaskDefs = release.transpose()?.unwrap_or_default();
    let mut edited_defs = own_defs.clone();
    edited_defs.extend((*project.task_defs).clone());
    let own = contents.blobs.get(&run.start.definition).map_or("null", |body| body.get());
    let own = serde_json::from_str(own).map_err(|why| unreadable(why.to_string()))?;
    let own = run.start.source.as_deref().unwrap_or(&own);
    let load = |written, task_defs| {
        Plan::load(written, &Arc::new(task_defs)).map_err(|why| unreadable(why.to_string()))
    };
    let edited = edited_definition(project, run).map(|edited| load(edited, edited_defs));
    Ok((Arc::new(load(own, own_defs)?), edited.transpose()?))
}
