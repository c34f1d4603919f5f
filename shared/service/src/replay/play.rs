//! Drives the engine on recorded results, in the order in which they came. Its clock stands still.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use convoke_engine::{
    Cause, Context, Decision, Evaluation, Json, KeptResults, OwnRules, Run, Start, Task, TaskNo,
    TaskStatus, overlay,
};
use convoke_expr::Fault;
use convoke_plan::{Plan, TaskKind};
use convoke_runtime::Settings;
use convoke_runtime::base::hash;
use convoke_runtime::ports::Evaluator;
use serde_json::{Value, json};

use super::recording::Recording;

/// A play that has this many more tasks than the record has diverged, and may never end.
const MOST_EXTRA_TASKS: usize = 1_000;
/// Stands in for the server's own default, which is no part of a definition.
const USUAL_MODEL: &str = "server/default";

#[derive(Clone)]
enum Answer<'a> {
    Recorded(&'a Task),
    Evaluated(Result<Value, Fault>),
}

pub(super) struct Player<'a> {
    recording: &'a Recording<'a>,
    given: KeptResults,
    evaluator: &'a dyn Evaluator,
    settings: &'a Settings,
    /// Cached by task, program and input, so that an unedited expression gives the same value in
    /// both plays, even if it is random.
    answers: HashMap<String, Answer<'a>>,
}

impl<'a> Player<'a> {
    pub fn new(
        recording: &'a Recording<'a>,
        evaluator: &'a dyn Evaluator,
        settings: &'a Settings,
    ) -> Self {
        let given = recording.run.given_results();
        Self { recording, given, evaluator, settings, answers: HashMap::new() }
    }

    /// Plays until no open task has a recorded result. `is_own` if `plan` is what was recorded.
    pub async fn play(&mut self, plan: &Plan, is_own: bool) -> Run {
        let recorded = self.recording.run;
        let (usual, Settings { limits, env, .. }) = ([USUAL_MODEL.to_owned()], self.settings);
        let cx = Context {
            plan,
            limits,
            env,
            models: &usual,
            now: recorded.created,
            serving_since: 0,
            history_bytes: 0,
            stand_in: None,
        };
        let (mut run, mut seen, mut due) = (Run::new(recorded.id), 0, BinaryHeap::new());
        run.memory = recorded.memory.clone();
        Decision::new(&mut run, cx).start_with(start_under(recorded, plan), self.given.clone());
        while run.tasks.len() < recorded.tasks.len() + MOST_EXTRA_TASKS {
            let mut decision = Decision::new(&mut run, cx);
            if let Some(question) = decision.advance() {
                self.answer(&mut decision, question, is_own).await;
                continue;
            }
            let run = decision.run();
            if run.can_move() {
                continue;
            }
            let new = std::mem::replace(&mut seen, run.tasks.len())..run.tasks.len();
            due.extend(new.filter_map(|task| Some(Reverse((self.turn_of(run, task)?, task)))));
            let Some(Reverse((_, task))) = due.pop() else { break };
            match self.result_for(run, task).filter(|_| run.tasks[task].is_open()) {
                Some(result) if met_deadline(result) => decision.reach_deadline(task),
                Some(result) => decision.adopt(task, result),
                None => {}
            }
        }
        run
    }

    fn result_for(&self, run: &Run, task: TaskNo) -> Option<&'a Task> {
        self.recording.last(&run.full_reference(&run.tasks[task])).filter(|it| !it.is_open())
    }

    /// The task's place in the order in which results are given, or `None` if it gets none.
    /// Cancelled tasks come last, since the engine cancels most of them again by itself.
    fn turn_of(&self, run: &Run, task: TaskNo) -> Option<impl Ord + use<>> {
        let result = self.result_for(run, task)?;
        let is_canceled = result.status == TaskStatus::Canceled;
        let ends_itself = run.tasks[task].kind().is_structure()
            && result.outcome() != Some(Cause::TimedOut)
            && !met_deadline(result);
        let is_given = !(ends_itself || is_canceled && self.recording.was_stopped());
        is_given.then_some((is_canceled, result.task_count_at_end, result.ended))
    }

    async fn answer(&mut self, decision: &mut Decision<'_>, question: Evaluation, is_own: bool) {
        let (Evaluation { task, job }, run) = (question, decision.run());
        let reference = run.full_reference(&run.tasks[task]);
        let key = hash(json!([reference, job.source, job.input]).to_string().as_bytes());
        let from_record = || self.recorded_answer(decision, task, &reference).filter(|_| is_own);
        let answer = match self.answers.get(&key).cloned().or_else(from_record) {
            Some(known) => known,
            None => Answer::Evaluated(self.evaluator.evaluate(job).await),
        };
        self.answers.insert(key, answer.clone());
        match answer {
            Answer::Recorded(result) => decision.adopt(task, result),
            Answer::Evaluated(value) => decision.answer(task, value),
        }
    }

    fn recorded_answer(
        &self,
        decision: &Decision<'_>,
        number: TaskNo,
        reference: &str,
    ) -> Option<Answer<'a>> {
        let (run, recorded) = (decision.run(), self.recording.last(reference)?);
        // Before a task begins, the question is a hook's.
        let task = Some(&run.tasks[number]).filter(|task| task.started.is_some())?;
        // A flow's `until` is worked out again, like its `when`.
        if task.kind() == TaskKind::Loop {
            return None;
        }
        let is_loop = task.kind() == TaskKind::DoWhile;
        let goes_on = task.iteration() < recorded.iteration();
        if is_loop && (goes_on || recorded.status == TaskStatus::Completed) {
            return Some(Answer::Evaluated(Ok(goes_on.into())));
        }
        (!is_loop && !recorded.is_open()).then_some(Answer::Recorded(recorded))
    }
}

fn met_deadline(task: &Task) -> bool {
    let due = task.started.zip(task.spec.timeouts.deadline).map(|(started, span)| started + span);
    due.is_some() && task.ended >= due && task.status != TaskStatus::Canceled
}

fn start_under(recorded: &Run, plan: &Plan) -> Start {
    let defaults =
        plan.input_template.iter().filter(|(key, _)| recorded.start.input.get(key).is_none());
    let defaults = defaults.map(|(key, value)| (key.clone(), value.clone())).collect();
    Start {
        input: overlay(&recorded.start.input, &Value::Object(defaults)).into(),
        variables: Json::new(plan.variables.clone().into()),
        own_rules: OwnRules::of(plan),
        thread: recorded.link_for_copy(),
        ..recorded.start.clone()
    }
}
