//! `convoke import`.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use convoke_runtime::runs::Imported;
use convoke_runtime::{Error, Run};
use convoke_service::transfer::{Entry, Import, Part, RunEntry};
use reqwest::Method;
use serde_json::json;

use super::{Remote, RemoteArgs};
use crate::export_file::{self, lines};
use crate::say::{self, count};
use crate::stop::Stop;

/// In Base64 it is within the megabyte that every server takes, whatever its limits.
const PART_BYTES: usize = 720 << 10;

#[derive(Args)]
pub struct ImportArgs {
    /// A file that `convoke export` made
    file: PathBuf,
    /// Have open runs go on although they were exported without --move. Their source must be gone
    /// for good, or both will make their calls
    #[arg(long)]
    resume_copies: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub async fn import(server: &Remote, args: &ImportArgs) -> Result<(), Stop> {
    // The whole file is checked before any of it is sent.
    let check = |entry: &RunEntry, run| {
        if args.resume_copies { Ok(()) } else { refuse_open_copy(entry, &run) }
    };
    let format = export_file::read(&args.file, check)?.format;
    let (mut runs, mut new) = (Vec::new(), 0);
    for line in lines(&args.file)? {
        let (_, line) = line?;
        let entry = Entry::read(&line)?;
        if let Entry::Blob { .. } | Entry::Run(_) | Entry::Thread(_) = entry {
            let imported = send(server, &line, format, args.resume_copies).await?;
            if let Entry::Run(run) = entry {
                new += usize::from(imported == Imported::Stored);
                runs.push((run.id, run.commits.len()));
            }
        }
    }
    // Parents first, as in the file, or a child's notice would wait for the sweeper.
    for (id, commits) in &runs {
        let query = [("commits", commits.to_string())];
        server.command(Method::POST, &["workflow", &id.to_string(), "thaw"], &query).await?;
    }
    let known = runs.len() - new;
    let text = format!("imported {}; {known} here already", count(new, "run"));
    say::report(json!({ "imported": new, "present": known }), text)
}

async fn send(
    server: &Remote,
    line: &[u8],
    format: u32,
    resume_copies: bool,
) -> Result<Imported, Stop> {
    let mut pieces = line.chunks(PART_BYTES).map(|piece| BASE64_STANDARD.encode(piece));
    let (data, mut parts) = (pieces.next_back().unwrap_or_default(), Vec::new());
    for data in pieces {
        parts.push(server.post(&["imports", "parts"], Part { data }).await?);
    }
    let import = Import { format, parts, data, resume_copies };
    loop {
        match server.post(&["imports"], &import).await? {
            Imported::Partly => {}
            done => return Ok(done),
        }
    }
}

fn refuse_open_copy(entry: &RunEntry, run: &Run) -> Result<(), Error> {
    if !entry.is_open_copy(run) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "run {} is open and may still go on at its source, so its calls would be made twice: \
         export it with --move, or add --resume-copies if the source is gone for good",
        run.id
    )))
}
