//! The outputs of the steps `a2a` and `http`, and what a flow makes of a rejection.

use convoke_calls::{Outcome, TaskStatus, agent, http};
use convoke_plan::StepType;

use crate::decide::Decision;
use crate::state::{Intent, PendingCall};

impl Decision<'_> {
    pub(crate) fn shaped_for_step(&self, call: &PendingCall, outcome: Outcome) -> Outcome {
        let is_its_own =
            !matches!(call.intent, Intent::Admit | Intent::Release | Intent::Consult { .. });
        let task = call.task.filter(|_| self.cx.plan.is_flow && is_its_own);
        let Some(node) = task.and_then(|it| self.run.node(self.cx.plan, self.task(it)).ok()) else {
            return outcome;
        };
        let shape = match node.step.written_as {
            Some(StepType::A2a) => agent::step_output,
            Some(StepType::Http) => http::step_output,
            Some(StepType::Ask | StepType::Wait) | None => std::convert::identity,
        };
        match outcome {
            Outcome::Completed(output) => Outcome::Completed(shape(output)),
            Outcome::Failed(mut failure) => {
                failure.output = failure.output.map(shape);
                let is_rejected =
                    failure.output.as_ref().is_some_and(|it| it["state"] == "rejected");
                if is_rejected && node.step.on_question.is_some() {
                    failure.status = TaskStatus::FailedWithTerminalError;
                }
                failure.into()
            }
            other => other,
        }
    }
}
