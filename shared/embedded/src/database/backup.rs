//! A copy of the database as of one moment, made while another process may be writing.

use std::error::Error;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf, absolute};

use rusqlite::{Connection, OpenFlags};

use super::FILE_NAME;

/// The database of a backup, until it is whole.
pub(super) const UNFINISHED: &str = "unfinished";

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("{} holds no data of Convoke's: give the server's --data-dir", .0.display())]
    NoData(PathBuf),
    #[error("cannot copy the data: {0}")]
    Failed(String),
}

/// Makes the empty directory `to` a data directory. It takes no lock, and holds up no writer.
/// `add_files` puts in whatever else belongs there. Until all is done, no server opens it.
pub fn back_up(
    dir: &Path,
    to: &Path,
    add_files: impl FnOnce() -> io::Result<()>,
) -> Result<(), BackupError> {
    if !dir.join(FILE_NAME).is_file() {
        return Err(BackupError::NoData(dir.to_owned()));
    }
    let work = || {
        // Absolute, or SQLite would take a name that begins with "file:" for a URI.
        let (file, draft) = (absolute(dir.join(FILE_NAME))?, absolute(to.join(UNFINISHED))?);
        super::open::create_private(&draft)?;
        add_files()?;
        let sql = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        copy(&sql, &draft, &absolute(to.join(FILE_NAME))?)
    };
    work().map_err(|cause| BackupError::Failed(cause.to_string()))
}

/// Fills the empty file `draft`, and then renames it.
pub(super) fn copy(sql: &Connection, draft: &Path, to: &Path) -> Result<(), Box<dyn Error>> {
    sql.execute("VACUUM INTO ?", [draft.to_str().ok_or("the path is not UTF-8")?])?;
    File::open(draft)?.sync_all()?;
    fs::rename(draft, to)?;
    Ok(to.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())?)
}
