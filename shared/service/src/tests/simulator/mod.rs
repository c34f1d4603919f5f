//! Random workflows and trees of agents, steered at random, in random weather.

mod expressions;
mod scenario;
mod seeds;
mod trees;
mod workflows;

use std::collections::BTreeSet;

use convoke_runtime::{RunStatus, Settings};
pub use expressions::known_answer;
use fastrand::Rng;
use parking_lot::Mutex;
use scenario::Scenario;
use seeds::on_virtual_time;

use super::audit::Situation;
use super::weather::{STORM, Weather};
use super::world::World;

pub use seeds::for_each_seed;

#[test]
fn every_invariant_holds_whatever_fails_and_however_runs_are_steered() {
    let is_traced = std::env::var_os("CONVOKE_TRACE").is_some();
    let unmet = Mutex::new(BTreeSet::from(Situation::ALL));
    for_each_seed(1, async |seed| {
        let met = Scenario::play(seed, is_traced).await.met;
        unmet.lock().retain(|situation| !met.contains(situation));
    });
    let unmet = unmet.into_inner();
    assert!(unmet.is_empty() || !seeds::are_many(), "no seed came to {unmet:?}");
}

#[test]
fn a_seed_gives_the_same_trace_every_time() {
    let mut all = String::new();
    for seed in 0..40 {
        let trace = || on_virtual_time(Scenario::play(seed, true)).trace;
        // Another thread has other hash keys and other thread-local dice.
        let again = std::thread::scope(|scope| scope.spawn(trace).join().unwrap());
        let first = trace();
        let difference = first.iter().zip(&again).find(|(a, b)| a != b);
        assert_eq!((difference, first.len()), (None, again.len()), "seed {seed}");
        all.extend(first);
    }
    for hazard in ["CRASH", "was refused", "reply was lost", "lost: ", "conflict on", "Control("] {
        assert!(all.contains(hazard), "no trace has \"{hazard}\"");
    }
}

/// Each task's last attempt in every run, with nothing that depends on timing or ids.
async fn results(world: &World) -> Vec<String> {
    let mut lines = Vec::new();
    for run in world.runs().await {
        lines.push(format!("{} {:?} {}", run.start.name, run.status, run.output));
        for (_, task) in run.shown_tasks().filter(|(_, task)| !task.retried) {
            let suffix = run.full_reference(task).replace(&task.spec.reference, "");
            let name =
                if task.spec.definition.is_some() { &task.spec.name } else { &task.spec.reference };
            lines.push(format!(
                "{name}{suffix} {:?} {} {}",
                task.status, task.output["n"], task.output["result"]
            ));
        }
    }
    lines.sort();
    lines
}

#[test]
fn crashes_and_lost_messages_do_not_change_a_successful_result() {
    for_each_seed(50, async |seed| {
        let definitions = workflows::random(&mut Rng::with_seed(seed), 14, false);
        let mut outcomes = Vec::new();
        for weather in [Weather::default(), Weather { crashes: 0.005, ..STORM }] {
            let mut world = World::new(seed, &definitions).await;
            let id = world.start("main", "key").await;
            world.weather = weather;
            world.finish().await;
            let run = world.run(id).await;
            assert_eq!(run.status, RunStatus::Completed, "{:?}", run.reason);
            outcomes.push(results(&world).await);
        }
        assert_eq!(outcomes[0], outcomes[1]);
    });
}

#[test]
fn the_random_definitions_pass_the_checks_that_the_simulator_skips() {
    for_each_seed(25, async |seed| {
        let mut rng = Rng::with_seed(seed);
        World::new(seed, &workflows::random(&mut rng, 8, true)).await;
        World::new(seed, &workflows::wide(&mut rng)).await;
        World::new(seed, &trees::random(&mut rng, 8)).await;
    });
}

#[test]
fn whatever_befell_a_run_it_replays_under_its_own_definition() {
    for_each_seed(4, async |seed| {
        let scenario = Scenario::played(seed, false).await;
        let (catalog, memory) =
            (scenario.world.process().runtime.catalog(), &*scenario.world.memory);
        let settings = Settings::default();
        for run in scenario.world.runs().await {
            let plan = catalog.plan_of(&run.start).await.unwrap();
            let found = crate::replay::replay(&run, &plan, &plan, memory, &settings);
            if let Some(divergence) = found.await {
                let tasks =
                    run.tasks.iter().map(|it| (run.full_reference(it), it.status, it.dropped));
                panic!(
                    "{divergence:?} in {:?} {:?} of {}",
                    run.reason,
                    Vec::from_iter(tasks),
                    plan.source
                );
            }
        }
    });
}
