//! Registering and reading definitions and TaskDefs.

use std::collections::BTreeMap;

use convoke_runtime::Millis;
use convoke_service::definitions::Version;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Data;
use crate::a2a::agent_url;
use crate::body::{Batch, NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::{Flag, NoQuery};
use crate::reply::Json;

/// A workflow's definition, as Conductor writes it.
#[derive(Deserialize, Serialize, JsonSchema)]
pub(crate) struct WorkflowDef(#[schemars(with = "Data")] Value);

/// The retry, timeout and concurrency settings of tasks of one name, as Conductor writes them.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TaskDef(#[schemars(with = "Data")] Value);

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Registered {
    bulk_successful_results: Vec<String>,
    /// Always empty, since one bad definition refuses the whole request.
    bulk_error_results: BTreeMap<String, String>,
    warnings: Vec<String>,
    /// By name, the URL of each that is served over A2A.
    agent_urls: BTreeMap<String, String>,
}

pub(crate) async fn register(
    cx: &Context,
    definitions: &[Value],
    overwrite: bool,
) -> Answer<Registered> {
    let mut registered = Registered::default();
    for checked in cx.session.definitions().register(definitions, overwrite).await? {
        let name = checked.name;
        for warning in checked.warnings {
            let warning = format!("{name:?} version {}: {warning}", checked.version);
            tracing::info!("warning for {warning}");
            registered.warnings.push(warning);
        }
        if checked.is_served {
            let url = agent_url(&cx.base, cx.service.settings().a2a_path.as_str(), &name);
            tracing::info!("serving {name:?} over A2A at {url}");
            registered.agent_urls.insert(name.clone(), url);
        }
        registered.bulk_successful_results.push(name);
    }
    cx.note(registered.bulk_successful_results.join(", "));
    Ok(registered)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Create {
    /// Replace the version if it exists.
    #[serde(default)]
    overwrite: Flag,
}

pub(crate) async fn create(
    cx: Context,
    query: Create,
    Object(WorkflowDef(definition)): Object<WorkflowDef>,
) -> Answer<()> {
    register(&cx, &[definition], query.overwrite.0).await.map(drop)
}

pub(crate) async fn upsert(
    cx: Context,
    _: NoQuery,
    Batch(definitions, _): Batch<WorkflowDef>,
) -> Answer<Json<Registered>> {
    register(&cx, &definitions, true).await.map(Json)
}

pub(crate) async fn validate(
    cx: Context,
    _: NoQuery,
    Object(WorkflowDef(definition)): Object<WorkflowDef>,
) -> Answer<()> {
    Ok(cx.session.definitions().validate(&[definition]).await.map(drop)?)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Which {
    /// The highest if it is absent.
    version: Option<u32>,
}

pub(crate) async fn one(cx: Context, query: Which, _: NoBody) -> Answer<Json<WorkflowDef>> {
    Ok(Json(WorkflowDef(cx.session.definitions().definition(cx.subject(), query.version).await?)))
}

pub(crate) async fn all(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<WorkflowDef>>> {
    Ok(Json(
        cx.session.definitions().definitions(false).await?.into_iter().map(WorkflowDef).collect(),
    ))
}

pub(crate) async fn latest(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<WorkflowDef>>> {
    Ok(Json(
        cx.session.definitions().definitions(true).await?.into_iter().map(WorkflowDef).collect(),
    ))
}

pub(crate) async fn names(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<String>>> {
    Ok(Json(cx.session.definitions().versions().await?.into_keys().collect()))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkflowVersion {
    name: String,
    version: u32,
    create_time: Millis,
}

pub(crate) async fn all_versions(
    cx: Context,
    _: NoQuery,
    _: NoBody,
) -> Answer<Json<BTreeMap<String, Vec<WorkflowVersion>>>> {
    let all = cx.session.definitions().versions().await?;
    Ok(Json(all.iter().map(|(name, versions)| (name.clone(), listed(name, versions))).collect()))
}

pub(crate) async fn versions(
    cx: Context,
    _: NoQuery,
    _: NoBody,
) -> Answer<Json<Vec<WorkflowVersion>>> {
    let (name, all) = (cx.subject(), cx.session.definitions().versions().await?);
    let missing = || Fault::not_found(format!("the workflow \"{name}\" is not registered"));
    Ok(Json(listed(name, all.get(name).ok_or_else(missing)?)))
}

fn listed(name: &str, versions: &[Version]) -> Vec<WorkflowVersion> {
    let view = |&Version { version, created }| WorkflowVersion {
        name: name.to_owned(),
        version,
        create_time: created,
    };
    versions.iter().map(view).collect()
}

pub(crate) async fn delete(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.definitions().unregister(cx.subject(), cx.version()?).await?)
}

pub(crate) async fn upsert_task_defs(
    cx: Context,
    _: NoQuery,
    Batch(task_defs, _): Batch<TaskDef>,
) -> Answer<()> {
    cx.note(task_defs.iter().filter_map(|def| def["name"].as_str()).collect::<Vec<_>>().join(", "));
    Ok(cx.session.definitions().register_task_defs(&task_defs).await?)
}

pub(crate) async fn task_defs(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<TaskDef>>> {
    Ok(Json(cx.session.definitions().task_defs().await?.into_iter().map(TaskDef).collect()))
}

pub(crate) async fn task_def(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<TaskDef>> {
    Ok(Json(TaskDef(cx.session.definitions().task_def(cx.subject()).await?)))
}

pub(crate) async fn delete_task_def(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.definitions().unregister_task_def(cx.subject()).await?)
}
