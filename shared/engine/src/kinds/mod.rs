//! What each kind of node does. This file only routes; each kind has a file of its own.

mod agent_loop;
mod data;
mod delegation;
mod do_while;
mod dynamic;
mod event;
mod expression;
mod fan_out;
mod flow;
mod join;
mod model;
mod outside;
mod program;
mod question;
mod repeat;
mod step_output;
mod sub_workflow;
mod switch;
mod wait;

use convoke_calls::{Failure, TaskNo, TaskStatus};
use convoke_expr::{Fault, Job};
use convoke_plan::{CallKind, Form, Kind, Node};
use serde_json::{Value, json};

pub use self::agent_loop::text_input;
pub(crate) use self::dynamic::FORKED_REFERENCES;
pub use self::outside::Draft;
use crate::decide::{Decision, Viewpoint};
use crate::log::{Ended, Event};
use crate::state::{Hold, Intent, Ruling, Verdict, without_nulls};

impl Decision<'_> {
    /// Turns a task's resolved input into the one that is recorded. `earlier` is the attempt before.
    pub(crate) fn prepare_input(
        &self,
        node: &Node,
        input: Value,
        earlier: Option<TaskNo>,
        from: Viewpoint,
    ) -> Result<Value, String> {
        match &node.kind {
            Kind::Call(CallKind::Model) => self.choose_model(input, earlier),
            Kind::Call(CallKind::Http)
                if node.step.written_as.is_some() && input.get("body") == Some(&Value::Null) =>
            {
                Err("`body` is null, so there is nothing to send: check what it refers to"
                    .to_owned())
            }
            Kind::Call(CallKind::Invoke) if input.get("payload") == Some(&Value::Null) => {
                Err("`payload` is null, so there is nothing to send: check what it refers to"
                    .to_owned())
            }
            Kind::Human if node.step.written_as.is_some() => question::ask_input(&input),
            Kind::AgentLoop(_) => Ok(without_nulls(input)),
            Kind::ForkJoinDynamic => self.list_forked_tasks(node, input),
            Kind::Loop(spec) => self.fix_items(spec, input),
            Kind::SubWorkflow(param) => Ok(self.describe_child(node, param, input, from)),
            Kind::StartWorkflow => Ok(self.describe_start(node, input, from)),
            Kind::Event { sink } => Ok(self.event_message(node, sink, input, from)),
            _ => Ok(input),
        }
    }

    /// Makes the next move of an open task that waits for nothing. It then waits, has ended, or
    /// needs the expression that is returned.
    pub(crate) fn proceed(&mut self, task: TaskNo, node: &Node) -> Option<Job> {
        if let Some(when) = self.task(task).open_condition(node) {
            return Some(self.job_of(when, Viewpoint::of(self.task(task))));
        }
        if let Some(why) = self.task(task).spec.refusal.clone() {
            self.fail(task, Failure::terminal(why));
            return None;
        }
        if self.reuse_if_same(task, node) {
            return None;
        }
        if let Some(hook) = self.run.pending_hook(self.task(task), node) {
            return self.screen(task, hook);
        }
        if self.task(task).is_withheld {
            self.end_task(Ended::new(task, TaskStatus::Completed));
            return None;
        }
        let is_new = self.task(task).started.is_none();
        let is_delegation = self.task(task).kind().form() == Form::Delegation;
        if is_new && (self.use_earlier_answer(task, node) || self.use_stand_in(task, node)) {
            return None;
        }
        let needs_room = matches!(node.kind, Kind::Call(_)) && node.policy.is_limited();
        if needs_room && !self.task(task).admitted {
            self.call(task, Intent::Admit);
            return None;
        }
        // A worker's task begins when it is polled, and a delegation with its first move.
        if is_new && !is_delegation && !matches!(node.kind, Kind::Simple) {
            self.emit(Event::Began(task));
        }
        match &node.kind {
            Kind::Jq | Kind::Inline | Kind::Lambda => return self.ask_expression(task, node),
            Kind::Switch(switch) => return self.ask_switch(task, node, switch),
            Kind::Loop(spec) => return self.turn_loop(task, node, spec),
            Kind::Call(CallKind::Agent) | Kind::SubWorkflow(_) => self.delegate(task),
            Kind::Call(_) | Kind::StartWorkflow => self.call(task, Intent::Perform),
            Kind::Event { .. } => self.publish(task, node),
            Kind::Simple => self.call(task, Intent::Offer),
            Kind::Wait => self.wait(task, node, is_new),
            Kind::Human => self.hold(task, Hold::Person),
            Kind::Join(_) | Kind::ExclusiveJoin(_) => self.hold(task, Hold::Members),
            Kind::Noop | Kind::ForkJoin(_) | Kind::ForkJoinDynamic => {
                self.complete(task, node, json!({}))
            }
            Kind::SetVariable => self.set_variables(task, node),
            Kind::Terminate => self.give_final_output(task, node),
            Kind::Dynamic(_) => self.fail(task, Failure::terminal("no task was chosen")),
            Kind::AgentLoop(agent) => self.move_agent(task, node, agent),
            Kind::Function(function) => return self.call_function(task, node, function),
            Kind::RefusedCall => self.fail(task, Failure::terminal("the tool call was refused")),
            Kind::Approval(terms) => self.ask(task, Ruling::new(None, Verdict::Ask, None), terms),
            Kind::Parallel(branches) => self.move_parallel(task, node, branches),
            Kind::Goto(_) => self.choose_case(task, node),
            Kind::Return => self.give_output(task, node),
            Kind::Program(program) => {
                return Some(self.job_of(program, Viewpoint::of(self.task(task))));
            }
            Kind::Repeat(repeat) => return self.move_repeat(task, node, repeat),
            Kind::FanOut(fan_out) => self.move_fan_out(task, node, fan_out),
            Kind::Item(first) | Kind::Branch(first) => self.move_lane(task, node, *first),
            Kind::UndoChild => self.call(task, Intent::UndoChild),
        }
        None
    }

    pub(crate) fn take_answer(&mut self, task: TaskNo, node: &Node, answer: Result<Value, Fault>) {
        if self.task(task).open_condition(node).is_some() {
            return self.answer_condition(task, answer);
        }
        if let Some(hook) = self.run.pending_hook(self.task(task), node) {
            return self.answer_hook(task, hook, answer);
        }
        match &node.kind {
            Kind::Function(_) => self.answer_function(task, node, answer),
            Kind::Switch(switch) => self.answer_switch(task, node, switch, answer),
            Kind::Loop(spec) => self.answer_loop(task, spec, answer),
            Kind::Program(_) => self.answer_program(task, node, answer),
            Kind::Repeat(repeat) => self.answer_until(task, node, repeat, answer),
            _ => self.answer_expression(task, node, answer),
        }
    }
}

/// A whole number, which may be written as text.
pub fn as_count(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    Some(number.clamp(0.0, u32::MAX.into()) as u64)
}
