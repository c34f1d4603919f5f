//! What a task asks of an agent.

use convoke_a2a::{Message, Part, Role};
use convoke_plan::Schema;
use serde_json::Value;

use crate::{Failure, Headers, Input};

/// The agent that a task names.
pub struct Address {
    /// A path stands for an agent of this deployment.
    pub url: String,
    /// Takes the place of the URL that the card gives.
    pub endpoint: Option<String>,
    pub headers: Headers,
    /// The card that the definition holds, or null.
    pub card: Value,
    /// An earlier turn's value of the connection's session header.
    pub session: Option<String>,
}

impl Address {
    /// `metadata` is the task's, in its definition.
    pub fn read(input: Input, metadata: &Value) -> Result<Self, Failure> {
        let kind = input.text("agentType");
        if let Some(kind) = kind.filter(|kind| !kind.trim().eq_ignore_ascii_case("a2a")) {
            return Err(Failure::terminal(format!(
                "the agentType {kind:?} is not supported here; use \"a2a\" with an `agentUrl`"
            )));
        }
        Ok(Self {
            url: input.required("agentUrl")?,
            endpoint: input.text("agentEndpoint"),
            headers: input.headers()?,
            card: metadata["agent"]["a2a"]["agentCard"].clone(),
            session: input.text("sessionId"),
        })
    }

    pub(crate) fn urls(&self) -> Vec<&str> {
        self.endpoint.iter().chain([&self.url]).map(String::as_str).collect()
    }
}

pub struct CancelAgent {
    pub address: Address,
    pub remote: String,
}

impl CancelAgent {
    pub fn read(input: Input, metadata: &Value) -> Result<Self, Failure> {
        Ok(Self { remote: input.required("taskId")?, address: Address::read(input, metadata)? })
    }
}

/// One call of an AGENT task. Each is answered with the remote task as it then stands.
pub struct AgentCall {
    pub address: Address,
    pub action: Action,
    /// The remote task that the message is a follow-up to.
    pub continues: Option<String>,
    pub schema: Option<Schema>,
    pub history_length: Option<usize>,
    pub wants_stream: bool,
}

pub enum Action {
    /// Sends the message, and asks the agent not to block.
    Send {
        message: Box<Message>,
        wants_push: bool,
    },
    Poll {
        remote: String,
    },
    /// A task that has already ended is no error.
    Cancel {
        remote: String,
    },
}

impl Action {
    pub fn send(input: Input, message_id: &str) -> Result<Self, Failure> {
        let message = Box::new(message(input, message_id)?);
        Ok(Self::Send { message, wants_push: input.flag("pushNotification")? })
    }
}

impl AgentCall {
    pub fn read(input: Input, metadata: &Value, action: Action) -> Result<Self, Failure> {
        let message = Input(&input.0["message"]);
        Ok(Self {
            action,
            continues: message.text("taskId").or(message.text("task_id")).or(input.text("taskId")),
            schema: input.output_schema()?,
            history_length: input.count("historyLength")?.map(|length| length as usize),
            wants_stream: input.flag("streaming")?,
            address: Address::read(input, metadata)?,
        })
    }
}

fn message(input: Input, id: &str) -> Result<Message, Failure> {
    let of_parts = |parts| Message::new(id, Role::User, parts);
    let mut message = if let Some(whole) = input.get("message").filter(|it| it.is_object()) {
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
    message.reference_task_ids.extend(input.texts("referenceTaskIds"));
    Ok(Message {
        id: id.to_owned(),
        context_id: message.context_id.or_else(|| input.text("contextId")),
        task_id: message.task_id.or_else(|| input.text("taskId")),
        metadata: message.metadata.or(input.object("metadata")?.cloned()),
        ..message
    })
}
