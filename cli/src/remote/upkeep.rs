//! `convoke doctor` and `convoke redrive`.

use std::collections::BTreeMap;

use clap::Args;
use console::style;
use convoke_service::doctor::{Finding, Health};
use serde_json::json;

use super::{Remote, RemoteArgs};
use crate::say::{self, count, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct DoctorArgs {
    /// Leave out the one small paid call to each model that is in use
    #[arg(long)]
    skip_models: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub async fn doctor(server: &Remote, args: &DoctorArgs) -> Result<(), Stop> {
    let asked = json!({ "callModels": !args.skip_models });
    let findings: Vec<Finding> = server.post(&["doctor"], asked).await?;
    let width = findings.iter().map(|it| it.check.chars().count()).max().unwrap_or(0);
    let lines = findings.iter().map(|Finding { check, health, detail }| {
        let mark = match health {
            Health::Ok => style("ok     ").green(),
            Health::Warning => style("warning").yellow(),
            Health::Failed => style("failed ").red(),
        };
        format!("{mark}  {}", printable(&format!("{check:width$}  {detail}")))
    });
    say::report(&findings, lines.collect::<Vec<_>>().join("\n"))?;
    match findings.iter().filter(|it| it.health == Health::Failed).count() {
        0 => Ok(()),
        failed => Err(Stop::Failed(format!("{} failed", count(failed, "check")))),
    }
}

pub async fn redrive(server: &Remote) -> Result<(), Stop> {
    let moving: BTreeMap<String, usize> = server.post(&["redrive"], json!({})).await?;
    let line = |(queue, dead): (&String, &usize)| {
        format!("moving {} back to the {queue} queue", count(*dead, "dead letter"))
    };
    let lines = moving.iter().map(line).collect::<Vec<_>>().join("\n");
    say::report(&moving, if moving.is_empty() { "there are no dead letters" } else { &lines })
}
