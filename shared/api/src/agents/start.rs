//! Starting an agent.

use convoke_runtime::sdk::Workers;
use convoke_runtime::{Scope, StartRequest};
use serde_json::json;

use super::definitions::{Accepted, check_deployed, deployed};
use super::request::AgentRequest;
use crate::body::Object;
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;
use crate::reply::Json;

pub(crate) async fn start(
    cx: Context,
    _: NoQuery,
    Object(mut it): Object<AgentRequest>,
) -> Answer<Json<Accepted>> {
    let (definition, is_inline) = match it.take_definition()? {
        Some(given) if cx.session.caller().may(Scope::Admin) => (given, true),
        Some(given) => (check_deployed(&cx, given).await?, false),
        None => (
            deployed(&cx, it.name.as_deref().unwrap_or_default(), it.version).await?.source.clone(),
            false,
        ),
    };
    let (accepted, workers) = (Accepted::of(&definition), Workers::of(&definition));
    let input = [
        ("prompt", json!(it.prompt)),
        ("media", json!(it.media)),
        ("session_id", json!(it.session_id)),
        ("context", json!(it.context.unwrap_or_default())),
    ];
    let request = StartRequest {
        name: accepted.agent_name.clone(),
        input: input
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect::<serde_json::Value>()
            .into(),
        task_to_domain: it.run_id.map(|domain| workers.task_to_domain(&domain)).unwrap_or_default(),
        workflow_def: is_inline.then_some(definition),
        idempotency_key: it.idempotency_key.filter(|key| !key.is_empty()),
        timeout: it.timeout_seconds.filter(|&it| it > 0).map(|it| u64::from(it) * 1000),
        traceparent: cx.traceparent(),
        ..StartRequest::default()
    };
    let id = cx.session.starts().start(&request).await?;
    Ok(Json(Accepted { execution_id: Some(id.to_string()), ..accepted }))
}
