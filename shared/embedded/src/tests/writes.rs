//! Transactions that fail, and the plans of the usual searches.

use convoke_runtime::contract::index::{everything, summary};
use convoke_runtime::contract::run;
use convoke_runtime::ports::{
    Backend, Claim, Comparison, Field, PortResult, Search, Term, Written,
};
use rusqlite::{Connection, params_from_iter};
use tempfile::{TempDir, tempdir};

use crate::Embedded;
use crate::database::FILE_NAME;
use crate::search::Query;

/// A back end, and a second connection to its file.
fn open() -> (TempDir, Backend, Connection) {
    let dir = tempdir().unwrap();
    let backend = Embedded::open(dir.path()).unwrap().backend();
    let sql = Connection::open(dir.path().join(FILE_NAME)).unwrap();
    (dir, backend, sql)
}

fn refuse_inserts(sql: &Connection, table: &str) {
    let refuse = "SELECT RAISE(ABORT, 'the disk is full')";
    let trigger = format!("CREATE TRIGGER refuse BEFORE INSERT ON {table} BEGIN {refuse}; END");
    sql.execute_batch(&trigger).unwrap();
}

#[tokio::test]
async fn no_charge_is_stored_without_the_outcome_that_was_recorded_ahead_of_it() -> PortResult<()> {
    let (_dir, Backend { claims, documents, .. }, sql) = open();
    assert_eq!(documents.put("budget", 0, vec![1]).await?, Written::Done);
    assert_eq!(claims.take("call", "me", 0, 10).await?, Claim::Taken);
    refuse_inserts(&sql, "outcomes");

    assert_eq!(claims.record_ahead("call", "me", vec![7]).await?, Written::Done);
    assert!(documents.put("budget", 1, vec![2]).await.is_err());
    assert_eq!(documents.get("budget").await?.unwrap().body, [1]);

    sql.execute_batch("DROP TRIGGER refuse").unwrap();
    // A try that began before the cure may still fail this one.
    let _ = documents.put("other", 0, vec![]).await;
    assert_eq!(documents.put("budget", 1, vec![2]).await?, Written::Done);
    assert_eq!(claims.take("call", "other", 20, 30).await?, Claim::Done(vec![7]));
    Ok(())
}

#[tokio::test]
async fn a_summary_that_cannot_be_stored_holds_back_the_removal_of_its_wake_record()
-> PortResult<()> {
    let (_dir, Backend { log, wake, index, .. }, sql) = open();
    assert_eq!(log.append(run(1), 0, vec![0], Some(5)).await?, Written::Done);
    refuse_inserts(&sql, "summaries");

    index.put(summary(1)).await?;
    let removal = wake.set(run(1), 1, None).await;
    assert!(index.search(&everything()).await.is_err());
    let failure = log.append(run(1), 1, vec![1], None).await.unwrap_err();
    assert_eq!(failure.to_string(), "appending to the log: the disk is full");
    assert!(wake.set(run(1), 1, None).await.is_err());
    assert_eq!(log.read(run(1), 0).await?, [[0]]);
    assert_eq!(sql.query_row("SELECT count(*) FROM wakes", [], |row| row.get(0)), Ok(1));

    sql.execute_batch("DROP TRIGGER refuse").unwrap();
    // A try that began before the cure may still fail this one.
    let _ = wake.due(5).await;
    assert_eq!(index.search(&everything()).await?.runs, [summary(1)]);
    assert_eq!(wake.due(5).await?.is_empty(), removal.is_ok());
    Ok(())
}

#[tokio::test]
async fn an_outcome_that_cannot_be_stored_lets_its_lease_end() -> PortResult<()> {
    let (_dir, Backend { claims, .. }, sql) = open();
    refuse_inserts(&sql, "outcomes");
    assert_eq!(claims.take("call", "ann", 0, 100).await?, Claim::Taken);
    assert!(claims.record("call", "ann", vec![1]).await.is_err());
    assert_eq!(claims.take("call", "bob", 100, 200).await?, Claim::Retaken);
    Ok(())
}

#[test]
fn the_usual_listings_neither_scan_the_table_nor_sort() {
    let (_dir, _backend, sql) = open();
    let equal = |field| vec![Term { field, comparison: Comparison::OneOf(vec!["x".into()]) }];
    for (terms, index) in [
        (vec![], "start"),
        (equal(Field::Name), "name"),
        (equal(Field::Status), "status"),
        (equal(Field::CorrelationId), "correlation"),
        (equal(Field::Parent), "parent"),
    ] {
        let Query { page, values, .. } = Query::new(&Search { terms, most: 100, ..everything() });
        let mut explain = sql.prepare(&format!("EXPLAIN QUERY PLAN {page}")).unwrap();
        let steps = explain.query_map(params_from_iter(values), |row| row.get("detail")).unwrap();
        let steps: Vec<String> = steps.map(Result::unwrap).collect();
        let uses_index = |step: &str| step.contains(&format!("INDEX summaries_by_{index}"));
        assert!(matches!(&steps[..], [only] if uses_index(only)), "{steps:?}");
    }
}
