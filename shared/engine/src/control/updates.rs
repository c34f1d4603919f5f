//! What workers and people report about tasks.

use convoke_calls::{CallNo, Cause, Failure, Millis, Outcome, TaskNo, TaskStatus};
use convoke_plan::{Kind, TaskDefs};
use serde_json::Value;

use crate::decide::{Decision, Effect, Refusal};
use crate::log::Event;
use crate::state::{Hold, Intent, LogLine, Task};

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
    /// `task_defs` are the current ones, which only an SDK agent's function goes by.
    pub fn hand_out(
        &mut self,
        call: CallNo,
        worker: Option<String>,
        domain: Option<String>,
        task_defs: &TaskDefs,
    ) -> Option<TaskNo> {
        // A task that has timed out is not handed out just because its timer is late.
        self.expire_deadlines();
        let offer = self.run.calls.get(&call).filter(|call| call.intent == Intent::Offer)?.clone();
        let task = offer.task?;
        if self.node(task)?.policy.concurrency.is_some() && !self.task(task).admitted {
            self.emit(Event::Admitted(task));
        }
        let tool = self.run.tool_of(self.cx.plan, self.task(task));
        let terms = tool.and_then(|it| it.worker_terms(task_defs, self.task(task).retry_count + 1));
        self.emit(Event::Polled { task, worker, domain, terms });
        self.effects.push(Effect::Close(call, offer));
        Some(task)
    }

    /// A late or repeated update changes nothing, except that a late success is undone if need be,
    /// and that in a flow the next attempt takes it.
    pub fn update(&mut self, task: TaskNo, update: Update) -> Result<(), Refusal> {
        let ended = Some(self.existing(task)?).filter(|it| !it.is_open() && it.poll_count > 0);
        let was_cut_off =
            |it: &Task| matches!(it.outcome(), Some(Cause::TimedOut | Cause::Cancelled));
        let is_wanted = |it: &Task| {
            it.spec.has_undo || it.awaits_report || it.is_tool_call() && was_cut_off(it)
        };
        if update.status == TaskStatus::Completed
            && ended.is_some_and(|it| is_wanted(it) && !it.has_taken_effect())
        {
            self.late_outcome(task, Outcome::Completed(update.output));
            self.withdraw_next_offer(task);
            return Ok(());
        }
        if ended.is_some_and(|it| it.awaits_report) {
            let failure = Failure::retryable("its worker gave it up").with_output(update.output);
            match update.extends_lease {
                true => self.emit(Event::Progressed(task, None)),
                false => self.late_outcome(task, failure.into()),
            }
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
            // The result settles the doubt that a person was asked about.
            TaskStatus::Completed if self.task(task).is_deferred => {
                self.emit(Event::Began(task));
                self.complete(task, &node, output);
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

    /// Has the next attempt begin again if no worker has it yet, so that it finds the late success.
    fn withdraw_next_offer(&mut self, ended: TaskNo) {
        let (first, offers) = (self.task(ended).first_attempt, self.run.calls.iter());
        let is_next = |it: &Task| it.first_attempt == first && it.started.is_none();
        let mut offers = offers.filter(|(_, call)| call.intent == Intent::Offer);
        if let Some((&number, call)) =
            offers.find(|(_, call)| call.task.is_some_and(|it| is_next(self.task(it))))
        {
            self.effects.push(Effect::Close(number, call.clone()));
            self.emit(Event::Answered(number));
        }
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
