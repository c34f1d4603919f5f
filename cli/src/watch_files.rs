//! `convoke serve --watch`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::project::{Project, Purpose, SCRIPT, expand};
use crate::say::{self, count};
use crate::server::{Server, register};
use crate::settings;
use crate::stop::Stop;

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub struct Files<'a> {
    paths: &'a [PathBuf],
    /// Each file's time and length.
    seen: BTreeMap<PathBuf, (SystemTime, u64)>,
}

impl<'a> Files<'a> {
    pub fn as_now(paths: &'a [PathBuf]) -> Self {
        let files = paths.iter().flat_map(|path| expand(path).unwrap_or_default());
        let stamp = |file: PathBuf| {
            let about = file.metadata().ok()?;
            Some((file, (about.modified().ok()?, about.len())))
        };
        Self { paths, seen: files.chain(settings::beside(paths)).filter_map(stamp).collect() }
    }

    /// Never ends. It applies a change once the files have stopped changing, so as not to read half a save.
    pub async fn keep_applying(mut self, server: &Server) {
        let mut last = self.seen.clone();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let now = Self::as_now(self.paths);
            if std::mem::replace(&mut last, now.seen.clone()) != now.seen || now.seen == self.seen {
                continue;
            }
            let changed =
                now.seen.keys().filter(|file| self.seen.get(*file) != now.seen.get(*file));
            for file in
                changed.filter(|it| it.ends_with(SCRIPT) || it.ends_with(settings::CONFIG_FILE))
            {
                say::warning(format_args!(
                    "{} has changed: restart the server to use it",
                    file.display()
                ));
            }
            if let Err(why) = now.apply(server).await {
                say::error(format_args!("{why}, so the server keeps the definitions that it had"));
            }
            self = now;
        }
    }

    async fn apply(&self, server: &Server) -> Result<(), Stop> {
        let project =
            Project::load(self.paths, &server.service.settings().limits, Purpose::Register)?;
        register(&server.session, &project).await?;
        say::note(format_args!("applied {}", count(project.workflows.len(), "workflow")));
        Ok(())
    }
}
