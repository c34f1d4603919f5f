//! How an attempt ends, and what comes of that: the next task, a retry, or the run's end.

use convoke_calls::agent::is_question;
use convoke_calls::{Cause, Failure, Fate, TaskNo, TaskStatus};
use convoke_plan::{Kind, Node, OnQuestion, Payment, Phase, Plan};
use serde_json::Value;

use crate::decide::{Decision, Effect};
use crate::log::{Ended, Event};
use crate::state::{Intent, Json, Run, Task};

impl Task {
    /// Whether its work failed, and no budget, hook or person stopped it.
    pub(crate) fn has_own_fault(&self) -> bool {
        matches!(self.outcome(), Some(Cause::Failed | Cause::TimedOut))
    }
}

/// Whether a remote agent asks something, and its step does not take that as its output.
pub(super) fn is_open_question(node: &Node, output: &Value) -> bool {
    matches!(node.step.on_question, Some(OnQuestion::Fail | OnQuestion::Ask)) && is_question(output)
}

impl Run {
    /// A model that was shown this failure might repeat a call in doubt, or start afresh a child that
    /// could go on once their common budget is raised, or wait again for a worker that is not there.
    /// The SDKs promise that a no ends the agent.
    fn ends_its_agent(&self, plan: &Plan, task: &Task) -> bool {
        let is_common = |level| usize::from(level) <= self.inheritance.accounts.len();
        // A replay starts no child.
        let has_child = task.followed_run().is_some() || task.is_reused;
        let can_go_on = has_child && task.spent_budget.is_some_and(is_common);
        let is_rejected = plan.is_sdk_agent
            && task.cause == Some(Cause::Denied)
            && !task.rulings().any(|it| it.is_feedback);
        task.is_tool_call()
            && (task.cause == Some(Cause::InDoubt)
                || can_go_on
                || is_rejected
                || task.was_given_up_unpolled())
    }
}

