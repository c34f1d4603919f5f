//! A process's orderly stop: calls in flight end and are recorded, and no other begins.

use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone, Copy, Default)]
struct State {
    has_begun: bool,
    is_over: bool,
    calls: usize,
}

#[derive(Clone, Default)]
pub struct Drain(Arc<watch::Sender<State>>);

/// Holds the drain up until it is dropped.
pub(crate) struct InFlight(Drain);

impl Drain {
    /// `None` once the drain has begun. The run still owes that call, so the next start makes it.
    pub(crate) fn admit(&self) -> Option<InFlight> {
        let mut is_admitted = false;
        self.0.send_if_modified(|state| {
            is_admitted = !state.has_begun;
            state.calls += usize::from(is_admitted);
            false
        });
        is_admitted.then(|| InFlight(self.clone()))
    }

    pub fn begin(&self) {
        self.0.send_modify(|state| state.has_begun = true);
    }

    pub fn has_begun(&self) -> bool {
        self.0.borrow().has_begun
    }

    pub fn calls_in_flight(&self) -> usize {
        self.0.borrow().calls
    }

    pub async fn until_calls_end(&self) {
        self.until(|state| state.has_begun && state.calls == 0).await;
    }

    /// Ends every caller's wait, so that each is answered with things as they stand.
    pub fn finish(&self) {
        self.0.send_modify(|state| state.is_over = true);
    }

    pub fn is_over(&self) -> bool {
        self.0.borrow().is_over
    }

    pub async fn until_over(&self) {
        self.until(|state| state.is_over).await;
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // This fails only without a sender, and `self` is one.
        drop(self.0.subscribe().wait_for(holds).await);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        // Every waiting caller listens here, so only the last call's end is announced.
        self.0.0.send_if_modified(|state| {
            state.calls -= 1;
            state.has_begun && state.calls == 0
        });
    }
}
