//! Tasks that are chosen while the run goes on: DYNAMIC, and FORK_JOIN_DYNAMIC in its three forms.

use std::collections::HashSet;

use convoke_calls::json::{as_text, overlay};
use convoke_calls::{RunStatus, TaskNo};
use convoke_expr::{Resolved, snug_copy};
use convoke_plan::{Kind, Node, TaskKind, is_system_type};
use serde_json::{Value, json};

use crate::decide::{Attempt, Decision};
use crate::kinds::as_count;
use crate::state::{Definition, FORKED_DEFINITIONS};

pub(crate) const FORKED_REFERENCES: &str = "forkedTasks";

impl Decision<'_> {
    pub(crate) fn choose_dynamic_task(
        &self,
        node: &Node,
        param: &str,
        input: &Resolved,
    ) -> Result<(Node, Definition), String> {
        let name = text(&input.value[param]).ok_or_else(|| {
            format!("the input `{param}` must name the task to run, but is not text")
        })?;
        let type_name = if is_system_type(name) { name } else { "SIMPLE" };
        let definition = overlay(&node.source, &json!({ "name": name, "type": type_name }));
        let chosen = self.cx.plan.dynamic_node(&definition).map_err(|why| why.to_string())?;
        match chosen.kind {
            Kind::Dynamic(_) => Err("a DYNAMIC task cannot choose DYNAMIC".to_owned()),
            _ => Ok((chosen, Definition::Whole(definition.into()))),
        }
    }

    /// A FORK_JOIN_DYNAMIC's recorded input: the checked list of the tasks that it makes.
    pub(super) fn list_forked_tasks(&self, node: &Node, input: Value) -> Result<Value, String> {
        let field = |key: &str| text(&node.source[key]);
        let pair = field("dynamicForkTasksParam").zip(field("dynamicForkTasksInputParamName"));
        let is_one_task =
            ["forkTaskName", "forkTaskType", "forkTaskWorkflow"].map(|key| input.get(key));
        let definitions = match (pair, field("dynamicForkJoinTasksParam")) {
            _ if is_one_task.iter().any(Option::is_some) => {
                self.one_task_per_input(node, &input)?
            }
            (Some((tasks, inputs)), _) => self.tasks_with_inputs(&input, tasks, inputs)?,
            (None, Some(param)) => self.named_tasks(&input[param], param)?,
            (None, None) => self.one_task_per_input(node, &input)?,
        };
        // Another FORK_JOIN_DYNAMIC may have listed its tasks, and not yet scheduled them.
        let forks = self
            .run
            .index
            .ready
            .iter()
            .map(|&task| self.task(task))
            .filter(|task| task.kind() == TaskKind::ForkJoin);
        let listed =
            forks.filter_map(|fork| fork.spec.input[FORKED_REFERENCES].as_array()).flatten();
        let mut seen: HashSet<String> = listed.map(as_text).collect();
        let mut references = Vec::new();
        for (index, definition) in definitions.iter().enumerate() {
            let forked = (self.cx.plan.dynamic_node(definition))
                .map_err(|why| format!("forked task {index} is invalid: {why}"))?;
            let reference = forked.reference;
            let is_taken = self.cx.plan.find(&reference).or(self.run.current(&reference)).is_some();
            if is_taken || !seen.insert(reference.clone()) {
                return Err(format!(
                    "forked task {index} reuses the reference \"{reference}\": make it unique"
                ));
            }
            references.push(reference);
        }
        Ok(Value::from_iter([
            (FORKED_REFERENCES, Value::from(references)),
            (FORKED_DEFINITIONS, definitions.iter().map(snug_copy).collect()),
        ]))
    }

    fn list<'v>(&self, value: &'v Value, name: &str) -> Result<&'v [Value], String> {
        let items = value.as_array().ok_or_else(|| format!("the input `{name}` must be a list"))?;
        self.cx.limits.check_fork_width(items.len()).map(|()| items.as_slice())
    }

    fn one_task_per_input(&self, fork: &Node, input: &Value) -> Result<Vec<Value>, String> {
        let workflow = text(&input["forkTaskWorkflow"]);
        let type_name = workflow.map(|_| "SUB_WORKFLOW").or(text(&input["forkTaskType"]));
        let system_type = type_name.filter(|name| is_system_type(name));
        let name = text(&input["forkTaskName"]).or(system_type).unwrap_or(&fork.reference);
        // As in Conductor, a system type's name given as the task's name runs that type.
        let type_name = type_name.unwrap_or(if is_system_type(name) { name } else { "SIMPLE" });
        let is_other_fork = |other: &Node| {
            matches!(other.kind, Kind::ForkJoinDynamic)
                && other.reference != fork.reference
                && self.run.latest(&other.reference).is_some()
        };
        let prefix = match self.cx.plan.nodes.iter().any(is_other_fork) {
            true => format!("_{}_{name}", fork.reference),
            false => format!("_{name}"),
        };
        let define = |(index, item): (usize, &Value)| {
            let mut item = if item.is_object() { item.clone() } else { json!({ "input": item }) };
            item["__index"] = index.into();
            let mut task = json!({
                "name": name,
                "taskReferenceName": format!("{prefix}_{index}"),
                "type": type_name,
                "optional": fork.optional,
            });
            task["inputParameters"] = item;
            if let Some(workflow) = workflow {
                let version = as_count(&input["forkTaskWorkflowVersion"]);
                task["subWorkflowParam"] = json!({ "name": workflow, "version": version });
            }
            task
        };
        Ok(self
            .list(&input["forkTaskInputs"], "forkTaskInputs")?
            .iter()
            .enumerate()
            .map(define)
            .collect())
    }

    fn tasks_with_inputs(
        &self,
        input: &Value,
        tasks: &str,
        inputs: &str,
    ) -> Result<Vec<Value>, String> {
        let tasks = self.list(&input[tasks], tasks)?;
        if !input[inputs].is_object() {
            return Err(format!(
                "the input `{inputs}` must be an object of inputs by task reference"
            ));
        }
        let define = |task: &Value| {
            let own = &input[inputs][task["taskReferenceName"].as_str().unwrap_or_default()];
            overlay(task, &json!({ "inputParameters": overlay(&task["inputParameters"], own) }))
        };
        Ok(tasks.iter().map(define).collect())
    }

    fn named_tasks(&self, value: &Value, param: &str) -> Result<Vec<Value>, String> {
        let define = |task: &Value| {
            json!({
                "name": task["taskName"],
                "taskReferenceName": task["referenceName"],
                "type": task["type"],
                "inputParameters": task["input"],
            })
        };
        Ok(self
            .list(&value["dynamicTasks"], &format!("{param}.dynamicTasks"))?
            .iter()
            .map(define)
            .collect())
    }

    pub(crate) fn enter_forked_tasks(&mut self, fork: TaskNo) {
        let (input, frame) = (self.task(fork).spec.input.clone(), self.task(fork).spec.frame);
        let definitions = input[FORKED_DEFINITIONS].as_array().into_iter().flatten();
        for (place, definition) in definitions.enumerate() {
            match self.cx.plan.dynamic_node(definition) {
                Ok(node) if self.run.current(&node.reference).is_some() => {}
                Ok(node) => {
                    let definition = Some(Definition::Forked(fork, place));
                    self.schedule(&node, Attempt { frame, definition, ..Attempt::default() });
                }
                Err(why) => return self.abort(RunStatus::Failed, why.to_string(), Some(fork)),
            }
        }
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}
