//! Makes attempts: resolves their inputs, and records them.

use convoke_calls::json::overlay;
use convoke_calls::{Failure, Millis, TaskNo, TaskStatus};
use convoke_expr::Resolved;
use convoke_plan::{Form, Kind, Node, NodeId, Payment};
use serde_json::{Value, json};

use crate::decide::{Decision, Viewpoint};
use crate::log::{Ended, Event};
use crate::state::{Definition, Frame, Json, Role, Scheduled, empty};

/// How an attempt differs from a plain first one.
#[derive(Default)]
pub(crate) struct Attempt {
    pub frame: Option<Frame>,
    pub definition: Option<Definition>,
    pub undoes: Option<TaskNo>,
    /// The attempt before it, and the wait before this one.
    pub retry: Option<(TaskNo, Millis)>,
    /// Inputs from a rerun or from an agent, which override the resolved ones.
    pub input: Option<Value>,
    pub member: Option<Member>,
    /// A tool call's whole input, or why the call is refused.
    pub given: Option<Result<Resolved, String>>,
}

/// An agent's task, which shares its node with others.
pub(crate) struct Member {
    pub role: Role,
    pub reference: String,
    pub name: String,
}

impl Attempt {
    /// The fields that identify the attempt, without its input.
    pub(crate) fn named(&self, node: &Node) -> Scheduled {
        let member = self.member.as_ref();
        Scheduled {
            reference: member.map_or(&node.reference, |member| &member.reference).clone(),
            name: member.map_or(&node.name, |member| &member.name).clone(),
            role: member.map(|member| member.role),
            kind: node.kind.task_kind(),
            frame: self.frame,
            retry_of: self.retry.map(|(earlier, _)| earlier),
            definition: self.definition.clone(),
            has_undo: node.step.undo.is_some(),
            undoes: self.undoes,
            ..Scheduled::default()
        }
    }

    fn viewpoint(&self) -> Viewpoint {
        Viewpoint { frame: self.frame, undoes: self.undoes }
    }
}

impl Scheduled {
    pub(crate) fn resolved(&self) -> Resolved {
        let (value, secrets) = ((*self.input).clone(), self.secrets.clone());
        Resolved { value, secrets, ..Resolved::default() }
    }
}

impl Decision<'_> {
    /// Schedules a node, unless a retry or rerun of the run kept its task.
    pub(crate) fn enter(&mut self, node: NodeId, frame: Option<Frame>) {
        let node = &self.cx.plan.nodes[node];
        if self.run.seen_from(frame, &node.reference).is_none() {
            self.schedule(node, Attempt { frame, ..Attempt::default() });
        }
    }

    pub(crate) fn retry_task(&mut self, task: TaskNo, node: &Node, delay: Millis) {
        let (earlier, spec) = (self.task(task), &self.task(task).spec);
        let (frame, definition, retry) = (spec.frame, spec.definition.clone(), Some((task, delay)));
        let member = spec.role.map(|role| Member {
            role,
            reference: spec.reference.clone(),
            name: spec.name.clone(),
        });
        let given = match spec.role {
            Some(Role::Call { tool: None, .. }) => Some(Err(earlier.why().to_owned())),
            Some(Role::Call { .. }) => Some(Ok(spec.resolved())),
            _ => None,
        };
        let undoes = spec.undoes;
        self.schedule(
            node,
            Attempt { frame, definition, undoes, retry, member, given, input: None },
        );
    }

    pub(crate) fn schedule(&mut self, node: &Node, mut attempt: Attempt) {
        if self.schedule_from_kept(node, &attempt) {
            return;
        }
        let number = self.run.tasks.len();
        let skip =
            self.run.skips.get(&node.reference).filter(|_| attempt.member.is_none()).cloned();
        let is_given = attempt.given.is_some();
        let (mut resolved, mut refusal) = match attempt.given.take() {
            Some(Ok(given)) => (given, None),
            Some(Err(why)) => (Resolved { value: json!({}), ..Resolved::default() }, Some(why)),
            None => (self.resolve_input(node, &attempt), None),
        };
        refusal = refusal.or(resolved.fault.take());
        if let (Kind::Dynamic(param), None) = (&node.kind, &skip) {
            match self.choose_dynamic_task(node, param, &resolved) {
                Ok((chosen, definition)) => {
                    return self
                        .schedule(&chosen, Attempt { definition: Some(definition), ..attempt });
                }
                Err(why) => refusal = Some(why),
            }
        }
        let input = std::mem::take(&mut resolved.value);
        let earlier = attempt.retry.map(|(earlier, _)| earlier);
        let prepared = if is_given {
            Ok(input)
        } else {
            self.prepare_input(node, input, earlier, attempt.viewpoint())
        };
        let checked =
            prepared.and_then(|input| self.check_size("the task's input", &input).map(|()| input));
        let input = checked.map(Json::new).unwrap_or_else(|why| {
            refusal = Some(why);
            empty()
        });
        let is_delayed = !node.kind.task_kind().is_structure() && skip.is_none();
        let checked = node.policy.input_schema.as_ref().map(|schema| schema.check(&input));
        let mismatch =
            checked.and_then(Result::err).map(|why| format!("the input breaks its schema: {why}"));
        let mut refusal = refusal.or(mismatch);
        self.emit(Event::Scheduled(Box::new(Scheduled {
            // A step that is skipped may well have an input that makes no sense.
            refusal: refusal.take_if(|_| node.step.when.is_some()),
            input,
            secrets: resolved.secrets,
            delay: attempt
                .retry
                .map_or(if is_delayed { node.start_delay } else { 0 }, |retry| retry.1),
            timeouts: node.policy.timeouts,
            ..attempt.named(node)
        })));
        if let Some(output) = skip {
            self.end_task(Ended::new(number, TaskStatus::Skipped).with(output));
        } else if let Some(why) = refusal {
            self.fail(number, Failure::terminal(why));
        } else if node.kind.task_kind().form() == Form::Delegation {
            self.open_delegation(number, &resolved.incomplete);
        }
    }

    pub(crate) fn resolve_input(&self, node: &Node, attempt: &Attempt) -> Resolved {
        // A paid task's input stays the same across attempts, so that a late answer to one attempt
        // can serve another.
        let is_paid = node.kind.task_kind().traits().payment != Payment::Free;
        let earlier = attempt.retry.map(|(earlier, _)| self.task(earlier));
        if let Some(earlier) = earlier.filter(|earlier| is_paid && earlier.started.is_some()) {
            return earlier.spec.resolved();
        }
        let mut resolved = self.resolve(&node.input, attempt.viewpoint());
        for (key, default) in &node.policy.input_template {
            if let Some(value @ Value::Null) = resolved.value.get_mut(key) {
                *value = default.clone();
            }
        }
        if let Some(supplied) = node
            .template_defaults
            .as_ref()
            .map(|defaults| self.resolve(defaults, attempt.viewpoint()))
        {
            resolved.value = overlay(&resolved.value, &supplied.value);
            resolved.secrets.extend(supplied.secrets);
        }
        // What a rerun added to the first attempt's input stays.
        if let Some(earlier) = earlier.filter(|_| matches!(node.kind, Kind::Simple | Kind::Call(_)))
        {
            resolved.value = overlay(&earlier.spec.input, &resolved.value);
        }
        if let Some(input) = &attempt.input {
            resolved.value = overlay(&resolved.value, input);
            resolved
                .secrets
                .retain(|site| site.top_key().is_none_or(|key| input.get(key).is_none()));
        }
        resolved
    }
}
