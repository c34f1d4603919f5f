//! Promises of `Index`.

use super::support::{Dice, run};
use crate::RunStatus::{self, Completed, Failed, Paused, Running, Terminated, TimedOut};
use crate::ports::{Backend, Comparison, Field, Page, PortResult, Search, Summary, Term, Written};
use crate::views::Asks;

const STATUSES: [RunStatus; 6] = [Running, Paused, Completed, Failed, TimedOut, Terminated];
const FIELDS: [Field; 15] = {
    use Field::*;
    [
        Run,
        Name,
        Version,
        Status,
        CorrelationId,
        Parent,
        Origin,
        Started,
        Updated,
        Ended,
        ContextId,
        Client,
        State,
        Changed,
        Asks,
    ]
};
/// Pieces of test text. They are few, so that searches find matches, and have special meanings in
/// one query language or another.
const PIECES: [&str; 13] =
    ["a", "A", "b", "%", "_", "?", "[a]", "*", "'", "\\", "\u{e9}", "\u{c9}", "\u{1f511}"];
const LABELS: [&str; 3] = ["team", "a.b", "\"'$[0]"];

/// All runs, newest first.
pub fn everything() -> Search {
    let (terms, text) = (Vec::new(), None);
    Search { terms, text, sort: Field::Started, descending: true, skip: 0, most: usize::MAX }
}

fn words(dice: &mut Dice) -> String {
    (0..dice.below(3)).map(|_| dice.pick(&PIECES)).collect()
}

fn maybe<T>(dice: &mut Dice, make: impl FnOnce(&mut Dice) -> T) -> Option<T> {
    (dice.below(3) > 0).then(|| make(dice))
}

/// The same number always gives the same summary.
pub fn summary(number: u64) -> Summary {
    let dice = &mut Dice(number);
    Summary {
        namespace: if number.is_multiple_of(3) { "other" } else { "default" }.to_owned(),
        run: run(number),
        seq: 1,
        name: words(dice),
        version: dice.below(12) as u32,
        status: dice.pick(&STATUSES),
        correlation_id: maybe(dice, words),
        parent: maybe(dice, |dice| run(dice.below(3))),
        priority: dice.below(100) as u8,
        started: dice.below(12),
        updated: dice.below(12),
        ended: dice.below(12),
        input: words(dice),
        output: words(dice),
        reason: maybe(dice, words),
        failed_refs: (0..dice.below(3)).map(|_| words(dice)).collect(),
        client: maybe(dice, words),
        state: maybe(dice, words),
        changed: dice.below(12),
        asks: maybe(dice, |dice| dice.pick(&Asks::ANYTHING).to_owned()),
        labels: (0..dice.below(4)).map(|_| (dice.pick(&LABELS).to_owned(), words(dice))).collect(),
        costs: Vec::new(),
        origin: maybe(dice, |dice| run(dice.below(3))),
        outcome: maybe(dice, |dice| dice.pick(&[crate::Cause::Killed, crate::Cause::InDoubt])),
    }
}

/// Text that `field` may well hold, or nearly.
fn likely_text(dice: &mut Dice, field: &Field) -> String {
    match (field, dice.below(8)) {
        (
            Field::Name | Field::CorrelationId | Field::Client | Field::State | Field::Label(_),
            _,
        )
        | (Field::ContextId, 1..4)
        | (_, 0) => words(dice),
        (Field::Run | Field::Parent | Field::Origin, 1) => {
            run(dice.below(4)).to_string().to_uppercase()
        }
        (Field::Run | Field::Parent | Field::Origin | Field::ContextId, _) => {
            run(dice.below(4)).to_string()
        }
        (Field::Asks, _) => dice.pick(&Asks::ANYTHING).to_owned(),
        (Field::Status, _) => dice.pick(&STATUSES).as_str().to_owned(),
        (_, 1) => format!("0{}", dice.below(12)),
        _ => dice.below(12).to_string(),
    }
}

fn term(dice: &mut Dice) -> Term {
    let label = Field::Label(dice.pick(&LABELS).to_owned());
    let field = if dice.below(8) == 0 { label } else { dice.pick(&FIELDS) };
    let comparison = match dice.below(if field.is_number() { 5 } else { 2 }) {
        0 => Comparison::OneOf((0..dice.below(4)).map(|_| likely_text(dice, &field)).collect()),
        1 => {
            let part: String = likely_text(dice, &field).chars().take(2).collect();
            Comparison::Like(format!("{}{part}{}", dice.pick(&["", "*"]), dice.pick(&["", "*"])))
        }
        2 => Comparison::Above(dice.below(12)),
        3 => Comparison::Below(dice.below(12)),
        _ => dice.pick(&[Comparison::Above(u64::MAX), Comparison::Below(u64::MAX)]),
    };
    Term { field, comparison }
}

