//! YAML flows. Once registered, they are started and read like any workflow.

use convoke_runtime::{Error, flow_definition, flow_text};

use super::definitions::{Registered, register};
use crate::body::{NoBody, Yaml};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::Json;

pub(crate) async fn put(cx: Context, _: NoQuery, Yaml(text): Yaml) -> Answer<Json<Registered>> {
    let definition = flow_definition(cx.subject(), &text).map_err(Error::from)?;
    register(&cx, &[definition], true).await.map(Json)
}

pub(crate) async fn get(cx: Context, _: NoQuery, _: NoBody) -> Answer<Yaml> {
    let name = cx.subject();
    let definition = cx.session.definitions().definition(name, None).await?;
    let other =
        || Fault::not_found(format!("\"{name}\" is no flow: read it under /api/metadata/workflow"));
    flow_text(&definition).map(|text| Yaml(text.to_owned())).ok_or_else(other)
}

pub(crate) async fn delete(cx: Context, query: NoQuery, body: NoBody) -> Answer<()> {
    let (session, name) = (cx.session.clone(), cx.subject().to_owned());
    get(cx, query, body).await?;
    Ok(session.definitions().unregister(&name, 1).await?)
}
