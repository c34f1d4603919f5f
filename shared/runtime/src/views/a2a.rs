//! A run as an A2A task.

use convoke_a2a::{Artifact, Message, Part, Role, State, Status, Task, timestamp};
use convoke_engine::{Millis, Run, RunStatus};
use convoke_plan::Plan;
use convoke_plan::TaskKind;

use super::a2a_output::{self, Choice};

pub fn state(run: &Run) -> State {
    match run.status {
        RunStatus::Completed if Choice::read(&run.output).is_ok() => State::Completed,
        RunStatus::Completed | RunStatus::Failed | RunStatus::TimedOut => State::Failed,
        RunStatus::Terminated => State::Canceled,
        RunStatus::Running if run.asking().next().is_some() => State::InputRequired,
        RunStatus::Running | RunStatus::Paused => State::Working,
    }
}

/// When the task came to its present status.
pub fn changed(run: &Run) -> Millis {
    let asked = || run.asking().next().and_then(|(_, task)| task.started);
    run.ended.or_else(asked).unwrap_or(0).max(working_since(run))
}

/// When it last began, or went on after a question, a pause or an ending.
fn working_since(run: &Run) -> Millis {
    let questions = run.tasks.iter().filter(|task| {
        let is_untimed = ["duration", "until"].iter().all(|key| task.spec.input[key].is_null());
        task.kind() == TaskKind::Human || task.kind() == TaskKind::Wait && is_untimed
    });
    questions.filter_map(|task| task.ended).chain(run.resumed).fold(run.created, Millis::max)
}

pub fn context_id(run: &Run) -> String {
    run.start.correlation_id.clone().unwrap_or_else(|| run.id.to_string())
}

/// With the last `history_length` messages, or with all.
pub fn task(run: &Run, plan: &Plan, history_length: Option<usize>) -> Task {
    let unwanted = history_length.map_or(0, |length| run.messages.len().saturating_sub(length));
    let history = run.messages.iter().skip(unwanted).filter_map(|(_, it)| Message::read(it).ok());
    Task {
        id: run.id.to_string(),
        context_id: Some(context_id(run)),
        status: status(run),
        artifacts: artifacts(run, plan),
        history: history.collect(),
        metadata: None,
    }
}

pub fn status(run: &Run) -> Status {
    let state = state(run);
    let message = match state {
        State::InputRequired => question(run),
        _ if state.is_terminal() => final_message(run),
        _ => None,
    };
    Status { state, message, timestamp: timestamp(changed(run)) }
}

/// The task's present or most recent `working` status.
pub fn working(run: &Run) -> Status {
    Status { state: State::Working, message: None, timestamp: timestamp(working_since(run)) }
}

pub fn artifacts(run: &Run, plan: &Plan) -> Vec<Artifact> {
    let Some(choice) = choice(run).filter(|choice| !choice.is_plain_message()) else {
        return Vec::new();
    };
    let whole = || a2a_output::whole_output(&run.output, plan.is_flow).into_iter().collect();
    choice.artifacts.unwrap_or_else(whole)
}

/// The message that stands in for the whole task, if the output asks for that.
pub fn plain_message(run: &Run) -> Option<Message> {
    choice(run).filter(Choice::is_plain_message)?;
    Some(Message { task_id: None, ..final_message(run)? })
}

fn choice(run: &Run) -> Option<Choice> {
    (run.status == RunStatus::Completed).then(|| Choice::read(&run.output).ok())?
}

fn final_message(run: &Run) -> Option<Message> {
    let parts = match run.status {
        RunStatus::Completed => Choice::read(&run.output).map_or_else(
            |why| Some(vec![Part::text(format!("in the workflow's output, {why}"))]),
            |choice| choice.message,
        ),
        _ => run.reason.as_ref().map(|reason| vec![Part::text(reason)]),
    };
    let id = format!("{}-ended-{}", run.id, run.ended.unwrap_or(0));
    Some(within(run, Message::new(id, Role::Agent, parts?)))
}

/// Has the id of the task that asks, so that a client can tell a new question from the last.
pub fn question(run: &Run) -> Option<Message> {
    let (number, task) = run.asking().next()?;
    let waits = format!("The task \"{}\" waits for input.", run.full_reference(task));
    let parts = match a2a_output::message(&task.spec.input) {
        Ok(Some(parts)) => parts,
        Ok(None) => {
            [Part::text(waits)].into_iter().chain(a2a_output::data(&task.spec.input)).collect()
        }
        Err(why) => vec![Part::text(format!("{waits} Its {why}"))],
    };
    Some(within(run, Message::new(run.task_id(number).to_string(), Role::Agent, parts)))
}

pub fn within(run: &Run, message: Message) -> Message {
    Message { task_id: Some(run.id.to_string()), context_id: Some(context_id(run)), ..message }
}
