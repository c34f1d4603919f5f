//! Discovery: the list of agents, and each one's card.

use axum::http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderValue, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use convoke_a2a::{CARD_PATHS, Card, CardForm, Provider, Skill};
use convoke_runtime::A2A_PATH;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Versioned, agent_url};
use crate::body::NoBody;
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::{NoQuery, items};
use crate::reply::{Json, Rendered, Reply, empty};

/// Under Conductor's base path if the caller used that, else under this server's own.
fn url_of(cx: &Context, name: &str) -> String {
    let base_path = cx.pattern.split_once("/{").map_or(cx.pattern, |(base_path, _)| base_path);
    agent_url(&cx.base, if base_path == A2A_PATH { cx.runtime.a2a_path() } else { base_path }, name)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Agent {
    name: String,
    url: String,
    /// The URL of its card.
    agent_card: String,
}

pub(crate) async fn list(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<Agent>>> {
    let agent = |name: String| {
        let url = url_of(&cx, &name);
        Agent { agent_card: format!("{url}/{}", CARD_PATHS[0]), url, name }
    };
    Ok(Json(cx.runtime.served_names().await?.into_iter().map(agent).collect()))
}

pub(crate) async fn card(cx: Context, query: Versioned, _: NoBody) -> Answer<Cacheable> {
    let plan = cx.runtime.served(cx.subject()).await?;
    let name = plan.name.clone();
    let description = plan.description.clone().unwrap_or_else(|| format!("The workflow {name}"));
    // A2A 1.0 wants at least one.
    let tags = if plan.tags.is_empty() { vec!["workflow".to_owned()] } else { plan.tags.clone() };
    let skill =
        Skill { id: name.clone(), name: name.clone(), description: description.clone(), tags };
    let card = Card {
        url: url_of(&cx, &name),
        name,
        description,
        version: plan.version.to_string(),
        provider: Some(Provider { organization: "Convoke".to_owned(), url: cx.base.clone() }),
        modes: vec!["application/json".to_owned(), "text/plain".to_owned()],
        skills: vec![skill],
        bearer: cx.settings.api_key.is_some(),
    };
    Ok(Cacheable {
        card: Json(card.render(CardForm::for_version(query.version(&cx)))),
        known_tags: cx.header(IF_NONE_MATCH.as_str()).map(str::to_owned),
    })
}

pub(crate) struct Cacheable {
    card: Json<Value>,
    known_tags: Option<String>,
}

impl Reply for Cacheable {
    fn render(&self) -> Answer<Rendered> {
        let whole = self.card.render()?;
        let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(whole.body())));
        let is_known = items(self.known_tags.as_deref())
            .any(|known| known == "*" || known.trim_start_matches("W/") == tag);
        let mut response = if is_known { empty(StatusCode::NOT_MODIFIED) } else { whole };
        let tag = HeaderValue::try_from(tag).map_err(|error| Fault::internal(error.to_string()))?;
        response.headers_mut().extend([
            (ETAG, tag),
            (VARY, HeaderValue::from_static("A2A-Version")),
            (CACHE_CONTROL, HeaderValue::from_static("private, max-age=60")),
        ]);
        Ok(response)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        let mut responses = Json::<Value>::describe(schemas);
        responses["304"] = json!({"description": "If-None-Match names the card's ETag"});
        responses
    }
}
