//! `convoke graph`.

use std::path::PathBuf;

use clap::Args;
use convoke_runtime::Plan;
use convoke_service::inspect::mermaid;
use serde_json::json;

use crate::project::{Project, Purpose, limits};
use crate::say;
use crate::stop::Stop;

#[derive(Args)]
pub struct GraphArgs {
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The workflow to draw [default: the one that no other calls]
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
}

pub fn graph(args: &GraphArgs) -> Result<(), Stop> {
    let project = Project::load(&args.paths, &limits()?, Purpose::Register)?;
    let written = &project.choose(args.workflow.as_deref())?.written;
    let plan =
        Plan::load(written, &project.task_defs).map_err(|why| Stop::Refused(why.to_string()))?;
    let text = mermaid(&plan);
    say::report(json!({ "workflow": plan.name, "mermaid": text }), text.trim_end())
}
