//! The ports in memory. Any call can be made to fail, before or after it takes effect.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use secrecy::SecretString;

use crate::ports::*;
use crate::{Message, Millis, RunId};

#[derive(Default)]
pub struct State {
    pub now: Millis,
    pub rng: fastrand::Rng,
    /// The chance that a call fails.
    pub fault_rate: f64,
    pub logs: BTreeMap<RunId, Vec<Vec<u8>>>,
    pub wake: BTreeMap<RunId, (u64, Millis)>,
    pub leases: HashMap<String, (String, Millis)>,
    pub outcomes: HashMap<String, Vec<u8>>,
    pub documents: BTreeMap<String, Document>,
    /// Each offer, with the time until which it is hidden.
    pub board: BTreeMap<Offer, Millis>,
    pub index: BTreeMap<RunId, Summary>,
    pub sent: Vec<(Millis, Message)>,
}

impl State {
    fn set_wake(&mut self, run: RunId, version: u64, at: Option<Millis>) {
        if self.wake.get(&run).is_none_or(|&(stored, _)| stored <= version) {
            self.wake.remove(&run);
            self.wake.extend(at.map(|at| (run, (version, at))));
        }
    }

    fn holds(&self, key: &str, token: &str) -> bool {
        self.leases.get(key).is_some_and(|(holder, _)| holder == token)
    }
}

#[derive(Default)]
pub struct Memory(Mutex<State>);

impl Memory {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn backend(self: &Arc<Self>) -> Backend {
        Backend {
            log: self.clone(),
            wake: self.clone(),
            claims: self.clone(),
            documents: self.clone(),
            board: self.clone(),
            index: self.clone(),
            queues: self.clone(),
            secrets: self.clone(),
        }
    }

    /// Yields first, so that handlers which run together interleave between any two calls.
    async fn call<T>(&self, act: impl FnOnce(&mut State) -> T) -> PortResult<T> {
        let turns = self.state().rng.u8(..3);
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        let state = &mut *self.state();
        let (fails, is_before) = (state.rng.f64() < state.fault_rate, state.rng.bool());
        let result = (!(fails && is_before)).then(|| act(state));
        result.filter(|_| !fails).ok_or_else(|| PortError::new("a test", "a planned fault"))
    }
}

fn written(is_done: bool) -> Written {
    if is_done { Written::Done } else { Written::Conflict }
}

#[async_trait]
impl Log for Memory {
    async fn append(
        &self,
        run: RunId,
        seq: u64,
        body: Vec<u8>,
        wake: Option<Millis>,
    ) -> PortResult<Written> {
        if wake.is_some() {
            self.set(run, seq + 1, wake).await?;
        }
        self.call(|state| {
            let log = state.logs.entry(run).or_default();
            let is_next = log.len() as u64 == seq;
            log.extend(is_next.then_some(body));
            written(is_next)
        })
        .await
    }

    async fn read(&self, run: RunId, from: u64) -> PortResult<Vec<Vec<u8>>> {
        self.call(|state| {
            state.logs.get(&run).map_or(Vec::new(), |log| log[from as usize..].to_vec())
        })
        .await
    }

    async fn erase(&self, run: RunId, until: u64) -> PortResult<()> {
        self.call(|state| state.logs.entry(run).or_default()[..until as usize].fill(Vec::new()))
            .await
    }
}

#[async_trait]
impl Wake for Memory {
    async fn set(&self, run: RunId, version: u64, at: Option<Millis>) -> PortResult<()> {
        self.call(|state| state.set_wake(run, version, at)).await
    }

    async fn due(&self, by: Millis) -> PortResult<Vec<RunId>> {
        self.call(|state| {
            state.wake.iter().filter(|(_, wake)| wake.1 <= by).map(|(&run, _)| run).collect()
        })
        .await
    }
}

#[async_trait]
impl Claims for Memory {
    async fn take(&self, key: &str, token: &str, now: Millis, until: Millis) -> PortResult<Claim> {
        self.call(|state| match (state.outcomes.get(key), state.leases.get(key)) {
            (Some(outcome), _) => Claim::Done(outcome.clone()),
            (None, Some((holder, ends))) if holder != token && *ends > now => Claim::Held,
            (None, _) => {
                state.leases.insert(key.to_owned(), (token.to_owned(), until));
                Claim::Taken
            }
        })
        .await
    }

