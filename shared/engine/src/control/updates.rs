//! What workers and people report about tasks.

use convoke_calls::{CallNo, Failure, Millis, Outcome, TaskNo, TaskStatus};
use convoke_plan::Kind;
use serde_json::Value;

use crate::decide::{Decision, Effect, Refusal};
use crate::log::Event;
use crate::state::{Hold, Intent, LogLine};

#[derive(Clone, Debug)]
pub struct Update {
    pub status: TaskStatus,
    /// An object.
    pub output: Value,
    pub reason: Option<String>,
    /// For `InProgress`: how long until the task is offered again.
    pub callback: Millis,
    /// Only restart the response clock.
    pub extends_lease: bool,
}

impl Update {
    pub fn new(status: TaskStatus, output: Value) -> Self {
        Self { status, output, reason: None, callback: 0, extends_lease: false }
    }
}

impl Decision<'_> {
    /// Hands a worker the task that the offer `call` is for. `None` if the offer is stale.
    pub fn hand_out(
        &mut self,
        call: CallNo,
        worker: Option<String>,
        domain: Option<String>,
    ) -> Option<TaskNo> {
        // A task that has timed out is not handed out just because its timer is late.
        self.expire_deadlines();
        let offer = self.run.calls.get(&call).filter(|call| call.intent == Intent::Offer)?.clone();
        let task = offer.task?;
        if self.node(task)?.policy.concurrency.is_some() && !self.task(task).admitted {
            self.emit(Event::Admitted(task));
        }
        self.emit(Event::Polled { task, worker, domain });
        self.effects.push(Effect::Close(call, offer));
        Some(task)
    }

    /// A late or repeated update changes nothing, except that a late success is undone if need be.
    pub fn update(&mut self, task: TaskNo, update: Update) -> Result<(), Refusal> {
        let ended = Some(self.existing(task)?).filter(|it| !it.is_open() && it.poll_count > 0);
        if update.status == TaskStatus::Completed
            && ended.is_some_and(|it| it.spec.has_undo && !it.has_taken_effect())
        {
            self.late_outcome(task, Outcome::Completed(update.output));
            return Ok(());
        }
        if !self.task(task).is_open() || self.task(task).is_withheld {
            return Ok(());
        }
        let Some(node) = self.node(task) else { return Ok(()) };
        if node.kind.task_kind().is_structure()
            || matches!(node.kind, Kind::UndoChild)
            || self.task(task).asks_model()
        {
            let message = format!(
                "a {} task ends by itself, and takes no update",
                self.task(task).type_name()
            );
            return Err(Refusal::Invalid(message));
        }
        if matches!(node.kind, Kind::Approval(_))
            || self.run.pending_hook(self.task(task), &node).is_some()
        {
            let message = "the task waits for a hook or an approval, which no update can give";
            return Err(Refusal::Forbidden(message.to_owned()));
        }
        let Update { status, output, reason, callback, extends_lease } = update;
        match status {
            _ if extends_lease => self.emit(Event::Progressed(task, None)),
            TaskStatus::Completed if self.task(task).awaits_answer() => {
                self.answer_question(self.run.question_id(task), output);
            }
            TaskStatus::Completed => self.complete(task, &node, output),
            TaskStatus::Scheduled | TaskStatus::InProgress => {
                self.check_size("the task's output", &output).map_err(Refusal::Invalid)?;
                self.emit(Event::Progressed(task, Some(output.into())));
                let is_with_worker =
                    self.task(task).hold == Hold::Update && self.task(task).poll_count > 0;
                if is_with_worker {
                    self.emit(Event::Returned(task, callback.min(Millis::from(u32::MAX) * 1000)));
                }
            }
            TaskStatus::CompletedWithErrors | TaskStatus::Skipped => {
                let message = "the status must be IN_PROGRESS, COMPLETED, FAILED, \
                               FAILED_WITH_TERMINAL_ERROR or CANCELED";
                return Err(Refusal::Invalid(message.to_owned()));
            }
            TaskStatus::Failed
            | TaskStatus::TimedOut
            | TaskStatus::FailedWithTerminalError
            | TaskStatus::Canceled => {
                let reason = reason.unwrap_or_else(|| "the update gave no reason".to_owned());
                self.fail(task, Failure::new(status, reason).with_output(output));
            }
        }
        Ok(())
    }

    pub fn log(&mut self, task: TaskNo, lines: Vec<LogLine>) -> Result<(), Refusal> {
        self.existing(task)?;
        if !lines.is_empty() {
            self.cx.limits.check_history(self.cx.history_bytes).map_err(Refusal::Invalid)?;
            self.emit(Event::Logged(task, lines));
        }
        Ok(())
    }
}
