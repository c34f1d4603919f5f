//! Waking, resting, keys, registration and removal.

use convoke_runtime::ports::Log;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_tree_that_waits_for_a_person_costs_nothing_until_it_is_answered() {
    let mut world =
        World::new(1, &[workflow("child", "HUMAN", json!({})), parent_of("parent", "child")]).await;
    world.is_staffed = false;
    world.start("parent", "k").await;
    assert!(world.play(HOUR).await, "no message or wake record is left");
    assert_eq!(statuses(&world).await, [RunStatus::Running; 2]);
    world.is_staffed = true;
    assert!(world.play(HOUR).await);
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_of_months_ends_on_time_after_a_handful_of_commits() {
    let wait = workflow("w", "WAIT", json!({ "inputParameters": { "duration": "90 days" } }));
    let mut world = World::new(1, &[wait]).await;
    let id = world.start("w", "k").await;
    assert!(world.play(100 * 24 * HOUR).await);
    let run = world.run(id).await;
    assert_eq!(run.ended, Some(run.created + 90 * 24 * HOUR));
    assert!(world.memory.state().logs[&id].len() < 5);
}

#[tokio::test(start_paused = true)]
async fn polling_a_slow_agent_takes_about_one_commit_a_minute_and_nudges_add_no_polls() {
    let agent = workflow("w", "AGENT", json!({ "inputParameters": { "endless": true } }));
    let mut world = World::new(1, &[agent]).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    let state = world.memory.state();
    assert!((55..70).contains(&state.logs[&id].len()), "{} commits", state.logs[&id].len());
    assert_eq!(state.agenda.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn calls_that_begin_and_end_together_share_a_commit() {
    let call = |name| json!([{ "name": name, "taskReferenceName": name, "type": "HTTP", "inputParameters": least_input("HTTP") }]);
    let fork = json!({ "name": "w", "tasks": [
        { "name": "f", "taskReferenceName": "f", "type": "FORK_JOIN", "forkTasks": [call("a"), call("b")] },
        { "name": "j", "taskReferenceName": "j", "type": "JOIN", "joinOn": ["a", "b"] },
    ]});
    let mut world = World::empty(1, weather::Weather::default());
    world.install(&[fork]).await;
    let process = &world.processes[0];
    let run = process.session.starts().start(&jobs::keyed_start("w", "k")).await.unwrap();
    let calls = world.run(run).await.calls.into_keys();
    let made = calls.map(|call| {
        process
            .worker
            .execute(Dispatch { run, call, tries: 0, pool: Default::default() }, TIME_LEFT)
    });
    futures_util::future::try_join_all(made).await.unwrap();
    assert_eq!(world.run(run).await.status, RunStatus::Completed);
    assert_eq!(world.memory.state().logs[&run].len(), 2);
}

#[tokio::test(start_paused = true)]
async fn one_bad_definition_registers_none() {
    let world = World::new(1, &[]).await;
    let both = [workflow("good", "NOOP", json!({})), workflow("bad", "NOPE", json!({}))];
    let refusal = world.session().definitions().register(&both, true).await.unwrap_err();
    assert!(refusal.to_string().starts_with("[1].tasks[0].type: "), "{refusal}");
    assert!(world.session().definitions().versions().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_strategy_treats_a_repeated_key_as_it_says() {
    let world = World::new(1, &[workflow("w", "HUMAN", json!({}))]).await;
    let start = async |strategy: &str| {
        let request =
            json!({ "name": "w", "idempotencyKey": "k", "idempotencyStrategy": strategy });
        world.session().starts().start(&StartRequest::read(request).unwrap()).await
    };
    let first = start("FAIL").await.unwrap();
    assert!(matches!(start("FAIL").await, Err(Error::Conflict(_))));
    assert!(matches!(start("FAIL_ON_RUNNING").await, Err(Error::Conflict(_))));
    world.session().controls().terminate(first, None).await.unwrap();
    assert_ne!(start("FAIL_ON_RUNNING").await.unwrap(), first);
    assert!(matches!(start("FAIL_ON_RUNNING").await, Err(Error::Conflict(_))));
    assert_eq!(start("RETURN_EXISTING").await.unwrap(), first);
}

#[tokio::test(start_paused = true)]
async fn a_removed_run_leaves_only_a_tombstone_which_still_holds_its_key() {
    let world =
        World::new(1, &[workflow("w", "HUMAN", json!({ "inputParameters": { "x": "private" } }))])
            .await;
    let id = world.start("w", "k").await;
    world.processes[1].session.reader().read(id, |_, _| ()).await.unwrap();
    world.processes[0].session.erasures().remove(id).await.unwrap();
    assert_eq!(world.start("w", "k").await, id);
    assert!(matches!(
        world.processes[1].session.reader().read(id, |_, _| ()).await,
        Err(Error::NotFound(_))
    ));
    let state = world.memory.state();
    assert!(!String::from_utf8(state.logs[&id].concat()).unwrap().contains("private"));
    assert!(state.index.is_empty() && state.wake.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_wake_record_whose_start_never_committed_is_cleared_and_the_key_still_works() {
    let mut world = World::new(1, &[workflow("w", "NOOP", json!({}))]).await;
    let id = world.session().launcher().keyed_id("w", "k", 0);
    world.memory.state().wake.insert(id, (1, 0));
    assert!(world.play(HOUR).await);
    assert_eq!(
        (world.start("w", "k").await, world.run(id).await.status),
        (id, RunStatus::Completed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_log_of_a_newer_format_is_refused_by_name() {
    let (world, id) = (World::new(1, &[]).await, RunId::derive(&["new"]));
    let _ = world.memory.append(id, 0, br#"{"format":3,"events":7}"#.to_vec(), None).await;
    let refusal = world.session().reader().read(id, |_, _| ()).await.unwrap_err();
    assert!(refusal.to_string().contains("it has format 3; upgrade Convoke"));
}

#[tokio::test(start_paused = true)]
async fn slow_expressions_are_committed_one_at_a_time() {
    let jq = |reference: &str| {
        let inputs = json!({ "queryExpression": "1", "takes": 1 });
        json!({ "name": "jq", "taskReferenceName": reference, "type": "JSON_JQ_TRANSFORM", "inputParameters": inputs })
    };
    let mut world =
        World::new(1, &[json!({ "name": "w", "tasks": [jq("a"), jq("b"), jq("c")] })]).await;
    let id = world.start("w", "k").await;
    assert!(world.play(HOUR).await);
    assert_eq!(
        (world.run(id).await.status, world.memory.state().logs[&id].len()),
        (RunStatus::Completed, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_meets_a_passing_fault_is_tried_again_a_few_times() {
    for (deaf, lateness, expected) in [(1, 0, 2), (99, 0, 4), (99, HOUR, 4)] {
        let inputs = json!({ "inputParameters": { "endless": true, "deaf": deaf } });
        let mut world = World::new(1, &[workflow("w", "AGENT", inputs)]).await;
        let id = world.start("w", "k").await;
        world.play(1000).await;
        world.session().controls().terminate(id, None).await.unwrap();
        world.idle(lateness).await;
        assert!(world.play(HOUR).await);
        let cancels = world.memory.state().outside.cancels;
        // A late one is also sent again by a nudge.
        assert!(cancels == expected || lateness > 0 && cancels > expected, "{cancels}");
    }
}
