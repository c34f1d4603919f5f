//! A run as an A2A task.

use convoke_a2a::{Artifact, Message, Part, Role, State, Status, Task, timestamp};
use convoke_engine::{Millis, Run, RunStatus};

pub use super::a2a_output::OUTPUT;
use super::a2a_output::{self, Choice};
use super::answer::Sight;

pub fn state(run: &Run) -> State {
    match run.status {
        RunStatus::Completed if Choice::read(&run.output).is_ok() => State::Completed,
        RunStatus::Completed | RunStatus::Failed | RunStatus::TimedOut => State::Failed,
        RunStatus::Terminated => State::Canceled,
        RunStatus::Running if run.is_asking() => State::InputRequired,
        RunStatus::Running | RunStatus::Paused => State::Working,
    }
}

/// When the task came to its present status.
pub fn changed(run: &Run) -> Millis {
    run.ended.or(run.asked_at()).unwrap_or(0).max(working_since(run))
}

/// When it last began, or went on after a question, a pause or an ending.
fn working_since(run: &Run) -> Millis {
    run.created.max(run.answered_at()).max(run.resumed.unwrap_or(0))
}

pub fn context_id(run: &Run) -> String {
    run.start.correlation_id.clone().unwrap_or_else(|| run.id.to_string())
}

/// With the last `history_length` messages, or with all.
pub fn task(run: &Run, sight: Sight, history_length: Option<usize>) -> Task {
    let unwanted = history_length.map_or(0, |length| run.messages.len().saturating_sub(length));
    let history = run.messages.iter().skip(unwanted).filter_map(|(_, it)| Message::read(it).ok());
    Task {
        id: run.id.to_string(),
        context_id: Some(context_id(run)),
        status: status(run, sight),
        artifacts: artifacts(run, sight),
        history: history.collect(),
        metadata: None,
    }
}

pub fn status(run: &Run, sight: Sight) -> Status {
    let state = state(run);
    let message = match state {
        State::InputRequired => question(run, sight),
        _ if state.is_terminal() => final_message(run, sight),
        _ => None,
    };
    Status { state, message, timestamp: timestamp(changed(run)) }
}

/// The task's present or most recent `working` status.
pub fn working(run: &Run) -> Status {
    Status { state: State::Working, message: None, timestamp: timestamp(working_since(run)) }
}

pub fn artifacts(run: &Run, sight: Sight) -> Vec<Artifact> {
    let Some(choice) = choice(run).filter(|choice| !choice.is_plain_message()) else {
        return Vec::new();
    };
    let whole =
        || a2a_output::whole_output(&sight.output(run), run.is_flow()).into_iter().collect();
    choice.artifacts.unwrap_or_else(whole)
}

/// The message that stands in for the whole task, if the output asks for that.
pub fn plain_message(run: &Run) -> Option<Message> {
    choice(run).filter(Choice::is_plain_message)?;
    Some(Message { task_id: None, ..final_message(run, Sight::Answer)? })
}

/// All the parts that a completed run's output chooses, if it chooses any.
pub fn chosen_parts(run: &Run) -> Result<Option<Vec<Part>>, String> {
    let Choice { message, artifacts } = Choice::read(&run.output)?;
    let of_artifacts = artifacts.map(|all| Vec::from_iter(all.into_iter().flat_map(|it| it.parts)));
    Ok(message.into_iter().chain(of_artifacts).reduce(|all, more| [all, more].concat()))
}

fn choice(run: &Run) -> Option<Choice> {
    (run.status == RunStatus::Completed).then(|| Choice::read(&run.output).ok())?
}

fn final_message(run: &Run, sight: Sight) -> Option<Message> {
    let parts = match run.status {
        RunStatus::Completed => Choice::read(&run.output).map_or_else(
            |why| Some(vec![Part::text(format!("in the workflow's output, {why}"))]),
            |choice| choice.message,
        ),
        _ => sight.reason(run).map(|reason| vec![Part::text(reason)]),
    };
    let id = format!("{}-ended-{}", run.id, run.ended.unwrap_or(0));
    Some(within(run, Message::new(id, Role::Agent, parts?)))
}

/// Has the question's id, so that a client can tell a new question from the last.
pub fn question(run: &Run, sight: Sight) -> Option<Message> {
    let (number, question) = run.question()?;
    let task = &run.tasks[number];
    let waits = format!("The task \"{}\" waits for input.", run.full_reference(task));
    let parts = match a2a_output::message(&question.message) {
        Ok(Some(parts)) => parts,
        Ok(None) => {
            let input = a2a_output::data(&task.spec.input).filter(|_| sight == Sight::Whole);
            [Part::text(waits)].into_iter().chain(input).collect()
        }
        Err(why) => vec![Part::text(format!("{waits} Its {why}"))],
    };
    Some(within(run, Message::new(question.id.to_string(), Role::Agent, parts)))
}

pub fn within(run: &Run, message: Message) -> Message {
    Message { task_id: Some(run.id.to_string()), context_id: Some(context_id(run)), ..message }
}
