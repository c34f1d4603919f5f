//! One seed's story: its definitions, its weather, and what users do meanwhile.

use std::collections::BTreeSet;

use convoke_runtime::{Cause, Millis, Run, RunId, RunStatus};
use fastrand::Rng;

use super::{trees, workflows};
use crate::tests::HOUR;
use crate::tests::audit::Situation;
use crate::tests::jobs::{Control, Job};
use crate::tests::state::State;
use crate::tests::weather::Weather;
use crate::tests::world::{PATIENCE, World};

pub struct Scenario {
    rng: Rng,
    pub world: World,
    paused: BTreeSet<RunId>,
}

pub struct Story {
    /// Empty unless it was asked for.
    pub trace: Vec<String>,
    pub met: BTreeSet<Situation>,
}

impl Scenario {
    /// Panics if an invariant breaks.
    pub async fn play(seed: u64, is_traced: bool) -> Story {
        let mut scenario = Self::played(seed, is_traced).await;
        scenario.outlive_retention().await;
        let state = &mut *scenario.world.memory.state();
        Story { trace: state.trace.take().unwrap_or_default(), met: state.audit.met.clone() }
    }

    /// Plays until every run has ended.
    pub async fn played(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Most are small, since many small stories meet more races than a few long ones.
        let size = if rng.u8(..40) == 0 { 10 } else { [1, 2, 2, 2, 3, 3, 4][rng.usize(..7)] };
        let mut weather = Weather::random(&mut rng);
        let definitions = match rng.u8(..50) {
            0 => {
                // The rule for a wide fork is checked only where no port refuses a call.
                if rng.bool() {
                    weather = Weather {
                        faults: 0.0,
                        throttles: 0.0,
                        has_one_writer: rng.u8(..4) > 0,
                        ..weather
                    };
                }
                workflows::wide(&mut rng)
            }
            1..25 => workflows::random(&mut rng, size, true),
            _ => trees::random(&mut rng, size),
        };
        let mut world = World::empty(rng.u64(..), weather);
        world.memory.state().trace = is_traced.then(|| vec![format!("{weather:?}")]);
        if rng.u8(..4) == 0 {
            let kept = rng.choice([1, 1_000, 120_000, 24 * HOUR]);
            world.configure(|settings| settings.retention = kept);
        }
        if rng.u8(..4) == 0 {
            world.configure(|settings| settings.most_calls = rng.usize(2..4));
        }
        world.install(&definitions).await;
        let mut scenario = Self { rng, world, paused: BTreeSet::new() };
        scenario.unfold(size).await;
        scenario
    }

    async fn unfold(&mut self, size: usize) {
        // Two runs contend for permits, and two starts with one key race.
        let keys: &[&str] = match self.rng.u8(..10) {
            0 => &["a", "b"],
            1 => &["a", "a"],
            _ => &["a"],
        };
        keys.iter().for_each(|key| self.ask(Job::Start((*key).to_owned())));
        for _ in 0..self.rng.usize(..4) {
            // By commits rather than by time, so that controls land in the thick of the work.
            let commits = self.world.memory.state().audit.commits + self.rng.usize(1..=2 * size);
            self.world.play_until(3 * 24 * HOUR, |state| state.audit.commits >= commits).await;
            if self.rng.u8(..5) == 0 {
                self.fork()
            } else {
                self.steer()
            }
            // The world sweeps only when a wake record is due, which retention does not wait for.
            if self.retention().is_some() {
                self.ask(Job::Sweep);
            }
        }
        self.resume_all().await;
        self.world.finish().await;
    }

    fn retention(&self) -> Option<Millis> {
        self.world.memory.state().audit.retention
    }

