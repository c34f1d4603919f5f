//! How one process's room for outside calls is shared.
//!
//! A run, a party or a namespace may hold only so many times what is still free. So one alone gets most
//! of the room, many get even shares, and one that holds little finds room.

use std::collections::HashMap;
use std::sync::Arc;

use convoke_engine::{Millis, Namespace, RunId};
use parking_lot::Mutex;

/// A busy provider is still sent this many at once, to find out when it has recovered.
const LEAST_WHEN_BUSY: usize = 4;
/// Its limit then doubles in this time, until it is busy again.
const DOUBLING: Millis = 5000;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    /// A model's provider, or any other call's origin.
    Party(String),
    Namespace(Namespace),
    Run(RunId),
}

impl Holder {
    /// The wider it is the more it may hold, so that a full run leaves room at its party, and a full
    /// party in its namespace.
    fn times_what_is_free(&self) -> usize {
        match self {
            Self::Run(_) => 6,
            Self::Party(_) => 9,
            Self::Namespace(_) => 19,
        }
    }
}

#[derive(Default)]
struct Held {
    all: usize,
    by: HashMap<Holder, usize>,
    /// For each provider that has been busy: when it last was, and how many calls it had then.
    busy: HashMap<String, (Millis, usize)>,
}

#[derive(Clone)]
pub struct Shares {
    most: usize,
    held: Arc<Mutex<Held>>,
}

/// One call's room, until it is dropped.
pub(crate) struct Share {
    held: Arc<Mutex<Held>>,
    holders: [Holder; 3],
}

impl Held {
    fn by(&self, holder: &Holder) -> usize {
        self.by.get(holder).copied().unwrap_or(0)
    }
}

impl Shares {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, held: Arc::default() }
    }

    /// The error says why the call must wait.
    pub(crate) fn take(
        &self,
        party: String,
        namespace: &Namespace,
        run: RunId,
        now: Millis,
    ) -> Result<Share, String> {
        let mut held = self.held.lock();
        let busy_limit = held.busy.get(&party).map(|&(at, calls)| {
            calls as f64 * (now.saturating_sub(at) as f64 / DOUBLING as f64).exp2()
        });
        let holders =
            [Holder::Party(party), Holder::Namespace(namespace.clone()), Holder::Run(run)];
        if busy_limit.is_some_and(|limit| (held.by(&holders[0]) + 1) as f64 > limit) {
            return Err("its provider is busy, and is sent fewer calls at once".to_owned());
        }
        let free = self.most - held.all;
        let has_its_share = |holder: &Holder| held.by(holder) >= free * holder.times_what_is_free();
        // However little room there is, one party never takes all of it.
        if holders.iter().any(has_its_share) || free == 1 && held.by(&holders[0]) > 0 {
            return Err(format!("it has its share of the server's {} calls at once", self.most));
        }
        held.all += 1;
        holders.iter().for_each(|holder| *held.by.entry(holder.clone()).or_default() += 1);
        Ok(Share { held: self.held.clone(), holders })
    }

    pub fn in_flight(&self, namespace: &Namespace) -> usize {
        self.held.lock().by(&Holder::Namespace(namespace.clone()))
    }

    pub fn most(&self) -> usize {
        self.most
    }
}

impl Share {
    /// The provider turned this call down for its load, so it gets no more than it has now.
    pub fn note_busy(&self, now: Millis) {
        let [holder @ Holder::Party(party), ..] = &self.holders else { return };
        let mut held = self.held.lock();
        let others = (held.by(holder) - 1).max(LEAST_WHEN_BUSY);
        held.busy.insert(party.clone(), (now, others));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = self.held.lock();
        held.all -= 1;
        for holder in &self.holders {
            match held.by.get_mut(holder) {
                Some(calls @ 2..) => *calls -= 1,
                _ => drop(held.by.remove(holder)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(shares: &Shares, [namespace, party, run]: [&str; 3], now: Millis) -> Vec<Share> {
        let (namespace, run) = (namespace.parse().unwrap(), RunId::derive(&[run]));
        std::iter::from_fn(|| shares.take(party.into(), &namespace, run, now).ok()).collect()
    }

    #[test]
    fn a_full_run_party_or_namespace_leaves_room_for_others_and_gives_its_own_back() {
        let shares = Shares::new(1000);
        let holders = [
            ["a", "x", "1"],
            ["a", "x", "2"],
            ["a", "x", "3"],
            ["a", "y", "4"],
            ["a", "z", "5"],
            ["b", "y", "6"],
        ];
        let held = holders.map(|holder| fill(&shares, holder, 0));
        assert_eq!(held.each_ref().map(Vec::len), [858, 42, 0, 50, 0, 40]);
        drop(held);
        assert!(shares.held.lock().by.is_empty());
    }

    #[test]
    fn a_busy_provider_gets_what_it_took_and_more_as_time_passes() {
        let shares = Shares::new(1000);
        let mut calls = fill(&shares, ["a", "busy", "1"], 0);
        calls.truncate(51);
        calls[50].note_busy(0);
        drop(calls);
        assert_eq!(
            [0, DOUBLING, 100 * DOUBLING].map(|now| fill(&shares, ["a", "busy", "1"], now).len()),
            [50, 100, 858]
        );
    }
}
