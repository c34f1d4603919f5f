//! AGENT and CANCEL_AGENT with `agentType: conductor`: a registered workflow as the agent. An A2A
//! agent of this deployment is stopped and resumed here too.

use std::sync::Arc;

use convoke_engine::{
    Decision, Failure, Follow, Intent, Outcome, QUESTION, Refusal, Run, RunId, RunStatus, as_count,
    overlay, text_input,
};
use serde_json::{Map, Value, json};

use super::child_job::ChildJob;
use super::child_orders::{retry_child, stop_child};
use crate::base::Error;
use crate::launch::{Launch, Launcher, Lineage, StartRequest};
use crate::runs::{Purpose, Runs};
use crate::stores::Catalog;
use crate::views::ended_outcome;

pub(super) struct LocalAgents {
    runs: Runs,
    launcher: Launcher,
    catalog: Arc<Catalog>,
}

impl LocalAgents {
    pub fn new(runs: Runs, launcher: Launcher, catalog: Arc<Catalog>) -> Self {
        Self { runs, launcher, catalog }
    }

    pub(super) async fn run_local_agent(&self, job: &ChildJob) -> Result<Outcome, Error> {
        let input = &job.input;
        let waiting = input["executionId"].as_str().filter(|id| !id.is_empty()).map(|id| {
            id.parse::<RunId>().map_err(|_| Error::NotFound(format!("there is no run {id}")))
        });
        let child = match (&job.intent, job.remote.or(waiting.transpose()?)) {
            (Intent::Perform, named) => return self.cancel_local_agent(named, input).await,
            (Intent::Send, Some(child)) => {
                self.answer(child, job).await?;
                child
            }
            (_, Some(child)) => child,
            (_, None) => {
                let (id, launch) = self.prepare_agent(job).await?;
                self.launcher
                    .launch(
                        id,
                        &Launch { cancel_reason: job.cancel_reason(), ..launch },
                        false,
                        Some(job.task),
                    )
                    .await?;
                id
            }
        };
        match job.intent {
            Intent::Cancel => stop_child(&self.runs, child, job).await?,
            Intent::RetryChild => return self.resume(child, job).await,
            _ => {}
        }
        self.runs.read(child, |run, _| agent_outcome(run, job)).await
    }

    async fn answer(&self, child: RunId, job: &ChildJob) -> Result<(), Error> {
        let answer = json!({ "result": required(&job.input, "prompt")? });
        let reply = |decision: &mut Decision| {
            if !decision.reply(&job.message_id, answer.clone(), true)? {
                let why = format!("run {child} asks nothing now, so `prompt` was not kept");
                return Err(Refusal::Conflict(why));
            }
            decision.watch(job.task);
            Ok(())
        };
        self.runs.command(child, reply).await
    }

    /// It fails only if the run cannot go on, and the task then starts another. Any result is left
    /// to the poll that follows, which gives it the shape that the task expects.
    async fn resume(&self, child: RunId, job: &ChildJob) -> Result<Outcome, Error> {
        retry_child(&self.runs, child, job).await?;
        let watch = |decision: &mut Decision| {
            decision.watch(job.task);
            let run = decision.run();
            let has_ended_badly = run.status.is_final() && run.status != RunStatus::Completed;
            Ok(!has_ended_badly || run.resumed >= Some(job.since))
        };
        if !self.runs.transact(child, Purpose::Command, watch).await? {
            return Ok(Failure::retryable(format!("run {child} cannot go on")).confirmed().into());
        }
        // The cancelled attempt may not have delivered its follow-up.
        if job.remote.is_none()
            && job.input["executionId"].as_str().is_some_and(|id| !id.is_empty())
        {
            self.answer(child, job).await?;
        }
        let output = json!({ "state": "working", "taskId": child });
        Ok(Outcome::Working { remote: child.to_string(), output, follow: Follow::Hint })
    }

    async fn cancel_local_agent(
        &self,
        named: Option<RunId>,
        input: &Value,
    ) -> Result<Outcome, Error> {
        let id = named.ok_or_else(|| missing("executionId"))?;
        let reason = input["reason"].as_str().map(str::to_owned);
        match self.runs.command(id, |decision| decision.terminate(reason.clone())).await {
            Ok(()) => Ok(Outcome::Completed(json!({ "executionId": id, "canceled": true }))),
            Err(error) if error.is_refusal() => Ok(Failure::retryable(error.to_string()).into()),
            Err(error) => Err(error),
        }
    }

