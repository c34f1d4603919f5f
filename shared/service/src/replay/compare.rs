//! Finds where a replay first differs from the recorded run. The "control" is the play under the
//! run's own definition, and the "trial" is the play under the edited one.

use convoke_engine::{Millis, Task, TaskNo, TaskStatus};
use convoke_plan::{Kind, Plan};
use serde::Serialize;
use serde_json::{Value, json};

use super::order::Order;
use super::recording::Recording;

#[derive(Clone, Debug, Serialize)]
pub struct Divergence {
    /// Its full reference, or `None` for the run as a whole.
    pub step: Option<String>,
    pub what: String,
    /// Where in the data, as in `input.messages[0].content`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub recorded: Value,
    pub replayed: Value,
    /// When the recorded run reached this point, which orders the divergences of a tree.
    #[serde(skip)]
    pub at: Millis,
}

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub tasks: &'a Recording<'a>,
    pub plan: &'a Plan,
}

/// What can happen between the scheduling of two tasks, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    /// Among tasks that contain others, the innermost ends first.
    Ending(std::cmp::Reverse<TaskNo>),
    Omission,
    Scheduling,
}

impl Subject<'_> {
    /// All that the outside would be sent for the step.
    fn asked(&self, step: &str) -> Option<Value> {
        let (run, (_, task)) = (self.tasks.run, self.tasks.first(step)?);
        if task.status == TaskStatus::Skipped {
            return Some(json!("nothing, since it is skipped"));
        }
        let node = run.node(self.plan, task).ok();
        let metadata = node.as_ref().map(|node| &node.source["metadata"]);
        let approval = node.as_ref().and_then(|node| match &node.kind {
            Kind::Approval(terms) => Some(terms),
            _ => None,
        });
        let input = run.request_of(self.plan, task);
        Some(
            json!({ "type": task.type_name(), "input": input, "metadata": metadata, "approval": approval }),
        )
    }

    fn result(&self, step: &str) -> Option<Value> {
        let task = self.tasks.last(step)?;
        Some(json!({ "hooks": task.verdicts(), "status": task.status, "output": task.output }))
    }

    fn ending(&self, _: &str) -> Option<Value> {
        Some(json!({ "status": self.tasks.run.status, "output": self.tasks.run.output }))
    }

    /// Whether it is within a fan-out that cancelled a lane. Who wins depends on times that are not played.
    fn was_in_race(&self, step: &str) -> bool {
        let tasks = &self.tasks.run.tasks;
        let owner = |task: &Task| Some(task.spec.frame?.owner);
        let first = self.tasks.last(step).and_then(owner);
        let around = Vec::from_iter(std::iter::successors(first, |&it| owner(&tasks[it])));
        let lost = |it: &&Task| it.kind().is_lane() && it.status == TaskStatus::Canceled;
        tasks.iter().filter(lost).filter_map(owner).any(|it| around.contains(&it))
    }

    fn retries(&self, task: &Task) -> Option<u32> {
        Some(self.tasks.run.node(self.plan, task).ok()?.policy.retries)
    }
}

struct Comparison<'a> {
    record: Subject<'a>,
    control: Subject<'a>,
    trial: Subject<'a>,
    order: Order<'a>,
}

pub(super) fn first_divergence<'a>(
    record: Subject<'a>,
    control: Subject<'a>,
    trial: Subject<'a>,
) -> Option<Divergence> {
    let comparison =
        Comparison { record, control, trial, order: Order::of(control.tasks, trial.tasks) };
    let (mut moments, mut next) = (Vec::new(), usize::MAX);
    for (step, number) in &trial.tasks.steps {
        let ended = trial.tasks.run.tasks[*number].task_count_at_end.unwrap_or(usize::MAX);
        moments.push((*number, Moment::Scheduling, step));
        moments.push((ended, Moment::Ending(std::cmp::Reverse(*number)), step));
    }
    for (step, _) in record.tasks.steps.iter().rev() {
        match trial.tasks.first(step) {
            Some((number, _)) => next = number,
            None => moments.push((next, Moment::Omission, step)),
        }
    }
    // Omissions were gathered backwards, and the sort keeps the order of equals.
    moments.reverse();
    moments.sort_by_key(|&(among, moment, _)| (among, moment));
    let found = moments.into_iter().find_map(|(_, moment, step)| comparison.at(moment, step));
    comparison.refused_input().or(found).or_else(|| {
        let ending = comparison.differing(Subject::ending, "", "the run's ending differs")?;
        Some(Divergence { step: None, at: record.tasks.run.updated, ..ending })
    })
}

