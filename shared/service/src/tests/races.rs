//! Races that few seeds meet, forced by stalling one side. Each asserts that its race happened.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::process::Process;
use super::stalls::{Read, Stall};
use super::*;
use crate::work::Poll;

/// A run whose one task has a concurrency limit of 1.
async fn limited(type_name: &str) -> (World, RunId) {
    let limit = json!({ "taskDefinition": { "concurrentExecLimit": 1 } });
    let mut world = World::new(1, &[workflow("w", type_name, limit)]).await;
    world.is_staffed = false;
    let run = world.start("w", "k").await;
    (world, run)
}

/// One that the world gives no jobs, so that its stall holds up no other work.
fn spare_process(world: &World) -> Arc<Process> {
    Process::boot(&world.memory, &Settings::default(), 0)
}

fn begin_poll(world: &World) -> JoinHandle<Vec<TaskView>> {
    let (polling, patience) = (spare_process(world).session.polling(), Duration::ZERO);
    let poll = Poll { task_name: "work".into(), domain: None, worker: None, most: 1, patience };
    tokio::spawn(async move { polling.poll(&poll).await.unwrap() })
}

/// For how much longer each place is held.
fn places(world: &World) -> Vec<Millis> {
    let state = world.memory.state();
    let accounts = state.documents.iter().filter(|(key, _)| key.starts_with("permits/"));
    let ends = accounts.flat_map(|(_, document)| {
        let account: Value = serde_json::from_slice(&document.body).unwrap();
        account["running"].as_object().unwrap().clone().into_values()
    });
    ends.map(|until| until.as_u64().unwrap() - state.now()).collect()
}

/// Ends the run, and lets it give back its place.
async fn terminate(world: &mut World, run: RunId) {
    world.session().controls().terminate(run, None).await.unwrap();
    world.play(1_000).await;
    assert!(world.run(run).await.calls.is_empty());
    assert_eq!(places(world), [] as [Millis; 0]);
}

/// Lets a stalled write go on, and checks that it leaves a lasting place which no run will release.
async fn assert_takes_lasting_place(world: &World, run: RunId, write: Stall) {
    let mut check = world.memory.stalls.before(Read::Log(run));
    drop(write);
    check.reached().await;
    assert!(matches!(places(world)[..], [left] if left > 600_000), "{:?}", places(world));
}

#[derive(Clone, Copy, Debug)]
enum Renewer {
    ThePollThatGotTheTask,
    AnUpdate,
}

#[tokio::test(start_paused = true)]
async fn a_poll_and_a_renewal_that_both_stall_past_the_end_of_their_task_leave_no_permit() {
    for renewer in [Renewer::ThePollThatGotTheTask, Renewer::AnUpdate] {
        let (mut world, run) = limited("SIMPLE").await;
        let memory = world.memory.clone();
        let mut acquiring = memory.stalls.before(Read::Permits);
        let late_poll = begin_poll(&world);
        acquiring.reached().await;

        // The board may forget that an offer is hidden, so a second poll gets the task.
        memory.state().board.values_mut().for_each(|hidden_until| *hidden_until = 0);
        let (mut renewing, renewal) = match renewer {
            Renewer::ThePollThatGotTheTask => {
                // Its first read, to acquire the permit, passes.
                drop(memory.stalls.before(Read::Permits));
                (memory.stalls.before(Read::Permits), begin_poll(&world))
            }
            Renewer::AnUpdate => {
                let task = begin_poll(&world).await.unwrap()[0].task_id.parse().unwrap();
                let tasks = spare_process(&world).session.tasks();
                let progress = Update::new(TaskStatus::InProgress, json!({}));
                let update =
                    async move { vec![tasks.update(task, progress, vec![]).await.unwrap()] };
                (memory.stalls.before(Read::Permits), tokio::spawn(update))
            }
        };
        renewing.reached().await;
        terminate(&mut world, run).await;

        drop(acquiring);
        assert!(late_poll.await.unwrap().is_empty());
        assert!(matches!(places(&world)[..], [..=30_000]), "the late poll took a brief place");
        assert_takes_lasting_place(&world, run, renewing).await;
        assert_eq!(renewal.await.unwrap().len(), 1);
        assert_eq!(places(&world), [] as [Millis; 0], "{renewer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_admission_that_stalls_past_the_end_of_its_task_leaves_no_permit() {
    let (mut world, run) = limited("LLM_CHAT_COMPLETE").await;
    let call = world.run(run).await.calls.into_keys().next().unwrap();
    let (process, dispatch) =
        (spare_process(&world), Dispatch { run, call, tries: 0, pool: Default::default() });
    let mut acquiring = world.memory.stalls.before(Read::Permits);
    let admission = tokio::spawn(async move { process.worker.execute(dispatch, TIME_LEFT).await });
    acquiring.reached().await;
    terminate(&mut world, run).await;

    assert_takes_lasting_place(&world, run, acquiring).await;
    admission.await.unwrap().unwrap();
    assert_eq!(places(&world), [] as [Millis; 0]);
}
