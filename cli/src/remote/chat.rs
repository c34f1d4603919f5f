//! `convoke chat`: a conversation with a served agent, over A2A.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use clap::Args;
use convoke_a2a::{Assembly, Call, Code, Message, Part, Role, State, Task};
use convoke_runtime::views::message_text;
use futures_util::StreamExt;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use sse_stream::SseStream;
use uuid::Uuid;

use super::{Remote, RemoteArgs, approvals};
use crate::say::{self, printable, styled};
use crate::stop::Stop;

const BETWEEN_POLLS: Duration = Duration::from_millis(500);
const LONG_SILENCE: Duration = Duration::from_secs(2);
const RETRIES_FOR_A_RESTART: usize = 240;

#[derive(Args)]
pub struct ChatArgs {
    /// A flow that the server has, with `a2a: {enabled: true}`
    name: String,
    /// The conversation to go on with [default: a new one]
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub async fn chat(server: &Remote, args: &ChatArgs) -> Result<(), Stop> {
    let thread = args.thread.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
    say::note(format_args!(
        "press Ctrl-D to leave, and pass `--thread {thread}` to come back to this conversation"
    ));
    let (mut asking, mut failures, mut most_retries) = (None, 0, 0);
    while let Some(line) = next_line()? {
        let message = Message {
            context_id: Some(thread.clone()),
            task_id: asking.take(),
            ..Message::new(Uuid::new_v4(), Role::User, vec![Part::text(line)])
        };
        let mut turn = Turn {
            server,
            name: &args.name,
            task: Assembly::default(),
            shown: String::new(),
            most_retries,
            told: BTreeSet::new(),
            may_see_approvals: true,
        };
        let task = turn.take(message).await?;
        most_retries = turn.most_retries;
        turn.finish(&task)?;
        asking = task.status.state.is_interrupted().then(|| task.id.clone());
        failures += usize::from(asking.is_none() && task.status.state != State::Completed);
    }
    match failures {
        0 => Ok(()),
        _ => Err(Stop::Failed(format!("{} had no answer", say::count(failures, "turn")))),
    }
}

/// The next that is not blank.
fn next_line() -> Result<Option<String>, Stop> {
    loop {
        if io::stdin().is_terminal() {
            let _ = write!(io::stderr(), "{} ", styled(">").bold());
        }
        match io::stdin()
            .lines()
            .next()
            .transpose()
            .map_err(|why| Stop::cannot("read stdin", why))?
        {
            Some(line) if line.trim().is_empty() => {}
            line => return Ok(line),
        }
    }
}

struct Turn<'a> {
    server: &'a Remote,
    name: &'a str,
    task: Assembly,
    /// What the last line of the screen holds.
    shown: String,
    /// 0 until the server has answered once, so that a wrong URL fails at once.
    most_retries: usize,
    /// The digests of the approvals that the user knows of.
    told: BTreeSet<String>,
    may_see_approvals: bool,
}

