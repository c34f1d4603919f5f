//! Runs a recorded run again under an edited definition, with no outside call.
//!
//! It is played twice: under its own definition, and under the edited one. Only what differs both
//! from the record and from the first play counts. So ids, clocks, random numbers and variables
//! that this machine lacks make no false alarm.

mod compare;
mod order;
mod play;
mod recording;

use convoke_engine::Run;
use convoke_plan::Plan;
use convoke_runtime::Settings;
use convoke_runtime::ports::Evaluator;

pub use self::compare::Divergence;
use self::compare::Subject;
use self::play::Player;
use self::recording::Recording;

/// The first place at which the run behaves differently under `edited` than under `own`, if any.
pub async fn replay(
    run: &Run,
    own: &Plan,
    edited: &Plan,
    evaluator: &dyn Evaluator,
    settings: &Settings,
) -> Option<Divergence> {
    let recording = Recording::of(run);
    let mut player = Player::new(&recording, evaluator, settings);
    let control = player.play(own, true).await;
    let trial = player.play(edited, false).await;
    let (control, trial) = (Recording::of(&control), Recording::of(&trial));
    compare::first_divergence(
        Subject { tasks: &recording, plan: own },
        Subject { tasks: &control, plan: own },
        Subject { tasks: &trial, plan: edited },
    )
}
