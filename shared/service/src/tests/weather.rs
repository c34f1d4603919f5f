//! What can go wrong, and how often.

use convoke_runtime::Millis;
use fastrand::Rng;

/// Each fraction is a chance. The default is a world in which nothing fails or takes any time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// Of each message.
    pub loses: f64,
    pub repeats: f64,
    pub delays: f64,
    /// Of each port call, before it takes effect and again after.
    pub faults: f64,
    pub crashes: f64,
    /// The call hangs, perhaps for longer than a lease.
    pub stalls: f64,
    /// The call begins a spell in which the back end refuses most calls.
    pub throttles: f64,
    /// Of each call to another's service: it fails, before or after it is acted on.
    pub outages: f64,
    /// The most that a process's clock is ahead or behind.
    pub skew: Millis,
    /// Whether port calls, services, workers and people take time.
    pub is_slow: bool,
    /// As on the embedded back end: one process, whose queues and leases die with it.
    pub has_one_writer: bool,
}

pub const STORM: Weather = Weather {
    loses: 0.1,
    repeats: 0.25,
    delays: 0.25,
    faults: 0.02,
    crashes: 0.0,
    stalls: 0.0,
    throttles: 0.0,
    outages: 0.0,
    skew: 0,
    is_slow: true,
    has_one_writer: false,
};

impl Weather {
    /// Each hazard is often absent, since one can hide what another would show.
    pub fn random(rng: &mut Rng) -> Self {
        let mut one_of = |chances: [f64; 4]| chances[rng.usize(..4)];
        Self {
            loses: one_of([0.0, 0.0, 0.03, 0.15]),
            repeats: one_of([0.0, 0.0, 0.1, 0.3]),
            delays: one_of([0.0, 0.0, 0.1, 0.3]),
            faults: one_of([0.0, 0.0, 0.005, 0.03]),
            crashes: one_of([0.0, 0.003, 0.003, 0.015]),
            stalls: one_of([0.0, 0.0, 0.003, 0.02]),
            throttles: one_of([0.0, 0.0, 0.0, 0.003]),
            outages: one_of([0.0, 0.0, 0.1, 0.3]),
            skew: [0, 0, 40, 3_000, 45_000][rng.usize(..5)],
            is_slow: true,
            has_one_writer: rng.u8(..4) == 0,
        }
    }

    /// Whether a worker that renews its lease can still lose it.
    pub fn breaks_leases(&self) -> bool {
        self.faults + self.crashes + self.stalls + self.throttles > 0.0 || self.skew > 10_000
    }
}