impl Turn<'_> {
    /// Gives the task once it has ended or asks.
    async fn take(&mut self, message: Message) -> Result<Task, Stop> {
        let send = |is_streamed| Call::Send {
            message: message.clone(),
            history_length: Some(0),
            push: None,
            is_streamed,
        };
        let mut sent = self.call(&send(true)).await?;
        if sent.as_ref().is_err_and(|error| error.code == Code::UNSUPPORTED_OPERATION) {
            sent = self.call(&send(false)).await?;
        }
        loop {
            let plain = sent.map_err(|error| Stop::Refused(error.message))?;
            let task = plain.or_else(|| self.task.task().cloned());
            let task = task.ok_or_else(|| Stop::Failed("the reply was cut short".to_owned()))?;
            if task.status.state.has_stopped() {
                return Ok(task);
            }
            self.tell_of_approvals().await;
            tokio::time::sleep(BETWEEN_POLLS).await;
            sent = self.call(&Call::Get { id: task.id, history_length: Some(0) }).await?;
        }
    }

    /// Gives a task only for a reply that is a plain message. Any other is in `self.task`.
    async fn call(
        &mut self,
        call: &Call,
    ) -> Result<Result<Option<Task>, convoke_a2a::Error>, Stop> {
        // The message keeps its id, so sending it again starts nothing twice.
        let (server, mut is_told) = (self.server, false);
        let patience =
            ConstantBuilder::new().with_delay(BETWEEN_POLLS).with_max_times(self.most_retries);
        let reply = (|| server.call_agent(self.name, call))
            .retry(patience)
            .when(|stop| matches!(stop, Stop::Failed(_)))
            .notify(|_, _| {
                if !std::mem::replace(&mut is_told, true) {
                    say::note("the server does not answer; trying again for two minutes");
                }
            })
            .await?;
        self.most_retries = RETRIES_FOR_A_RESTART;
        if reply.headers().get(CONTENT_TYPE).is_none_or(|it| it != "text/event-stream") {
            self.task = Assembly::default();
            return Ok(self.add(&String::from_utf8_lossy(&self.server.body(reply).await?)));
        }
        let mut events = SseStream::from_bytes_stream(reply.bytes_stream());
        // A stream that breaks off is followed by polls.
        loop {
            let event = match tokio::time::timeout(LONG_SILENCE, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(_) => return Ok(Ok(None)),
                Err(_) => {
                    self.tell_of_approvals().await;
                    continue;
                }
            };
            match self.add(&event.data.unwrap_or_default()) {
                // A pipe cannot tell a draft from the answer.
                Ok(None) if !io::stdout().is_terminal() => {}
                Ok(None) => self.show(&self.task.task().and_then(live_text).unwrap_or_default())?,
                other => return Ok(other),
            }
        }
    }

    /// A2A shows a run that waits for an approval as working. A key that may not see approvals is
    /// told nothing.
    async fn tell_of_approvals(&mut self) {
        let Some(task) = self.task.task().filter(|_| self.may_see_approvals) else { return };
        let waiting = approvals::waiting(self.server, &task.id).await;
        self.may_see_approvals = !matches!(waiting, Err(Stop::Refused(_)));
        for approval in waiting.unwrap_or_default() {
            if self.told.insert(approval.digest) {
                let id = printable(&approval.task_id);
                say::note(format_args!(
                    "waiting for an approval, which `convoke approve {id}` gives"
                ));
            }
        }
    }

    fn add(&mut self, data: &str) -> Result<Option<Task>, convoke_a2a::Error> {
        let convoke_a2a::Added::Message(message) = self.task.add(data)? else { return Ok(None) };
        let mut task = Task::default();
        (task.status.state, task.status.message) = (State::Completed, Some(*message));
        Ok(Some(task))
    }

    fn finish(&mut self, task: &Task) -> Result<(), Stop> {
        let (state, said) = (task.status.state, task.status.message.as_ref().map(message_text));
        let parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
        let data = Vec::from_iter(parts.filter_map(Part::as_data).map(Value::to_string)).join("\n");
        let text = said.or_else(|| live_text(task)).unwrap_or(data);
        if say::is_json() {
            let thread = &task.context_id;
            return say::json(
                json!({ "run": task.id, "thread": thread, "state": state.name(), "text": text }),
            );
        }
        let is_answer = state == State::Completed || state.is_interrupted();
        self.show(if is_answer { &text } else { "" })?;
        if !self.shown.is_empty() {
            say::result("")?;
        }
        if !is_answer {
            say::error(if text.is_empty() { state.name() } else { &text });
        }
        Ok(())
    }

    /// Text that does not go on from what is shown begins a new line.
    fn show(&mut self, text: &str) -> Result<(), Stop> {
        if text.is_empty() || say::is_json() {
            return Ok(());
        }
        let new = text.strip_prefix(&self.shown).map_or_else(|| format!("\n{text}"), str::to_owned);
        text.clone_into(&mut self.shown);
        say::part(&new.replace(|it: char| it.is_control() && !"\n\t".contains(it), " "))
    }
}

fn live_text(task: &Task) -> Option<String> {
    let texts = Vec::from_iter(task.artifacts.iter().filter_map(|artifact| artifact.text()));
    (!texts.is_empty()).then(|| texts.join("\n"))
}
