//! Promises of `Log`.

use super::support::{Dice, HUGE, race, run, sole_winner};
use crate::RunId;
use crate::ports::Written::{Conflict, Done};
use crate::ports::{Backend, PortResult};

async fn fill(backend: &Backend, run: RunId, bodies: &[Vec<u8>]) -> PortResult<()> {
    for (seq, body) in (0..).zip(bodies) {
        assert_eq!(backend.log.append(run, seq, body.clone(), None).await?, Done);
    }
    Ok(())
}

pub async fn commits_are_read_back_in_order_from_any_number(backend: &Backend) -> PortResult<()> {
    let log = &backend.log;
    let bodies: Vec<_> = (0..12).map(|seq| vec![seq]).collect();
    fill(backend, run("a"), &bodies).await?;
    fill(backend, run("b"), &[b"other".to_vec()]).await?;

    assert_eq!(log.append(run("a"), 3, b"stale".to_vec(), None).await?, Conflict);
    for from in [0, 1, 9, 11, 12] {
        assert_eq!(log.read(run("a"), from as u64).await?, bodies[from..]);
    }
    assert!(log.read(run("a"), 99).await?.is_empty());
    assert!(log.read(run("unknown"), 0).await?.is_empty());
    Ok(())
}

pub async fn racing_appends_have_one_winner(backend: &Backend) -> PortResult<()> {
    // Writers with equal bodies must still conflict, and a loser's large body must not replace the
    // winner's.
    let body = |seq: u64, racer: usize| match seq % 3 {
        0 => b"the same".to_vec(),
        1 => vec![racer as u8],
        _ => Dice(racer as u64).noise(450_000),
    };
    for seq in 0..6 {
        let results = race(backend, |backend, racer| async move {
            backend.log.append(run("a"), seq, body(seq, racer), None).await
        });
        let winner = sole_winner(&results.await?, &Done);
        assert!(backend.log.read(run("a"), seq).await? == [body(seq, winner)]);
    }
    Ok(())
}

pub async fn bodies_may_be_empty_or_huge(backend: &Backend) -> PortResult<()> {
    let bodies = [vec![], Dice(1).noise(HUGE), vec![0xff, 0], vec![0; HUGE]];
    fill(backend, run("a"), &bodies).await?;
    assert!(backend.log.read(run("a"), 0).await? == bodies);
    Ok(())
}

pub async fn a_long_log_is_read_whole(backend: &Backend) -> PortResult<()> {
    // Each is small enough to stay in an item, and together they fill more than two 1 MB pages.
    let bodies: Vec<_> = (0..110).map(|seed| Dice(seed).noise(20_000)).collect();
    fill(backend, run("a"), &bodies).await?;
    assert!(backend.log.read(run("a"), 0).await? == bodies);
    assert!(backend.log.read(run("a"), 37).await? == bodies[37..]);
    Ok(())
}

pub async fn erased_commits_keep_their_numbers(backend: &Backend) -> PortResult<()> {
    let log = &backend.log;
    let sizes = (0..30).map(|seq| if seq % 14 == 1 { 450_000 } else { 10 });
    let mut bodies: Vec<_> = sizes.map(|size| Dice(1).noise(size)).collect();
    fill(backend, run("a"), &bodies).await?;
    fill(backend, run("b"), &bodies[..2]).await?;

    log.erase(run("a"), 0).await?;
    log.erase(run("unknown"), 5).await?;
    log.erase(run("a"), 29).await?;
    log.erase(run("a"), 29).await?;

    assert!(log.read(run("b"), 0).await? == bodies[..2]);
    assert!(log.read(run("unknown"), 0).await?.is_empty());
    assert_eq!(log.append(run("a"), 0, b"stale".to_vec(), None).await?, Conflict);
    bodies[..29].fill(Vec::new());
    assert!(log.read(run("a"), 0).await? == bodies);
    assert!(log.read(run("a"), 7).await? == bodies[7..]);
    assert_eq!(log.append(run("a"), 7, b"stale".to_vec(), None).await?, Conflict);
    Ok(())
}

pub async fn a_page_is_no_longer_than_it_must_be(backend: &Backend) -> PortResult<()> {
    let bodies: Vec<_> = (0..8).map(|seed| Dice(seed).noise(200_000)).collect();
    fill(backend, run("a"), &bodies).await?;
    for (most_bytes, count) in [(1, 1), (300_000, 2)] {
        let page = backend.log.read_page(run("a"), 3, most_bytes).await?;
        assert!(page.has_more && page.bodies == bodies[3..3 + count]);
    }
    assert!(!backend.log.read_page(run("a"), 7, 300_000).await?.has_more);
    Ok(())
}

pub async fn a_commit_is_rewritten_unless_it_is_erased(backend: &Backend) -> PortResult<()> {
    let (log, large) = (&backend.log, |seed| Dice(seed).noise(450_000));
    fill(backend, run("a"), &[vec![1], large(1), vec![3]]).await?;
    log.erase(run("a"), 1).await?;
    for (seq, body) in [(0, vec![9]), (1, large(2)), (1, vec![8]), (2, large(3)), (3, vec![7])] {
        log.rewrite(run("a"), seq, body).await?;
    }
    assert!(log.read(run("a"), 0).await? == [vec![], vec![8], large(3)]);
    Ok(())
}
