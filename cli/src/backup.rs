//! `convoke backup`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use crate::stop::Stop;
use crate::{say, self_token};

#[derive(Args)]
pub struct BackupArgs {
    /// The directory to make, which must not exist. It is a data directory like any other
    #[arg(value_name = "DIR")]
    to: PathBuf,
    /// Where runs and definitions are kept
    #[arg(long, value_name = "DIR", default_value = ".convoke")]
    data_dir: PathBuf,
}

pub fn backup(BackupArgs { to, data_dir }: &BackupArgs) -> Result<(), Stop> {
    let name = to.display();
    DirBuilder::new().mode(0o700).create(to).map_err(|why| match why.kind() {
        ErrorKind::AlreadyExists => Stop::Refused(format!("{name} exists: choose another name")),
        _ => Stop::Refused(format!("cannot make {name}: {why}")),
    })?;
    let copied = convoke_embedded::back_up(data_dir, to, || copy_token(data_dir, to));
    copied.inspect_err(|_| drop(fs::remove_dir_all(to)))?;
    let text = format!("backed up {} to {name}", data_dir.display());
    say::report(json!({ "directory": name.to_string() }), text)
}

fn copy_token(from: &Path, to: &Path) -> io::Result<()> {
    let copy = to.join(self_token::FILE_NAME);
    match fs::copy(from.join(self_token::FILE_NAME), &copy) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        copied => copied.and_then(|_| File::open(copy)?.sync_all()),
    }
}

impl From<convoke_embedded::BackupError> for Stop {
    fn from(error: convoke_embedded::BackupError) -> Self {
        match error {
            convoke_embedded::BackupError::NoData(_) => Self::Refused(error.to_string()),
            convoke_embedded::BackupError::Failed(_) => Self::Failed(error.to_string()),
        }
    }
}
