//! Opening a data directory, and what a restart finds in it.

use convoke_runtime::contract::index::{everything, summary};
use convoke_runtime::contract::run;
use convoke_runtime::ports::{Claim, Offer, PortResult, Written};
use rusqlite::Connection;
use tempfile::tempdir;

use crate::database::FILE_NAME;
use crate::{Embedded, OpenError};

#[test]
fn a_directory_in_use_is_refused_until_its_last_user_goes() {
    let dir = tempdir().unwrap();
    let backend = Embedded::open(dir.path()).unwrap().backend();
    assert!(matches!(Embedded::open(dir.path()), Err(OpenError::InUse(_))));
    drop(backend);
    assert!(Embedded::open(dir.path()).is_ok());
}

#[cfg(unix)]
#[test]
fn a_new_directory_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let parent = tempdir().unwrap();
    let dir = parent.path().join("new/data ?#%");
    Embedded::open(&dir).unwrap();
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn an_older_or_newer_format_is_refused_with_its_cure_and_left_alone() {
    let (older, newer) = ("open it once with release 0.1.0", "upgrade Convoke");
    for (format, cure) in [(1, older), (3, older), (6, newer)] {
        let dir = tempdir().unwrap();
        let file = dir.path().join(FILE_NAME);
        Connection::open(&file).unwrap().pragma_update(None, "user_version", format).unwrap();
        let stored = std::fs::read(&file).unwrap();

        let refusal = Embedded::open(dir.path()).err().unwrap().to_string();
        assert!(refusal.contains(&format!("holds data of format {format},")), "{refusal}");
        assert!(refusal.contains(cure), "{refusal}");
        assert!(std::fs::read(&file).unwrap() == stored);
    }
}

#[test]
fn a_file_that_is_no_database_is_refused_and_left_alone() {
    let dir = tempdir().unwrap();
    let (file, notes) = (dir.path().join(FILE_NAME), "my notes\n".repeat(100));
    std::fs::write(&file, &notes).unwrap();
    for path in [dir.path(), &file] {
        assert!(matches!(Embedded::open(path), Err(OpenError::Unusable { .. })));
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), notes);
}

#[tokio::test]
async fn a_restart_keeps_the_data_and_frees_leases_and_hidden_offers() -> PortResult<()> {
    let dir = tempdir().unwrap();
    let offer = |call| Offer { queue: "mail".into(), since: 1, run: run("a"), call };
    let before = Embedded::open(dir.path()).unwrap().backend();
    assert_eq!(before.log.append(run("a"), 0, vec![1], Some(5)).await?, Written::Done);
    for key in ["leased", "recorded", "forgotten"] {
        assert_eq!(before.claims.take(key, "ann", 0, 100).await?, Claim::Taken);
    }
    for key in ["recorded", "forgotten"] {
        assert_eq!(before.claims.record(key, "ann", vec![2]).await?, Written::Done);
    }
    before.board.post(vec![offer(1), offer(2)]).await?;
    assert_eq!(before.board.take("mail", 2, 0, 100).await?.len(), 2);
    before.board.remove(vec![offer(2)]).await?;
    before.claims.forget(vec!["forgotten".into()]);
    before.index.put(summary(1)).await?;
    drop(before);

    let after = Embedded::open(dir.path()).unwrap().backend();
    assert_eq!(after.log.read(run("a"), 0).await?, [[1]]);
    assert_eq!(after.wake.due(5).await?, [run("a")]);
    assert_eq!(after.claims.take("leased", "bob", 0, 100).await?, Claim::Retaken);
    assert_eq!(after.claims.take("recorded", "bob", 0, 100).await?, Claim::Done(vec![2]));
    assert_eq!(after.claims.take("forgotten", "bob", 0, 100).await?, Claim::Taken);
    assert_eq!(after.board.take("mail", 2, 0, 100).await?, [offer(1)]);
    assert_eq!(after.index.search(&everything()).await?.runs, [summary(1)]);
    Ok(())
}
