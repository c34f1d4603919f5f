//! A recorded tree of runs, which answers for the outside when its edited definitions are rehearsed.

use std::collections::{BTreeSet, HashMap};

use convoke_engine::{
    Answer, Failure, Given, Role, Run, StandIn, Task, TaskId, TaskNo, TaskStatus, Usage, Verdict,
};
use convoke_plan::Plan;
use convoke_runtime::base::hash;
use parking_lot::Mutex;
use serde_json::json;

use super::{Reply, is_model_call, name_of, needs_outside};

/// A recorded task, as its last attempt ended.
#[derive(Debug)]
struct Recorded {
    /// Its step or its tool, as a report names it.
    name: String,
    task: Task,
    /// Of all its attempts.
    usage: Usage,
}

#[derive(Debug, Default)]
pub struct Recording {
    tasks: Vec<Recorded>,
    /// The places in `tasks`, in order, by what was asked and by which step asked it.
    by_request: HashMap<String, Vec<usize>>,
    by_step: HashMap<String, Vec<usize>>,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    /// By first attempt, the recorded task that answers it.
    matches: HashMap<TaskId, usize>,
    used: BTreeSet<usize>,
    /// The matches whose results were given.
    answered: BTreeSet<usize>,
    asked_otherwise: BTreeSet<String>,
    stop: Option<String>,
}

/// A tool is the same call in whichever turn it is made, and a step in whichever pass.
fn request_key(run: &Run, plan: &Plan, task: &Task) -> String {
    let asked = match run.tool_call(task) {
        Some(call) => call.arguments,
        None => run.request_of(plan, &run.tasks[task.first_attempt]),
    };
    let mut key = json!([run.start.name, name_of(run, task), asked]);
    key.sort_all_objects();
    hash(key.to_string().as_bytes())
}

fn step_key(run: &Run, task: &Task) -> String {
    json!([run.start.name, run.full_reference(task), task.kind()]).to_string()
}

impl Recording {
    pub fn of<'a>(runs: impl Iterator<Item = (&'a Run, &'a Plan)>) -> Self {
        let mut recording = Self::default();
        for (run, plan) in runs {
            let mut spent = HashMap::<TaskNo, Usage>::new();
            for task in run.tasks.iter().filter(|task| !task.dropped) {
                let usage = spent.entry(task.first_attempt).or_default();
                *usage = usage.plus(task.usage.unwrap_or_default());
                if !task.retried {
                    let place = recording.tasks.len();
                    let name =
                        run.tool_call(task).map_or_else(|| run.full_reference(task), |it| it.name);
                    recording
                        .by_request
                        .entry(request_key(run, plan, task))
                        .or_default()
                        .push(place);
                    recording.by_step.entry(step_key(run, task)).or_default().push(place);
                    recording.tasks.push(Recorded { name, task: task.clone(), usage: *usage });
                }
            }
        }
        recording
    }

    /// Why the rehearsal was stopped, if it came to something that was never recorded.
    pub fn stop(&self) -> Option<String> {
        self.progress.lock().stop.clone()
    }

    /// The steps that got their recorded answer, although they asked something else.
    pub fn asked_otherwise(&self) -> Vec<String> {
        self.progress.lock().asked_otherwise.iter().cloned().collect()
    }

    /// The steps and tools that were called when it was recorded, and were not called now.
    pub fn left_out(&self) -> Vec<String> {
        let used = &self.progress.lock().used;
        let unused = self.tasks.iter().enumerate().filter(|(place, _)| !used.contains(place));
        let is_call = |Recorded { task, .. }: &&Recorded| {
            let is_discovery = matches!(task.spec.role, Some(Role::Discovery { .. }));
            task.status == TaskStatus::Completed && needs_outside(task) && !is_discovery
        };
        unused.map(|(_, it)| it).filter(is_call).map(|it| it.name.clone()).collect()
    }

    /// What the calls that it answered had cost.
    pub fn reused(&self) -> Usage {
        let answered = self.progress.lock().answered.clone();
        answered
            .into_iter()
            .map(|place| self.tasks[place].usage)
            .fold(Usage::default(), Usage::plus)
    }

    /// What the approver said to the same question.
    pub fn approver(&self, run: &Run, plan: &Plan, number: TaskNo) -> Result<Reply, String> {
        let task = &run.tasks[number];
        let hook = task.rulings().next_back().and_then(|asked| asked.hook);
        let rulings = self
            .find(run, plan, task, true)
            .into_iter()
            .flat_map(|it| self.tasks[it].task.rulings());
        let answer =
            rulings.rev().find(|it| it.hook == hook).and_then(|ruling| match ruling.verdict {
                Verdict::Expired => Some(Reply::Nothing),
                Verdict::Approved | Verdict::Denied => Some(Reply::Answer(Answer {
                    is_feedback: ruling.is_feedback,
                    approves: ruling.verdict == Verdict::Approved,
                    comment: ruling.reason.clone(),
                    edits: ruling.edits.clone(),
                    digest: None,
                })),
                Verdict::Unmatched | Verdict::Allow | Verdict::Deny | Verdict::Ask => None,
            });
        answer.ok_or_else(|| format!("nobody was recorded approving {}", describe(run, task)))
    }

    /// The recorded task that asked the same. With `or_same_step`, a step need only have the same place.
    fn find(&self, run: &Run, plan: &Plan, task: &Task, or_same_step: bool) -> Option<usize> {
        let (mut progress, id) = (self.progress.lock(), run.task_id(task.first_attempt));
        let pick = |places: &Vec<usize>| {
            places.iter().find(|place| !progress.used.contains(place)).or(places.last()).copied()
        };
        let same = progress.matches.get(&id).copied();
        let same =
            same.or_else(|| self.by_request.get(&request_key(run, plan, task)).and_then(pick));
        let is_step = or_same_step && run.tool_call(task).is_none();
        let place = same.or_else(|| {
            self.by_step.get(&step_key(run, task)).filter(|_| is_step).and_then(pick)
        })?;
        // A model's reply serves no other prompt, whatever its hooks were told.
        if same.is_some() || !is_model_call(task) {
            progress.matches.insert(id, place);
            progress.used.insert(place);
            progress.asked_otherwise.extend(same.is_none().then(|| run.full_reference(task)));
        }
        Some(place)
    }

    fn lack(&self, what: String) -> Option<Given> {
        let why = format!("{what} was never recorded");
        Some(Given::Missing(self.progress.lock().stop.get_or_insert(why).clone()))
    }
}

