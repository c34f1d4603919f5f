//! `convoke export`.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use convoke_runtime::{Run, RunId};
use convoke_service::transfer::{EXPORT_FORMAT, Entry, Piece, Wanted, definitions_in, pins};
use serde_json::json;
use tempfile::NamedTempFile;

use super::list::{Filter, id_of};
use super::{Remote, RemoteArgs};
use crate::say::{self, count};
use crate::stop::Stop;

/// How often a run that changes between its pieces is begun again.
const MOST_TRIES: usize = 5;

#[derive(Args)]
pub struct ExportArgs {
    /// Runs, each of which stands for the whole tree that it is in
    #[arg(value_name = "RUN", required_unless_present = "all", conflicts_with = "all")]
    runs: Vec<RunId>,
    /// Every run of the key's namespace
    #[arg(long)]
    all: bool,
    /// The file to make, which must not exist
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Freeze the runs on this server first, so that they go on only where the file is imported
    #[arg(long = "move")]
    moves: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub async fn export(server: &Remote, args: &ExportArgs) -> Result<(), Stop> {
    let path = &args.output;
    if path.symlink_metadata().is_ok() {
        return Err(Stop::Refused(format!("{} exists: choose another file", path.display())));
    }
    let folder = path.parent().unwrap_or(Path::new(""));
    let draft = NamedTempFile::new_in(folder)
        .map_err(|why| Stop::Refused(format!("cannot write {}: {why}", path.display())))?;
    let asked = if args.all { every_run(server).await? } else { args.runs.clone() };
    // Look up every run before freezing any, since an id may be mistyped.
    let mut roots = Vec::new();
    for id in asked {
        match root_above(server, id).await? {
            None if !args.all => return Err(Stop::Refused(format!("there is no run {id}"))),
            root => roots.extend(root),
        }
    }
    let (file, moves) = (BufWriter::new(draft), args.moves);
    let (runs, blobs) = Default::default();
    let mut export = Export { server, path, file, moves, runs, blobs, open_copies: 0 };
    let written = export.trees(roots).await;
    let (runs, open_copies) = (export.runs.len(), export.open_copies);
    written.and_then(|()| export.keep()).inspect_err(|_| {
        if moves {
            say::note("some runs may be frozen already: run this command again to finish the move");
        }
    })?;
    if open_copies > 0 {
        let open = count(open_copies, "open run");
        say::warning(format_args!("{open} will go on here: to take them elsewhere, add --move"));
    }
    let verb = if moves { "moved" } else { "copied" };
    let text = format!("{verb} {} to {}", count(runs, "run"), path.display());
    say::report(json!({ "runs": runs, "file": path.display().to_string(), "moved": moves }), text)
}

async fn every_run(server: &Remote) -> Result<Vec<RunId>, Stop> {
    let (all, _) = Filter::default().find(server, &[], "startTime:ASC", usize::MAX).await?;
    Ok(all.iter().filter_map(id_of).collect())
}

/// `None` if there is no such run, and `Some(None)` for a root.
async fn origin(server: &Remote, id: RunId) -> Result<Option<Option<RunId>>, Stop> {
    server.find(&["workflow", &id.to_string(), "origin"]).await
}

async fn root_above(server: &Remote, mut id: RunId) -> Result<Option<RunId>, Stop> {
    let mut passed = HashSet::new();
    loop {
        match origin(server, id).await? {
            Some(Some(above)) if passed.insert(id) => id = above,
            found => return Ok(found.map(|_| id)),
        }
    }
}

struct Export<'a> {
    server: &'a Remote,
    path: &'a Path,
    file: BufWriter<NamedTempFile>,
    moves: bool,
    runs: HashSet<RunId>,
    blobs: HashSet<String>,
    open_copies: usize,
}

