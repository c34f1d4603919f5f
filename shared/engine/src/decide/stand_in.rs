//! Answers in place of the outside: the stubs of a test, or the recording of a rehearsal.

use convoke_calls::{Failure, RunStatus, TaskNo};
use convoke_plan::{Node, Plan};
use serde_json::Value;

use crate::decide::Decision;
use crate::log::Event;
use crate::state::{Hold, Run};

/// It must do no I/O, and give the same answer if it is asked again.
pub trait StandIn: Send + Sync + std::fmt::Debug {
    /// For a task that is about to begin. With `None`, the task does its own work.
    fn answer(&self, run: &Run, plan: &Plan, task: TaskNo) -> Option<Given>;

    /// For the endpoint of a hook. Its output is the body that the endpoint would answer with.
    fn consult(&self, run: &Run, plan: &Plan, task: TaskNo, hook: usize) -> Option<Given>;
}

pub enum Given {
    Output(Value),
    Failure(Failure),
    /// The task waits, until a deadline or another task ends it.
    Silence,
    /// There is no answer, for this reason, and the run ends.
    Missing(String),
}

impl Decision<'_> {
    /// False if the task is to do its own work.
    pub(crate) fn use_stand_in(&mut self, task: TaskNo, node: &Node) -> bool {
        let Some(given) = self.cx.stand_in.and_then(|it| it.answer(self.run, self.cx.plan, task))
        else {
            return false;
        };
        if !matches!(given, Given::Missing(_)) {
            self.emit(Event::Began(task));
        }
        match given {
            Given::Output(output) => self.complete(task, node, output),
            Given::Failure(failure) => self.fail(task, failure.confirmed()),
            Given::Silence => self.hold(task, Hold::Update),
            Given::Missing(why) => self.abort(RunStatus::Failed, why, Some(task)),
        }
        true
    }
}
