//! Promises of `Index::totals`.

use std::ops::RangeInclusive;

use super::index::summary;
use super::support::{RACERS, race, run};
use crate::Usage;
use crate::ports::{Backend, Cost, CostGroup, PortResult, Summary, Written};

/// `spent` is by day.
fn spender(number: u64, seq: u64, team: &str, spent: &[u64]) -> Summary {
    let group = CostGroup {
        workflow: "desk".into(),
        model: Some("openai/gpt".into()),
        labels: [("team".into(), team.into())].into(),
    };
    let cost = |(&nanos, day)| Cost {
        day,
        group: group.clone(),
        usage: Usage { nanos, ..Usage::default() },
    };
    let costs = spent.iter().zip(0..).map(cost).collect();
    // A store may take a short cut for a run that ended soon after it began.
    let (started, ended) = (1_000, if number.is_multiple_of(2) { 0 } else { 2_000 });
    Summary { namespace: "default".into(), seq, costs, started, ended, ..summary(number) }
}

async fn total(backend: &Backend, team: &str, days: RangeInclusive<u64>) -> PortResult<u64> {
    let all = backend.index.totals("default", days).await?;
    Ok(all.iter().filter(|it| it.group.labels["team"] == team).map(|it| it.usage.nanos).sum())
}

pub async fn each_cost_is_counted_once_and_outlasts_its_run(backend: &Backend) -> PortResult<()> {
    let index = &backend.index;
    let steps =
        [(2, &[5][..], 5), (2, &[5], 5), (4, &[7, 10], 17), (3, &[6], 17), (4, &[7, 10], 17)];
    for (seq, spent, expected) in steps {
        index.put(spender(1, seq, "a", spent)).await?;
        assert_eq!(total(backend, "a", 0..=9).await?, expected);
    }
    index.put(spender(1, 5, "b", &[7, 13])).await?;
    index.put(spender(2, 1, "a", &[100])).await?;
    index.put(Summary { namespace: "other".into(), ..spender(3, 1, "a", &[1000]) }).await?;

    index.flush().await?;
    assert_eq!(backend.log.append(run(1), 0, vec![1], None).await?, Written::Done);
    backend.log.erase(run(1), 1).await?;
    index.remove(run(1)).await?;
    index.put(spender(1, 5, "b", &[7, 13])).await?;
    for (team, days, expected) in [("a", 0..=0, 107), ("a", 1..=9, 10), ("b", 0..=9, 3)] {
        assert_eq!(total(backend, team, days).await?, expected);
    }
    Ok(())
}

pub async fn racing_and_long_summaries_lose_and_repeat_nothing(
    backend: &Backend,
) -> PortResult<()> {
    race(backend, async |backend, racer| {
        let racer = racer as u64;
        backend.index.put(spender(0, racer, "one", &[racer + 1])).await?;
        backend.index.put(spender(racer + 1, 1, "each", &[1])).await
    })
    .await?;
    backend.index.put(spender(99, 1, "long", &[1; 250])).await?;
    for (team, expected) in [("one", RACERS as u64), ("each", RACERS as u64), ("long", 250)] {
        assert_eq!(total(backend, team, 0..=u64::MAX).await?, expected);
    }
    Ok(())
}

pub async fn a_dropped_label_leaves_its_costs_under_none(backend: &Backend) -> PortResult<()> {
    let index = &backend.index;
    for (number, team, spent) in [(1, "a", [1, 2]), (2, "b", [10, 20]), (3, "c", [100, 200])] {
        index.put(spender(number, 1, team, &spent)).await?;
    }
    for team in ["a", "b", "b"] {
        index.drop_label("default", "team", team).await?;
    }
    index.drop_label("other", "team", "c").await?;
    let all = index.totals("default", 0..=9).await?;
    let (bare, labelled): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.group.labels.is_empty());
    let sum = |costs: Vec<&Cost>| costs.iter().map(|it| it.usage.nanos).sum::<u64>();
    assert_eq!((sum(bare), sum(labelled)), (33, 300));
    Ok(())
}
