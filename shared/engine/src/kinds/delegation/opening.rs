//! The record that an attempt's delegation begins with, and so its message id.

use std::borrow::Cow;

use convoke_calls::json::as_text;
use convoke_calls::{Cause, RunId, TaskNo, TaskStatus};
use convoke_plan::{CallKind, Node, TaskKind, names_local_agent};
use serde_json::Value;

use crate::decide::{Decision, Viewpoint};
use crate::log::Event;
use crate::state::{Delegation, Task};

pub(in crate::kinds) const KEY: &str = "idempotencyKey";

impl Delegation {
    /// A copy with nothing sent yet. If the last message `has_failed`, the message id changes.
    pub(super) fn renewed(&self, has_failed: bool) -> Self {
        let (key, is_local, longest) = (self.key.clone(), self.is_local, self.longest);
        let generation = self.generation + u32::from(has_failed);
        // An answer that may not have arrived is sent again.
        let answer = self.answer.clone().filter(|_| !has_failed);
        let round = if answer.is_some() { self.round } else { 0 };
        Self { key, is_local, longest, generation, answer, round, ..Self::default() }
    }
}

impl Task {
    /// Whether its agent is a run of this deployment that was stopped by a control or a budget, and
    /// so has finished calls that a new run would repeat.
    fn has_stopped_own_agent(&self) -> bool {
        let was_stopped =
            self.status == TaskStatus::Canceled || self.outcome() == Some(Cause::BudgetExceeded);
        self.kind() == TaskKind::Call(CallKind::Agent) && was_stopped && self.may_have_own_run()
    }
}

impl Decision<'_> {
    /// `incomplete` lists the inputs in which a reference found nothing, or an empty value.
    pub(crate) fn open_delegation(&mut self, number: TaskNo, incomplete: &[String]) {
        let earlier = self.run.earlier_attempts(self.task(number)).next();
        let delegation = match earlier.and_then(|task| Some((task, task.delegation.as_deref()?))) {
            Some((earlier, old)) if earlier.has_stopped_own_agent() => Delegation {
                remote: old.remote.clone(),
                follow: old.follow,
                is_predecessors: true,
                resumes: true,
                ..old.renewed(false)
            },
            Some((_, old)) if old.has_failed => old.renewed(true),
            Some((earlier, old)) => Delegation {
                remote: old.remote.clone(),
                is_predecessors: earlier.may_have_live_remote(),
                ..old.renewed(false)
            },
            None => self.first_delegation(self.task(number), incomplete),
        };
        self.emit(Event::Delegated(number, Box::new(delegation)));
    }

    fn first_delegation(&self, task: &Task, incomplete: &[String]) -> Delegation {
        let is_child = task.kind() == TaskKind::SubWorkflow;
        let is_local = is_child || names_local_agent(&task.spec.input);
        let key = self.written_key(task, incomplete).map(|key| self.run.inheritance.fork_key(key));
        // A local run's id has the namespace in it already.
        let key = key.map(|key| if is_local { key } else { self.marked_with_namespace(key) });
        let floor = self.run.generations.get(&task.spec.reference).filter(|_| key.is_some());
        Delegation {
            generation: floor.copied().unwrap_or(0),
            key,
            is_local,
            longest: (!is_child).then(|| task.setting("maxDurationSeconds", 86_400) * 1000),
            ..Delegation::default()
        }
    }

    /// An agent answers a known message id with its earlier answer, so no two namespaces may share
    /// an id. The mark is a hash, so no unmarked key of the `default` namespace matches by
    /// accident.
    fn marked_with_namespace(&self, key: String) -> String {
        let namespace = self.run.namespace();
        if namespace.is_default() || self.run.inheritance.has_unmarked_keys {
            return key;
        }
        format!("{key}~{}", RunId::derive(&["namespace", namespace.as_str()]))
    }

    fn written_key(&self, task: &Task, incomplete: &[String]) -> Option<String> {
        let input = &task.spec.input;
        let given = |key: &Value| {
            Some(as_text(key)).filter(|text| !key.is_null() && !text.trim().is_empty())
        };
        // A key built from a missing or empty value would be shared by every run that lacks it.
        let is_whole = |node: Cow<Node>| {
            !self.is_incomplete(
                &node.source["inputParameters"]["message"]["messageId"],
                Viewpoint::of(task),
            )
        };
        if let Some(exact) = given(&input["message"]["messageId"])
            && self.run.node(self.cx.plan, task).is_ok_and(is_whole)
        {
            return Some(exact);
        }
        let key = given(&input[KEY]).filter(|_| !incomplete.iter().any(|name| name == KEY))?;
        // Under the bare key, a follow-up or a later pass would get the first message's answer.
        let is_follow_up = !input["taskId"].is_null() || !input["executionId"].is_null();
        let last_pass = task.follows.map(|earlier| self.task(earlier));
        let is_repeated = last_pass.is_some_and(|earlier| earlier.spec.input[KEY] == input[KEY]);
        let is_own_message = task.kind() != TaskKind::SubWorkflow && (is_follow_up || is_repeated);
        Some(if is_own_message { format!("{key}:{}", self.run.full_reference(task)) } else { key })
    }
}
