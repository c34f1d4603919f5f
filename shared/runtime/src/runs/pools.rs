//! Which pool of workers each call is for.

use convoke_engine::{Follow, Intent, PendingCall};
use convoke_plan::{CallKind, TaskKind};

use super::journal::Journal;
use crate::ports::Pool;

/// Half of what the smallest worker loads, since the run may grow before its call is made.
const LARGEST_LIGHT_RUN: usize = 512 << 10;

pub(super) fn pool(journal: &Journal, call: &PendingCall) -> Pool {
    let Some(task) = call.task.map(|it| &journal.run.tasks[it]) else { return Pool::Quick };
    let listens = task.delegation.as_ref().is_some_and(|it| it.follow == Some(Follow::Stream));
    let kind = match (&call.intent, task.kind()) {
        (Intent::Perform | Intent::Send, TaskKind::Call(kind)) => kind,
        (Intent::Poll { .. }, TaskKind::Call(kind)) if listens => kind,
        _ => return Pool::Quick,
    };
    match kind {
        CallKind::CancelAgent => Pool::Quick,
        // Large replies are usual here, and cannot be asked for again.
        CallKind::Http | CallKind::ListMcpTools | CallKind::CallMcpTool => Pool::Heavy,
        _ if journal.loaded_bytes() > LARGEST_LIGHT_RUN => Pool::Heavy,
        CallKind::Agent | CallKind::AgentCard | CallKind::Invoke => Pool::Light,
        CallKind::ChatComplete | CallKind::TextComplete | CallKind::Model => Pool::Light,
    }
}
