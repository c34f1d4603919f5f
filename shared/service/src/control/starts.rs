//! Starting a run for a caller.

use std::sync::Arc;

use convoke_a2a::{Message, Part, Role};
use convoke_engine::{Decision, RunId, overlay, text_input};
use convoke_runtime::launch::{Launcher, Lineage};
use convoke_runtime::runs::{Answer, Purpose, Runs};
use convoke_runtime::stores::Asker;
use convoke_runtime::views::Sight;
use convoke_runtime::{Error, Identity, Runtime, Scope, StartRequest};
use serde_json::Value;
use uuid::Uuid;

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
        if request.workflow_def.is_some() && !self.caller.may(Scope::Admin) {
            let why = "a `workflowDef` can read secrets, so it needs the scope admin: start a registered workflow";
            return Err(Error::Forbidden(why.to_owned()));
        }
        let launch = self.launcher.prepare(request, Lineage::default()).await?;
        if let Some(thread) = launch.start.thread_id()
            && let Some(asker) = Box::pin(self.answer_in(thread, request)).await?
        {
            return Ok(asker);
        }
        self.launcher.launch_as_asked(request, &launch, None).await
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
        let input = Value::from(request.input.clone());
        let (part, output) = match input["message"].as_str() {
            Some(text) => (Part::text(text), overlay(&text_input(&text.into()), &input)),
            None => (Part::data(input.clone()), input),
        };
        let (message, question) = (&Message::new(&key, Role::User, vec![part]), Some(&*question));
        let answer = Answer { key: &key, output, message, question, sight: Sight::Answer };
        let give = |decision: &mut Decision| Ok(answer.give(decision)?);
        Ok(self.runs.transact(run, Purpose::Command, give).await?.is_ok().then_some(run))
    }
}
