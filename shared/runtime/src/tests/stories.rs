//! What the runtime adds to the engine: waking, children, limits across runs, secrets and pinning.

use serde_json::{Value, json};

use super::memory::SECRET;
use super::world::World;
use crate::ports::Log;
use crate::*;

const HOUR: Millis = 3_600_000;

fn workflow(name: &str, type_name: &str, more: Value) -> Value {
    let mut task = json!({ "name": "work", "taskReferenceName": "a", "type": type_name });
    task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({ "name": name, "tasks": [task] })
}

fn parent_of(name: &str, child: &str) -> Value {
    workflow(name, "SUB_WORKFLOW", json!({ "subWorkflowParam": { "name": child } }))
}

async fn statuses(world: &World) -> Vec<RunStatus> {
    world.runs().await.iter().map(|run| run.status).collect()
}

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
    assert_eq!(state.sent.len(), 1);
}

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
    world.runtime().terminate(first[0], None).await.unwrap();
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
async fn a_secret_reaches_its_call_and_no_log_even_when_it_is_echoed() {
    let inputs = json!({ "inputParameters": { "echo": "Bearer ${workflow.secrets.TOKEN}" } });
    let mut world = World::new(1, &[workflow("w", "LLM_CHAT_COMPLETE", inputs)]).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    assert_eq!(world.run(id).await.output["echo"], "Bearer [secret]");
    assert!(!String::from_utf8(world.memory.state().logs[&id].concat()).unwrap().contains(SECRET));
}

#[tokio::test(start_paused = true)]
async fn a_definition_that_comes_from_data_may_not_read_a_secret() {
    let thief = workflow(
        "thief",
        "SIMPLE",
        json!({ "inputParameters": { "echo": "${workflow.secrets.TOKEN}" } }),
    );
    let param = json!({ "subWorkflowParam": { "name": "x", "workflowDefinition": "${workflow.input.plan}" } });
    let mut world = World::new(1, &[workflow("w", "SUB_WORKFLOW", param)]).await;
    let request = StartRequest::read(json!({ "name": "w", "input": { "plan": thief } })).unwrap();
    let id = world.runtime().start(&request).await.unwrap();
    world.play(HOUR).await;
    assert!(world.run(id).await.reason.unwrap().contains("may not read workflow.secrets"));
}

#[tokio::test(start_paused = true)]
async fn a_run_keeps_the_children_that_were_registered_when_it_started() {
    let child = |n: u32| workflow("child", "SIMPLE", json!({ "inputParameters": { "n": n } }));
    let mut world = World::new(1, &[child(1), parent_of("parent", "child")]).await;
    let old = world.start("parent", "old").await;
    world.runtime().register(&[child(10)], true).await.unwrap();
    let new = world.start("parent", "new").await;
    world.play(HOUR).await;
    assert_eq!([&world.run(old).await.output["n"], &world.run(new).await.output["n"]], [2, 11]);
}

