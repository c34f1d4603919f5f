//! Holds up a chosen port call, so that a test can force a race instead of hoping for it.

use std::time::Duration;

use convoke_runtime::RunId;
use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Log(RunId),
    Permits,
}

/// The call goes on when this is dropped.
pub struct Stall {
    read: Read,
    reached: oneshot::Receiver<()>,
    _release: oneshot::Sender<()>,
}

impl Stall {
    /// Panics if no call comes to it, since then the race has not happened.
    pub async fn reached(&mut self) {
        let reached = tokio::time::timeout(Duration::from_secs(1), &mut self.reached).await;
        assert!(reached.is_ok(), "nothing came to {:?}", self.read);
    }
}

struct Trap {
    read: Read,
    reached: oneshot::Sender<()>,
    released: oneshot::Receiver<()>,
}

#[derive(Default)]
pub struct Stalls(Mutex<Vec<Trap>>);

impl Stalls {
    /// Stalls the next such read that no earlier stall takes, before it reads anything.
    pub fn before(&self, read: Read) -> Stall {
        let ((tell, reached), (release, released)) = (oneshot::channel(), oneshot::channel());
        self.0.lock().push(Trap { read, reached: tell, released });
        Stall { read, reached, _release: release }
    }

    pub async fn pass(&self, read: Read) {
        let trap = self.0.lock().extract_if(.., |trap| trap.read == read).next();
        if let Some(Trap { reached, released, .. }) = trap {
            reached.send(()).unwrap_or_default();
            released.await.unwrap_or_default();
        }
    }
}
