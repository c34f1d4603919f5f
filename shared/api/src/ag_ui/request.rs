//! What a front end sends, and the message that it makes.

use convoke_a2a::{Code, Content, Message, Part, Role};
use convoke_runtime::RunId;
use convoke_service::a2a::Exchange;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fault::{Answer, Fault};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgUiInput")]
pub(crate) struct RunInput {
    pub(super) thread_id: String,
    pub(super) run_id: String,
    /// Only the user's new ones, at the end, are taken. The thread has the rest.
    pub(super) messages: Vec<Value>,
    #[serde(default)]
    resume: Option<Vec<Resume>>,
    /// This and the next two reach the flow under `_a2a_metadata`.
    #[serde(default)]
    state: Value,
    #[serde(default)]
    context: Value,
    #[serde(default)]
    forwarded_props: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgUiResume")]
struct Resume {
    interrupt_id: String,
    status: Resolution,
    /// The answer: text, or data.
    #[serde(default)]
    payload: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Resolution {
    Resolved,
    /// It cancels the run that asked.
    Cancelled,
}

impl RunInput {
    /// Gives the run to follow. The same request again gives the same run, and starts nothing.
    pub(super) async fn send(&self, exchange: &Exchange) -> Answer<RunId> {
        if self.thread_id.trim().is_empty() {
            return Err(Fault::invalid(
                "`threadId` is empty: give each conversation an id of its own",
            ));
        }
        let resume = match self.resume.as_deref().unwrap_or_default() {
            [] => {
                let missing = || {
                    Fault::invalid(
                        "`messages` must end with one of the user's, unless `resume` is given",
                    )
                };
                let said = self.new_message(exchange, None).await?;
                return Ok(exchange.send(said.ok_or_else(missing)?, None).await?);
            }
            [resume] => resume,
            _ => {
                return Err(Fault::invalid(
                    "`resume` must have one entry, since one question is asked at a time",
                ));
            }
        };
        let said = self.new_message(exchange, Some(&resume.interrupt_id)).await?;
        let unknown =
            || Fault::not_found("`resume[0].interruptId` is not one that this server gave");
        let (task, question) = resume.interrupt_id.split_once('/').ok_or_else(unknown)?;
        if resume.status == Resolution::Resolved {
            return exchange
                .answer_question(task, question, self.answer(resume, said)?)
                .await
                .map_err(Fault::from);
        }
        match (exchange.cancel(task).await, said) {
            (Err(error), _) if error.code != Code::TASK_NOT_CANCELABLE => Err(error.into()),
            (_, Some(said)) => exchange.send(said, None).await.map_err(Fault::from),
            (_, None) => task.parse().map_err(|_| unknown()),
        }
    }

    /// The user's messages at the end, as one, back to the last that has had its turn. With
    /// `interrupt`, only those that follow its question.
    async fn new_message(
        &self,
        exchange: &Exchange,
        interrupt: Option<&str>,
    ) -> Answer<Option<Message>> {
        let (mut parts, mut last_id) = (Vec::new(), None);
        let asked = interrupt.and_then(|id| self.messages.iter().position(|it| it["id"] == id));
        let all = self.messages.iter().enumerate().skip(asked.unwrap_or(0)).rev();
        let spoken = all.filter(|(_, it)| it["role"] != "system" && it["role"] != "developer");
        // A client that comes again has what the first stream gave it.
        let spoken = spoken.skip_while(|(_, it)| it["role"] != "user" && is_of_a_run(it));
        for (index, message) in Vec::from_iter(spoken.take_while(|(_, it)| it["role"] == "user")) {
            let place = format!("messages[{index}]");
            let id = message["id"].as_str().filter(|id| !id.is_empty());
            let id =
                self.key(id.ok_or_else(|| Fault::invalid(format!("`{place}` needs an `id`")))?);
            if (last_id.is_some() || interrupt.is_some() && asked.is_none())
                && exchange.has_task_for(&id).await?
            {
                break;
            }
            parts.splice(..0, read_parts(&message["content"], &place)?);
            last_id.get_or_insert(id);
        }
        Ok(last_id.map(|id| self.message(id, parts)))
    }

    /// A front end may show the answer as a message too, or give it only so.
    fn answer(&self, resume: &Resume, said: Option<Message>) -> Answer<Message> {
        let mut parts = match &resume.payload {
            Value::Null => Vec::new(),
            Value::String(text) => vec![Part::text(text)],
            data => vec![Part::data(data.clone())],
        };
        let more = said.into_iter().flat_map(|message| message.parts);
        parts.extend(Vec::from_iter(more.filter(|part| !parts.contains(part))));
        if parts.is_empty() {
            return Err(Fault::invalid("`resume[0]` has no answer: give it a `payload`"));
        }
        Ok(self.message(self.key(&resume.interrupt_id), parts))
    }

    /// A front end's ids need be unique only in their thread.
    fn key(&self, id: &str) -> String {
        RunId::derive(&["ag-ui", &self.thread_id, id]).to_string()
    }

    fn message(&self, id: String, parts: Vec<Part>) -> Message {
        let given = [
            ("state", &self.state),
            ("context", &self.context),
            ("forwardedProps", &self.forwarded_props),
        ];
        let is_blank = |it: &Value| it.is_null() || *it == json!({}) || *it == json!([]);
        let metadata: Value = given
            .into_iter()
            .filter(|(_, it)| !is_blank(it))
            .map(|(key, it)| (key, it.clone()))
            .collect();
        Message {
            context_id: Some(self.thread_id.clone()),
            metadata: (!is_blank(&metadata)).then_some(metadata),
            ..Message::new(id, Role::User, parts)
        }
    }
}

fn is_of_a_run(message: &Value) -> bool {
    let id = message["id"].as_str().and_then(|id| id.split_once(['.', '/']));
    id.is_some_and(|(run, _)| run.parse::<RunId>().is_ok())
}

fn read_parts(content: &Value, place: &str) -> Answer<Vec<Part>> {
    let read = |(index, part): (usize, &Value)| {
        let (source, text) = (&part["source"], |it: &Value| it.as_str().map(str::to_owned));
        let content = match source["type"].as_str() {
            None => text(&part["text"]).map(Content::Text),
            Some("data") => text(&source["value"]).map(Content::Raw),
            Some("url") => text(&source["value"]).map(Content::Url),
            Some(_) => None,
        };
        let why = || {
            format!("`{place}.content[{index}]` needs `text`, or a `source` of type data or url")
        };
        let (media_type, filename) =
            (text(&source["mimeType"]), text(&part["metadata"]["filename"]));
        Ok(Part { media_type, filename, ..content.ok_or_else(|| Fault::invalid(why()))?.into() })
    };
    match content {
        Value::String(text) => Ok(vec![Part::text(text)]),
        Value::Array(parts) if !parts.is_empty() => parts.iter().enumerate().map(read).collect(),
        _ => Err(Fault::invalid(format!("`{place}.content` must be text, or a list of parts"))),
    }
}
