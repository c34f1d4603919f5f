//! Concurrency and rate limits, across runs.

use super::*;
use crate::work::Poll;

#[tokio::test(start_paused = true)]
async fn a_concurrency_limit_holds_across_runs_until_a_task_ends() {
    let fields = json!({ "inputParameters": { "endless": true }, "taskDefinition": { "concurrentExecLimit": 2 } });
    let mut world = World::new(1, &[workflow("w", "AGENT", fields)]).await;
    for key in ["a", "b", "c", "d"] {
        world.start("w", key).await;
    }
    let begun = async |world: &World| -> Vec<RunId> {
        world
            .runs()
            .await
            .iter()
            .filter(|run| run.tasks[0].started.is_some())
            .map(|run| run.id)
            .collect()
    };
    world.play(HOUR).await;
    let first = begun(&world).await;
    assert_eq!(first.len(), 2);
    world.session().controls().terminate(first[0], None).await.unwrap();
    world.play(5000).await;
    assert_eq!(begun(&world).await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_spaces_calls_across_runs() {
    let def = json!({ "rateLimitPerFrequency": 2, "rateLimitFrequencyInSeconds": 10 });
    let mut world =
        World::new(1, &[workflow("w", "LLM_CHAT_COMPLETE", json!({ "taskDefinition": def }))])
            .await;
    for key in ["a", "b", "c", "d", "e"] {
        world.start("w", key).await;
    }
    assert!(world.play(HOUR).await);
    let mut starts: Vec<Millis> =
        world.runs().await.iter().map(|run| run.tasks[0].started.unwrap()).collect();
    starts.sort();
    assert!(
        starts[0] == starts[1] && starts.windows(3).all(|three| three[2] - three[0] >= 10_000),
        "{starts:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_handed_back_does_not_wait_behind_those_it_keeps_out() {
    let limited = json!({ "taskDefinition": { "concurrentExecLimit": 1 } });
    let world = World::new(1, &[workflow("w", "SIMPLE", limited)]).await;
    world.start("w", "a").await;
    world.start("w", "b").await;
    let poll = Poll {
        task_name: "work".into(),
        domain: None,
        worker: None,
        most: 1,
        patience: Default::default(),
    };
    let first = world.session().polling().poll(&poll).await.unwrap().remove(0).task_id;
    assert!(world.session().polling().poll(&poll).await.unwrap().is_empty());
    world.idle(1000).await;
    let later = Update::new(TaskStatus::InProgress, json!({}));
    world.session().tasks().update(first.parse().unwrap(), later, Vec::new()).await.unwrap();
    assert_eq!(world.session().polling().poll(&poll).await.unwrap()[0].task_id, first);
}