    async fn prepare_agent(&self, job: &ChildJob) -> Result<(RunId, Launch), Error> {
        let input = &job.input;
        let or = |key: &str, default: Value| {
            Some(&input[key]).filter(|v| !v.is_null()).cloned().unwrap_or(default)
        };
        let mut request = StartRequest::read(json!({
            "name": required(input, "name")?,
            "version": input["version"],
            "correlationId": job.correlation_id,
            "taskToDomain": job.task_to_domain,
            "input": {
                "prompt": required(input, "prompt")?,
                "media": or("media", json!([])),
                "context": or("context", json!({})),
                "session_id": or("sessionId", json!("")),
                "cwd": ".",
            },
        }))?;
        let release = self.launcher.release_for(&request, &job.lineage).await?;
        let hash = &release.entry(&request.name, request.wanted_version())?.hash;
        let plan = self.catalog.plan(hash, &release.hash).await?;
        if plan.is_flow {
            request.input = overlay(&request.input, &text_input(&input["prompt"])).into();
        }
        if let Some(model) = input["model"].as_str().filter(|model| !model.is_empty()) {
            let (provider, model) = model.split_once('/').filter(|_| !plan.is_flow).ok_or_else(|| {
                Error::Invalid(format!(
                    "the input `model` must read provider/model, not \"{model}\"; a flow names its own"
                ))
            })?;
            let mut definition = plan.source.clone();
            set_model(&mut definition, provider, model);
            request.workflow_def = Some(definition);
        }
        let lineage = Lineage { release: Some(release.hash.clone()), ..job.lineage.clone() };
        request.timeout =
            as_count(&input["timeoutSeconds"]).filter(|&it| it > 0).map(|it| it * 1000);
        let launch = self.launcher.prepare(&request, lineage).await?;
        let id = if job.is_keyed {
            self.launcher.keyed_id(&request.name, &job.message_id, 0)
        } else {
            job.derived_id
        };
        Ok((id, launch))
    }
}

fn missing(key: &str) -> Error {
    Error::Invalid(format!("the input `{key}` is missing, and a conductor agent needs it"))
}

fn required<'a>(input: &'a Value, key: &str) -> Result<&'a Value, Error> {
    Some(&input[key]).filter(|value| !value.is_null() && *value != "").ok_or_else(|| missing(key))
}

fn set_model(value: &mut Value, provider: &str, model: &str) {
    let is_chat = value["type"] == "LLM_CHAT_COMPLETE";
    if let Some(input) =
        value.get_mut("inputParameters").and_then(Value::as_object_mut).filter(|_| is_chat)
    {
        input.extend([
            ("llmProvider".to_owned(), provider.into()),
            ("model".to_owned(), model.into()),
        ]);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| set_model(item, provider, model)),
        Value::Object(map) => map.values_mut().for_each(|item| set_model(item, provider, model)),
        _ => {}
    }
}

/// The shape that an A2A agent's task would have.
fn agent_outcome(child: &Run, job: &ChildJob) -> Outcome {
    let question = child.question();
    let asking = question.as_ref().map(|(task, _)| &child.tasks[*task]);
    let asking = asking.or_else(|| child.asking().next().map(|(_, task)| task));
    let state = match child.status {
        RunStatus::Completed => "completed",
        RunStatus::Failed | RunStatus::TimedOut => "failed",
        RunStatus::Terminated => "canceled",
        RunStatus::Running if asking.is_some() => "input-required",
        RunStatus::Running | RunStatus::Paused => "working",
    };
    let session = job.input["sessionId"].as_str().filter(|id| !id.is_empty());
    let mut output = Map::new();
    let mut put = |key: &str, value: Value| drop(output.insert(key.to_owned(), value));
    put("state", json!(state));
    put("taskId", json!(child.id));
    put("contextId", session.map_or_else(|| json!(child.id), Value::from));
    put("executionId", json!(child.id));
    put("agentName", json!(child.start.name));
    put("a2aStartedAt", json!(job.started));
    put("agentStartTime", json!(child.created));
    if state == "working" {
        return Outcome::Working {
            remote: child.id.to_string(),
            output: output.into(),
            follow: Follow::Hint,
        };
    }
    if let Some(task) = asking {
        // A question from a run further down is in no input of this one.
        let risen = question.filter(|_| task.delegation.is_some());
        let input =
            risen.map_or_else(|| json!(task.spec.input), |(_, it)| json!({ QUESTION: it.message }));
        put("waiting", json!(true));
        put(
            "pendingTool",
            json!({ "taskRefName": child.full_reference(task), "parameters": input }),
        );
        return Outcome::Completed(output.into());
    }
    let text = child.output["text"].as_str().or(child.output["result"].as_str());
    let parts = (text.map(|text| json!({ "kind": "text", "text": text })).into_iter())
        .chain([json!({ "kind": "data", "data": child.output })]);
    put("agentEndTime", json!(child.ended));
    put("output", json!(child.output));
    put("artifacts", json!([{ "artifactId": "agent-output", "parts": parts.collect::<Vec<_>>() }]));
    if let Some(text) = text {
        put("text", json!(text));
    }
    ended_outcome(child, output.into())
}
