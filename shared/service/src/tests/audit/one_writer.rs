//! What holds when one process has the log to itself.

use std::collections::{BTreeMap, BTreeSet};

use convoke_runtime::{Message, RunId, Signal};

use super::{Audit, Situation, require};
use crate::tests::state::Handler;
use crate::tests::weather::Weather;

const ALONE: &str = "one writer commits its own results";
const RESUMES: &str = "a restart resumes every run at once";
/// With more calls open than this, workers in many processes report through the queue.
const WIDE: usize = 8;

/// By the handler that recovers, the busy runs that nothing has moved since it began.
pub(super) type Recoveries = BTreeMap<u64, BTreeSet<RunId>>;

impl Audit {
    pub fn conflicted(&mut self, id: RunId, weather: &Weather) {
        let is_thread = self.replicas.get(&id).is_some_and(|it| !it.journal.run.is_started());
        require!(
            self,
            ALONE,
            !weather.has_one_writer || is_thread,
            "it raced with itself for run {id}"
        );
    }

    pub fn queued(&mut self, message: &Message, weather: &Weather) {
        let Message::Signal { run: id, signal } = message else { return };
        if *signal == Signal::Resend {
            let own = Handler::current().and_then(|it| self.recoveries.get_mut(&it.number));
            if own.is_some_and(|waiting| waiting.remove(id)) {
                self.met.insert(Situation::RestartResumesRun);
            }
        }
        let (Signal::Outcome { call, .. }, Some(run)) = (signal, self.run(*id)) else { return };
        // After a port has refused it, a worker falls back on the queue.
        if weather.faults + weather.throttles == 0.0 {
            if run.calls.len() > WIDE && !weather.has_one_writer {
                self.met.insert(Situation::ManyWritersQueueForWideFork);
            }
            require!(self, ALONE, !weather.has_one_writer, "call {call} of run {id} was queued");
        }
    }

    pub(super) fn note_commit(&mut self, id: RunId, weather: &Weather) {
        self.recoveries.values_mut().for_each(|waiting| _ = waiting.remove(&id));
        let is_own = Handler::current().and_then(|it| it.dispatch).is_some_and(|it| it.run == id);
        let open = self.run(id).filter(|_| is_own).map_or(0, |run| run.calls.len());
        if open > WIDE && weather.has_one_writer && weather.faults + weather.throttles == 0.0 {
            self.met.insert(Situation::OneWriterCommitsForWideFork);
        }
    }

    pub(super) fn recovery_began(&mut self, handler: Handler) {
        let busy = self.runs().filter(|run| run.is_busy()).map(|run| run.id).collect();
        self.recoveries.insert(handler.number, busy);
    }

    pub(super) fn recovery_ended(&mut self, handler: Handler, has_succeeded: bool) {
        let left = self.recoveries.remove(&handler.number).unwrap_or_default();
        require!(self, RESUMES, left.is_empty() || !has_succeeded, "{left:?} wait for a sweep");
    }
}
