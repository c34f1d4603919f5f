//! Everything outside the processes: what is stored, what is on its way, the clock and the dice.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use convoke_runtime::ports::{Cost, Document, Offer, Summary};
use convoke_runtime::{Dispatch, Millis, RunId};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::audit::Audit;
use super::jobs::Job;
use super::outside::Outside;
use super::weather::Weather;

pub const PROCESSES: usize = 3;
const EPOCH: Millis = 1_800_000_000_000;

/// A lone process with many open runs can crash in every recovery, and so use up the world's
/// handlers while its runs only wait for a timeout.
const MOST_CRASHES: usize = 300;

/// One job, as one process runs it.
#[derive(Clone, Copy)]
pub struct Handler {
    pub number: u64,
    pub process: usize,
    pub dispatch: Option<Dispatch>,
    pub began: Millis,
}

tokio::task_local! {
    pub static HANDLER: Handler;
}

impl Handler {
    /// `None` in a test's own calls, which meet no weather.
    pub fn current() -> Option<Self> {
        HANDLER.try_get().ok()
    }
}

/// Tokio's paused clock, which jumps ahead whenever every task waits.
#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Default for Clock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock {
    pub fn now(self) -> Millis {
        EPOCH + self.0.elapsed().as_millis() as Millis
    }
}

#[derive(Default)]
pub struct State {
    pub logs: BTreeMap<RunId, Vec<Vec<u8>>>,
    pub wake: BTreeMap<RunId, (u64, Millis)>,
    pub leases: BTreeMap<String, (String, Millis)>,
    /// By claim, the token that may have made its call.
    pub first_takers: BTreeMap<String, String>,
    pub outcomes: BTreeMap<String, Vec<u8>>,
    pub documents: BTreeMap<String, Document>,
    /// Each offer, with the time until which it is hidden.
    pub board: BTreeMap<Offer, Millis>,
    pub index: BTreeMap<RunId, Summary>,
    pub totals: Vec<Cost>,
    /// The runs that were removed from the index.
    pub unlisted: BTreeSet<RunId>,

    /// The jobs that are yet to begin, by when they are due.
    pub agenda: BTreeMap<(Millis, u64), Job>,
    /// When workers next poll, and how long they wait after that.
    pub next_poll: (Millis, Millis),
    /// By number, the handlers that have not ended or been killed, each with its process.
    pub alive: BTreeMap<u64, (usize, AbortHandle)>,
    pub has_crashed: [bool; PROCESSES],
    crashes: usize,
    pub throttled_until: Millis,

    pub clock: Clock,
    pub rng: fastrand::Rng,
    pub weather: Weather,
    pub outside: Outside,
    pub audit: Audit,
    /// All that has happened, if that is being kept.
    pub trace: Option<Vec<String>>,
    /// Of the loop that begins jobs, while it waits for one.
    pub waker: Option<Waker>,
    numbers: u64,
}

impl State {
    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }

    /// How long a service, a worker or a person takes.
    pub fn think(&mut self) -> Millis {
        let longest = match self.rng.u8(..16) {
            0..5 => 5,
            5..12 => 50,
            12..15 => 2_000,
            _ => 100_000,
        };
        if self.weather.is_slow { self.rng.u64(..longest) } else { 0 }
    }

    pub fn note(&mut self, what: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            let who = Handler::current()
                .map_or(String::new(), |it| format!("p{} #{}", it.process, it.number));
            trace.push(format!("{:>9} {who:<8} {}", self.clock.now() - EPOCH, what()));
        }
    }

    pub fn stir(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    pub fn plan(&mut self, delay: Millis, job: Job) {
        let place = (self.now() + delay, self.next_number());
        self.agenda.insert(place, job);
        self.stir();
    }

    /// Puts a message on a queue, which may lose it, repeat it or hold it up.
    pub fn enqueue(&mut self, delay: Millis, job: Job) {
        // Each look sends the next, so repeating them all would multiply a round a thousandfold.
        let is_late_look = matches!(job, Job::Dispatch(Dispatch { tries: 3.., .. }));
        if !is_late_look && self.happens(self.weather.repeats) {
            let later = self.think();
            self.plan(delay + later, job.clone());
        }
        self.carry(delay, job);
    }

    pub fn carry(&mut self, delay: Millis, job: Job) {
        if self.happens(self.weather.loses) {
            return self.note(|| format!("lost: {job:?}"));
        }
        let longest = match self.happens(self.weather.delays) {
            true => [300, 20_000, 20_000, 200_000][self.rng.usize(..4)],
            false => 4 * Millis::from(self.weather.is_slow),
        };
        let late = self.rng.u64(..=longest);
        self.plan(delay + late, job);
    }

    /// Has the workers poll now, and soon again.
    pub fn expect_offers(&mut self) {
        self.next_poll = (self.now(), 250);
        self.stir();
    }

    pub fn is_time_to_crash(&mut self) -> bool {
        self.happens(self.weather.crashes) && self.crashes < MOST_CRASHES
    }

    /// Drops every handler of the process where it stands.
    pub fn crash(&mut self, process: usize) {
        self.crashes += 1;
        self.note(|| "CRASH".to_owned());
        self.has_crashed[process] = true;
        let doomed = self.alive.extract_if(.., |_, (host, _)| *host == process);
        doomed.for_each(|(_, (_, task))| task.abort());
        if self.weather.has_one_writer {
            self.agenda.retain(|_, job| !job.dies_with_its_process());
            self.leases.values_mut().for_each(|(_, ends)| *ends = 0);
            self.plan(0, Job::Recover);
        }
    }
}
