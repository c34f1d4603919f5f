//! A slow party holds up only its own callers, and a wait for room is not the call's time.

use std::collections::BTreeMap;

use convoke_calls::{Call, Request};
use convoke_runtime::{Run, RunId, TaskNo, TaskStatus};

use super::{Audit, Situation, require};
use crate::tests::memory::Memory;
use crate::tests::outside::is_safe_to_repeat;
use crate::tests::state::Handler;

const SHARES: &str = "no party takes all the room";
const WAITS: &str = "a wait for room is not the call's time";

#[derive(Default)]
pub struct Room {
    pub most_calls: Option<usize>,
    /// By handler, the process and the party of each call in flight.
    in_flight: BTreeMap<u64, (usize, String)>,
}

pub(super) fn deferred_tasks(run: &Run) -> Vec<TaskNo> {
    run.open_tasks().filter(|(_, task)| task.is_deferred).map(|(number, _)| number).collect()
}

/// Counts a call as in flight until it is dropped, whether it ends or is cut off.
pub struct InFlight<'a>(&'a Memory, u64);

impl Memory {
    pub fn call_began(&self, request: &Request) -> Option<InFlight<'_>> {
        let handler = Handler::current().filter(|_| !is_safe_to_repeat(request))?;
        let party = match &request.call {
            Call::Model(call) => call.provider.clone(),
            other => other.urls().concat(),
        };
        let state = &mut *self.state();
        let (room, call) = (&mut state.audit.room, (handler.process, party));
        room.in_flight.retain(|number, _| state.alive.contains_key(number));
        room.in_flight.insert(handler.number, call.clone());
        let held = room.in_flight.values().filter(|it| **it == call).count();
        let leaves_room = room.most_calls.is_none_or(|most| held < most);
        require!(state.audit, SHARES, leaves_room, "{call:?} has {held} calls in flight");
        Some(InFlight(self, handler.number))
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.state().audit.room.in_flight.remove(&self.1);
    }
}

impl Audit {
    /// `deferred` are the tasks that waited before this commit.
    pub(super) fn check_waits(&mut self, id: RunId, deferred: &[TaskNo]) {
        let Some(run) = self.run(id) else { return };
        let tasks = || deferred.iter().map(|&number| &run.tasks[number]);
        let has_timed_out = tasks().any(|task| task.status == TaskStatus::TimedOut);
        let mut begun = tasks().filter(|task| task.is_open() && !task.is_deferred);
        let has_lost_time = begun.any(|task| task.started != Some(run.updated));
        if tasks().any(|task| task.why().contains("its share")) {
            self.met.insert(Situation::CallWaitsForItsShare);
        }
        require!(
            self,
            WAITS,
            !has_timed_out && !has_lost_time,
            "run {id} counted the wait of {deferred:?}"
        );
    }
}