    async fn renew(&self, key: &str, token: &str, until: Millis) -> PortResult<Written> {
        self.call(|state| {
            let holds = state.holds(key, token);
            state.leases.extend(holds.then(|| (key.to_owned(), (token.to_owned(), until))));
            written(holds)
        })
        .await
    }

    // It never fails here: a call whose outcome could not be recorded may rightly be made again.
    async fn record(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written> {
        let mut state = self.state();
        let holds = state.holds(key, token);
        state.outcomes.extend(holds.then(|| (key.to_owned(), outcome)));
        Ok(written(holds))
    }

    fn forget(&self, keys: Vec<String>) {
        let mut state = self.state();
        for key in keys {
            state.leases.remove(&key);
            state.outcomes.remove(&key);
        }
    }
}

#[async_trait]
impl Documents for Memory {
    async fn get(&self, key: &str) -> PortResult<Option<Document>> {
        self.call(|state| state.documents.get(key).cloned()).await
    }

    async fn put(&self, key: &str, expected: u64, body: Vec<u8>) -> PortResult<Written> {
        self.call(|state| {
            let is_current =
                state.documents.get(key).map_or(0, |stored| stored.version) == expected;
            state.documents.extend(
                is_current.then(|| (key.to_owned(), Document { version: expected + 1, body })),
            );
            written(is_current)
        })
        .await
    }
}

#[async_trait]
impl Board for Memory {
    async fn post(&self, offers: Vec<Offer>) -> PortResult<()> {
        self.call(|state| state.board.extend(offers.into_iter().map(|offer| (offer, 0)))).await
    }

    async fn take(
        &self,
        queue: &str,
        most: usize,
        now: Millis,
        until: Millis,
    ) -> PortResult<Vec<Offer>> {
        self.call(|state| {
            let visible = state
                .board
                .iter_mut()
                .filter(|(offer, hidden)| offer.queue == queue && **hidden <= now);
            let hide = |(offer, hidden): (&Offer, &mut Millis)| {
                *hidden = until;
                offer.clone()
            };
            visible.take(most).map(hide).collect()
        })
        .await
    }

    async fn give_back(&self, offer: &Offer) -> PortResult<()> {
        self.call(|state| state.board.get_mut(offer).into_iter().for_each(|hidden| *hidden = 0))
            .await
    }

    async fn remove(&self, offers: Vec<Offer>) -> PortResult<()> {
        self.call(|state| state.board.retain(|offer, _| !offers.contains(offer))).await
    }

    async fn sizes(&self) -> PortResult<BTreeMap<String, u64>> {
        let mut sizes = BTreeMap::new();
        self.state()
            .board
            .keys()
            .for_each(|offer| *sizes.entry(offer.queue.clone()).or_default() += 1);
        Ok(sizes)
    }
}

#[async_trait]
impl Index for Memory {
    async fn put(&self, summary: Summary) -> PortResult<()> {
        self.call(|state| {
            if state.index.get(&summary.run).is_none_or(|stored| stored.seq <= summary.seq) {
                state.index.insert(summary.run, summary);
            }
        })
        .await
    }

    async fn remove(&self, run: RunId) -> PortResult<()> {
        self.call(|state| drop(state.index.remove(&run))).await
    }

    async fn search(&self, search: &Search) -> PortResult<Page> {
        Ok(search.page(
            self.state()
                .index
                .values()
                .filter(|summary| search.matches(summary))
                .cloned()
                .collect(),
        ))
    }
}

#[async_trait]
impl Queues for Memory {
    async fn send(&self, envelopes: Vec<Envelope>) -> PortResult<()> {
        assert!(envelopes.iter().all(|envelope| envelope.delay <= 300_000));
        self.call(|state| {
            let now = state.now;
            state.sent.extend(
                envelopes.into_iter().map(|envelope| (now + envelope.delay, envelope.message)),
            );
        })
        .await
    }
}

pub const SECRET: &str = "made-up-secret-1";

#[async_trait]
impl Secrets for Memory {
    async fn get(&self, name: &str) -> PortResult<Option<SecretString>> {
        self.call(|_| (name == "CONVOKE_SECRET_TOKEN").then(|| SECRET.into())).await
    }

    fn cure(&self, name: &str) -> String {
        format!("set {name}")
    }
}
