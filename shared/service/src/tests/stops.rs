//! Pausing, cancelling and retrying a tree.

use super::*;

/// A workflow that makes a model call, waits a minute, and makes another.
fn two_calls(name: &str) -> Value {
    let task = |reference: &str, type_name: &str, more: Value| {
        let task = &workflow("", type_name, more)["tasks"][0];
        overlay(task, &json!({ "taskReferenceName": reference }))
    };
    let policy = json!({ "taskDefinition": { "timeoutSeconds": 600, "responseTimeoutSeconds": 600, "retryCount": 0 } });
    let wait = task("wait", "WAIT", json!({ "inputParameters": { "duration": "1m" } }));
    let ask = |reference| task(reference, "LLM_CHAT_COMPLETE", policy.clone());
    json!({ "name": name, "tasks": [ask("first"), wait, ask("second")] })
}

fn flow(name: &str, steps: Value) -> Value {
    let text = json!({ "steps": steps }).to_string().replace('}', "} ");
    convoke_plan::flow_definition(name, &text).unwrap()
}

fn calls(world: &World) -> usize {
    world.memory.state().outside.calls.values().map(Vec::len).sum()
}

async fn named(world: &World, name: &str) -> Run {
    world.runs().await.into_iter().find(|run| run.start.name == name).unwrap()
}

/// Makes the run's newest call, ahead of all that is queued.
async fn execute_last(world: &World, name: &str) {
    let run = named(world, name).await;
    let dispatch = Dispatch {
        run: run.id,
        call: *run.calls.keys().next_back().unwrap(),
        tries: 0,
        pool: Default::default(),
    };
    world.process().worker.execute(dispatch, TIME_LEFT).await.unwrap();
}

