//! What a child run inherits from the task that starts it.

use convoke_calls::TaskNo;
use convoke_plan::{Plan, Preset, TaskKind};

use crate::state::{AccountId, Inheritance, Run, least};

impl Run {
    pub fn inheritance_for_child(&self, plan: &Plan, number: TaskNo) -> Inheritance {
        let mut inheritance = self.inheritance.clone();
        if self.tasks.get(number).is_some_and(|task| task.is_in_undo) {
            inheritance = inheritance.for_undo();
        }
        if let Some(preset) = self.preset(plan, number) {
            let (first, task) = (self.tasks[number].first_attempt, &self.tasks[number]);
            let from = task.started.unwrap_or(task.scheduled);
            inheritance.add_budget(AccountId::Task(self.task_id(first)), preset.budget, from);
            inheritance.max_iterations = least(inheritance.max_iterations, preset.max_iterations);
            if let Some(tools) = &preset.tools {
                let kept = tools.iter().filter(|name| inheritance.allows_tool(name));
                inheritance.tools = Some(kept.cloned().collect());
            }
        }
        inheritance
    }

    fn preset<'p>(&self, plan: &'p Plan, number: TaskNo) -> Option<&'p Preset> {
        let task = self.tasks.get(number).filter(|task| task.kind() == TaskKind::SubWorkflow)?;
        self.agent_of(plan, task)?.presets.get(task.spec.input["agent_type"].as_str()?)
    }
}
