//! A message as a run's input, and a run as a task.

use convoke_a2a::{Artifact, Code, Content, Error, Message, Part, Role, State, Status, Task};
use convoke_runtime::{Run, RunStatus};
use serde_json::{Map, Value};

use crate::reply::timestamp;

/// Refuses a part that has no place in the input, rather than dropping it.
pub(super) fn input(message: Message) -> Result<Map<String, Value>, Error> {
    let (text, mut input) = (message.text(), Map::new());
    for (index, part) in message.parts.into_iter().enumerate() {
        match part.content {
            Content::Text(_) => {}
            Content::Data(Value::Object(data)) => input.extend(data),
            Content::Data(_) => {
                let why = format!("the data of part {index} must be an object: put it under a key");
                return Err(Error::new(Code::INVALID_PARAMS, why));
            }
            Content::Raw(_) | Content::Url(_) => {
                let why = format!("part {index} is a file: send it as text, or as a URL in data");
                return Err(Error::new(Code::CONTENT_TYPE_NOT_SUPPORTED, why));
            }
        }
    }
    input.insert("_a2a_text".to_owned(), text.into());
    input.insert("_a2a_message_id".to_owned(), message.id.into());
    input.insert("_a2a_context_id".to_owned(), message.context_id.into());
    Ok(input)
}

pub(super) fn state(run: &Run) -> State {
    match run.status {
        RunStatus::Completed => State::Completed,
        RunStatus::Failed | RunStatus::TimedOut => State::Failed,
        RunStatus::Terminated => State::Canceled,
        RunStatus::Running if run.asking().next().is_some() => State::InputRequired,
        RunStatus::Running | RunStatus::Paused => State::Working,
    }
}

pub(super) fn context_id(run: &Run) -> String {
    run.start.correlation_id.clone().unwrap_or_else(|| run.id.to_string())
}

pub(super) fn task(run: &Run) -> Task {
    let (state, id, context_id) = (state(run), run.id.to_string(), Some(context_id(run)));
    let said = match state {
        State::InputRequired => question(run),
        State::Failed | State::Canceled => run.reason.as_ref().map(|reason| {
            let id = format!("{id}-ended-{}", run.ended.unwrap_or(0));
            Message::new(id, Role::Agent, vec![Part::text(reason)])
        }),
        _ => None,
    };
    let message = said.map(|said| Message {
        task_id: Some(id.clone()),
        context_id: context_id.clone(),
        ..said
    });
    let output = data(&run.output).filter(|_| state == State::Completed).map(|part| Artifact {
        id: "workflow-output".to_owned(),
        name: Some("output".to_owned()),
        parts: vec![part],
        ..Artifact::default()
    });
    Task {
        id,
        context_id,
        status: Status { state, message, timestamp: timestamp(run.updated) },
        artifacts: output.into_iter().collect(),
        ..Task::default()
    }
}

/// Has the id of the task that asks, so that a client can tell a new question from the last.
fn question(run: &Run) -> Option<Message> {
    let (number, task) = run.asking().next()?;
    let text = format!("The task \"{}\" waits for input.", run.full_reference(task));
    let parts = [Part::text(text)].into_iter().chain(data(&task.spec.input)).collect();
    Some(Message::new(run.task_id(number).to_string(), Role::Agent, parts))
}

fn data(value: &Value) -> Option<Part> {
    (!value.as_object().is_some_and(Map::is_empty)).then(|| Part::data(value.clone()))
}
