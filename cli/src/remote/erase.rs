//! `convoke erase`.

use std::collections::BTreeSet;

use clap::Args;
use convoke_runtime::RunId;
use convoke_service::control::{Erased, Progress};
use serde_json::json;

use super::list::{Filter, Label, id_of};
use super::{Remote, RemoteArgs};
use crate::say::{self, count};
use crate::stop::Stop;

#[derive(Args)]
pub struct EraseArgs {
    /// The runs. Every run that they started goes with them, and so do their forks
    #[arg(value_name = "RUN", required_unless_present = "context", conflicts_with = "context")]
    runs: Vec<RunId>,
    /// Every run with this label, and the label itself in the totals and the audit log
    #[arg(long, value_name = "KEY=VALUE", value_parser = Label::read)]
    context: Option<Label>,
    /// Only list the runs
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first. It is needed where there is no terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub async fn erase(server: &Remote, args: &EraseArgs) -> Result<(), Stop> {
    if args.dry_run {
        let doomed = Vec::from_iter(doomed(server, args).await?);
        say::list(&doomed, RunId::to_string)?;
        say::note(format_args!(
            "it would erase {}. Any that is open first undoes its steps",
            count(doomed.len(), "run")
        ));
        return Ok(());
    }
    if !args.yes {
        let runs = count(doomed(server, args).await?.len(), "run");
        let unasked = || Stop::Refused(format!("this would erase {runs} for good: add --yes"));
        let agrees = say::ask(&format!(
            "Really erase {runs}, for good? Any that is open first undoes its steps."
        ))
        .ok_or_else(unasked)??;
        agrees.then_some(()).ok_or_else(|| Stop::Failed("nothing was changed".to_owned()))?;
    }
    let mut erased = 0;
    if let Some(Label { key, value }) = &args.context {
        let mut next = Some(Progress::Start);
        while let Some(from) = next {
            let part: Erased = server
                .post(&["erasures"], json!({ "key": key, "value": value, "from": from }))
                .await?;
            (erased, next) = (erased + part.runs, part.next);
        }
    }
    // All are looked up first, so that a wrong id erases nothing.
    let mut taken = BTreeSet::new();
    for (run, reach) in reaches(server, &args.runs).await? {
        if !taken.contains(&run) {
            erased += server
                .post::<Erased>(&["workflow", &run.to_string(), "erasure"], json!({}))
                .await?
                .runs;
            taken.extend(reach);
        }
    }
    say::report(json!({ "runs": erased }), format!("erased {}", count(erased, "run")))
}

async fn reaches(server: &Remote, runs: &[RunId]) -> Result<Vec<(RunId, Vec<RunId>)>, Stop> {
    let mut all = Vec::new();
    for &run in runs {
        all.push((run, server.get(&["workflow", &run.to_string(), "erasure"], &[]).await?));
    }
    Ok(all)
}

async fn doomed(server: &Remote, args: &EraseArgs) -> Result<BTreeSet<RunId>, Stop> {
    let Some(label) = &args.context else {
        return Ok(reaches(server, &args.runs)
            .await?
            .into_iter()
            .flat_map(|(_, all)| all)
            .collect());
    };
    let filter = Filter::of_label(label.clone());
    let mut doomed = BTreeSet::new();
    for run in
        filter.find(server, &[], "startTime:ASC", usize::MAX).await?.0.iter().filter_map(id_of)
    {
        if !doomed.contains(&run) {
            let (path, query) =
                (["workflow", &run.to_string(), "erasure"], ("asLabelled", "true".into()));
            doomed.extend(server.get::<Vec<RunId>>(&path, &[query]).await?);
        }
    }
    Ok(doomed)
}
