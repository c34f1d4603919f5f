//! `convoke validate`.

use std::path::PathBuf;

use clap::Args;
use convoke_runtime::{Model, Settings};
use serde_json::json;

use crate::project::{Project, Purpose};
use crate::say::{self, count};
use crate::settings;
use crate::stop::Stop;

#[derive(Args)]
pub struct ValidateArgs {
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub fn validate(args: &ValidateArgs) -> Result<(), Stop> {
    let Settings { limits, models, .. } = settings::read(&args.paths)?;
    for warning in models.iter().filter_map(|model| Model::end_warning(model)) {
        say::warning(format_args!("CONVOKE_MODEL: {warning}"));
    }
    let project = Project::load(&args.paths, &limits, Purpose::Validate)?;
    let workflows = count(project.workflows.len(), "workflow");
    let names: Vec<&String> = project.workflows.iter().map(|it| &it.checked.name).collect();
    let all = json!({ "workflows": names, "taskDefs": Vec::from_iter(project.task_defs.keys()) });
    match project.task_defs.len() {
        0 => say::report(all, format_args!("valid: {workflows}")),
        some => say::report(all, format_args!("valid: {workflows}, {}", count(some, "TaskDef"))),
    }
}
