use convoke_runtime::ports::{Comparison, Field, Term};
use serde_json::json;

use super::support::*;
use crate::rest::search_query::{free_text, order, terms};

fn one_of(field: Field, options: &[&str]) -> Term {
    Term { field, comparison: Comparison::OneOf(options.iter().map(|&it| it.into()).collect()) }
}

#[test]
fn a_query_is_terms_joined_by_and_with_optional_quotes_and_spaces() {
    let query =
        "status in(RUNNING, 'PAUSED') and workflowType=\"a*\" AND startTime>5 AND endTime < '9'";
    let expected = [
        one_of(Field::Status, &["RUNNING", "PAUSED"]),
        Term { field: Field::Name, comparison: Comparison::Like("a*".into()) },
        Term { field: Field::Started, comparison: Comparison::Above(5) },
        Term { field: Field::Ended, comparison: Comparison::Below(9) },
    ];
    assert_eq!(terms(query).unwrap(), expected);
    assert_eq!(terms(" * ").unwrap(), []);
}

#[test]
fn quotes_keep_keywords_and_commas_as_text() {
    let cases: [(&str, &[&str]); 5] = [
        ("= 'this AND that OR none'", &["this AND that OR none"]),
        ("IN (\"a,b\", \"it's\", é)", &["a,b", "it's", "é"]),
        ("= o'brien", &["o'brien"]),
        ("= a=b>c", &["a=b>c"]),
        ("= ''", &[""]),
    ];
    for (rest, options) in cases {
        let read = terms(&format!("correlationId {rest} AND version=1")).unwrap();
        assert_eq!(read, [one_of(Field::CorrelationId, options), one_of(Field::Version, &["1"])]);
    }
}

#[test]
fn a_term_that_cannot_be_read_is_named_with_its_cure() {
    let cases = [
        ("colour = red", "use workflowId, workflowType"),
        ("status", "=, >, < or IN"),
        ("status != FAILED", "=, >, < or IN"),
        ("status é", "=, >, < or IN"),
        ("status IN (A", "=, >, < or IN"),
        ("status IN (A,)", "a value is missing"),
        ("status = 'A", "must end at its quote"),
        ("status = A OR status = B", "OR is not supported"),
        ("status > 1", "status is text"),
        ("startTime >= 1", "whole number"),
    ];
    for (term, cure) in cases {
        let error = terms(&format!("version=1 AND {term}")).unwrap_err();
        assert!(error.contains(&format!("`{term}`")) && error.contains(cure), "{error}");
    }
    assert!(terms(&["version=1"; 101].join(" AND ")).unwrap_err().contains("100 terms"));
}

#[test]
fn the_newest_come_first_unless_a_sort_says_otherwise() {
    assert_eq!(order(None), Ok((Field::Started, true)));
    assert_eq!(order(Some("endTime")), Ok((Field::Ended, false)));
    assert_eq!(order(Some("status:desc")), Ok((Field::Status, true)));
    assert!(order(Some("status:up")).unwrap_err().contains(":ASC or :DESC"));
    assert!(order(Some("colour:ASC")).unwrap_err().contains("startTime"));
    assert_eq!([free_text("*"), free_text("\"*a b*\"")], [None, Some("a b".into())]);
}

#[tokio::test]
async fn runs_are_found_by_search_by_workflow_and_by_correlation_id() {
    let server = Server::having(&[workflow("w", &[task("work", "SIMPLE")]), echo("other")]).await;
    let failed =
        server.send("POST /api/workflow/w?correlationId=c", json!({"tag": "needle"})).await.id();
    server.work("work", "FAILED_WITH_TERMINAL_ERROR").await;
    let open = server.ask("POST /api/workflow/w?correlationId=c").await.id();
    server.ask("POST /api/workflow/execute/other/1").await.json();
    let get = async |rest: &str| server.get(&format!("/api/workflow/{rest}")).await;

    let found = get("search?queryId=&start=0&freeText=%2A&query=status+IN+%28FAILED%29").await;
    let summary = &found["results"][0];
    assert_eq!((&found["totalHits"], &summary["workflowId"]), (&json!(1), &json!(failed)));
    assert_eq!(summary["input"], r#"{"tag":"needle"}"#);
    assert_eq!(summary["failedReferenceTaskNames"], "work");
    let ended: jiff::Timestamp = text(&summary["endTime"]).parse().unwrap();
    assert_eq!(server.run(&failed).await["endTime"], ended.as_millisecond());
    assert_eq!(get("search?freeText=needle").await, found);
    let page = get("search-v2?sort=status:ASC&start=2&size=1").await;
    assert_eq!(
        (&page["totalHits"], each(&page["results"], "workflowId")),
        (&json!(3), json!([open]))
    );

    assert_eq!(get("running/w").await, json!([open]));
    assert_eq!(get("running/w?version=2").await, json!([]));
    assert_eq!(get("running/w?startTime=1&endTime=2").await, json!([]));
    assert_eq!(each(&get("w/correlated/c").await, "tasks"), json!([[]]));
    let all = get("w/correlated/c?includeClosed=True&includeTasks=True").await;
    assert_eq!(all, json!([server.run(&failed).await, server.run(&open).await]));

    server.ask("GET /api/workflow/search?query=colour=red").await.refused(400, "`colour=red`");
    server.ask("GET /api/workflow/search-v2?size=5001").await.refused(400, "limit of 5000");
}
