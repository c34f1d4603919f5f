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
mod retries;
mod schedule;
mod sending;
mod timeouts;

pub(crate) use self::retries::Round;
pub(crate) use self::sending::REPEAT;
pub(crate) use decision::explain;
pub use decision::{Context, Decided, Decision, Question};
pub use effects::{Effect, ROUND};
pub(crate) use ending::Ending;
pub use ending::{FAILURE_RUN, failure_run_id};
pub use refusal::Refusal;
pub(crate) use schedule::{Attempt, Member};
