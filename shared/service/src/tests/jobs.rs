//! All that a process can be asked to do, by a queue, a timer, a worker or a person.

use std::time::Duration;

use convoke_runtime::Namespace;
use convoke_runtime::*;
use serde_json::json;

use super::memory::Memory;
use super::outside::result;
use super::process::Process;
use crate::control::ForkRequest;
use crate::work::Poll;

pub const THREAD: &str = "thread";

#[derive(Clone, Debug)]
pub enum Job {
    Signals(RunId, Vec<Signal>),
    Dispatch(Dispatch),
    Sweep,
    /// The one process has started again.
    Recover,
    /// A worker polls this queue.
    Poll(String),
    Report(TaskId, Update),
    /// A person answers a HUMAN task or an approval.
    Answer(TaskId),
    /// Of `main`, with this key.
    Start(String),
    /// A message to `main` in `THREAD`. Its text is its key too.
    Say(String),
    Control(RunId, Control),
    Fork {
        original: RunId,
        step: String,
        key: String,
    },
}

#[derive(Clone, Debug)]
pub enum Control {
    Pause,
    Resume,
    Terminate,
    Cancel,
    Kill,
    Retry { into_children: bool },
    RaiseBudget,
    Restart { uses_latest: bool },
    Rerun(Option<TaskId>),
    Skip(String),
    Remove,
}

impl From<Message> for Job {
    fn from(message: Message) -> Self {
        match message {
            Message::Signal { run, signal } => Self::Signals(run, vec![signal]),
            Message::Dispatch(dispatch) => Self::Dispatch(dispatch),
        }
    }
}

/// Keyed, so that a seed gives the same ids each time.
pub fn keyed_start(name: &str, key: &str) -> StartRequest {
    StartRequest::read(json!({ "name": name, "idempotencyKey": key })).unwrap()
}

impl Job {
    pub async fn run(self, process: &Process, memory: &Memory) -> Result<(), Error> {
        match self {
            Self::Signals(run, signals) => {
                process.runtime.orchestrator().orchestrate(run, signals).await
            }
            Self::Dispatch(dispatch) => {
                // Whether the same worker makes them or another, they may be lost like any message.
                let next = process.worker.execute(dispatch, Duration::from_secs(900)).await?;
                let envelopes = next.into_iter().map(|dispatch| dispatch.after(0)).collect();
                Ok(ports::Queues::send(memory, envelopes).await?)
            }
            Self::Sweep => process.runtime.sweeper().sweep().await,
            Self::Recover => process.runtime.sweeper().recover().await,
            Self::Poll(queue) => work(process, memory, queue).await,
            Self::Report(task, update) => {
                let is_last = update.status.is_final();
                process.session.tasks().update(task, update, Vec::new()).await?;
                memory.state().audit.update_was_taken(task, is_last);
                Ok(())
            }
            Self::Answer(task) => answer(process, memory, task).await,
            Self::Start(key) => {
                let run = process.session.starts().start(&keyed_start("main", &key)).await?;
                memory.state().audit.start_was_taken(run);
                Ok(())
            }
            Self::Say(text) => {
                let request = StartRequest {
                    thread: Some(THREAD.to_owned()),
                    input: json!({ "message": text }).into(),
                    ..keyed_start("main", &text)
                };
                process.session.starts().start(&request).await.map(drop)
            }
            Self::Control(run, control) => {
                let since = memory.state().audit.last_commit(run);
                control.send(process, run).await?;
                memory.state().audit.control_was_taken(run, &control, since);
                Ok(())
            }
            Self::Fork { original, step, key } => {
                let request = ForkRequest {
                    from_task_ref: step,
                    idempotency_key: Some(key.clone()),
                    ..ForkRequest::default()
                };
                let fork = process.session.forks().fork(original, request).await?;
                memory.state().audit.fork_was_taken(original, key, fork);
                Ok(())
            }
        }
    }

    /// With a single process, whose queues are in its memory.
    pub fn dies_with_its_process(&self) -> bool {
        matches!(self, Self::Signals(..) | Self::Dispatch(_) | Self::Recover)
    }

    /// The run that it is about.
    pub fn subject(&self) -> Option<RunId> {
        match self {
            Self::Signals(run, _) | Self::Control(run, _) => Some(*run),
            Self::Dispatch(dispatch) => Some(dispatch.run),
            Self::Report(task, _) | Self::Answer(task) => Some(task.run),
            Self::Fork { original, .. } => Some(*original),
            Self::Sweep | Self::Recover | Self::Poll(_) | Self::Start(_) | Self::Say(_) => None,
        }
    }
}

impl Control {
    async fn send(&self, process: &Process, run: RunId) -> Result<(), Error> {
        match self {
            Self::Pause => process.session.controls().pause(run).await,
            Self::Resume => process.session.controls().resume(run).await,
            Self::Terminate => process.session.controls().terminate(run, None).await,
            Self::Cancel => process.session.controls().cancel(run, None).await,
            Self::Kill => process.session.controls().kill(run, None).await,
            Self::Retry { into_children } => {
                process.session.controls().retry(run, *into_children).await
            }
            Self::RaiseBudget => {
                let to = json!({ "usd": 0.01, "tokens": 8000, "model_calls": 8, "time": "4m" });
                process.session.raise_budget(run, Budget::read(&to).unwrap()).await
            }
            Self::Restart { uses_latest } => {
                process.session.controls().restart(run, *uses_latest).await
            }
            Self::Rerun(from) => {
                process.session.controls().rerun(run, *from, None, None, None).await
            }
            Self::Skip(reference) => process.session.controls().skip(run, reference, None).await,
            Self::Remove => process.session.erasures().remove(run).await,
        }
    }
}

async fn work(process: &Process, memory: &Memory, queue: String) -> Result<(), Error> {
    let task_name = queue.strip_prefix(&Namespace::default().qualify("")).unwrap().to_owned();
    let poll = Poll { task_name, domain: None, worker: None, most: 2, patience: Duration::ZERO };
    for task in process.session.polling().poll(&poll).await? {
        let (state, id) = (&mut *memory.state(), task.task_id.parse().unwrap());
        state.audit.handed_out(id, task.poll_count);
        state.expect_offers();
        let (takes, outages) = (state.think(), state.weather.outages);
        let update = match result(&task.input_data, task.retry_count.into()) {
            _ if state.happens(outages / 4.0) => continue,
            _ if state.happens(outages) => {
                Update { callback: state.think(), ..Update::new(TaskStatus::InProgress, json!({})) }
            }
            Some(output) => Update::new(TaskStatus::Completed, output),
            None if task.input_data["is_flaky"] == true => {
                Update::new(TaskStatus::Failed, json!({}))
            }
            None => Update::new(TaskStatus::FailedWithTerminalError, json!({})),
        };
        if state.happens(state.weather.repeats) {
            let again = takes + state.think();
            state.plan(again, Job::Report(id, update.clone()));
        }
        state.plan(takes, Job::Report(id, update));
    }
    Ok(())
}

async fn answer(process: &Process, memory: &Memory, task: TaskId) -> Result<(), Error> {
    let asked = match process.session.approvals().get(task).await {
        Err(Error::NotFound(_)) if memory.state().audit.asks_for_input(task) => {
            let update = Update::new(TaskStatus::Completed, json!({ "n": 7 }));
            return process.session.tasks().update(task, update, Vec::new()).await.map(drop);
        }
        other => other?,
    };
    let approves = memory.state().rng.u8(..4) > 0;
    let answer = Answer { approves, digest: Some(asked.digest), ..Answer::default() };
    process.session.approvals().answer(task, answer).await
}
