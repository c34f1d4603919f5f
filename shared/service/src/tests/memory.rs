//! The ports in memory. A handler can be held up, refused or killed on either side of any call.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use convoke_runtime::ports::*;
use convoke_runtime::{Millis, RunId};
use parking_lot::{Mutex, MutexGuard};
use secrecy::SecretString;

use super::stalls::{Read, Stalls};
use super::state::{Handler, State};

impl State {
    fn set_wake(&mut self, run: RunId, version: u64, at: Option<Millis>) {
        self.note(|| format!("wake {run} v{version} at {at:?}"));
        if self.wake.get(&run).is_none_or(|&(stored, _)| stored <= version) {
            self.wake.remove(&run);
            self.wake.extend(at.map(|at| (run, (version, at))));
        }
        self.audit_wake(run);
    }

    fn audit_wake(&mut self, run: RunId) {
        let soon = self.now() + self.weather.skew;
        self.audit.wake_is(run, self.wake.get(&run).map(|&(_, at)| at), soon);
        self.stir();
    }

    fn holds(&self, key: &str, token: &str) -> bool {
        self.leases.get(key).is_some_and(|(holder, _)| holder == token)
    }

    fn lag(&mut self) -> Millis {
        if self.happens(self.weather.stalls) {
            let longest = [200, 5_000, 150_000][self.rng.usize(..3)];
            return self.rng.u64(..longest);
        }
        if self.weather.is_slow { self.rng.u64(..8).saturating_sub(4) } else { 0 }
    }

    fn refuses(&mut self) -> bool {
        if self.happens(self.weather.throttles) {
            self.throttled_until = self.now() + self.rng.u64(..30_000);
        }
        let is_throttled = self.weather.throttles > 0.0 && self.now() < self.throttled_until;
        self.happens(if is_throttled { 0.7 } else { self.weather.faults })
    }
}

#[derive(Default)]
pub struct Memory {
    state: Mutex<State>,
    pub stalls: Stalls,
}

impl Memory {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn backend(self: &Arc<Self>) -> Backend {
        Backend {
            relay: None,
            amendments: None,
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

    /// The way to or from a port. Other handlers run meanwhile, and this one may never arrive.
    pub async fn travel(&self) {
        let Some(handler) = Handler::current() else { return };
        let (lag, yields) = {
            let mut state = self.state();
            (state.lag(), state.rng.u8(..3) == 0)
        };
        if lag > 0 {
            tokio::time::sleep(Duration::from_millis(lag)).await;
        } else if yields {
            tokio::task::yield_now().await;
        }
        let is_alive = {
            let state = &mut *self.state();
            if state.is_time_to_crash() && state.alive.contains_key(&handler.number) {
                state.crash(handler.process);
            }
            state.alive.contains_key(&handler.number)
        };
        if !is_alive {
            std::future::pending().await
        }
    }

    fn unless_refused(&self, what: &str) -> PortResult<()> {
        let mut state = self.state();
        if Handler::current().is_none() || !state.refuses() {
            return Ok(());
        }
        state.note(|| format!("FAULT: {what}"));
        Err(PortError::new("a test", what))
    }

    async fn call<T>(&self, act: impl FnOnce(&mut State) -> T) -> PortResult<T> {
        self.travel().await;
        self.unless_refused("the call was refused")?;
        let result = act(&mut self.state());
        self.travel().await;
        self.unless_refused("the reply was lost").map(|()| result)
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
        // Two writes, as on DynamoDB, where the earliest time stands among racing appends.
        if let Some(at) = wake {
            self.call(|state| {
                let rival = state.wake.get(&run).filter(|&&(version, _)| version == seq + 1);
                state.set_wake(run, seq + 1, Some(rival.map_or(at, |rival| rival.1.min(at))));
            })
            .await?;
        }
        self.call(|state| {
            let is_next = state.logs.get(&run).map_or(0, Vec::len) as u64 == seq;
            if !is_next {
                state.note(|| format!("conflict on {run} {seq}"));
                state.audit.conflicted(run, &state.weather);
                return Written::Conflict;
            }
            state.note(|| format!("append {run} {seq} {}", String::from_utf8_lossy(&body)));
            state.audit.appended(run, &body, state.now(), &state.weather);
            state.logs.entry(run).or_default().push(body);
            state.audit_wake(run);
            Written::Done
        })
        .await
    }

    async fn read_page(&self, run: RunId, from: u64, most_bytes: usize) -> PortResult<LogPage> {
        self.stalls.pass(Read::Log(run)).await;
        self.call(|state| {
            let rest = state.logs.get(&run).map_or(&[][..], |log| &log[from as usize..]);
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|body| {
                bytes += body.len();
                bytes - body.len() < most_bytes
            });
            let bodies = Vec::from_iter(fitting.cloned());
            LogPage { has_more: bodies.len() < rest.len(), bodies }
        })
        .await
    }

    async fn rewrite(&self, run: RunId, seq: u64, body: Vec<u8>) -> PortResult<()> {
        self.call(|state| {
            let stored = &mut state.logs.entry(run).or_default()[seq as usize];
            if !stored.is_empty() {
                *stored = body;
            }
        })
        .await
    }