fn describe(run: &Run, task: &Task) -> String {
    match run.tool_call(task) {
        Some(call) => format!("the call of {} with {:.300}", call.name, call.arguments.to_string()),
        None => format!("the step {}", run.full_reference(task)),
    }
}

impl StandIn for Recording {
    fn answer(&self, run: &Run, plan: &Plan, number: TaskNo) -> Option<Given> {
        let task = &run.tasks[number];
        // The runs above one that was stopped must not go on to pay for more.
        if let Some(why) = self.stop() {
            return Some(Given::Missing(why));
        }
        let is_model = is_model_call(task);
        if !is_model && !needs_outside(task) {
            return None;
        }
        let Some(place) = self.find(run, plan, task, !is_model) else {
            return if is_model { None } else { self.lack(describe(run, task)) };
        };
        let recorded = &self.tasks[place].task;
        let given = match recorded.status {
            TaskStatus::Completed => Given::Output((*recorded.output).clone()),
            status if !status.is_final() || status == TaskStatus::Canceled => {
                return (!is_model).then_some(Given::Silence);
            }
            _ if recorded.started.is_none() => {
                return if is_model { None } else { self.lack(describe(run, task)) };
            }
            // Its retries were recorded too, and ended so.
            _ => Given::Failure(Failure {
                cause: recorded.outcome(),
                ..Failure::terminal(recorded.why()).with_output((*recorded.output).clone())
            }),
        };
        self.progress.lock().answered.insert(place);
        Some(given)
    }

    fn consult(&self, run: &Run, plan: &Plan, number: TaskNo, hook: usize) -> Option<Given> {
        let task = &run.tasks[number];
        let rulings = self
            .find(run, plan, task, true)
            .into_iter()
            .flat_map(|it| self.tasks[it].task.rulings());
        let is_endpoints =
            |verdict| matches!(verdict, Verdict::Allow | Verdict::Deny | Verdict::Ask);
        match rulings.rev().find(|it| it.hook == Some(hook) && is_endpoints(it.verdict)) {
            Some(ruling) => {
                Some(Given::Output(json!({ "decision": ruling.verdict, "reason": ruling.reason })))
            }
            None => {
                self.lack(format!("the verdict of hook {} on {}", hook + 1, describe(run, task)))
            }
        }
    }
}
