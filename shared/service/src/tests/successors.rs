//! Runs that start their own successors.

use super::jobs::Job;
use super::*;

fn task(reference: &str, type_name: &str, more: Value) -> Value {
    overlay(&json!({ "name": reference, "taskReferenceName": reference, "type": type_name }), &more)
}

fn start(reference: &str, name: &str) -> Value {
    task(
        reference,
        "START_WORKFLOW",
        json!({ "inputParameters": { "startWorkflow": { "name": name } } }),
    )
}

/// It starts its successor once an hour, for ever.
async fn hourly_chain() -> World {
    let wait = task("wait", "WAIT", json!({ "inputParameters": { "duration": "1h" } }));
    let metadata = json!({ "budget": { "tokens": 1000 } });
    World::new(
        1,
        &[json!({ "name": "tick", "tasks": [wait, start("next", "tick")], "metadata": metadata })],
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_successors_grows_neither_deeper_nor_richer_in_budgets() {
    let mut world = hourly_chain().await;
    world.start("tick", "k").await;
    world.play(70 * HOUR + HOUR / 2).await;
    let runs = world.runs().await;
    assert_eq!(runs.len(), 71);
    assert!(runs.iter().all(|run| run.start.depth == 0 && run.inheritance.accounts.len() <= 2));
}

#[tokio::test(start_paused = true)]
async fn the_old_runs_of_a_chain_expire_while_it_goes_on() {
    let mut world = hourly_chain().await;
    world.configure(|settings| settings.retention = Some(2 * HOUR));
    world.start("tick", "k").await;
    world.play(10 * HOUR + HOUR / 2).await;
    world.memory.state().plan(0, Job::Sweep);
    world.play(1000).await;
    assert_eq!(world.memory.state().audit.runs().count(), 3);
}

#[tokio::test(start_paused = true)]
async fn only_a_start_that_can_have_no_other_beside_it_adds_no_depth() {
    let (a, b) = (start("a", "next"), start("b", "next"));
    let switch = |case: &str, other: Value| {
        let more = json!({ "evaluatorType": "value-param", "expression": "case", "inputParameters": { "case": case }, "decisionCases": { "a": [a] }, "defaultCase": [other] });
        task("switch", "SWITCH", more)
    };
    let noop = task("noop", "NOOP", json!({}));
    let fork = task(
        "fork",
        "FORK_JOIN",
        json!({ "forkTasks": [[a], [task("wait", "WAIT", json!({ "inputParameters": { "duration": "1m" } })), b]] }),
    );
    let each =
        task("each", "DO_WHILE", json!({ "loopOver": [a], "items": "${workflow.variables.two}" }));
    let cases = [
        (json!([a, noop]), vec![0]),
        (json!([switch("a", b.clone())]), vec![0]),
        (json!([switch("other", noop.clone()), b]), vec![0]),
        (json!([switch("a", noop.clone()), b]), vec![1, 1]),
        (json!([a, b]), vec![1, 1]),
        (json!([fork, task("join", "JOIN", json!({}))]), vec![1, 1]),
        (json!([each]), vec![1, 1]),
    ];
    for (tasks, expected) in cases {
        let first = json!({ "name": "first", "tasks": tasks, "variables": { "two": [1, 2] } });
        let mut world = World::new(1, &[workflow("next", "NOOP", json!({})), first]).await;
        world.start("first", "k").await;
        world.finish().await;
        let started = world.runs().await.into_iter().filter(|run| run.start.name == "next");
        assert_eq!(Vec::from_iter(started.map(|run| run.start.depth)), expected, "{tasks}");
    }
}