impl<'a> Comparison<'a> {
    fn at(&self, moment: Moment, step: &str) -> Option<Divergence> {
        let is_known = |subject: Subject| subject.tasks.first(step).is_some();
        match moment {
            Moment::Omission if is_known(self.control) => {
                Some(self.plain(step, "the recorded run had this step, and the replay does not"))
            }
            // An undo may have followed a cancel, a late answer or a child's work, none of which is played.
            Moment::Omission if self.record.tasks.last(step).is_some_and(|it| it.is_in_undo) => {
                None
            }
            Moment::Omission if self.record.was_in_race(step) => None,
            Moment::Omission => Some(self.plain(
                step,
                "not even the run's own definition leads to this step here: if its route reads \
                 workflow.env, set those variables",
            )),
            Moment::Scheduling if !is_known(self.record) && !is_known(self.control) => {
                Some(self.plain(step, "the replay has this step, and the recorded run did not"))
            }
            Moment::Scheduling => match self.order.overtaken_by(step) {
                Some(other) => Some(self.plain(step, &format!("it no longer waits for {other}"))),
                None => self.differing(Subject::asked, step, "its input differs"),
            },
            Moment::Ending(_) => (self.too_few_retries(step))
                .or_else(|| self.differing(Subject::result, step, "its result differs")),
        }
    }

    fn plain(&self, step: &str, what: &str) -> Divergence {
        let (recorded, trial) = (self.record.tasks, self.trial.tasks);
        let reached = trial.first(step).map_or(usize::MAX, |(number, _)| number);
        let before = trial.steps.iter().rev().filter(|(_, number)| *number <= reached);
        let mut known = [step].into_iter().chain(before.map(|(step, _)| step.as_str()));
        let at = known.find_map(|step| recorded.first(step)).map(|(_, task)| task.scheduled);
        Divergence {
            step: Some(step.to_owned()),
            what: what.to_owned(),
            path: None,
            recorded: Value::Null,
            replayed: Value::Null,
            at: at.unwrap_or(recorded.run.created),
        }
    }

    fn differing(
        &self,
        facts: fn(&Subject<'a>, &str) -> Option<Value>,
        step: &str,
        what: &str,
    ) -> Option<Divergence> {
        let (replayed, control) = (facts(&self.trial, step)?, facts(&self.control, step));
        if control.as_ref() == Some(&replayed) {
            return None;
        }
        let recorded = facts(&self.record, step).filter(|recorded| *recorded != replayed);
        // Show the difference from the control, which has the same stand-ins for ids and times.
        let expected = match self.record.tasks.first(step).is_some() || step.is_empty() {
            true => control.or(recorded.clone()).filter(|_| recorded.is_some())?,
            false => control?,
        };
        let mut path = String::new();
        let (recorded, replayed) = first_difference(&expected, &replayed, &mut path);
        let (recorded, replayed) = (recorded.clone(), replayed.clone());
        let path = Some(path.trim_start_matches('.').to_owned());
        Some(Divergence { path, recorded, replayed, ..self.plain(step, what) })
    }

    /// Only a task's last attempt is played, so its retry policy is checked against the recorded
    /// count.
    fn too_few_retries(&self, step: &str) -> Option<Divergence> {
        let (recorded, (_, task)) = (self.record.tasks.last(step)?, self.trial.tasks.first(step)?);
        let models = recorded.spec.input["models"].as_array().map_or(1, |all| all.len().max(1));
        let needed = (recorded.retry_count / models as u32).min(self.record.retries(recorded)?);
        let allowed = self.trial.retries(task).filter(|allowed| *allowed < needed)?;
        let what = "it needed more retries than it is now allowed";
        let (path, recorded) = (Some("retries".to_owned()), needed.into());
        Some(Divergence { path, recorded, replayed: allowed.into(), ..self.plain(step, what) })
    }

    fn refused_input(&self) -> Option<Divergence> {
        let run = self.trial.tasks.run;
        let why = self.trial.plan.check_input(&run.start.input).err()?;
        let what = format!("its input is now refused: {why}");
        Some(Divergence { step: None, at: run.created, ..self.plain("", &what) })
    }
}

/// The innermost values that differ, with the way to them added to `path`.
fn first_difference<'v>(
    old: &'v Value,
    new: &'v Value,
    path: &mut String,
) -> (&'v Value, &'v Value) {
    let inner = match (old, new) {
        (Value::Object(olds), Value::Object(news)) => (olds.keys().chain(news.keys()))
            .find(|key| olds.get(*key) != news.get(*key))
            .map(|key| (format!(".{key}"), &old[key], &new[key])),
        (Value::Array(olds), Value::Array(news)) => (0..olds.len().max(news.len()))
            .find(|index| olds.get(*index) != news.get(*index))
            .map(|index| (format!("[{index}]"), &old[index], &new[index])),
        _ => None,
    };
    let Some((step, old, new)) = inner else { return (old, new) };
    path.push_str(&step);
    first_difference(old, new, path)
}
