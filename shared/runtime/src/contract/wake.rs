//! Promises of `Wake`, and of the record that an append sets.

use super::support::run;
use crate::ports::Written::{Conflict, Done};
use crate::ports::{Backend, PortResult};
use crate::{Millis, RunId};

pub async fn a_run_is_due_from_its_time_on(backend: &Backend) -> PortResult<()> {
    let wake = &backend.wake;
    wake.set(run("a"), 1, Some(1000)).await?;
    assert_eq!(wake.due(999).await?, []);
    assert_eq!(wake.due(1000).await?, [run("a")]);

    wake.set(run("a"), 1, Some(Millis::MAX)).await?;
    assert_eq!(wake.due(1000).await?, []);
    assert_eq!(wake.due(Millis::MAX).await?, [run("a")]);

    wake.set(run("a"), 1, None).await?;
    wake.set(run("unknown"), 1, None).await?;
    assert_eq!(wake.due(Millis::MAX).await?, []);
    Ok(())
}

pub async fn an_older_version_changes_nothing(backend: &Backend) -> PortResult<()> {
    let wake = &backend.wake;
    wake.set(run("a"), 10, Some(1000)).await?;
    for stale in [Some(1), Some(5000), None] {
        wake.set(run("a"), 9, stale).await?;
        assert_eq!(wake.due(999).await?, []);
        assert_eq!(wake.due(1000).await?, [run("a")]);
    }
    wake.set(run("a"), 11, None).await?;
    assert_eq!(wake.due(Millis::MAX).await?, []);
    Ok(())
}

pub async fn an_append_sets_the_record_at_the_next_version(backend: &Backend) -> PortResult<()> {
    let Backend { log, wake, .. } = backend;
    assert_eq!(log.append(run("a"), 0, vec![0], Some(1000)).await?, Done);
    assert_eq!(log.append(run("a"), 1, vec![1], Some(500)).await?, Done);
    assert_eq!(log.append(run("a"), 2, vec![2], None).await?, Done);

    wake.set(run("a"), 1, None).await?;
    assert_eq!(wake.due(500).await?, [run("a")]);
    wake.set(run("a"), 2, None).await?;
    assert_eq!(wake.due(Millis::MAX).await?, []);
    Ok(())
}

pub async fn a_losing_append_does_not_postpone_the_winners_record(
    backend: &Backend,
) -> PortResult<()> {
    assert_eq!(backend.log.append(run("a"), 0, vec![0], Some(1000)).await?, Done);
    assert_eq!(backend.log.append(run("a"), 0, vec![1], Some(9000)).await?, Conflict);
    assert_eq!(backend.wake.due(1000).await?, [run("a")]);
    Ok(())
}

pub async fn every_due_run_is_listed(backend: &Backend) -> PortResult<()> {
    for at in 0..80 {
        backend.wake.set(run(at), 1, Some(at)).await?;
    }
    let mut due = backend.wake.due(59).await?;
    let mut expected: Vec<RunId> = (0..60).map(run).collect();
    due.sort();
    expected.sort();
    assert_eq!(due, expected);
    Ok(())
}
