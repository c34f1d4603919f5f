//! Parts what a run's next decisions are likely to need from its history. A wrong guess costs only
//! a miss: see `Tasks`.

use std::collections::BTreeMap;

use convoke_calls::{TaskNo, TaskStatus};
use convoke_expr::weigh;
use convoke_plan::TaskKind;
use serde_json::Value;

use crate::state::{Definition, Json, Run, Task, Tasks};

const HEAVY_BYTES: usize = 64 << 10;
/// An object with more keys is heavy, and is not weighed.
const MANY_KEYS: usize = 2_000;
/// As many as a summary lists.
const FAILURES_KEPT: usize = 20;

fn is_heavy(data: &Value) -> bool {
    data.as_object().is_some_and(|it| it.len() > MANY_KEYS)
        || weigh(data, usize::MAX).is_none_or(|bytes| bytes > HEAVY_BYTES)
}

/// The keys under which a DO_WHILE's output has its passes.
fn names_a_pass(key: &str) -> bool {
    key.parse::<usize>().is_ok()
}

impl Task {
    /// Whether it is a DO_WHILE whose output was loaded without its earlier passes.
    pub(crate) fn lacks_passes(&self) -> bool {
        self.passes.as_ref().is_some_and(|passes| passes.are_left_out)
    }

    fn has_heavy_passes(&self) -> bool {
        self.kind() == TaskKind::DoWhile && (self.lacks_passes() || is_heavy(&self.output))
    }

    fn without_history(&self) -> Self {
        let mut task = self.clone();
        let is_loop = matches!(self.kind(), TaskKind::DoWhile | TaskKind::Loop);
        if let Some(passes) = task.passes.as_mut().filter(|_| is_loop) {
            passes.all_members = Vec::new();
            if self.has_heavy_passes() {
                let all = self.output.as_object().into_iter().flatten();
                let rest = all.filter(|(key, _)| !names_a_pass(key));
                task.output = Json::new(rest.map(|(key, it)| (key, it.clone())).collect());
                passes.are_left_out = true;
            }
        }
        task
    }
}

impl Run {
    /// The task's output. It is a miss if part of that is not loaded.
    pub fn output_of<'t>(&self, task: &'t Task) -> &'t Json {
        if task.lacks_passes() {
            self.tasks.set_missed(true);
        }
        &task.output
    }

    /// As `output_of`, for a reader of this one key.
    pub(crate) fn output_with<'t>(&self, task: &'t Task, key: &str) -> &'t Json {
        match names_a_pass(key) && task.output.get(key).is_none() {
            true => self.output_of(task),
            false => &task.output,
        }
    }

    /// A quick test that most of its tasks are history. An agent at work reads all of its own.
    pub fn has_long_history(&self) -> bool {
        let newest: usize = self.index.latest.values().map(|it| it.len()).sum();
        self.tasks.len() > 8 * (newest + self.index.unpassed.len())
            && self.index.loops.iter().all(|&it| self.tasks[it].kind() != TaskKind::AgentLoop)
    }

    /// A copy that has loaded only the tasks under way, and those that they can refer to.
    pub fn without_history(&mut self) -> Self {
        let (mut loaded, mut wanted) = (BTreeMap::new(), self.in_play());
        while let Some(number) = wanted.pop() {
            let task = self.tasks.if_loaded(number).filter(|_| !loaded.contains_key(&number));
            let Some(task) = task.filter(|it| !(it.is_passed() && it.has_heavy_passes())) else {
                continue;
            };
            let spec = &task.spec;
            wanted.extend(
                [spec.retry_of, spec.undoes, spec.frame.map(|it| it.owner)].iter().flatten(),
            );
            if let Some(Definition::Forked(fork, _)) = spec.definition {
                wanted.push(fork);
            }
            if task.kind() == TaskKind::DoWhile && !task.is_passed() {
                wanted.extend(task.passes.iter().flat_map(|passes| &passes.members));
            }
            loaded.insert(number, task.without_history());
        }
        // Taken out, so that they are not cloned.
        let all = std::mem::take(&mut self.tasks);
        let copy = Self { tasks: Tasks::some_of(all.len(), loaded), ..self.clone() };
        self.tasks = all;
        copy
    }

    fn in_play(&self) -> Vec<TaskNo> {
        let (index, task) = (&self.index, |number: &TaskNo| self.tasks.if_loaded(*number));
        let mut wanted = Vec::from_iter(index.unpassed.union(&index.open).copied());
        wanted.extend(self.calls.values().filter_map(|call| call.task).chain(self.culprit));
        wanted.extend(self.mcp_sessions.values().map(|session| session.task));
        // A kill goes to the children of cancelled tasks.
        let is_cancelled =
            |it: &&TaskNo| task(it).is_some_and(|it| it.status == TaskStatus::Canceled);
        wanted.extend(
            index.failed.iter().take(FAILURES_KEPT).chain(index.failed.iter().filter(is_cancelled)),
        );
        let in_open_items = index
            .latest
            .iter()
            .filter(|(item, _)| item.is_none_or(|it| index.unpassed.contains(&it)));
        let newest = in_open_items.flat_map(|(_, by_reference)| by_reference.values());
        let and_before =
            newest.flat_map(|it| [Some(*it), task(it).and_then(|it| it.follows)]).flatten();
        let is_light = |it: &Task| !is_heavy(&it.spec.input) && !is_heavy(&it.output);
        wanted.extend(and_before.filter(|it| task(it).is_some_and(is_light)));
        wanted
    }
}
