//! Promises of `Claims`.

use super::support::{Dice, HUGE, ODD_KEYS, race, run, sole_winner};
use crate::ports::Claim::{Held, Retaken, Taken};
use crate::ports::Written::{Conflict, Done};
use crate::ports::{Backend, Claim, PortResult, claim_key};

pub async fn a_lease_keeps_others_out_until_it_ends(backend: &Backend) -> PortResult<()> {
    let claims = &backend.claims;
    assert_eq!(claims.take("call", "ann", 0, 50).await?, Taken);
    assert_eq!(claims.take("call", "ann", 10, 100).await?, Taken);
    assert_eq!(claims.take("call", "bob", 99, 200).await?, Held);
    assert_eq!(claims.renew("call", "ann", 150).await?, Done);
    assert_eq!(claims.take("call", "bob", 149, 200).await?, Held);
    assert_eq!(claims.take("call", "bob", 150, 200).await?, Retaken);
    assert_eq!(claims.take("call", "bob", 150, 200).await?, Retaken);
    // Neither a look nor a claim that was given back is a sign of a call, and a look removes none.
    assert_eq!(claims.take("call", "look", 200, 0).await?, Retaken);
    assert_eq!(claims.take("call", "cy", 200, 300).await?, Retaken);
    assert_eq!(claims.take("unsent", "look", 0, 0).await?, Taken);
    assert_eq!(claims.take("unsent", "ann", 0, 100).await?, Taken);
    assert_eq!(claims.give_back("unsent", "bob").await?, Conflict);
    assert_eq!(claims.give_back("unsent", "ann").await?, Done);
    assert_eq!(claims.take("unsent", "bob", 0, 100).await?, Taken);
    claims.sync().await?;
    for key in ODD_KEYS {
        assert_eq!(claims.take(key, key, 0, 100).await?, Taken, "{key:?}");
        assert_eq!(claims.take(key, "bob", 0, 100).await?, Held, "{key:?}");
    }
    Ok(())
}

pub async fn a_writer_that_lost_its_lease_can_neither_renew_nor_record(
    backend: &Backend,
) -> PortResult<()> {
    let claims = &backend.claims;
    assert_eq!(claims.renew("call", "ann", 900).await?, Conflict);
    assert_eq!(claims.record("call", "ann", vec![1]).await?, Conflict);
    assert_eq!(claims.take("call", "ann", 0, 100).await?, Taken);
    assert_eq!(claims.take("call", "bob", 100, 200).await?, Retaken);

    assert_eq!(claims.renew("call", "ann", 900).await?, Conflict);
    assert_eq!(claims.record("call", "ann", vec![1]).await?, Conflict);
    assert_eq!(claims.record("call", "bob", vec![2]).await?, Done);
    assert_eq!(claims.record("call", "ann", vec![1]).await?, Conflict);
    assert_eq!(claims.take("call", "ann", 300, 400).await?, Claim::Done(vec![2]));
    Ok(())
}

pub async fn a_late_writer_that_nobody_replaced_still_records(backend: &Backend) -> PortResult<()> {
    let claims = &backend.claims;
    assert_eq!(claims.take("call", "ann", 0, 100).await?, Taken);
    for other in 0..20 {
        assert_eq!(claims.take(&other.to_string(), "bob", 60_000, 70_000).await?, Taken);
    }
    assert_eq!(claims.renew("call", "ann", 200).await?, Done);
    assert_eq!(claims.record("call", "ann", vec![1]).await?, Done);
    Ok(())
}

pub async fn a_recorded_outcome_answers_every_later_taker(backend: &Backend) -> PortResult<()> {
    let claims = &backend.claims;
    for (key, size) in [("empty", 0), ("small", 10), ("huge", HUGE)] {
        let outcome = Dice(1).noise(size);
        assert_eq!(claims.take(key, "ann", 0, 100).await?, Taken);
        assert_eq!(claims.record(key, "ann", outcome.clone()).await?, Done);
        assert_eq!(claims.record(key, "ann", outcome.clone()).await?, Done);
        assert_eq!(claims.renew(key, "ann", 200).await?, Done);

        let done = Claim::Done(outcome);
        for (token, now) in [("ann", 50), ("bob", 50), ("bob", 5000)] {
            assert!(claims.take(key, token, now, 9000).await? == done, "{key} {token} {now}");
        }
    }
    Ok(())
}

pub async fn racing_takers_have_one_winner(backend: &Backend) -> PortResult<()> {
    // The first round finds the key free, and the others find a lease that has just ended.
    for now in [0, 100, 200, 300] {
        let results = race(backend, |backend, racer| async move {
            backend.claims.take("call", &format!("{now}-{racer}"), now, now + 100).await
        });
        let winner = sole_winner(&results.await?, if now == 0 { &Taken } else { &Retaken });
        assert_eq!(
            backend.claims.renew("call", &format!("{now}-{winner}"), now + 100).await?,
            Done
        );
    }
    Ok(())
}

pub async fn an_outcome_and_a_takeover_never_both_succeed(backend: &Backend) -> PortResult<()> {
    let claims = &backend.claims;
    for key in (0..20).map(|round| round.to_string()) {
        assert_eq!(claims.take(&key, "ann", 0, 100).await?, Taken);
        let (recorded, taken) =
            tokio::join!(claims.record(&key, "ann", vec![1]), claims.take(&key, "bob", 100, 200));
        let (recorded, taken) = (recorded?, taken?);
        assert_ne!(recorded == Done, taken == Retaken, "{recorded:?} and {taken:?}");
    }
    Ok(())
}

pub async fn forgetting_leaves_other_claims_alone(backend: &Backend) -> PortResult<()> {
    let claims = &backend.claims;
    for key in ["call", "call-2"] {
        assert_eq!(claims.take(key, "ann", 0, 100).await?, Taken);
        assert_eq!(claims.record(key, "ann", vec![1]).await?, Done);
    }
    claims.forget(vec!["call".into(), "unknown".into()]);
    assert_eq!(claims.take("unknown", "bob", 0, 100).await?, Taken);
    assert_eq!(claims.record("unknown", "bob", vec![2]).await?, Done);

    assert_eq!(claims.take("call-2", "cy", 0, 100).await?, Claim::Done(vec![1]));
    assert_eq!(claims.take("unknown", "cy", 0, 100).await?, Claim::Done(vec![2]));
    Ok(())
}

pub async fn erasing_a_runs_claims_leaves_anothers(backend: &Backend) -> PortResult<()> {
    let (claims, outcome) = (&backend.claims, Dice(1).noise(450_000));
    let keys = [claim_key(run("a"), 2), claim_key(run("b"), 2)];
    for key in &keys {
        assert_eq!(claims.take(key, "ann", 0, 100).await?, Taken);
        assert_eq!(claims.record(key, "ann", outcome.clone()).await?, Done);
    }
    claims.erase(run("a"), 3).await?;
    assert_eq!(claims.record(&keys[0], "ann", vec![1]).await?, Conflict);
    assert_eq!(claims.take(&keys[0], "bob", 0, 100).await?, Taken);
    assert!(claims.take(&keys[1], "bob", 0, 100).await? == Claim::Done(outcome));
    Ok(())
}
