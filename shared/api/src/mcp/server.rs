//! MCP's methods, for one caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use convoke_runtime::{Error, TaskId};
use convoke_service::Session;
use convoke_service::control::{ToolRun, ToolState};
use convoke_service::definitions::{self, ANSWER_RUN, GET_RUN};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CreateTaskResult, GetTaskParams,
    GetTaskResult, Implementation, InputRequiredResult, JsonObject, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities,
    ServerConfig, Tool, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::content;
use super::tools::{self, AnswerRun, GetRun};

/// Clients give up after 60 s, some after 30, and their model then calls again.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// A run that takes longer becomes a task, for a client that has them.
const BEFORE_A_TASK: Duration = Duration::from_millis(500);
const IDEMPOTENCY_KEY: &str = "convoke/idempotencyKey";

type Request = RequestContext<RoleServer>;

#[derive(Clone)]
pub(super) struct Server {
    pub session: Session,
    /// The names of the only workflows that are served.
    pub only: Option<Arc<[String]>>,
    pub longest_wait: Duration,
    pub traceparent: Option<String>,
    /// The tool that the request's headers name, so that they can be checked against its schema.
    pub named: Option<Tool>,
    /// Calls are then cut off by the server, and their runs go on.
    pub is_stopping: Arc<AtomicBool>,
}

/// Why a call gave no run.
enum Refusal {
    /// For the calling model to read.
    Told(String),
    Protocol(ErrorData),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if error.is_refusal() {
            Self::Told(error.to_string())
        } else {
            Self::Protocol(fault(error))
        }
    }
}

impl From<ErrorData> for Refusal {
    fn from(error: ErrorData) -> Self {
        Self::Protocol(error)
    }
}

fn fault(error: Error) -> ErrorData {
    if error.is_refusal() {
        return ErrorData::invalid_params(error.to_string(), None);
    }
    tracing::error!(%error, "an MCP request failed");
    ErrorData::internal_error(error.to_string(), None)
}

fn arguments<T: DeserializeOwned>(given: JsonObject) -> Result<T, Refusal> {
    serde_json::from_value(given.into())
        .map_err(|why| Refusal::Told(format!("in the arguments, {why}")))
}

impl Server {
    pub fn new(session: Session) -> Self {
        Self {
            session,
            only: None,
            longest_wait: LONGEST_WAIT,
            traceparent: None,
            named: None,
            is_stopping: Arc::default(),
        }
    }

    pub async fn tools(&self, name: Option<&str>) -> Result<Vec<definitions::Tool>, Error> {
        let is_served =
            |it: &str| self.only.as_ref().is_none_or(|only| only.iter().any(|name| name == it));
        self.session.agents().tools(|it| is_served(it) && name.is_none_or(|name| name == it)).await
    }

    async fn call(
        &self,
        call: CallToolRequestParams,
        request: &Request,
    ) -> Result<CallToolResponse, Refusal> {
        let (calls, given) = (self.session.tool_calls(), call.arguments.unwrap_or_default());
        let (id, has_schema, is_new) = match &*call.name {
            GET_RUN => (arguments::<GetRun>(given)?.run_id, false, false),
            ANSWER_RUN => {
                let AnswerRun { run_id, question_id, answer } = arguments(given)?;
                calls.answer(&run_id, &question_id, &json!({ "message": answer })).await?;
                (run_id, false, false)
            }
            name => {
                let unknown =
                    || ErrorData::invalid_params(format!("there is no tool \"{name:.200}\""), None);
                let tool = self.tools(Some(name)).await?.pop().ok_or_else(unknown)?;
                let has_schema = tool.output_schema().is_some();
                match (call.request_state, call.input_responses) {
                    (Some(state), responses) => (
                        self.go_on(&state, responses.unwrap_or_default().values().next()).await?,
                        has_schema,
                        false,
                    ),
                    (None, Some(responses)) if !responses.is_empty() => {
                        return Err(ErrorData::invalid_params(
                            "`inputResponses` needs the `requestState` that came with the question",
                            None,
                        )
                        .into());
                    }
                    (None, _) => {
                        let key = request
                            .meta
                            .get(IDEMPOTENCY_KEY)
                            .filter(|it| !it.is_null() && *it != "");
                        let traceparent = request
                            .meta
                            .get("traceparent")
                            .and_then(Value::as_str)
                            .map(str::to_owned)
                            .or(self.traceparent.clone());
                        let id = calls.call(&tool, given, key, traceparent).await?;
                        (id.to_string(), has_schema, key.is_none())
                    }
                }
            }
        };
        let capabilities = request.client_capabilities().unwrap_or_default();
        let has_tasks = capabilities.supports_tasks();
        let run = tokio::select! {
            run = self.settle(&id, if has_tasks { BEFORE_A_TASK } else { self.longest_wait }, request) => run?,
            // Nobody could ask for its result, since nobody has its id.
            () = request.ct.cancelled(), if is_new => {
                if !self.is_stopping.load(SeqCst) {
                    calls.cancel(&id).await?;
                }
                calls.get(&id).await?
            }
        };
        let may_ask = capabilities.elicitation.is_some()
            && call.name != GET_RUN
            && call.name != ANSWER_RUN
            && request
                .protocol_version()
                .is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        Ok(match &run.state {
            ToolState::Working | ToolState::Asking { .. } if has_tasks => {
                CreateTaskResult::new(content::task(&run)?.task).into()
            }
            ToolState::Asking { question, step, text } if may_ask => InputRequiredResult::new(
                Some(content::input_requests(step, text)?),
                Some(format!("{id} {question}")),
            )
            .into(),
            _ => content::result(&run, has_schema)?.into(),
        })
    }