    /// Sweeps in the seed's weather, which may cut a removal short, and then in calm.
    async fn outlive_retention(&mut self) {
        let Some(kept) = self.retention() else { return };
        let Weather { skew, has_one_writer, .. } = self.world.weather;
        let calm = Weather { skew, has_one_writer, ..Weather::default() };
        // One pass may only finish an interrupted one, and a child that its parent's log never came
        // to name goes in the pass after that parent.
        for weather in [self.world.weather].into_iter().chain([calm; 5]) {
            self.world.idle(kept + 2 * HOUR).await;
            self.world.weather = weather;
            self.ask(Job::Sweep);
            self.world.finish().await;
        }
        let audit = &mut self.world.memory.state().audit;
        audit.check_expired();
        audit.assert_sound();
    }

    /// Mostly at a late step, so that there is something to keep. Now and then it is asked twice.
    fn fork(&mut self) {
        let state = self.world.memory.state();
        let Some(run) = self.rng.choice(state.audit.runs().collect::<Vec<_>>()) else { return };
        let mut any_task = || self.rng.choice(0..run.tasks.len());
        let Some(task) = any_task().max(any_task()) else { return };
        let (step, key) = (run.full_reference(&run.tasks[task]), task.to_string());
        let job = Job::Fork { original: run.id, step, key };
        drop(state);
        if self.rng.u8(..4) == 0 {
            self.ask(job.clone());
        }
        self.ask(job);
    }

    fn ask(&mut self, job: Job) {
        let delay = [0, 0, 3, 10, 100, 5_000][self.rng.usize(..6)];
        self.world.memory.state().plan(self.rng.u64(..=delay), job);
    }

    fn steer(&mut self) {
        let state = self.world.memory.state();
        let Some(run) = self.rng.choice(state.audit.runs().collect::<Vec<_>>()) else { return };
        let (id, control) = (run.id, control_for(&mut self.rng, run));
        drop(state);
        if let Control::Pause = control {
            self.paused.insert(id);
        }
        self.ask(Job::Control(id, control));
    }

    /// Only runs that a user paused are resumed. Those under them must follow by themselves.
    async fn resume_all(&mut self) {
        let paused = std::mem::take(&mut self.paused);
        let first_paused = |state: &State| {
            let is_meant = |run: &&Run| run.status == RunStatus::Paused && paused.contains(&run.id);
            state.audit.runs().find(is_meant).map(|run| run.id)
        };
        while !paused.is_empty() {
            self.world.play_until(PATIENCE, |state| first_paused(state).is_some()).await;
            let Some(id) = first_paused(&self.world.memory.state()) else { return };
            let pause = self.rng.choice([5, 100, 5_000, 400_000]).unwrap();
            self.world.memory.state().plan(pause, Job::Control(id, Control::Resume));
            self.world.play(pause + 1_000).await;
        }
    }
}

/// A failure prints all that led to it, if that was kept.
impl Drop for Scenario {
    fn drop(&mut self) {
        if let Some(trace) = &self.world.memory.state().trace {
            println!("{}", trace.join("\n"));
        }
    }
}

/// Mostly one that suits the run as it stands.
fn control_for(rng: &mut Rng, run: &Run) -> Control {
    let has_ended = run.status.is_final() != (rng.u8(..8) == 0);
    let task = rng.choice(0..run.tasks.len()).map(|task| run.task_id(task));
    match (has_ended, rng.u8(..10)) {
        (false, 0..6) if run.status == RunStatus::Paused => Control::Resume,
        (false, 0..3) => Control::Pause,
        (false, 3) => Control::Skip(format!("t{}", rng.u8(1..6))),
        (false, 4..6) => Control::Terminate,
        (false, 6..8) => Control::Cancel,
        (false, 8) => Control::Kill,
        (true, 0..7) if run.outcome() == Some(Cause::BudgetExceeded) => Control::RaiseBudget,
        (true, 0..5) if run.status != RunStatus::Completed => {
            Control::Retry { into_children: rng.bool() }
        }
        (true, 0 | 5) => Control::Restart { uses_latest: rng.bool() },
        (true, 1..9) => Control::Rerun(task),
        _ if rng.bool() => Control::Kill,
        _ => Control::Remove,
    }
}
