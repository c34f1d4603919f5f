//! Locks a data directory and checks its format.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::backup;

/// Kept in SQLite's `user_version`, which is 0 in a new file.
const FORMAT: i64 = FIRST_RELEASED + STEPS.len() as i64 - 1;
const FIRST_RELEASED: i64 = 4;
/// The first makes the tables of `FIRST_RELEASED`, and each other brings them to the next format.
const STEPS: [&str; 2] = [include_str!("format_4.sql"), include_str!("format_5.sql")];

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "another Convoke process is using {}; stop it, or choose another data directory",
        .0.display()
    )]
    InUse(PathBuf),
    #[error(
        "{} holds data of format {found}, and this Convoke reads format {FORMAT}; \
         upgrade Convoke, or choose another data directory",
        dir.display()
    )]
    Newer { dir: PathBuf, found: i64 },
    #[error(
        "{} holds data of format {found}, from before Convoke's first release, and this Convoke \
         reads format {FORMAT}; open it once with release 0.1.0, which upgrades it, or choose \
         another data directory",
        dir.display()
    )]
    Older { dir: PathBuf, found: i64 },
    #[error(
        "{} is a backup that was cut off, and lacks data; take the backup again",
        .0.display()
    )]
    UnfinishedBackup(PathBuf),
    #[error(
        "cannot upgrade the data in {}: {cause}; that needs as much free room as it takes now",
        dir.display()
    )]
    Upgrade { dir: PathBuf, cause: String },
    #[error("cannot keep data in {}: {cause}; choose another data directory", dir.display())]
    Unusable { dir: PathBuf, cause: String },
}

impl OpenError {
    pub(crate) fn unusable(dir: &Path, cause: impl ToString) -> Self {
        Self::Unusable { dir: dir.to_owned(), cause: cause.to_string() }
    }
}

/// The system releases the lock when the file is closed, however the process ends.
pub(super) fn lock(dir: &Path) -> Result<File, OpenError> {
    if dir.join(backup::UNFINISHED).exists() {
        return Err(OpenError::UnfinishedBackup(dir.to_owned()));
    }
    let file = create_lock_file(dir).map_err(|cause| OpenError::unusable(dir, cause))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(dir.to_owned())),
        Err(TryLockError::Error(cause)) => Err(OpenError::unusable(dir, cause)),
    }
}

fn create_lock_file(dir: &Path) -> io::Result<File> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)?;
    File::create(dir.join("lock"))
}

/// An empty file that only its owner may read, since the directory may have been open to all.
/// SQLite gives the WAL the same mode.
pub(super) fn create_private(file: &Path) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(file).map(drop)
}

/// The one connection that writes, with the tables in place.
pub(super) fn for_writing(dir: &Path, file: &Path) -> Result<Connection, OpenError> {
    let unusable = |cause| OpenError::unusable(dir, cause);
    if !file.exists() {
        create_private(file).map_err(|cause| OpenError::unusable(dir, cause))?;
    }
    let mut sql = Connection::open(file).map_err(unusable)?;
    let found = sql.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(unusable)?;
    let steps = match found {
        0 => &STEPS[..],
        FIRST_RELEASED..=FORMAT => &STEPS[(found - FIRST_RELEASED) as usize + 1..],
        ..FIRST_RELEASED => return Err(OpenError::Older { dir: dir.to_owned(), found }),
        _ => return Err(OpenError::Newer { dir: dir.to_owned(), found }),
    };
    if found == FIRST_RELEASED {
        sql = rewritten(sql, file).map_err(|cause| OpenError::Upgrade {
            dir: dir.to_owned(),
            cause: cause.to_string(),
        })?;
    }
    // A checkpoint stalls writers, and a longer WAL lets it copy each busy page fewer times.
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864;
        PRAGMA cache_size = -2048; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;";
    sql.execute_batch(settings).map_err(unusable)?;
    if !steps.is_empty() {
        let upgrade = format!("BEGIN; {} PRAGMA user_version = {FORMAT}; COMMIT;", steps.concat());
        sql.execute_batch(&upgrade).map_err(unusable)?;
    }
    sql.set_prepared_statement_cache_capacity(32);
    Ok(sql)
}

/// Format 4 left what it deleted in the file's free room, where no later erasure would find it.
fn rewritten(sql: Connection, file: &Path) -> Result<Connection, Box<dyn std::error::Error>> {
    let draft = file.with_extension("new");
    // No WAL of the old file may outlive it.
    sql.pragma_update(None, "journal_mode", "DELETE")?;
    create_private(&draft)?;
    let copied = backup::copy(&sql, &draft, file);
    copied.inspect_err(|_| drop(std::fs::remove_file(&draft)))?;
    Ok(Connection::open(file)?)
}
