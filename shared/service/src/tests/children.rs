//! Runs that start runs.

use super::stalls::Read;
use super::*;

#[tokio::test(start_paused = true)]
async fn a_run_keeps_the_children_that_were_registered_when_it_started() {
    let child = |n: u32| workflow("child", "SIMPLE", json!({ "inputParameters": { "n": n } }));
    let mut world = World::new(1, &[child(1), parent_of("parent", "child")]).await;
    let old = world.start("parent", "old").await;
    world.session().definitions().register(&[child(10)], true).await.unwrap();
    let new = world.start("parent", "new").await;
    world.play(HOUR).await;
    assert_eq!([&world.run(old).await.output["n"], &world.run(new).await.output["n"]], [2, 11]);
}

#[tokio::test(start_paused = true)]
async fn a_workflow_that_starts_itself_ends_at_the_depth_limit() {
    let mut world = World::new(1, &[parent_of("w", "w")]).await;
    let id = world.start("w", "k").await;
    assert!(world.play(HOUR).await);
    assert!(world.run(id).await.reason.unwrap().contains("CONVOKE_MAX_DEPTH"));
}

#[tokio::test(start_paused = true)]
async fn retrying_a_child_reopens_its_parents() {
    let child = workflow("child", "SIMPLE", json!({ "inputParameters": { "fails": 1 } }));
    let mut world =
        World::new(1, &[child, parent_of("parent", "child"), parent_of("top", "parent")]).await;
    let top = world.start("top", "k").await;
    world.play(HOUR).await;
    assert_eq!(statuses(&world).await, [RunStatus::Failed; 3]);
    let child = world.runs().await.into_iter().find(|run| run.start.name == "child").unwrap();
    world.session().controls().retry(child.id, false).await.unwrap();
    assert_eq!(world.run(top).await.status, RunStatus::Running);
    world.play(5000).await;
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 3]);
}

async fn waiting_parent_and_child() -> (World, RunId, RunId) {
    let definitions = [workflow("child", "HUMAN", json!({})), parent_of("parent", "child")];
    let mut world = World::new(1, &definitions).await;
    world.is_staffed = false;
    let parent = world.start("parent", "k").await;
    world.play(HOUR).await;
    let child = world.run(parent).await.tasks[0].child().unwrap();
    (world, parent, child)
}

async fn cancelled_parent_and_child() -> (World, RunId, RunId) {
    let (mut world, parent, child) = waiting_parent_and_child().await;
    world.session().controls().cancel(parent, None).await.unwrap();
    world.play(HOUR).await;
    (world, parent, child)
}

