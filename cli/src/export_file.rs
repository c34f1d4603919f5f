//! Reading a file that `convoke export` made.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use convoke_runtime::{Error, Run, RunId};
use convoke_service::transfer::{
    Entry, RunEntry, ThreadEntry, check_export_format, definitions_in, pins,
};
use serde_json::value::RawValue;

use crate::stop::Stop;

/// What is known of a file once all of it has been checked.
#[derive(Default)]
pub struct Contents {
    pub format: u32,
    /// Definitions and releases, by hash. Every one that a run pins is here.
    pub blobs: HashMap<String, Box<RawValue>>,
    threads: HashMap<RunId, ThreadEntry>,
    runs: HashSet<RunId>,
    has_ended: bool,
}

/// Those that are not blank, each with its number.
pub fn lines(path: &Path) -> Result<impl Iterator<Item = Result<(usize, Vec<u8>), Stop>>, Stop> {
    let unreadable = move |why| Stop::Refused(format!("cannot read {}: {why}", path.display()));
    let numbered = BufReader::new(File::open(path).map_err(unreadable)?).split(b'\n').zip(1..);
    Ok(numbered.filter_map(move |(line, number)| match line {
        Ok(line) => {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            (!line.is_empty()).then(|| Ok((number, line.to_vec())))
        }
        Err(why) => Some(Err(unreadable(why))),
    }))
}

/// Checks the whole file, and shows each of its runs to `take`, parents first.
pub fn read(
    path: &Path,
    mut take: impl FnMut(&RunEntry, Run) -> Result<(), Error>,
) -> Result<Contents, Stop> {
    let (name, mut lines) = (path.display(), lines(path)?);
    let first = lines.next().transpose()?.and_then(|(_, line)| Entry::read(&line).ok());
    let Some(Entry::ConvokeExport { format }) = first else {
        return Err(Stop::Refused(format!("{name} is not a file that `convoke export` made")));
    };
    check_export_format(format).map_err(|why| Stop::Refused(format!("{name}: {why}")))?;
    let mut contents = Contents { format, ..Contents::default() };
    for line in lines {
        let (number, line) = line?;
        let checked = Entry::read(&line).and_then(|entry| contents.add(entry, &mut take));
        checked.map_err(|why| Stop::Refused(format!("{name}, line {number}: {why}")))?;
    }
    let cut_short = || Stop::Refused(format!("{name} was cut short: copy or export it again"));
    contents.has_ended.then_some(contents).ok_or_else(cut_short)
}

impl Contents {
    pub fn thread_of(&self, run: &Run) -> Option<&ThreadEntry> {
        self.threads.get(&run.thread_id()?)
    }

    fn add(
        &mut self,
        entry: Entry,
        take: impl FnOnce(&RunEntry, Run) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match entry {
            Entry::Blob { hash, body } if !self.has_ended => drop(self.blobs.insert(hash, body)),
            Entry::Run(entry) if !self.has_ended && self.runs.insert(entry.id) => {
                let run = entry.replay()?;
                self.check_pins(&run)?;
                take(&entry, run)?;
            }
            Entry::Thread(entry) if !self.has_ended => drop(self.threads.insert(entry.id(), entry)),
            Entry::End { runs } if runs == self.runs.len() => self.has_ended = true,
            _ => {
                return Err(Error::Invalid(
                    "lines have been added or taken out: export again".into(),
                ));
            }
        }
        Ok(())
    }

    fn check_pins(&self, run: &Run) -> Result<(), Error> {
        let release = self.blobs.get(&run.start.release).map(|body| definitions_in(body));
        let named = release.transpose()?.unwrap_or_default();
        let mut needed = pins(run).chain(named.iter().map(String::as_str));
        match needed.find(|hash| !self.blobs.contains_key(*hash)) {
            Some(hash) => {
                Err(Error::Invalid(format!("run {} pins {hash}, which the file lacks", run.id)))
            }
            None => Ok(()),
        }
    }
}
