//! What is decided in the same way for every kind of task.

mod attempt;
mod decision;
mod effects;
mod ending;
mod late_answers;
mod notices;
mod outcomes;
mod references;
mod refusal;
mod reports;
mod retries;
mod schedule;
mod sending;
mod stand_in;
mod timeouts;
mod undoing;
mod unpolled;

pub(crate) use self::retries::Round;
pub(crate) use self::sending::REPEAT;
pub use decision::{Context, Decided, Decision, Evaluation};
pub(crate) use decision::{explain, holds};
pub use effects::{Effect, ROUND};
pub(crate) use ending::Ending;
pub use ending::FAILURE_RUN;
pub(crate) use references::Viewpoint;
pub use refusal::Refusal;
pub(crate) use schedule::{Attempt, Member};
pub use stand_in::{Given, StandIn};