async fn last_call(world: &World, run: RunId) -> Dispatch {
    let call = world.run(run).await.calls.into_keys().next_back().unwrap();
    Dispatch { run, call, tries: 0, pool: Default::default() }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_overtakes_a_cancel_ends_the_pause_before_it() {
    let (mut world, parent, _) = waiting_parent_and_child().await;
    world.session().controls().pause(parent).await.unwrap();
    world.play(HOUR).await;
    world.session().controls().cancel(parent, None).await.unwrap();
    world.session().controls().retry(parent, true).await.unwrap();
    world.play(HOUR).await;
    assert_eq!(statuses(&world).await, [RunStatus::Running; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_retry_does_not_reopen_a_child_that_was_cancelled_meanwhile() {
    let (world, parent, child) = cancelled_parent_and_child().await;
    let [stalled, other, _] = world.processes.clone();
    other.session.controls().retry(parent, true).await.unwrap();
    let (mut stall, call) =
        (world.memory.stalls.before(Read::Log(child)), last_call(&world, parent).await);
    let retry = tokio::spawn(async move { stalled.worker.execute(call, TIME_LEFT).await });
    stall.reached().await;

    other.session.controls().cancel(parent, None).await.unwrap();
    other.worker.execute(last_call(&world, parent).await, TIME_LEFT).await.unwrap();
    drop(stall);
    retry.await.unwrap().unwrap();
    assert_eq!(statuses(&world).await, [RunStatus::Terminated; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_cancel_does_not_stop_a_child_that_was_retried_meanwhile() {
    let (world, parent, child) = waiting_parent_and_child().await;
    let [stalled, other, _] = world.processes.clone();
    other.session.controls().cancel(parent, None).await.unwrap();
    let (mut stall, call) =
        (world.memory.stalls.before(Read::Log(child)), last_call(&world, parent).await);
    let cancel = tokio::spawn(async move { stalled.worker.execute(call, TIME_LEFT).await });
    stall.reached().await;

    other.session.controls().retry(parent, true).await.unwrap();
    other.worker.execute(last_call(&world, parent).await, TIME_LEFT).await.unwrap();
    drop(stall);
    cancel.await.unwrap().unwrap();
    assert_eq!(statuses(&world).await, [RunStatus::Running; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_late_word_of_its_retry_does_not_undo_a_later_cancel_of_its_parent() {
    let (mut world, parent, child) = waiting_parent_and_child().await;
    world.session().controls().cancel(child, None).await.unwrap();
    world.play(HOUR).await;
    world.session().controls().retry(child, false).await.unwrap();
    assert_eq!(statuses(&world).await, [RunStatus::Running; 2]);
    let word = world.run(child).await.calls.into_keys().next().unwrap();

    tokio::time::advance(std::time::Duration::from_secs(1)).await;
    world.session().controls().cancel(parent, None).await.unwrap();
    let late = Dispatch { run: child, call: word, tries: 0, pool: Default::default() };
    world.process().worker.execute(late, TIME_LEFT).await.unwrap();
    world.play(HOUR).await;
    assert_eq!(statuses(&world).await, [RunStatus::Terminated; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_its_parent_retries_does_not_reopen_that_parent() {
    let (world, parent, child) = cancelled_parent_and_child().await;
    world.session().controls().retry(parent, true).await.unwrap();
    world.process().worker.execute(last_call(&world, parent).await, TIME_LEFT).await.unwrap();
    let child = world.run(child).await;
    assert_eq!(child.status, RunStatus::Running);
    assert!(child.calls.values().all(|call| call.intent != convoke_engine::Intent::ReopenParent));
}

#[tokio::test(start_paused = true)]
async fn a_workflow_can_be_the_agent_and_be_answered_when_it_asks() {
    let ask = |reference: &str, inputs: Value| json!({ "name": "ask", "taskReferenceName": reference, "type": "AGENT", "inputParameters": inputs });
    let tasks = [
        ask("first", json!({ "agentType": "conductor", "name": "child", "prompt": "Book it." })),
        ask(
            "second",
            json!({ "agentType": "conductor", "executionId": "${first.output.executionId}", "prompt": "Yes." }),
        ),
    ];
    let mut world = World::new(
        1,
        &[workflow("child", "HUMAN", json!({})), json!({ "name": "w", "tasks": tasks })],
    )
    .await;
    world.is_staffed = false;
    let id = world.start("w", "k").await;
    world.play(1).await;
    let run = world.run(id).await;
    assert_eq!([&run.tasks[0].output["state"], &run.output["text"]], ["input-required", "Yes."]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_workflow_and_a_started_one_each_start_once_in_a_storm() {
    let start = json!({ "inputParameters": { "startWorkflow": { "name": "doomed", "idempotencyKey": "k", "idempotencyStrategy": "FAIL" } } });
    let mut doomed = workflow(
        "doomed",
        "TERMINATE",
        json!({ "inputParameters": { "terminationStatus": "FAILED" } }),
    );
    doomed["failureWorkflow"] = "undo".into();
    let mut world = World::new(
        1,
        &[workflow("w", "START_WORKFLOW", start), doomed, workflow("undo", "NOOP", json!({}))],
    )
    .await;
    world.weather.repeats = 0.8;
    let id = world.start("w", "k").await;
    assert!(world.play(HOUR).await);
    let runs = world.runs().await;
    let undo = runs.iter().find(|run| run.start.name == "undo").unwrap();
    assert_eq!(
        (runs.len(), &undo.start.input["workflowId"]),
        (3, &world.run(id).await.output["workflowId"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_written_in_place_runs_although_it_drew_a_warning() {
    let child =
        workflow("child", "SIMPLE", json!({ "inputParameters": { "n": "${unknown.output}" } }));
    let param = json!({ "subWorkflowParam": { "workflowDefinition": child } });
    let mut world = World::new(1, &[workflow("w", "SUB_WORKFLOW", param)]).await;
    world.start("w", "k").await;
    assert!(world.play(HOUR).await);
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 2]);
}

#[tokio::test(start_paused = true)]
async fn ending_a_run_spares_a_keyed_agent_that_another_run_started() {
    let inputs = json!({ "agentType": "conductor", "name": "child", "prompt": "Go.", "idempotencyKey": "k" });
    let definitions = [
        workflow("child", "SIMPLE", json!({})),
        workflow("w", "AGENT", json!({ "inputParameters": inputs })),
    ];
    let mut world = World::new(1, &definitions).await;
    world.is_staffed = false;
    let first = world.start("w", "a").await;
    world.play(1000).await;
    let second = world.start("w", "b").await;
    world.play(1000).await;
    world.session().controls().terminate(second, None).await.unwrap();
    world.play(1000).await;
    world.is_staffed = true;
    world.play(HOUR).await;
    assert_eq!(world.run(first).await.status, RunStatus::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_called_off_before_it_starts_makes_no_call_keyed_or_not() {
    for key in [Value::Null, json!("k")] {
        let param = json!({ "subWorkflowParam": { "name": "child", "idempotencyKey": key } });
        let definitions = [
            workflow("child", "LLM_CHAT_COMPLETE", json!({})),
            workflow("w", "SUB_WORKFLOW", param),
        ];
        let mut world = World::new(1, &definitions).await;
        let id = world.start("w", "k").await;
        world.session().controls().terminate(id, None).await.unwrap();
        assert!(world.play(HOUR).await);
        let runs = world.runs().await;
        assert!(
            runs.len() == 2
                && runs.iter().all(|run| run.id == id || run.tasks[0].started.is_none())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_into_children_starts_none_of_them_again() {
    let definitions = [
        workflow("bad", "SIMPLE", json!({ "inputParameters": { "fails": 1 }, "startDelay": 5 })),
        workflow("slow", "WAIT", json!({ "inputParameters": { "duration": "1m" } })),
        fork_of("w", ["bad", "slow"]),
    ];
    let mut world = World::new(1, &definitions).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    world.session().controls().retry(id, true).await.unwrap();
    assert!(world.play(HOUR).await);
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_workflow_starts_even_if_the_failed_run_is_too_large_to_hand_over() {
    let inputs = json!({ "terminationStatus": "FAILED", "padding": "x".repeat(2000) });
    let mut doomed = workflow("w", "TERMINATE", json!({ "inputParameters": inputs }));
    doomed["failureWorkflow"] = "undo".into();
    let mut world = World::new(1, &[doomed, workflow("undo", "NOOP", json!({}))]).await;
    world.configure(|settings| settings.limits.payload_bytes = 3000);
    world.start("w", "k").await;
    world.play(HOUR).await;
    assert!(statuses(&world).await.contains(&RunStatus::Completed));
}

#[tokio::test(start_paused = true)]
async fn a_reopened_parent_mostly_rests_through_its_childs_long_wait_and_still_ends_with_it() {
    let child = workflow("child", "WAIT", json!({ "inputParameters": { "duration": "2 days" } }));
    let mut world = World::new(1, &[child, parent_of("parent", "child")]).await;
    let id = world.start("parent", "k").await;
    world.play(1000).await;
    world.session().controls().terminate(id, None).await.unwrap();
    world.play(1000).await;
    world.session().controls().retry(id, true).await.unwrap();
    assert!(world.play(100 * HOUR).await);
    let runs = world.runs().await;
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 2]);
    assert_eq!(runs[0].ended, runs[1].ended);
    assert!(world.memory.state().logs[&id].len() < 150);
}
