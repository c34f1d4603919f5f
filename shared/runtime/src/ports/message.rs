//! What travels on the queues.

use convoke_engine::{CallNo, Millis, Outcome, RunId, TaskNo, Usage};
use serde::{Deserialize, Serialize};

use super::queues::Envelope;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Signal { run: RunId, signal: Signal },
    Dispatch(Dispatch),
}

/// An input for a run's next decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Send again every effect that the run is owed. Add this to a batch that is delivered again
    /// after a failure.
    Resend,
    /// From the sweeper: send overdue effects again, and update the run's wake record.
    Nudge,
    /// Go on where a decision ran out of fuel.
    Continue,
    Timer {
        at: Millis,
    },
    Outcome {
        call: CallNo,
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        spent: Option<Usage>,
    },
    /// The agent or run that `task` delegated to has changed.
    #[serde(rename = "prompt")]
    Hint {
        task: TaskNo,
    },
    /// `settles` is the child's number of commits, if it has nothing else to send. The child's wake
    /// record is then removed once this result is in the parent's log.
    ChildEnded {
        task: TaskNo,
        child: RunId,
        outcome: Outcome,
        settles: Option<u64>,
    },
}

/// Asks a worker to make one of a run's calls. The details are in the run's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    pub run: RunId,
    pub call: CallNo,
    /// How many earlier tries found the remote task unchanged, or no permit free.
    #[serde(rename = "looks")]
    pub tries: u32,
    #[serde(default)]
    pub pool: Pool,
}

/// Which workers are to make a call, where there are several kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pool {
    /// Polls, orders and the like, which must not wait behind slow calls.
    Quick,
    /// A call that may wait for long, and needs little memory.
    Light,
    #[default]
    Heavy,
}

impl Signal {
    pub fn to(self, run: RunId) -> Envelope {
        Envelope { message: Message::Signal { run, signal: self }, delay: 0 }
    }
}

impl Dispatch {
    pub fn after(self, delay: Millis) -> Envelope {
        Envelope { message: Message::Dispatch(self), delay }
    }
}
