//! Runs that are a caller's calls of tools. As over A2A, it sees only its own, and only their answers.

use std::sync::Arc;
use std::time::Duration;

use convoke_a2a::Part;
use convoke_engine::{Decision, Millis, Run, RunId, RunStatus, TaskStatus};
use convoke_plan::Plan;
use convoke_runtime::base::hash;
use convoke_runtime::feed::Stage;
use convoke_runtime::launch::Lineage;
use convoke_runtime::runs::Runs;
use convoke_runtime::views::{Sight, a2a, answer_text, message_text};
use convoke_runtime::{Error, Identity, Runtime, Scope, StartRequest};
use serde_json::{Map, Value, json};

use super::Starts;
use crate::definitions::Tool;

pub struct ToolRun {
    pub id: RunId,
    pub created: Millis,
    pub updated: Millis,
    /// How many of its tasks have completed.
    pub progress: usize,
    pub state: ToolState,
}

pub enum ToolState {
    Working,
    Asking {
        question: String,
        step: String,
        text: String,
    },
    Completed {
        parts: Vec<Part>,
        data: Option<Value>,
    },
    /// With the reason, like the next.
    Failed(String),
    Cancelled(String),
}

pub struct ToolCalls {
    caller: Arc<Identity>,
    runs: Runs,
    starts: Starts,
}

impl ToolCalls {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        let (runs, starts) = (runtime.runs(&caller.namespace), Starts::new(runtime, caller));
        Self { caller: Arc::clone(caller), runs, starts }
    }

    /// A `key` is this caller's own, and stands for these arguments alone.
    pub async fn call(
        &self,
        tool: &Tool,
        arguments: Map<String, Value>,
        key: Option<&Value>,
        traceparent: Option<String>,
    ) -> Result<RunId, Error> {
        let client = self.caller.stored_name();
        let idempotency_key = key.map(|key| {
            let mut call = json!([client, key, arguments]);
            call.sort_all_objects();
            hash(call.to_string().as_bytes())
        });
        let request = StartRequest { idempotency_key, traceparent, ..tool.request(arguments)? };
        self.starts
            .start_from(&request, Lineage { client: Some(client), ..Lineage::default() })
            .await
    }

    pub async fn get(&self, id: &str) -> Result<ToolRun, Error> {
        let missing = || Error::NotFound(format!("you have no run \"{id:.100}\""));
        let client = Some(self.caller.stored_name());
        let look = |run: &Run, plan: &Plan| {
            (run.start.client == client && plan.is_served_over_mcp).then(|| self.view(run))
        };
        self.runs
            .find(id.parse().map_err(|_| missing())?, look)
            .await?
            .flatten()
            .ok_or_else(missing)
    }

    /// Waits until it ends or asks, or has come further than `progress`. False if the time ran out first.
    pub async fn wait(
        &self,
        id: RunId,
        longest: Duration,
        progress: Option<usize>,
    ) -> Result<bool, Error> {
        let has_moved = |run: &Run| {
            Stage::of(run) != Stage::Working || progress.is_some_and(|it| completed(run) > it)
        };
        self.runs.wait(id, longest, has_moved).await
    }

    /// `answer` is like an input, with any words as its `message`. A question takes only its first answer.
    pub async fn answer(&self, id: &str, question: &str, answer: &Value) -> Result<(), Error> {
        let (id, key) =
            (self.get(id).await?.id, hash(json!([question, answer]).to_string().as_bytes()));
        let taken = self.runs.answer_with(id, &key, Some(question), answer).await?;
        taken.map_err(|why| Error::Conflict(format!("run {id} {why}")))
    }

    /// One that has ended stays as it is.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        let cancel = |decision: &mut Decision| match decision.run().status.is_final() {
            true => Ok(()),
            false => decision.cancel(Some("an MCP client cancelled it")),
        };
        self.runs.command(self.get(id).await?.id, cancel).await
    }

    fn view(&self, run: &Run) -> ToolRun {
        let sight = if self.caller.may(Scope::Read) { Sight::Whole } else { Sight::Answer };
        let reason = || sight.reason(run).unwrap_or_default();
        let asked = run.question().zip(a2a::question(run, Sight::Answer));
        let state = match (run.status, asked) {
            (RunStatus::Completed, _) => answer(run),
            (RunStatus::Terminated, _) => ToolState::Cancelled(reason()),
            (RunStatus::Failed | RunStatus::TimedOut, _) => ToolState::Failed(reason()),
            (RunStatus::Running, Some(((task, _), message))) => ToolState::Asking {
                step: run.full_reference(&run.tasks[task]),
                text: message_text(&message),
                question: message.id,
            },
            (RunStatus::Running | RunStatus::Paused, _) => ToolState::Working,
        };
        ToolRun {
            id: run.id,
            created: run.created,
            updated: run.updated,
            progress: completed(run),
            state,
        }
    }
}

fn completed(run: &Run) -> usize {
    run.tasks.iter().filter(|task| task.status == TaskStatus::Completed).count()
}

/// The work behind it would only fill the calling model's context, whoever the caller is.
fn answer(run: &Run) -> ToolState {
    match a2a::chosen_parts(run) {
        Ok(Some(parts)) => ToolState::Completed { parts, data: None },
        Ok(None) => ToolState::Completed {
            parts: vec![Part::text(answer_text(run))],
            data: Some(Sight::Answer.output(run).into_owned()),
        },
        Err(why) => ToolState::Failed(format!("in the workflow's output, {why}")),
    }
}
