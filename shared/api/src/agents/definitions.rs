//! Agents that are registered under their names.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoke_runtime::sdk::{self, SDK, Workers};
use convoke_runtime::{Error, Plan, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::AgentRequest;
use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::Json;
use crate::rest::definitions::register;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentAccepted")]
pub(crate) struct Accepted {
    /// The run's id, if one was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<String>,
    pub agent_name: String,
    /// The queues of its functions.
    pub required_workers: BTreeSet<String>,
}

impl Accepted {
    pub fn of(definition: &Value) -> Self {
        let agent_name = definition["name"].as_str().unwrap_or_default().to_owned();
        Self { execution_id: None, agent_name, required_workers: Workers::of(definition).queues }
    }
}

pub(super) async fn deployed(cx: &Context, name: &str, version: Option<u32>) -> Answer<Arc<Plan>> {
    let plan = cx.session.definitions().registered_plan(name, version.filter(|&it| it > 0)).await?;
    let other = || {
        Fault::not_found(format!(
            "\"{name}\" is a workflow or a flow, and no agent: find it under /api/workflow and /api/metadata"
        ))
    };
    plan.is_sdk_agent.then_some(plan).ok_or_else(other)
}

/// The SDKs send the whole configuration with every start, and whenever they serve its functions.
pub(super) async fn check_deployed(cx: &Context, given: Value) -> Result<Value, Error> {
    let name = given["name"].as_str().unwrap_or_default();
    match cx.session.definitions().registered_plan(name, None).await {
        Ok(plan) if plan.source == given => Ok(given),
        Err(error) if !error.is_refusal() => Err(error),
        Ok(_) | Err(_) => Err(Error::Forbidden(format!(
            "\"{name:.140}\" is not deployed in this form, and an agent can read secrets, so this needs the scope admin: deploy it first"
        ))),
    }
}

pub(crate) async fn deploy(
    cx: Context,
    _: NoQuery,
    Object(mut request): Object<AgentRequest>,
) -> Answer<Json<Accepted>> {
    let definition = request.needed_definition()?;
    let accepted = Accepted::of(&definition);
    if !cx.session.caller().may(Scope::Admin) {
        return Ok(check_deployed(&cx, definition).await.map(|_| Json(accepted))?);
    }
    match cx.session.definitions().registered_plan(&accepted.agent_name, None).await {
        Ok(plan) if !plan.is_sdk_agent => {
            let why = format!(
                "\"{}\" is a workflow or a flow: rename the agent, or unregister that",
                plan.name
            );
            return Err(Error::Conflict(why).into());
        }
        Err(error) if !error.is_refusal() => return Err(error.into()),
        Ok(_) | Err(_) => {}
    }
    register(&cx, &[definition], true).await?;
    Ok(Json(accepted))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentCompiled")]
pub(crate) struct Compiled {
    /// An outline, whose `tasks` are the flow's steps. Only a deployment registers an agent.
    workflow_def: Value,
    /// The flow that it runs as.
    flow: Option<Value>,
    required_workers: BTreeSet<String>,
    warnings: Vec<String>,
}

pub(crate) async fn compile(
    cx: Context,
    _: NoQuery,
    Object(mut request): Object<AgentRequest>,
) -> Answer<Json<Compiled>> {
    let mut workflow_def = request.needed_definition()?;
    let checked = cx.session.definitions().validate(std::slice::from_ref(&workflow_def)).await?;
    let (flow, required_workers) = (sdk::flow_of(&workflow_def), Workers::of(&workflow_def).queues);
    let steps = flow.iter().filter_map(|it| it["steps"].as_array()).flatten();
    let task = |step: &Value| json!({ "name": step["id"], "taskReferenceName": step["id"], "type": step["type"] });
    workflow_def["tasks"] = steps.map(task).collect();
    Ok(Json(Compiled {
        flow,
        required_workers,
        warnings: checked.iter().flat_map(|it| &it.warnings).map(ToString::to_string).collect(),
        workflow_def,
    }))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentSummary {
    name: Value,
    version: Value,
    /// `conductor` or `openai`.
    r#type: Value,
    description: Value,
    create_time: Value,
    update_time: Value,
}

pub(crate) async fn list(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<AgentSummary>>> {
    let summary = |it: &Value| {
        Some(AgentSummary {
            description: sdk::config_of(it)?["description"].clone(),
            name: it["name"].clone(),
            version: it["version"].clone(),
            r#type: it["metadata"][SDK].clone(),
            create_time: it["createTime"].clone(),
            update_time: it["updateTime"].clone(),
        })
    };
    Ok(Json(cx.session.definitions().definitions(true).await?.iter().filter_map(summary).collect()))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Version {
    version: Option<u32>,
}

pub(crate) async fn get(cx: Context, query: Version, _: NoBody) -> Answer<Json<Value>> {
    let plan = deployed(&cx, cx.subject(), query.version).await?;
    Ok(Json(sdk::config_of(&plan.source).cloned().unwrap_or_default()))
}

pub(crate) async fn delete(cx: Context, query: Version, _: NoBody) -> Answer<()> {
    let plan = deployed(&cx, cx.subject(), query.version).await?;
    Ok(cx.session.definitions().unregister(&plan.name, plan.version).await?)
}