fn search(dice: &mut Dice) -> Search {
    let part_of_an_id = run(dice.below(4)).to_string().split_off(30);
    let texts = [None, None, None, Some(words(dice)), Some(words(dice)), Some(part_of_an_id)];
    Search {
        terms: (0..dice.below(3)).map(|_| term(dice)).collect(),
        text: dice.pick(&texts),
        sort: dice.pick(&FIELDS),
        descending: dice.pick(&[false, true]),
        skip: dice.pick(&[0, 0, 0, 0, 1, 7, usize::MAX]),
        most: dice.pick(&[0, 5, 5, 20, usize::MAX]),
    }
}

pub async fn the_latest_summary_stands_until_it_is_removed(backend: &Backend) -> PortResult<()> {
    let index = &backend.index;
    let at = |seq, number| Summary { run: run("a"), seq, ..summary(number) };
    for (put, stands) in [(at(9, 1), at(9, 1)), (at(10, 2), at(10, 2)), (at(9, 3), at(10, 2))] {
        index.put(put).await?;
        assert_eq!(
            index.search(&everything()).await?,
            Page { total: 1, rest: None, runs: vec![stands] }
        );
    }
    index.put(at(10, 4)).await?;
    assert_eq!(index.search(&everything()).await?.runs, [at(10, 4)]);

    index.put(summary(5)).await?;
    assert_eq!(backend.log.append(run("a"), 0, b"private".into(), None).await?, Written::Done);
    backend.log.erase(run("a"), 1).await?;
    index.remove(run("a")).await?;
    index.remove(run("unknown")).await?;
    index.put(at(11, 6)).await?;
    assert_eq!(
        index.search(&everything()).await?,
        Page { total: 1, rest: None, runs: vec![summary(5)] }
    );
    let by_id = vec![Term::one_of(Field::Run, [run("a").to_string().as_str()])];
    assert_eq!(index.search(&Search { terms: by_id, ..everything() }).await?.total, 0);
    Ok(())
}

pub async fn a_summary_comes_back_whole(backend: &Backend) -> PortResult<()> {
    let long = Dice(1).letters(800_000);
    let odd = Summary {
        correlation_id: Some(long.clone()),
        reason: Some("before\0after\u{ffff}".into()),
        failed_refs: (0..10_000).map(|branch| format!("branch_{branch}")).collect(),
        ..summary(1)
    };
    backend.index.put(odd.clone()).await?;
    backend.index.put(summary(2)).await?;

    let term = Term { field: Field::CorrelationId, comparison: Comparison::OneOf(vec![long]) };
    let by_field = Search { terms: vec![term], ..everything() };
    let by_text = Search { text: Some("after".into()), ..everything() };
    for search in [by_field, by_text] {
        assert!(backend.index.search(&search).await?.runs == [odd.clone()]);
    }
    Ok(())
}

pub async fn random_searches_mean_what_search_says(backend: &Backend) -> PortResult<()> {
    let all: Vec<_> = (0..110).map(summary).collect();
    for summary in &all {
        backend.index.put(summary.clone()).await?;
    }
    let mut fruitful = 0;
    for seed in 0..250 {
        let search = search(&mut Dice(seed));
        let expected = search.page(all.iter().filter(|it| search.matches(it)).cloned().collect());
        assert_eq!(backend.index.search(&search).await?, expected, "seed {seed}: {search:?}");
        fruitful += usize::from(!expected.runs.is_empty());
    }
    assert!(fruitful > 80, "only {fruitful} searches found anything");
    Ok(())
}

pub async fn the_oldest_runs_come_first_and_only_so_many(backend: &Backend) -> PortResult<()> {
    for number in 0..30 {
        backend.index.put(Summary { started: number * 10, ..summary(number) }).await?;
    }
    let runs =
        |numbers: std::ops::Range<u64>| numbers.map(|n| (n * 10, run(n))).collect::<Vec<_>>();
    assert_eq!(backend.index.oldest(0..1000, 3).await?, runs(0..3));
    assert_eq!(backend.index.oldest(50..200, 100).await?, runs(5..20));
    assert_eq!(backend.index.oldest(200..200, 100).await?, []);
    Ok(())
}