impl Decision<'_> {
    /// Ends a task with this output, unless that breaks a limit or the TaskDef's schema.
    pub(crate) fn complete(&mut self, task: TaskNo, node: &Node, output: Value) {
        if let Err(why) = self.check_size("the task's output", &output) {
            return self.fail(task, Failure::terminal(why).confirmed());
        }
        if is_open_question(node, &output) {
            return self.take_agents_question(task, node, output);
        }
        if let Some(Err(why)) =
            node.policy.output_schema.as_ref().map(|schema| schema.check(&output))
        {
            let failure = Failure::retryable(format!("the output breaks its schema: {why}"));
            return self.fail(task, failure.with_output(output).confirmed());
        }
        if self.run.next_hook(self.task(task), node, Phase::After).is_some() {
            return self.emit(Event::Withheld(task, output.into()));
        }
        self.end_task(Ended::new(task, TaskStatus::Completed).with(output.into()));
    }

    pub(crate) fn fail(&mut self, task: TaskNo, failure: Failure) {
        if failure.confirmed {
            self.note_remote_failure(task);
        }
        let output = failure.output.filter(|output| self.check_size("the output", output).is_ok());
        let Failure { status, reason, retry_after, cause, fate, spent_budget, .. } = failure;
        let is_model = self.task(task).kind().traits().payment == Payment::ByToken;
        let was_busy = is_model && fate == Some(Fate::Busy);
        let (output, reason) = (output.map(Json::new), Some(reason));
        self.end_task(Ended {
            task,
            status,
            output,
            reason,
            retry_after,
            cause,
            was_busy,
            spent_budget,
        });
    }

    /// Ends an open task, and cancels any work that it started.
    pub(crate) fn end_task(&mut self, mut ended: Ended) {
        let task = ended.task;
        if ended.status == TaskStatus::Canceled && self.would_leave_doubt(task) {
            ended.cause = Some(Cause::InDoubt);
        }
        let scope = self.task(task).passes.as_ref().filter(|_| self.task(task).is_scope());
        for member in scope.map(|passes| passes.members.clone()).unwrap_or_default() {
            if self.task(member).is_open() {
                self.end_task(Ended::new(member, TaskStatus::Canceled));
            }
        }
        let awaited = self.run.awaited_call(task).map(|(number, call)| (number, call.clone()));
        let may_hold_room = self.task(task).admitted
            || awaited.as_ref().is_some_and(|(_, call)| call.intent == Intent::Admit);
        match awaited {
            Some((number, _)) if !self.was_sent(number) => self.emit(Event::Answered(number)),
            Some((number, call)) if call.intent == Intent::Offer => {
                self.effects.push(Effect::Close(number, call))
            }
            // No worker has it, and one must settle what a crash may have left of it.
            Some((number, _)) if self.task(task).is_held_back() => {
                self.effects.push(Effect::Call(number))
            }
            _ => {}
        }
        self.emit(Event::Ended(Box::new(ended)));
        if may_hold_room {
            self.call(task, Intent::Release);
        }
        self.end_delegation(task);
        if self.run.status.is_final() {
            self.revise_output();
        }
    }

    /// Decides what follows a task that has ended: a retry, its successor, or the run's end.
    pub(crate) fn conclude(&mut self, task: TaskNo, node: &Node) {
        let scope = self.run.scope_of(self.task(task));
        if self.task(task).spec.undoes.is_some() {
            self.conclude_undo(task, node);
        } else if scope.is_some_and(|scope| !self.task(scope).is_open()) {
            self.emit(Event::Passed(task));
        } else if let Some(fan_out) = scope.filter(|_| self.task(task).kind().is_lane()) {
            self.conclude_lane(task, fan_out);
        } else if self.task(task).status.is_successful() {
            self.schedule_successors(task, node);
        } else if let Some(delay) = self.retry_delay(task, node) {
            self.retry_task(task, node, delay);
        } else if self.room_after(self.task(task)).is_some() {
            // A fork keeps only this attempt, and must make the same room.
            let refusal = self.run.refused_as_too_long(self.task(task)).map(|it| it.output.clone());
            self.tolerate(task, refusal);
        } else if node.kind.failure_is_fatal() {
            self.fail_run(task);
        } else if node.optional && !self.run.ends_its_agent(self.cx.plan, self.task(task))
            || node.on_error.is_some()
        {
            self.tolerate(task, None);
        } else if node.permissive {
            self.schedule_successors(task, node);
        } else if let Some(scope) = scope {
            let member = self.task(task);
            let why = format!("{}: {}", self.run.full_reference(member), self.run.why(member));
            self.fail(scope, member.outcome().unwrap_or(Cause::Failed).failure(&why));
        } else {
            self.fail_run(task);
        }
    }

    fn tolerate(&mut self, task: TaskNo, output: Option<Json>) {
        let ended = Ended::new(task, TaskStatus::CompletedWithErrors);
        self.emit(Event::Ended(Box::new(Ended {
            cause: self.task(task).outcome(),
            output,
            ..ended
        })));
    }

    /// Schedules whatever follows a task that has ended. The task is then said to be "passed".
    fn schedule_successors(&mut self, task: TaskNo, node: &Node) {
        let frame = self.task(task).spec.frame;
        let has_run = self.task(task).status == TaskStatus::Completed;
        let mut next = self.task(task).successor(node);
        match &node.kind {
            Kind::Terminate if has_run => return self.terminate_from(task),
            Kind::Return if has_run => return self.return_from(task),
            Kind::Switch(switch) => {
                next = self.task(task).chosen_branch(switch).map(|branch| branch.first).or(next);
            }
            Kind::ForkJoin(branches) if has_run => {
                branches.iter().for_each(|branch| self.enter(branch.first, frame));
            }
            Kind::Approval(_) => self.reconsider_kept(task),
            Kind::ForkJoinDynamic if has_run => self.enter_forked_tasks(task),
            _ => {}
        }
        if let Some(next) = next {
            self.enter(next, frame);
        }
        self.emit(Event::Passed(task));
    }
}