impl Export<'_> {
    /// Parents first: a child that is further on than its parent knows reports to it again.
    async fn trees(&mut self, roots: Vec<RunId>) -> Result<(), Stop> {
        self.write(&Entry::ConvokeExport { format: EXPORT_FORMAT })?;
        let mut threads = BTreeMap::new();
        for root in roots {
            let mut pending = VecDeque::from([root]);
            while let Some(id) = pending.pop_front() {
                if !self.runs.insert(id) {
                    continue;
                }
                let run = self.run(id).await?;
                threads.extend(run.thread_id().map(|thread| (thread, id)));
                for child in run.tasks.iter().filter_map(|task| run.possible_child(task)) {
                    if origin(self.server, child).await? == Some(Some(id)) {
                        pending.push_back(child);
                    }
                }
            }
        }
        for run in threads.into_values() {
            self.write(&self.fetch(run, Wanted::Thread).await?)?;
        }
        self.write(&Entry::End { runs: self.runs.len() })
    }

    async fn run(&mut self, id: RunId) -> Result<Run, Stop> {
        let entry = loop {
            let freeze = ["workflow", &id.to_string(), "freeze"];
            while self.moves && !self.server.post::<bool>(&freeze, ()).await? {
                say::note(format_args!("waiting for the calls of run {id} to finish"));
            }
            match self.fetch(id, Wanted::Run).await? {
                // A worker briefly held a lease before finding the run frozen, so fetch it again.
                Entry::Run(entry) if self.moves && !entry.moved => {}
                Entry::Run(entry) => break entry,
                _ => return Err(Stop::Failed(format!("the server did not send run {id}"))),
            }
        };
        let run = entry.replay()?;
        let mut wanted: Vec<String> = pins(&run).map(str::to_owned).collect();
        while let Some(hash) = wanted.pop() {
            if self.blobs.insert(hash.clone()) {
                let blob = self.fetch(id, Wanted::Blob(&hash)).await?;
                if let Entry::Blob { body, .. } = &blob
                    && hash == run.start.release
                {
                    wanted.extend(definitions_in(body)?);
                }
                self.write(&blob)?;
            }
        }
        self.open_copies += usize::from(entry.is_open_copy(&run));
        self.write(&Entry::Run(entry)).map(|()| run)
    }

    async fn fetch(&self, id: RunId, wanted: Wanted<'_>) -> Result<Entry, Stop> {
        let which = match wanted {
            Wanted::Run => None,
            Wanted::Blob(hash) => Some(("blob", hash.to_owned())),
            Wanted::Thread => Some(("thread", true.to_string())),
        };
        let path = ["workflow", &id.to_string(), "export"];
        'tries: for _ in 0..MOST_TRIES {
            let (mut line, mut digest) = (Vec::new(), None);
            loop {
                let query = Vec::from_iter(
                    [("from", line.len().to_string())].into_iter().chain(which.clone()),
                );
                let piece: Piece = self.server.get(&path, &query).await?;
                if *digest.get_or_insert_with(|| piece.digest.clone()) != piece.digest {
                    continue 'tries;
                }
                let decoded = BASE64_STANDARD.decode_vec(&piece.data, &mut line);
                decoded.map_err(|why| Stop::cannot("read the server's reply", why))?;
                if line.len() >= piece.length || piece.data.is_empty() {
                    return Ok(Entry::read(&line)?);
                }
            }
        }
        Err(Stop::Failed(format!(
            "run {id} changes faster than it is read: pause it, or add --move"
        )))
    }

    fn write(&mut self, entry: &Entry) -> Result<(), Stop> {
        let written = serde_json::to_writer(&mut self.file, entry).map_err(std::io::Error::from);
        written.and_then(|()| writeln!(self.file)).map_err(|why| cannot_write(self.path, why))
    }

    /// Only a whole file gets the name, and only if that is still free.
    fn keep(self) -> Result<(), Stop> {
        let Self { file, path, .. } = self;
        let draft = file.into_inner().map_err(|why| cannot_write(path, why))?;
        draft.as_file().sync_all().map_err(|why| cannot_write(path, why))?;
        draft.persist_noclobber(path).map(drop).map_err(|why| cannot_write(path, why.error))
    }
}

fn cannot_write(path: &Path, why: impl std::fmt::Display) -> Stop {
    Stop::cannot(&format!("write {}", path.display()), why)
}
