//! Promises of `Documents`.

use super::support::{Dice, HUGE, ODD_KEYS, RACERS, race};
use crate::ports::Written::{Conflict, Done};
use crate::ports::{Backend, Document, PortResult};

fn stored(version: u64, body: impl Into<Vec<u8>>) -> Option<Document> {
    Some(Document { version, body: body.into() })
}

pub async fn a_document_is_replaced_only_at_its_version(backend: &Backend) -> PortResult<()> {
    let documents = &backend.documents;
    assert_eq!(documents.put("key", 1, "early".into()).await?, Conflict);
    assert_eq!(documents.get("key").await?, None);

    assert_eq!(documents.put("key", 0, "first".into()).await?, Done);
    assert_eq!(documents.put("key", 0, "first".into()).await?, Conflict);
    assert_eq!(documents.put("key", 2, "ahead".into()).await?, Conflict);
    assert_eq!(documents.get("key").await?, stored(1, "first"));

    assert_eq!(documents.put("key", 1, "second".into()).await?, Done);
    assert_eq!(documents.put("key", 1, "stale".into()).await?, Conflict);
    assert_eq!(documents.get("key").await?, stored(2, "second"));
    Ok(())
}

pub async fn racing_updates_lose_nothing(backend: &Backend) -> PortResult<()> {
    race(backend, |Backend { documents, .. }, racer| async move {
        loop {
            let found = documents.get("names").await?;
            let (version, mut names) = found.map_or((0, vec![]), |it| (it.version, it.body));
            names.push(racer as u8);
            names.sort();
            if documents.put("names", version, names).await? == Done {
                return Ok(());
            }
        }
    })
    .await?;
    let everyone: Vec<_> = (0..RACERS as u8).collect();
    assert_eq!(backend.documents.get("names").await?, stored(RACERS as u64, everyone));
    Ok(())
}

pub async fn a_document_grows_large_and_shrinks_again(backend: &Backend) -> PortResult<()> {
    let documents = &backend.documents;
    for (version, size) in (0..).zip([10, HUGE, 450_000, 0]) {
        let body = Dice(version).noise(size);
        assert_eq!(documents.put("key", version, body.clone()).await?, Done);
        assert_eq!(documents.put("key", version, Dice(99).noise(450_000)).await?, Conflict);
        assert!(documents.get("key").await? == stored(version + 1, body), "{size} bytes");
    }
    Ok(())
}

pub async fn odd_keys_name_different_documents(backend: &Backend) -> PortResult<()> {
    let longest = "鍵".repeat(85);
    let keys = || ODD_KEYS.into_iter().chain([longest.as_str()]);
    for key in keys() {
        assert_eq!(backend.documents.put(key, 0, key.into()).await?, Done, "{key:?}");
    }
    for key in keys() {
        assert_eq!(backend.documents.get(key).await?, stored(1, key), "{key:?}");
    }
    Ok(())
}

pub async fn a_deleted_document_can_be_made_again(backend: &Backend) -> PortResult<()> {
    let documents = &backend.documents;
    for body in [vec![1], Dice(1).noise(450_000)] {
        assert_eq!(documents.put("key", 0, body).await?, Done);
        documents.delete("key").await?;
        documents.delete("key").await?;
        assert_eq!(documents.get("key").await?, None);
    }
    Ok(())
}
