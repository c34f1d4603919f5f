//! `convoke apply` and `convoke rollback`.

use std::path::PathBuf;

use clap::Args;
use console::style;
use convoke_runtime::Record;
use convoke_service::definitions::{Application, Change, Difference, Rollback};

use super::{Remote, RemoteArgs};
use crate::project::{Project, Purpose, limits};
use crate::say::{self, count, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct ApplyArgs {
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Also unregister whatever is not in these files
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct RollbackArgs {
    /// The number of the release to go back to [default: the one before]
    release: Option<u64>,
    /// Only list the releases
    #[arg(long, conflicts_with_all = ["release", "dry_run", "yes"])]
    list: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
struct Consent {
    /// Only show the difference
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
}

pub async fn apply(server: &Remote, args: &ApplyArgs) -> Result<(), Stop> {
    let project = Project::load(&args.paths, &limits()?, Purpose::Register)?;
    if let Some(file) = crate::settings::beside(&args.paths) {
        let why = "a server reads its own when it starts, and a stack its secret CONVOKE_CONFIG";
        say::note(format_args!("{} is no part of a release: {why}", file.display()));
    }
    let task_defs = project.task_def_list();
    let definitions = project.workflows.into_iter().map(|workflow| workflow.written).collect();
    let trial =
        Application { definitions, task_defs, prune: args.prune, dry_run: true, from: None };
    let difference: Difference = server.post(&["releases"], &trial).await?;
    if difference.changes.is_empty() {
        let text = format!("nothing differs from release {}", difference.from);
        return say::report(difference, text);
    }
    if !args.consent.to(&difference)? {
        return Ok(());
    }
    let asked = Application { dry_run: false, from: Some(difference.from), ..trial };
    report(&server.post(&["releases"], asked).await?)
}

pub async fn roll_back(server: &Remote, args: &RollbackArgs) -> Result<(), Stop> {
    if args.list {
        let all: Vec<Record> = server.get(&["releases"], &[]).await?;
        return say::list(&all, |Record { number, at, by, restores, .. }| {
            let aside = restores.map(|to| format!("  (back to {to})")).unwrap_or_default();
            format!("{number:>4}  {}  {by}{aside}", say::time(*at))
        });
    }
    let trial = Rollback { to: args.release, dry_run: true, from: None };
    let difference: Difference = server.post(&["releases", "rollback"], &trial).await?;
    if !args.consent.to(&difference)? {
        return Ok(());
    }
    let asked = Rollback { dry_run: false, from: Some(difference.from), ..trial };
    report(&server.post(&["releases", "rollback"], asked).await?)
}

impl Consent {
    /// Shows the difference, and says whether to go on.
    fn to(&self, difference: &Difference) -> Result<bool, Stop> {
        let text = difference.changes.iter().map(describe).collect::<Vec<_>>().join("\n");
        if self.dry_run {
            return say::report(difference, text).map(|()| false);
        }
        if say::is_json() {
            say::aside(text)
        } else {
            say::result(text)?
        }
        say::confirm("Make this the current release?", self.yes).map(|()| true)
    }
}

fn describe(Change { what, before, after }: &Change) -> String {
    let heading = |sign| style(format!("{sign} {}", printable(what))).bold();
    match (before, after) {
        (None, _) => heading('+').green().to_string(),
        (_, None) => heading('-').red().to_string(),
        (Some(before), Some(after)) => {
            format!("{}\n{}", heading('~').yellow(), say::difference(before, after))
        }
    }
}

fn report(difference: &Difference) -> Result<(), Stop> {
    let (release, changes) = (difference.release, count(difference.changes.len(), "change"));
    say::report(difference, format_args!("release {release} is current, with {changes}"))
}
