//! `convoke replay`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use convoke_runtime::Run;
use convoke_service::replay::Divergence;
use serde_json::{Value, json};

use crate::project::{Project, Purpose};
use crate::replayed::Replayed;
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
    let Replayed { runs, lacking, .. } = Replayed::of(&args.file, &project, &settings)?;
    let mut found =
        Vec::from_iter(runs.iter().filter_map(|it| Some((&it.run, it.divergence.clone()?))));
    found.sort_by_key(|(_, divergence)| divergence.at);
    if !lacking.is_empty() {
        let names = Vec::from_iter(lacking.iter().cloned()).join(", ");
        say::warning(format_args!("not replayed, since these files do not have them: {names}"));
    }
    report(runs.iter().filter(|it| !lacking.contains(&it.run.start.name)).count(), &lacking, &found)
}

fn report(
    replayed: usize,
    lacking: &BTreeSet<String>,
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
