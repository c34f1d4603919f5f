//! Starting a run for a caller.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::RunId;
use convoke_runtime::base::hash;
use convoke_runtime::launch::{Launch, Launcher, Lineage};
use convoke_runtime::runs::Runs;
use convoke_runtime::stores::Asker;
use convoke_runtime::{Error, Identity, Runtime, Scope, StartRequest};
use futures_util::FutureExt;
use futures_util::future::join;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::timeout;
use uuid::Uuid;

const LONGEST_UNLISTED: Duration = Duration::from_secs(1);

pub struct Starts {
    caller: Arc<Identity>,
    runs: Runs,
    launcher: Launcher,
}

impl Starts {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            launcher: runtime.launcher(caller),
        }
    }

    /// Gives the run's id once the run is durable.
    pub async fn start(&self, request: &StartRequest) -> Result<RunId, Error> {
        self.start_from(request, Lineage::default()).await
    }

    /// Starts a run and has `wait` wait for it. It is listed once that has ended, or soon after it began.
    pub async fn execute<F: Future>(
        &self,
        request: &StartRequest,
        wait: impl FnOnce(RunId) -> F,
    ) -> Result<F::Output, Error> {
        let launch =
            Launch { is_awaited: true, ..self.prepare(request, Lineage::default()).await? };
        let (id, has_waited) = (self.launch(request, &launch).await?, Notify::new());
        let list = async {
            timeout(LONGEST_UNLISTED, has_waited.notified()).await.unwrap_or_default();
            if let Err(error) = self.runs.list_if_open(id).await {
                tracing::warn!(run = %id, %error, "a run is listed later");
            }
        };
        Ok(join(wait(id).inspect(|_| has_waited.notify_one()), list).await.0)
    }

    pub(super) async fn start_from(
        &self,
        request: &StartRequest,
        lineage: Lineage,
    ) -> Result<RunId, Error> {
        self.launch(request, &self.prepare(request, lineage).await?).await
    }

    async fn prepare(&self, request: &StartRequest, lineage: Lineage) -> Result<Launch, Error> {
        if request.workflow_def.is_some() && !self.caller.may(Scope::Admin) {
            let why = "a `workflowDef` can read secrets, so it needs the scope admin: start a registered workflow";
            return Err(Error::Forbidden(why.to_owned()));
        }
        self.launcher.prepare(request, lineage).await
    }

    async fn launch(&self, request: &StartRequest, launch: &Launch) -> Result<RunId, Error> {
        let keyed = launch.plan.is_sdk_agent.then(|| with_sdks_key(request)).flatten();
        let request = keyed.as_ref().unwrap_or(request);
        if let Some(thread) = launch.start.thread_id()
            && let Some(asker) = Box::pin(self.answer_in(thread, request)).await?
        {
            return Ok(asker);
        }
        self.launcher.launch_as_asked(request, launch, None).await
    }

    /// In a thread that waits on a question, the input answers that. Gives the run that asked.
    async fn answer_in(
        &self,
        thread: RunId,
        request: &StartRequest,
    ) -> Result<Option<RunId>, Error> {
        let key = request.idempotency_key.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
        let own_turn = self.launcher.keyed_id(&request.name, &key, 0);
        let Some(Asker { run, question }) = self.runs.route(thread, own_turn).await? else {
            return Ok(None);
        };
        let input = &request.input;
        Ok(self.runs.answer_with(run, &key, Some(&question), input).await?.is_ok().then_some(run))
    }
}

/// Python's SDK sends the `idempotency_key` of a start by name as its correlation id. Others send
/// that as a mere label, so only the same input makes a repeat.
fn with_sdks_key(request: &StartRequest) -> Option<StartRequest> {
    let is_sdks =
        ["prompt", "media", "session_id", "context"].iter().all(|key| request.input.has(key));
    let label =
        request.correlation_id.as_ref().filter(|_| is_sdks && request.idempotency_key.is_none())?;
    let key = hash(json!([label, request.input]).to_string().as_bytes());
    Some(StartRequest { idempotency_key: Some(key), ..request.clone() })
}
