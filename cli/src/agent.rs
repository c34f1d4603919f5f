//! `convoke agent`: tries an agent with the client, and the connections, that an AGENT task uses.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};
use convoke_a2a::{Binding, ForeignCard};
use convoke_calls::agent::{self, Action, AgentCall};
use convoke_calls::{
    Call, Executor, Failure, Follow, Input, Millis, Namespace, Outcome, Request, RunId, TaskId,
};
use convoke_embedded::Environment;
use convoke_runtime::Settings;
use convoke_tasks::Calls;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::process::{Interrupts, block_on};
use crate::say;
use crate::stop::Stop;

const LONGEST_POLL: Duration = Duration::from_secs(30);
const LONGEST_CANCEL: Duration = Duration::from_secs(5);
const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MOST_POLL_FAILURES: u32 = 5;

#[derive(Subcommand)]
pub enum AgentCommand {
    /// Print an agent's card, as a GET_AGENT_CARD task gives it
    Card(Address),
    /// Send a text, wait for the answer, and print it as an AGENT task gives it
    #[command(
        after_help = "Exit status: 0 if the agent answered or asked for more; 1 if it failed, \
        or could not be reached;\n2 for bad usage; 130 if interrupted, which cancels its task."
    )]
    Send(SendArgs),
}

#[derive(Args)]
pub struct Address {
    /// The agent's URL, or that of its card
    #[arg(value_name = "URL", value_parser = full_url)]
    url: String,
    /// A header to send, besides those of a connection in convoke.toml
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, Value)>,
}

#[derive(Args)]
pub struct SendArgs {
    #[command(flatten)]
    address: Address,
    /// What to say
    #[arg(value_name = "TEXT", value_parser = some_text)]
    text: String,
    /// Listen to the agent's stream, if it has one, in place of polling
    #[arg(long)]
    stream: bool,
    /// The task whose question this answers
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// The conversation to go on with
    #[arg(long, value_name = "ID")]
    context_id: Option<String>,
    /// The value of the connection's session header, from an earlier answer
    #[arg(long, value_name = "ID")]
    session_id: Option<String>,
    /// Where to call the agent, if its card is wrong about that
    #[arg(long, value_name = "URL", value_parser = full_url)]
    endpoint: Option<String>,
    /// How long to wait before cancelling the agent's task
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

pub fn agent(command: &AgentCommand) -> Result<(), Stop> {
    block_on(async {
        match command {
            AgentCommand::Card(address) => card(address).await,
            AgentCommand::Send(args) => send(args).await,
        }
    })
}

async fn card(address: &Address) -> Result<(), Stop> {
    let client = Client::new(address.input())?;
    let card = output(client.card().await)?["agentCard"].take();
    say::report(&card, format_args!("{card:#}"))?;
    let spoken = ForeignCard::read(card).map_or(Ok(Vec::new()), |card| card.interfaces());
    match spoken.as_deref() {
        Err(why) => say::warning(why),
        Ok([best, ..]) => {
            let binding = if best.binding == Binding::JsonRpc { "JSON-RPC" } else { "HTTP+JSON" };
            say::note(format_args!("it speaks A2A {} over {binding}", best.dialect.version()));
        }
        Ok([]) => say::warning("the card names no URL for calls"),
    }
    Ok(())
}

async fn send(args: &SendArgs) -> Result<(), Stop> {
    let mut input = args.address.input();
    for (key, value) in [
        ("text", json!(args.text)),
        ("streaming", json!(args.stream)),
        ("taskId", json!(args.task_id)),
        ("contextId", json!(args.context_id)),
        ("sessionId", json!(args.session_id)),
        ("agentEndpoint", json!(args.endpoint)),
    ] {
        input[key] = value;
    }
    let (client, mut interrupts) = (Client::new(input)?, Interrupts::catch()?);
    let (mut open_task, timeout) = (None, Duration::from_secs(args.timeout.into()));
    let stop = tokio::select! {
        biased;
        () = interrupts.next() => Stop::Interrupted,
        () = tokio::time::sleep(timeout) => {
            Stop::Failed(format!("no answer came within {} s; raise --timeout", args.timeout))
        }
        outcome = client.converse(timeout * 2, &mut open_task) => return show(&output(outcome)?),
    };
    if let Some(remote) = open_task {
        match client.ask(Ok(Action::Cancel { remote: remote.clone() }), LONGEST_CANCEL).await {
            Outcome::Failed(failure) if !failure.confirmed => {
                say::warning(format_args!("the task {remote} may still run: {}", failure.reason));
            }
            _ => {}
        }
    }
    Err(stop)
}

fn show(answer: &Value) -> Result<(), Stop> {
    say::report(answer, format_args!("{answer:#}"))?;
    if let (Some(state @ ("input-required" | "auth-required")), Some(task)) =
        (answer["state"].as_str(), answer["taskId"].as_str())
    {
        let session = answer["sessionId"].as_str().map(|id| format!(" --session-id {id}"));
        let session = session.unwrap_or_default();
        say::note(format_args!("the task is {state}; answer with --task-id {task}{session}"));
    }
    Ok(())
}

fn output(outcome: Outcome) -> Result<Value, Stop> {
    match outcome {
        Outcome::Completed(output) => Ok(output),
        Outcome::Failed(failure) => Err(Stop::Failed(in_our_words(&failure.reason))),
        Outcome::Working { .. } | Outcome::Unchanged => Err(Stop::Failed("no answer came".into())),
    }
}

/// A reason names a task's inputs, which are options here.
fn in_our_words(reason: &str) -> String {
    (reason.replace("the task's `headers`", "--header").replace("`agentUrl`", "that URL"))
        .replace("`agentEndpoint`", "--endpoint")
        .replace("`taskId`", "--task-id")
}

/// Makes the calls of one task, with no run around it.
struct Client {
    calls: Calls,
    input: Value,
    /// Serves as the message id too.
    key: String,
    started: Millis,
    reply_limit: usize,
}

impl Client {
    fn new(input: Value) -> Result<Self, Stop> {
        let Settings { config, limits, .. } = crate::settings::read(&[])?;
        let settings = convoke_tasks::Settings {
            connections: config.connections,
            network: config.network,
            is_long_lived: true,
            ..Default::default()
        };
        let calls = Calls::new(settings, Arc::new(Environment))
            .map_err(|why| Stop::Refused(why.to_string()))?;
        let key = Uuid::new_v4().to_string();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self {
            calls,
            input,
            key,
            started: now.as_millis() as Millis,
            reply_limit: limits.payload_bytes,
        })
    }

