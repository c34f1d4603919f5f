//! Tests and rehearsals: real runs on a private server, in which a stand-in answers for the outside
//! and no timer is waited out.

mod play;
mod recording;
mod stubs;

use convoke_engine::{Run, Task};
use convoke_plan::{CallKind, TaskKind};

pub use self::play::{Played, Reply, Trials};
pub use self::recording::Recording;
pub use self::stubs::Stubs;

/// A tool's name, or else a step's id.
pub fn name_of(run: &Run, task: &Task) -> String {
    run.tool_call(task).map_or_else(|| task.spec.reference.clone(), |call| call.name)
}

pub fn is_model_call(task: &Task) -> bool {
    matches!(
        task.kind(),
        TaskKind::Call(CallKind::Model | CallKind::ChatComplete | CallKind::TextComplete)
    )
}

/// Whether only a service, a remote agent, a worker or a person could answer it.
fn needs_outside(task: &Task) -> bool {
    let is_untimed = ["duration", "until"].iter().all(|key| task.spec.input[key].is_null());
    match task.kind() {
        TaskKind::Human => true,
        TaskKind::Wait => is_untimed,
        kind => kind.traits().hook.is_some() && !is_model_call(task) && !task.stays_within(),
    }
}
