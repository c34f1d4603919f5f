//! From a trigger's event to its run. Each trigger is a caller of its own.

use convoke_engine::RunId;
use convoke_runtime::base::check_label;
use convoke_runtime::config::Trigger;
use convoke_runtime::launch::{Launch, Launcher, Lineage};
use convoke_runtime::{Error, Identity, StartRequest};
use serde_json::{Map, Value};

use crate::session::SessionFactory;

/// A start that has passed its checks.
pub(super) struct Firing {
    launcher: Launcher,
    id: RunId,
    launch: Launch,
}

impl Firing {
    /// `event` identifies this event among the trigger's events.
    pub async fn prepare(
        sessions: &SessionFactory,
        trigger: Trigger<'_>,
        event: &str,
        input: Map<String, Value>,
    ) -> Result<Self, Error> {
        check_label("the event's id", event)?;
        let Trigger { table, name, workflow, namespace } = trigger;
        let session = sessions.open(Identity::new(&format!("{table}.{name}"), namespace.clone()));
        let request = StartRequest {
            name: workflow.to_owned(),
            input: input.into(),
            correlation_id: Some(event.to_owned()),
            context: Map::from_iter([("event".to_owned(), event.into())]),
            ..StartRequest::default()
        };
        let launcher = session.launcher();
        let launch = launcher.prepare(&request, Lineage::default()).await?;
        Ok(Self { launcher, id: RunId::derive(&["trigger", table, name, event]), launch })
    }

    pub async fn launch(&self) -> Result<RunId, Error> {
        self.launcher.launch(self.id, &self.launch, false, None).await.map(|_| self.id)
    }
}

/// A message that must be a JSON object.
pub(super) fn object(what: &str, body: &[u8]) -> Result<Map<String, Value>, Error> {
    serde_json::from_slice(body)
        .map_err(|why| Error::Invalid(format!("{what} must be a JSON object: {why}")))
}