    /// Sends once, and polls until there is an answer. `open_task` is what there would be to cancel.
    async fn converse(&self, longest_send: Duration, open_task: &mut Option<String>) -> Outcome {
        let mut outcome = self.ask(Action::send(Input(&self.input), &self.key), longest_send).await;
        let (mut pause, mut failures, mut shown) = (FIRST_POLL, 0, Value::Null);
        loop {
            let mut is_streaming = false;
            let remote = match (outcome, open_task.clone()) {
                (Outcome::Working { remote, output, follow }, _) => {
                    if output != shown {
                        let state = output["state"].as_str().unwrap_or_default();
                        say::note(format_args!("the task {remote} is {state}"));
                    }
                    (shown, failures, is_streaming) = (output, 0, follow == Follow::Stream);
                    open_task.insert(remote).clone()
                }
                (Outcome::Failed(it), Some(remote))
                    if it.is_transient() && failures < MOST_POLL_FAILURES =>
                {
                    say::warning(in_our_words(&it.reason));
                    failures += 1;
                    remote
                }
                (ended, _) => return ended,
            };
            if !is_streaming {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            outcome = self.ask(Ok(Action::Poll { remote }), LONGEST_POLL).await;
        }
    }

    async fn card(&self) -> Outcome {
        let address = agent::Address::read(Input(&self.input), &Value::Null);
        self.call(address.map(Call::AgentCard), LONGEST_POLL).await
    }

    async fn ask(&self, action: Result<Action, Failure>, time_left: Duration) -> Outcome {
        let call = action.and_then(|it| AgentCall::read(Input(&self.input), &Value::Null, it));
        self.call(call.map(|it| Call::Agent(it.into())), time_left).await
    }

    async fn call(&self, call: Result<Call, Failure>, time_left: Duration) -> Outcome {
        let request = call.map(|call| Request {
            call,
            task: TaskId { run: RunId::derive(&[&self.key]), task: 0 },
            namespace: Namespace::default(),
            idempotency_key: self.key.clone(),
            started: self.started,
            trace: None,
            live: None,
            time_left,
            reply_limit: self.reply_limit,
        });
        let called = async {
            match request {
                Ok(request) => self.calls.call(&request).await.outcome,
                Err(failure) => failure.into(),
            }
        };
        tokio::time::timeout(time_left, called).await.unwrap_or_else(|_| {
            Failure::retryable(format!("no reply came within {} s", time_left.as_secs())).into()
        })
    }
}

impl Address {
    fn input(&self) -> Value {
        json!({"agentUrl": self.url, "headers": Map::from_iter(self.headers.iter().cloned())})
    }
}

fn full_url(text: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(String::from).ok_or("give an http or https URL, such as http://localhost:9999")
}

fn header(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'X-Api-Key: KEY'")?;
    Ok((name.trim().to_owned(), value.trim().into()))
}

fn some_text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("there is nothing to send") } else { Ok(text.to_owned()) }
}
