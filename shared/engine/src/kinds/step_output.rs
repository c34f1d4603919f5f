//! The outputs of the steps `a2a` and `http`, and what a flow makes of a question or a rejection.

use convoke_calls::{Failure, Outcome, TaskNo, TaskStatus, agent, http};
use convoke_plan::StepType;
use serde_json::Value;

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
            Some(StepType::Wait) | None => std::convert::identity,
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

    /// Fails the step, which has the remote task cancelled.
    pub(crate) fn refuse_question(&mut self, task: TaskNo, output: Value) {
        if let Some(remote) = agent::remote_task(&output) {
            self.note_remote_task(task, remote);
        }
        let why = format!(
            "the agent did not finish, but asks a question: \"{:.500}\"; \
             to go on with that as the output, set `on_question: continue`",
            agent::question(&output).unwrap_or_default()
        );
        self.fail(task, Failure::terminal(why).with_output(output));
    }
}
