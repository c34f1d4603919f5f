//! The calls that may have been sent, in a file of their own, so that a restart knows which a crash
//! cut off. A line is `+KEY` or `-KEY`. It is synced only on request: a write alone outlives the process.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NAME: &str = "in-flight";
/// The file is written anew once it has this many lines more than it needs.
const MOST_STALE_LINES: usize = 20_000;

pub(crate) struct InFlight {
    path: PathBuf,
    keys: HashSet<String>,
    /// `None` until the file is next written anew: at first, and after a write has failed.
    file: Option<Arc<File>>,
    lines: usize,
}

impl InFlight {
    pub fn load(dir: &Path) -> io::Result<Self> {
        let (path, mut keys) = (dir.join(NAME), HashSet::new());
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        for line in String::from_utf8_lossy(&bytes).split_inclusive('\n') {
            match line.strip_suffix('\n').and_then(|whole| whole.split_at_checked(1)) {
                Some(("+", key)) => drop(keys.insert(key.to_owned())),
                Some(("-", key)) => drop(keys.remove(key)),
                _ => {}
            }
        }
        Ok(Self { path, keys, file: None, lines: 0 })
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn add(&mut self, key: &str) {
        if self.keys.insert(key.to_owned()) {
            self.append(&format!("+{key}\n"), 1);
        }
    }

    pub fn remove(&mut self, keys: &[impl AsRef<str>]) {
        let removed = keys.iter().map(AsRef::as_ref).filter(|key| self.keys.remove(*key));
        let lines = Vec::from_iter(removed.map(|key| format!("-{key}\n")));
        if !lines.is_empty() {
            self.append(&lines.concat(), lines.len());
        }
    }

    /// The file, with every change so far written to it.
    pub fn file(&mut self) -> io::Result<Arc<File>> {
        let file = match self.file.take() {
            Some(file) if self.lines < self.keys.len() + MOST_STALE_LINES => file,
            _ => self.write_anew()?,
        };
        Ok(self.file.insert(file).clone())
    }

    /// A full disk must not stop the calls. One that may not be repeated asks for `file` first.
    fn append(&mut self, text: &str, lines: usize) {
        if let Err(error) = self.file().and_then(|file| (&*file).write_all(text.as_bytes())) {
            tracing::warn!(%error, "a call in flight was not noted");
            self.file = None;
        }
        self.lines += lines;
    }

    fn write_anew(&mut self) -> io::Result<Arc<File>> {
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(
            String::from_iter(self.keys.iter().map(|key| format!("+{key}\n"))).as_bytes(),
        )?;
        file.sync_data()?;
        fs::rename(&draft, &self.path)?;
        self.path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())?;
        self.lines = self.keys.len();
        Ok(Arc::new(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_in_flight_is_found_again_and_the_file_stays_small() {
        let dir = tempfile::tempdir().unwrap();
        let mut before = InFlight::load(dir.path()).unwrap();
        before.add("open");
        for key in (0..MOST_STALE_LINES).map(|number| number.to_string()) {
            before.add(&key);
            before.remove(&[key]);
        }
        (&*before.file().unwrap()).write_all(b"-open").unwrap();
        assert_eq!(InFlight::load(dir.path()).unwrap().keys, ["open".to_owned()].into());
        assert!(fs::read_to_string(before.path).unwrap().lines().count() < MOST_STALE_LINES);
    }
}
