//! The pure core: events, fold and decide. It has no I/O and no clock.
//!
//! A [`Run`] is the fold of its [`Event`]s. A [`Decision`] takes outcomes and commands, moves the
//! run as far as it can go, and gives the events to commit and the [`Effect`]s to send after that.
//! A "scope" is a flow's step that holds other tasks, and ends them when it ends.
//! A "pass" is one iteration of a loop, one turn of an agent, or the branches of a parallel step. A
//! task is "passed" once it has ended and whatever follows it has been scheduled.
//!
//! Each folder imports only from those before it:
//!
//! 1. `state`: runs and tasks, and what can be asked of them
//! 2. `log`: events, the fold, and the upgrade of stored commits
//! 3. `decide`: scheduling, attempts, endings, timeouts and effects, for tasks of any kind
//! 4. `policy`: hooks, approvals, evidence, and what a child inherits
//! 5. `kinds`: all that is particular to each kind of task
//! 6. `control`: commands, such as retry, pause, kill and fork

mod control;
mod decide;
mod kinds;
mod log;
mod policy;
mod state;
#[cfg(test)]
mod tests;

pub use control::{Rerun, Update};
pub use convoke_calls::json::overlay;
pub use convoke_calls::{
    CallNo, Cause, Failure, Follow, Millis, Namespace, Outcome, RunId, RunStatus, TaskId, TaskNo,
    TaskStatus, Trace,
};
pub use decide::{
    Context, Decided, Decision, Effect, Evaluation, FAILURE_RUN, Given, ROUND, Refusal, StandIn,
};
pub use kinds::{Draft, as_count, text_input};
pub use log::{Event, upgrade_format_1};
pub use policy::{Answer, Approver};
pub use state::{
    Account, AccountId, DAY, Delegation, Exchange, Hold, Inheritance, Input, Intent, Json,
    KeptResults, Listener, LogLine, McpUse, Memory, Order, OwnRules, PendingCall, QUESTION,
    Question, QuestionId, Raise, Recalled, Recipient, Replaced, Role, Ruling, Run, RunContext,
    Stance, Start, Task, ThreadLink, ThreadName, Tie, Turn, TurnRecord, TurnState, Usage, Verdict,
    failure_run_id,
};
