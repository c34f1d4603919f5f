//! Starting a run for a caller.

use std::sync::Arc;

use convoke_engine::RunId;
use convoke_runtime::launch::{Launcher, Lineage};
use convoke_runtime::{Error, Identity, Runtime, Scope, StartRequest};

pub struct Starts {
    caller: Arc<Identity>,
    launcher: Launcher,
}

impl Starts {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { caller: Arc::clone(caller), launcher: runtime.launcher(caller) }
    }

    /// Gives the run's id once the run is durable.
    pub async fn start(&self, request: &StartRequest) -> Result<RunId, Error> {
        if request.workflow_def.is_some() && !self.caller.may(Scope::Admin) {
            let why = "a `workflowDef` can read secrets, so it needs the scope admin: start a registered workflow";
            return Err(Error::Forbidden(why.to_owned()));
        }
        let launch = self.launcher.prepare(request, Lineage::default()).await?;
        self.launcher.launch_as_asked(request, &launch, None).await
    }
}