    /// For a call that comes again with the answer to its question. Gives the run's id.
    async fn go_on(&self, state: &str, response: Option<&Value>) -> Result<String, ErrorData> {
        let (id, question) = state.split_once(' ').unwrap_or((state, ""));
        let is_of_a_task =
            question.split('~').next().is_some_and(|task| task.parse::<TaskId>().is_ok());
        if !is_of_a_task {
            return Err(ErrorData::invalid_params(
                "the `requestState` is not one that this server gave",
                None,
            ));
        }
        if let Some(response) = response {
            self.respond(id, question, response).await?;
        }
        Ok(id.to_owned())
    }

    /// A run whose user will not answer is cancelled.
    async fn respond(&self, id: &str, question: &str, response: &Value) -> Result<(), ErrorData> {
        let calls = self.session.tool_calls();
        let is_open = |run: ToolRun| matches!(run.state, ToolState::Asking { question: open, .. } if open == question);
        match content::answer_in(response)? {
            Some(answer) => calls.answer(id, question, &answer).await.map_err(fault),
            None if is_open(calls.get(id).await.map_err(fault)?) => {
                calls.cancel(id).await.map_err(fault)
            }
            None => Ok(()),
        }
    }

    /// Waits until the run ends or asks, and reports its progress meanwhile if the client wants that.
    async fn settle(
        &self,
        id: &str,
        longest: Duration,
        request: &Request,
    ) -> Result<ToolRun, Error> {
        let (calls, until) = (self.session.tool_calls(), Instant::now() + longest);
        let (mut run, token) = (calls.get(id).await?, request.meta.get_progress_token());
        while matches!(run.state, ToolState::Working) {
            if let Some(token) = token.clone() {
                let progress = ProgressNotificationParam::new(token, run.progress as f64)
                    .with_message(format!("run {id} is at work"));
                // A client that has gone needs none.
                drop(request.peer.notify_progress(progress).await);
            }
            let left = until.saturating_duration_since(Instant::now());
            if left.is_zero()
                || !calls.wait(run.id, left, token.as_ref().map(|_| run.progress)).await?
            {
                break;
            }
            run = calls.get(id).await?;
        }
        Ok(run)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tasks().build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("convoke", env!("CARGO_PKG_VERSION")))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.named.clone().filter(|tool| tool.name == name)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        let served = self.tools(None).await.map_err(fault)?;
        let own = tools::own().into_iter().filter(|_| !served.is_empty());
        Ok(ListToolsResult::with_all_items(
            served.iter().map(tools::of_workflow).chain(own).collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        match self.call(call, &request).await {
            Ok(response) => Ok(response),
            Err(Refusal::Told(why)) => content::error(&why).map(Into::into),
            Err(Refusal::Protocol(error)) => Err(error),
        }
    }

    async fn get_task(&self, task: GetTaskParams, _: Request) -> Result<GetTaskResult, ErrorData> {
        let run = self.session.tool_calls().get(&task.task_id).await.map_err(fault)?;
        content::task(&run).map(GetTaskResult::new)
    }

    /// The specification has a response to anything but an open question ignored.
    async fn update_task(&self, task: UpdateTaskParams, _: Request) -> Result<(), ErrorData> {
        let run = self.session.tool_calls().get(&task.task_id).await.map_err(fault)?;
        let ToolState::Asking { question, .. } = &run.state else { return Ok(()) };
        let Some(response) = task.input_responses.get(question) else { return Ok(()) };
        self.respond(&task.task_id, question, response).await
    }

    async fn cancel_task(&self, task: CancelTaskParams, _: Request) -> Result<(), ErrorData> {
        self.session.tool_calls().cancel(&task.task_id).await.map_err(fault)
    }
}