/// A root, a child and a grandchild whose first model call is due.
async fn tree_with_a_call_due() -> (World, RunId) {
    let definitions = [two_calls("leaf"), parent_of("middle", "leaf"), parent_of("root", "middle")];
    let world = World::new(1, &definitions).await;
    let root = world.start("root", "k").await;
    execute_last(&world, "root").await;
    execute_last(&world, "middle").await;
    (world, root)
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_begin_while_a_cancel_or_a_kill_is_on_its_way_down() {
    for kills in [false, true] {
        let (mut world, root) = tree_with_a_call_due().await;
        let controls = world.session().controls();
        if kills { controls.kill(root, None).await } else { controls.cancel(root, None).await }
            .unwrap();
        execute_last(&world, "leaf").await;
        assert_eq!((named(&world, "leaf").await.status, calls(&world)), (RunStatus::Running, 0));
        world.finish().await;
        assert_eq!((statuses(&world).await, calls(&world)), (vec![RunStatus::Terminated; 3], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_pause_held_back_rests_does_not_time_out_and_is_made_once() {
    let (mut world, root) = tree_with_a_call_due().await;
    world.session().controls().pause(root).await.unwrap();
    execute_last(&world, "leaf").await;
    assert!(world.play(24 * HOUR).await);
    world.idle(24 * HOUR).await;
    assert_eq!(calls(&world), 0);

    world.session().controls().resume(root).await.unwrap();
    world.play(1000).await;
    assert_eq!(calls(&world), 1);
    world.finish().await;
    assert_eq!((statuses(&world).await, calls(&world)), (vec![RunStatus::Completed; 3], 2));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_nobody_waits_for_goes_on_under_a_paused_one() {
    let start = |reference: &str| json!({ "name": "start", "taskReferenceName": reference, "type": "START_WORKFLOW", "inputParameters": { "startWorkflow": { "name": "leaf" } } });
    let ask = json!({ "name": "ask", "taskReferenceName": "ask", "type": "HUMAN" });
    let root = json!({ "name": "root", "tasks": [start("a"), start("b"), ask] });
    let mut world = World::new(1, &[two_calls("leaf"), root]).await;
    world.is_staffed = false;
    let root = world.start("root", "k").await;
    world.play(1000).await;
    world.session().controls().pause(root).await.unwrap();
    world.play(HOUR).await;
    assert_eq!(calls(&world), 4);
}

#[tokio::test(start_paused = true)]
async fn cancel_and_retry_repeat_no_call_of_an_own_agent_or_of_a_flows_child() {
    let agent = |key: Value| {
        let inputs = json!({ "agentType": "conductor", "name": "leaf", "prompt": "Go.", "idempotencyKey": key });
        workflow("root", "AGENT", json!({ "inputParameters": inputs }))
    };
    let subflow = flow("root", json!([{ "id": "a", "type": "subflow", "flow_ref": "leaf" }]));
    for root in [agent(Value::Null), agent(json!("k")), subflow] {
        // At once, and after longer than an agent may take.
        for delay in [0, 48 * HOUR] {
            let mut world = World::new(1, &[two_calls("leaf"), root.clone()]).await;
            let id = world.start("root", "k").await;
            world.play(1000).await;
            world.session().controls().cancel(id, None).await.unwrap();
            world.play(delay).await;
            world.idle(delay).await;
            world.session().controls().retry(id, false).await.unwrap();
            world.finish().await;
            assert_eq!((statuses(&world).await, calls(&world)), (vec![RunStatus::Completed; 2], 2));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn conductors_json_starts_a_sub_workflow_afresh_unless_it_is_told_to_resume_it() {
    for (resumes, made) in [(false, 3), (true, 2)] {
        let mut world = World::new(1, &[two_calls("leaf"), parent_of("root", "leaf")]).await;
        let id = world.start("root", "k").await;
        world.play(1000).await;
        world.session().controls().cancel(id, None).await.unwrap();
        world.play(1000).await;
        world.session().controls().retry(id, resumes).await.unwrap();
        world.finish().await;
        assert_eq!(calls(&world), made);
    }
}

#[tokio::test(start_paused = true)]
async fn an_own_agent_that_cannot_go_on_is_started_afresh() {
    let inputs = json!({ "agentType": "conductor", "name": "leaf", "prompt": "Go." });
    let root = workflow("root", "AGENT", json!({ "inputParameters": inputs }));
    let mut world = World::new(1, &[two_calls("leaf"), root]).await;
    let id = world.start("root", "k").await;
    world.play(1000).await;
    world.session().controls().cancel(id, None).await.unwrap();
    world.play(1000).await;
    world.session().erasures().remove(named(&world, "leaf").await.id).await.unwrap();
    world.session().controls().retry(id, false).await.unwrap();
    world.finish().await;
    assert_eq!((world.run(id).await.status, calls(&world)), (RunStatus::Completed, 3));
}

#[tokio::test(start_paused = true)]
async fn nothing_done_to_a_child_undoes_the_cancel_of_its_root() {
    let (mut world, root) = tree_with_a_call_due().await;
    world.session().controls().cancel(root, None).await.unwrap();
    world.play(HOUR).await;
    let (leaf, controls) = (named(&world, "leaf").await.id, world.session().controls());
    for refused in [
        controls.retry(leaf, true).await,
        controls.restart(leaf, false).await,
        controls.rerun(leaf, None, None, None, None).await,
    ] {
        let advice = format!("retry run {root}");
        assert!(matches!(refused, Err(Error::Conflict(why)) if why.contains(&advice)));
    }
    assert_eq!(statuses(&world).await, [RunStatus::Terminated; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_a_failed_child_resumes_the_sibling_that_its_failure_cancelled() {
    let bad =
        workflow("bad", "SIMPLE", json!({ "inputParameters": { "fails": 1 }, "startDelay": 5 }));
    let mut world =
        World::new(1, &[bad, two_calls("leaf"), fork_of("root", ["bad", "leaf"])]).await;
    world.start("root", "k").await;
    world.play(HOUR).await;
    assert_eq!(named(&world, "leaf").await.status, RunStatus::Terminated);
    world.session().controls().retry(named(&world, "bad").await.id, false).await.unwrap();
    world.finish().await;
    assert_eq!((statuses(&world).await, calls(&world)), (vec![RunStatus::Completed; 3], 2));
}
