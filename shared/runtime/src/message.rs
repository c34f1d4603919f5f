//! What travels on the queues.

use convoke_engine::{CallNo, RunId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Signal { run: RunId, signal: Signal },
    Dispatch(Dispatch),
}

/// News for a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Send all that is owed. Add this to a batch that is delivered again after a failure.
    Resend,
    Outcome { call: CallNo, outcome: convoke_engine::Outcome },
}

/// Asks a worker to make one of a run's calls. The details are in the run's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    pub run: RunId,
    pub call: CallNo,
    /// How many times workers have already looked and found nothing new.
    pub looks: u32,
}
