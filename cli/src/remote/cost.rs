//! `convoke cost`.

use clap::Args;
use convoke_runtime::RunId;
use serde_json::Value;

use super::{Remote, RemoteArgs};
use crate::progress::line;
use crate::say::{self, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct CostArgs {
    /// Without one, all runs are summed
    #[arg(conflicts_with_all = ["since", "until", "by"])]
    run: Option<RunId>,
    /// The first UTC day, such as 2026-12-01
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// The last UTC day
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// Any of day, workflow, model and context.KEY, with commas between
    #[arg(long, value_name = "NAMES")]
    by: Vec<String>,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub async fn cost(server: &Remote, args: &CostArgs) -> Result<(), Stop> {
    if let Some(id) = args.run {
        let usage: Value = server.get(&["workflow", &id.to_string(), "usage"], &[]).await?;
        let (own, tree) = (line::usage(&usage["run"]), line::usage(&usage["tree"]));
        return say::report(&usage, format_args!("this run: {own}\nwith all under it: {tree}"));
    }
    let query = [
        ("since", args.since.clone().unwrap_or_default()),
        ("until", args.until.clone().unwrap_or_default()),
        ("by", args.by.join(",")),
    ];
    let costs: Value = server.get(&["cost"], &query).await?;
    let mut lines = table(costs["groups"].as_array().map_or(&[], Vec::as_slice));
    lines.push(format!("in all: {}", line::usage(&costs["total"])));
    say::report(&costs, lines.join("\n"))
}

fn table(groups: &[Value]) -> Vec<String> {
    let mut lines = vec![String::new(); groups.len()];
    for name in groups.iter().take(1).filter_map(|it| it["by"].as_object()).flat_map(|it| it.keys())
    {
        let cell = |group: &Value| printable(group["by"][name].as_str().unwrap_or("(none)"));
        let width = groups.iter().map(|it| cell(it).chars().count()).max().unwrap_or(0);
        lines
            .iter_mut()
            .zip(groups)
            .for_each(|(line, it)| *line += &format!("{:width$}  ", cell(it)));
    }
    lines.into_iter().zip(groups).map(|(cells, it)| cells + &line::usage(&it["usage"])).collect()
}
