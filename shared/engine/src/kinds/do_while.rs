//! DO_WHILE. A pass is one iteration. It is over when control has moved past all of its tasks.

use convoke_calls::{Failure, TaskNo, TaskStatus};
use convoke_expr::{Fault, Job, Language};
use convoke_plan::{Loop, Node};
use serde_json::{Map, Value, json};

use crate::decide::{Attempt, Decision, Viewpoint, explain};
use crate::kinds::as_count;
use crate::log::{Ended, Event};
use crate::state::{Frame, ITEMS};

const ABOUT_THE_PASS: [&str; 3] = ["iteration", "loopItem", "loopIndex"];

impl Decision<'_> {
    /// Records the list to iterate over in the input, so that it cannot change between passes.
    pub(super) fn fix_items(&self, spec: &Loop, mut input: Value) -> Result<Value, String> {
        let items = match &spec.items {
            Some(template) => self.resolve(template, Viewpoint::default()).value,
            None if input.get(ITEMS).is_some() => input[ITEMS].take(),
            None if spec.condition.is_none() => input["items"].clone(),
            None => return Ok(input),
        };
        let Some(count) = items.as_array().map(Vec::len) else {
            return Err("the loop's `items` did not resolve to a list".to_owned());
        };
        self.cx.limits.check_loop_passes(count)?;
        input[ITEMS] = items;
        Ok(input)
    }

    pub(super) fn turn_loop(&mut self, task: TaskNo, node: &Node, spec: &Loop) -> Option<Job> {
        let state = self.task(task);
        let (done, is_recorded) =
            state.passes.as_ref().map_or((0, true), |p| (p.current, p.is_recorded));
        let is_exhausted =
            state.spec.input[ITEMS].as_array().is_some_and(|items| done >= items.len());
        let kept_passes = state.kept_passes;
        if done > 0 && !is_recorded {
            let keep = as_count(&state.spec.input["keepLastN"]).filter(|&keep| keep > 0);
            self.emit(Event::PassEnded { task, keep: keep.map(|keep| keep as usize) });
        }
        match &spec.condition {
            _ if is_exhausted && done == 0 => self.complete(task, node, json!({ "iteration": 0 })),
            _ if is_exhausted => self.end_task(Ended::new(task, TaskStatus::Completed)),
            _ if kept_passes.is_some_and(|kept_passes| done < kept_passes.count) => {
                self.begin_pass(task, spec)
            }
            _ if kept_passes.is_some_and(|kept_passes| kept_passes.are_all) => {
                self.end_task(Ended::new(task, TaskStatus::Completed))
            }
            Some(source) if done > 0 => {
                let input = self.condition_input(task, node, spec);
                return Some(Job { language: Language::Script, source: source.clone(), input });
            }
            _ => self.begin_pass(task, spec),
        }
        None
    }

    pub(super) fn answer_loop(&mut self, task: TaskNo, spec: &Loop, answer: Result<Value, Fault>) {
        match answer {
            Ok(value) if value == true || value.as_f64().is_some_and(|number| number > 0.0) => {
                self.begin_pass(task, spec);
            }
            Ok(_) => self.end_task(Ended::new(task, TaskStatus::Completed)),
            Err(fault) => {
                self.fail(
                    task,
                    Failure::terminal(format!("the loopCondition failed: {}", explain(fault))),
                );
            }
        }
    }

    fn begin_pass(&mut self, task: TaskNo, spec: &Loop) {
        let pass = self.task(task).passes.as_ref().map_or(0, |passes| passes.current) + 1;
        if let Err(why) = self.cx.limits.check_loop_passes(pass) {
            return self.fail(task, Failure::terminal(why));
        }
        self.emit(Event::PassBegan(task));
        self.enter(spec.body.first, Some(Frame { owner: task, pass }));
    }

    fn condition_input(&self, task: TaskNo, node: &Node, spec: &Loop) -> Value {
        let mut input = self.resolve_input(node, &Attempt::default()).value;
        let output = &self.task(task).output;
        let about_the_pass: Map<String, Value> = (ABOUT_THE_PASS.iter())
            .filter_map(|&key| Some((key.to_owned(), output.get(key)?.clone())))
            .collect();
        for member in spec.body.nodes().map(|id| &self.cx.plan.nodes[id].reference) {
            if let Some(latest) = self.run.attempts_under(None, member).next() {
                input[member] = Value::clone(self.run.output_of(self.task(latest)));
            }
        }
        for (key, value) in about_the_pass.iter().filter(|(key, _)| *key != "iteration") {
            input[key] = value.clone();
        }
        // Leaving out the earlier passes keeps the cost of a pass flat.
        input[&node.reference] = if spec.reads_history {
            Value::clone(self.run.output_of(self.task(task)))
        } else {
            about_the_pass.into()
        };
        input
    }
}