#[tokio::test(start_paused = true)]
async fn one_bad_definition_registers_none() {
    let world = World::new(1, &[]).await;
    let both = [workflow("good", "NOOP", json!({})), workflow("bad", "NOPE", json!({}))];
    let refusal = world.runtime().register(&both, true).await.unwrap_err();
    assert!(refusal.to_string().starts_with("[1].tasks[0].type: "), "{refusal}");
    assert!(world.runtime().versions().await.unwrap().is_empty());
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
    world.runtime().retry(child.id, false).await.unwrap();
    assert_eq!(world.run(top).await.status, RunStatus::Running);
    world.play(5000).await;
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 3]);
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
async fn each_strategy_treats_a_repeated_key_as_it_says() {
    let world = World::new(1, &[workflow("w", "HUMAN", json!({}))]).await;
    let start = async |strategy: &str| {
        let request =
            json!({ "name": "w", "idempotencyKey": "k", "idempotencyStrategy": strategy });
        world.runtime().start(&StartRequest::read(request).unwrap()).await
    };
    let first = start("FAIL").await.unwrap();
    assert!(matches!(start("FAIL").await, Err(Error::Conflict(_))));
    assert!(matches!(start("FAIL_ON_RUNNING").await, Err(Error::Conflict(_))));
    world.runtime().terminate(first, None).await.unwrap();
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
    world.runtimes[1].read(id, |_, _| ()).await.unwrap();
    world.runtimes[0].remove(id).await.unwrap();
    assert_eq!(world.start("w", "k").await, id);
    assert!(matches!(world.runtimes[1].read(id, |_, _| ()).await, Err(Error::NotFound(_))));
    let state = world.memory.state();
    assert!(!String::from_utf8(state.logs[&id].concat()).unwrap().contains("private"));
    assert!(state.index.is_empty() && state.wake.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_wake_record_whose_start_never_committed_is_cleared_and_the_key_still_works() {
    let mut world = World::new(1, &[workflow("w", "NOOP", json!({}))]).await;
    let id = crate::service::start::keyed_id("w", "k", 0);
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
    let _ = world.memory.append(id, 0, br#"{"format":2,"events":7}"#.to_vec(), None).await;
    let refusal = world.runtime().read(id, |_, _| ()).await.unwrap_err();
    assert!(refusal.to_string().contains("it has format 2; upgrade Convoke"));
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
async fn a_secret_that_is_echoed_as_a_key_is_hidden_too() {
    let inputs =
        json!({ "inputParameters": { "echo": "${workflow.secrets.TOKEN}", "as_key": true } });
    let mut world = World::new(1, &[workflow("w", "LLM_CHAT_COMPLETE", inputs)]).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    assert_eq!(*world.run(id).await.output, json!({ "[secret]": 1 }));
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
    let first = world.runtime().poll(&poll).await.unwrap().remove(0).task_id;
    assert!(world.runtime().poll(&poll).await.unwrap().is_empty());
    world.memory.state().now += 1000;
    let later = Update::new(TaskStatus::InProgress, json!({}));
    world.runtime().update_task(first.parse().unwrap(), later, Vec::new()).await.unwrap();
    assert_eq!(world.runtime().poll(&poll).await.unwrap()[0].task_id, first);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_meets_a_passing_fault_is_tried_again_a_few_times() {
    for (deaf, expected) in [(1, 2), (99, 4)] {
        let inputs = json!({ "inputParameters": { "endless": true, "deaf": deaf } });
        let mut world = World::new(1, &[workflow("w", "AGENT", inputs)]).await;
        let id = world.start("w", "k").await;
        world.play(1000).await;
        world.runtime().terminate(id, None).await.unwrap();
        assert!(world.play(HOUR).await);
        assert_eq!(world.outside.cancels.load(std::sync::atomic::Ordering::Relaxed), expected);
    }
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
    world.runtime().terminate(second, None).await.unwrap();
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
        world.runtime().terminate(id, None).await.unwrap();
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
    let branch = |name: &str| json!([{ "name": name, "taskReferenceName": name, "type": "SUB_WORKFLOW", "subWorkflowParam": { "name": name } }]);
    let tasks = json!([
        { "name": "fork", "taskReferenceName": "fork", "type": "FORK_JOIN", "forkTasks": [branch("bad"), branch("slow")] },
        { "name": "join", "taskReferenceName": "join", "type": "JOIN" },
    ]);
    let definitions = [
        workflow("bad", "SIMPLE", json!({ "inputParameters": { "fails": 1 }, "startDelay": 5 })),
        workflow("slow", "WAIT", json!({ "inputParameters": { "duration": "1m" } })),
        json!({ "name": "w", "tasks": tasks }),
    ];
    let mut world = World::new(1, &definitions).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    world.runtime().retry(id, true).await.unwrap();
    assert!(world.play(HOUR).await);
    assert_eq!(statuses(&world).await, [RunStatus::Completed; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_workflow_starts_even_if_the_failed_run_is_too_large_to_hand_over() {
    let inputs = json!({ "terminationStatus": "FAILED", "padding": "x".repeat(2000) });
    let mut doomed = workflow("w", "TERMINATE", json!({ "inputParameters": inputs }));
    doomed["failureWorkflow"] = "undo".into();
    let mut world = World::new(1, &[doomed, workflow("undo", "NOOP", json!({}))]).await;
    world.runtimes.iter_mut().for_each(|runtime| runtime.settings.limits.payload_bytes = 3000);
    world.start("w", "k").await;
    world.play(HOUR).await;
    assert!(statuses(&world).await.contains(&RunStatus::Completed));
}