    async fn erase(&self, run: RunId, until: u64) -> PortResult<()> {
        self.call(|state| state.logs.entry(run).or_default()[..until as usize].fill(Vec::new()))
            .await
    }

    fn has_one_writer(&self) -> bool {
        self.state().weather.has_one_writer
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
        self.call(|state| {
            let rival = state.leases.get(key).filter(|(holder, _)| holder != token);
            let claim = match (state.outcomes.get(key), rival) {
                (Some(outcome), _) => Claim::Done(outcome.clone()),
                (None, Some((_, ends))) if *ends > now => Claim::Held,
                (None, _) if state.first_takers.get(key).is_some_and(|it| it != token) => {
                    Claim::Retaken
                }
                (None, _) => Claim::Taken,
            };
            let takes_over = claim == Claim::Retaken;
            if matches!(claim, Claim::Taken | Claim::Retaken) {
                if until > 0 {
                    state.first_takers.entry(key.to_owned()).or_insert(token.to_owned());
                }
                state.note(|| format!("claim {key}"));
                state.leases.insert(key.to_owned(), (token.to_owned(), until));
            }
            state.audit.claimed(&claim, takes_over, &state.weather);
            claim
        })
        .await
    }

    async fn give_back(&self, key: &str, token: &str) -> PortResult<Written> {
        self.call(|state| {
            let holds = state.holds(key, token);
            if holds {
                state.leases.insert(key.to_owned(), (token.to_owned(), 0));
                state.first_takers.remove(key);
            }
            written(holds)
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

    async fn record(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written> {
        self.call(|state| {
            let holds = state.holds(key, token);
            if holds {
                state.note(|| format!("record {key} {}", String::from_utf8_lossy(&outcome)));
                state.outcomes.insert(key.to_owned(), outcome);
                state.audit.recorded();
            }
            written(holds)
        })
        .await
    }

    fn forget(&self, keys: Vec<String>) {
        let mut state = self.state();
        for key in keys {
            state.leases.remove(&key);
            state.first_takers.remove(&key);
            state.outcomes.remove(&key);
        }
    }
}

#[async_trait]
impl Documents for Memory {
    async fn get(&self, key: &str) -> PortResult<Option<Document>> {
        if key.starts_with("permits/") {
            self.stalls.pass(Read::Permits).await;
        }
        self.call(|state| state.documents.get(key).cloned()).await
    }

    async fn put(&self, key: &str, expected: u64, body: Vec<u8>) -> PortResult<Written> {
        self.call(|state| {
            let is_current =
                state.documents.get(key).map_or(0, |stored| stored.version) == expected;
            if is_current {
                state.note(|| format!("put {key} {}", String::from_utf8_lossy(&body)));
                state.audit.document_is(key, &body, state.clock.now(), state.weather.skew);
                state.documents.insert(key.to_owned(), Document { version: expected + 1, body });
            }
            written(is_current)
        })
        .await
    }

    async fn delete(&self, key: &str) -> PortResult<()> {
        self.call(|state| drop(state.documents.remove(key))).await
    }
}

#[async_trait]
impl Board for Memory {
    async fn post(&self, offers: Vec<Offer>) -> PortResult<()> {
        self.call(|state| {
            for offer in offers {
                state.audit.call_is_sent(offer.run, offer.call);
                state.board.insert(offer, 0);
            }
            state.expect_offers();
        })
        .await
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
            state.audit.summarized(&summary);
            let is_newest = state.index.get(&summary.run).is_none_or(|it| it.seq <= summary.seq);
            if is_newest && !state.unlisted.contains(&summary.run) {
                let counted = state.index.get(&summary.run).map_or(&[][..], |it| &it.costs);
                state.totals.extend(Cost::uncounted(&summary.costs, counted));
                state.index.insert(summary.run, summary);
            }
        })
        .await
    }

    async fn remove(&self, run: RunId) -> PortResult<()> {
        self.call(|state| {
            state.index.remove(&run);
            state.unlisted.insert(run);
        })
        .await
    }

    async fn totals(&self, _: &str, _: RangeInclusive<u64>) -> PortResult<Vec<Cost>> {
        Ok(self.state().totals.clone())
    }

    async fn drop_label(&self, _: &str, key: &str, value: &str) -> PortResult<()> {
        let bare = |cost: &mut Cost| {
            *cost = cost.clone().without_label(key, value).unwrap_or(cost.clone())
        };
        self.call(|state| state.totals.iter_mut().for_each(bare)).await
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
            // The entries of a batch fail one by one.
            let mut is_whole = true;
            for Envelope { message, delay } in envelopes {
                state.audit.sent(&message);
                state.audit.queued(&message, &state.weather);
                if Handler::current().is_some() && state.refuses() {
                    is_whole = false;
                } else {
                    state.enqueue(delay, message.into());
                }
            }
            is_whole.then_some(()).ok_or_else(|| PortError::new("a test", "an entry was refused"))
        })
        .await?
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
