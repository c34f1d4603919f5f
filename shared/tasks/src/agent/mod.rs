//! AGENT, GET_AGENT_CARD and CANCEL_AGENT: the A2A client.

mod card;
mod follow_up;
mod own;
mod remote;
mod report;
mod target;

use convoke_a2a::{Call, Code, Dialect, Message, Part, Reply, Role, State, Task};
use convoke_engine::{Failure, Follow, Outcome, TaskStatus};
use convoke_runtime::ports::{Action, Request};
use serde_json::{Value, json};

use self::own::Own;
use self::remote::{Dialects, Refusal, Remote};
use self::report::Report;
use self::target::Target;
use crate::input::Input;
use crate::net::Net;
use crate::{OwnServer, SetupError};

pub(crate) struct Agents {
    own: Option<Own>,
    dialects: Dialects,
}

impl Agents {
    pub fn new(own: Option<OwnServer>) -> Result<Self, SetupError> {
        Ok(Self { own: own.map(Own::new).transpose()?, dialects: Dialects::default() })
    }

    pub async fn card(&self, net: &Net<'_>, request: &Request) -> Result<Value, Failure> {
        let target = Target::read(Input(&request.input), self.own.as_ref())?;
        Ok(json!({"agentCard": card::fetch(net, &target).await?.into_v03()}))
    }

    pub async fn cancel(&self, net: &Net<'_>, request: &Request) -> Result<Value, Failure> {
        let id = Input(&request.input).required("taskId")?;
        let task = self.reach(net, request).await?.ask_for_task(&Call::Cancel { id }).await;
        // Whatever the agent objects to, this task is open to a retry.
        let task = task.map_err(|refusal| match refusal.code {
            Some(_) => Failure { status: TaskStatus::Failed, ..refusal.failure },
            None => refusal.failure,
        })?;
        Ok(json!({"task": task.to_json(Dialect::V03)}))
    }

    pub async fn delegate(&self, net: &Net<'_>, request: &Request) -> Result<Outcome, Failure> {
        let input = Input(&request.input);
        let schema = input.output_schema()?;
        let history_length = input.count("historyLength")?.map(|length| length as usize);
        let remote = self.reach(net, request).await?;
        let follow = if remote.is_own { Follow::Prompt } else { Follow::Poll };
        let report = Report { schema, started: request.started, follow };
        let mut task = match &request.action {
            Action::Send { message_id } => {
                match send(&remote, message(input, message_id)?, history_length).await? {
                    Reply::Task(task) => task,
                    Reply::Message(message) => return report.message(&message),
                }
            }
            Action::Poll { remote: id } => get(&remote, id, history_length).await?,
            Action::Cancel { remote: id } => cancel(&remote, id, history_length).await?,
            Action::Perform => return Err(Failure::terminal("an AGENT call needs an action")),
        };
        // This deployment records a follow-up before it answers, so its states are never stale.
        if !remote.is_own && follow_up::shows_old_question(&task, request) {
            task.status.state = State::Working;
        }
        report.task(&task)
    }

    async fn reach<'a>(
        &'a self,
        net: &'a Net<'a>,
        request: &Request,
    ) -> Result<Remote<'a>, Failure> {
        let target = Target::read(Input(&request.input), self.own.as_ref())?;
        Remote::locate(net, &self.dialects, &target, request).await
    }
}

async fn send(
    remote: &Remote<'_>,
    message: Message,
    history_length: Option<usize>,
) -> Result<Reply, Failure> {
    let (id, continued) = (message.id.clone(), message.task_id.clone());
    let sent = remote.ask(&Call::Send { message, blocking: false, history_length }).await;
    // An ended task refuses messages. An earlier try, whose reply was lost, may be what ended it.
    if let (Err(refusal), Some(continued)) = (&sent, continued)
        && matches!(refusal.code, Some(Code::UNSUPPORTED_OPERATION | Code::INVALID_PARAMS))
        && let Ok(task) = get(remote, &continued, None).await
        && task.history.iter().any(|received| received.id == id)
    {
        return Ok(Reply::Task(task.with_history_length(history_length)));
    }
    sent.map_err(|refusal| refusal.failure)
}

async fn get(
    remote: &Remote<'_>,
    id: &str,
    history_length: Option<usize>,
) -> Result<Task, Failure> {
    let call = Call::Get { id: id.to_owned(), history_length };
    remote.ask_for_task(&call).await.map_err(|refusal| explain(refusal, id))
}

async fn cancel(
    remote: &Remote<'_>,
    id: &str,
    history_length: Option<usize>,
) -> Result<Task, Failure> {
    match remote.ask_for_task(&Call::Cancel { id: id.to_owned() }).await {
        Err(Refusal {
            code: Some(Code::TASK_NOT_CANCELABLE | Code::UNSUPPORTED_OPERATION),
            ..
        }) => get(remote, id, history_length).await,
        canceled => canceled.map_err(|refusal| explain(refusal, id)),
    }
}

fn explain(refusal: Refusal, id: &str) -> Failure {
    if refusal.code != Some(Code::TASK_NOT_FOUND) {
        return refusal.failure;
    }
    Failure::terminal(format!(
        "the agent forgot its task {id}, as one that keeps tasks in memory does when it restarts; \
         start the workflow again"
    ))
}

fn message(input: Input, id: &str) -> Result<Message, Failure> {
    let of_parts = |parts| Message::new(id, Role::User, parts);
    let message = if let Some(whole) = input.get("message").filter(|it| it.is_object()) {
        Message::read(whole)
            .map_err(|fault| Failure::terminal(format!("in the input `message`, {fault}")))?
    } else if input.get("message").is_none() && input.asks_for("parts") {
        let parts = Part::read_list(&input.0["parts"]);
        of_parts(parts.map_err(|fault| Failure::terminal(format!("the input {fault}")))?)
    } else {
        let text = ["message", "text", "prompt"].into_iter().find_map(|key| input.text(key));
        of_parts(vec![Part::text(text.ok_or_else(|| {
            Failure::terminal("there is nothing to send; set `text`, `parts` or `message`")
        })?)])
    };
    Ok(Message {
        id: id.to_owned(),
        context_id: message.context_id.or_else(|| input.text("contextId")),
        task_id: message.task_id.or_else(|| input.text("taskId")),
        metadata: message.metadata.or(input.object("metadata")?.cloned()),
        ..message
    })
}
