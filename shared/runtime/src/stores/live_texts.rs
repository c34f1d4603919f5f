//! The text of the model calls in flight that may be listened to. It is never committed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use convoke_engine::{CallNo, RunId};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::ports::Relay;

/// How often text goes through the relay. Each time is a write, and a read for each listener.
const RELAY_PACE: Duration = Duration::from_millis(250);

type Text = watch::Sender<String>;

pub struct LiveTexts {
    texts: Mutex<HashMap<(RunId, CallNo), Weak<Text>>>,
    relay: Option<Arc<dyn Relay>>,
}

/// One call's text so far. It lasts while its worker or a listener holds it.
#[derive(Clone)]
pub struct LiveText {
    run: RunId,
    call: CallNo,
    text: Arc<Text>,
    changes: watch::Receiver<String>,
    relay: Option<Arc<dyn Relay>>,
}

impl LiveTexts {
    pub(crate) fn new(relay: Option<Arc<dyn Relay>>) -> Self {
        Self { texts: Mutex::default(), relay }
    }

    pub fn open(&self, run: RunId, call: CallNo) -> LiveText {
        let mut texts = self.texts.lock();
        // With a relay each side has a copy of its own, so that a listener has only one source.
        let shared = texts.get(&(run, call)).and_then(Weak::upgrade);
        let text = shared.filter(|_| self.relay.is_none()).unwrap_or_else(|| {
            // Unused ones go only when the map would grow, which amortizes the scan.
            if texts.len() == texts.capacity() {
                texts.retain(|_, text| text.strong_count() > 0);
            }
            let text = Arc::default();
            texts.insert((run, call), Arc::downgrade(&text));
            text
        });
        LiveText { run, call, changes: text.subscribe(), text, relay: self.relay.clone() }
    }
}

impl LiveText {
    pub(crate) fn writer(&self) -> Box<dyn Fn(&str) + Send + Sync> {
        let text = Arc::clone(&self.text);
        Box::new(move |piece| text.send_modify(|text| text.push_str(piece)))
    }

    /// For the worker: sends what is written through the relay, if there is one.
    pub(crate) async fn publish(&self) -> Infallible {
        let (mut own, mut sent) = (self.clone(), 0);
        while let Some(relay) = &self.relay {
            own.changed().await;
            let piece = own.since(sent);
            // A write that failed may have been made, so the same piece is sent again.
            while let Err(error) = relay.add(self.run, self.call, sent, &piece).await {
                tracing::warn!(run = %self.run, %error, "live text is held up");
                tokio::time::sleep(RELAY_PACE * 8).await;
            }
            sent += piece.len();
            tokio::time::sleep(RELAY_PACE).await;
        }
        std::future::pending().await
    }

    /// For a listener: what follows the first `known` bytes.
    pub async fn read(&mut self, known: usize) -> String {
        match &self.relay {
            // The commit has all the text, so a fault here only delays it.
            Some(relay) => relay.since(self.run, self.call, known).await.unwrap_or_default(),
            None => self.since(known),
        }
    }

    /// Resolves when there may be more to read.
    pub async fn readable(&mut self) {
        match self.relay {
            Some(_) => tokio::time::sleep(RELAY_PACE).await,
            None => self.changed().await,
        }
    }

    async fn changed(&mut self) {
        // This fails only without a sender, and `self` has one.
        self.changes.changed().await.unwrap_or_default();
    }

    fn since(&mut self, known: usize) -> String {
        self.changes.borrow_and_update().get(known..).unwrap_or_default().to_owned()
    }
}
