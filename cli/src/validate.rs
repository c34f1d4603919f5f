//! `convoke validate`.

use convoke_runtime::Settings;

use crate::args::ValidateArgs;
use crate::project::{Project, Purpose};
use crate::say::{self, count};
use crate::stop::Stop;

pub fn validate(args: &ValidateArgs) -> Result<(), Stop> {
    let limits = Settings::from_env().map_err(Stop::Refused)?.limits;
    let project = Project::load(&args.paths, &limits, Purpose::Validate)?;
    let workflows = count(project.workflows.len(), "workflow");
    match project.task_defs.len() {
        0 => say::result(format_args!("valid: {workflows}")),
        some => say::result(format_args!("valid: {workflows}, {}", count(some, "TaskDef"))),
    }
}
