//! Discovery: the list of agents, and each one's card.

use axum::http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use axum::http::{HeaderValue, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use convoke_a2a::{CARD_PATHS, Card, CardForm, Provider, Skill, http_date};
use convoke_runtime::CONDUCTOR_A2A_PATH;
use convoke_service::definitions::Agent;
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

const USUAL_MODES: [&str; 2] = ["application/json", "text/plain"];
const SCHEMAS_EXTENSION: &str = "urn:convoke:schemas:v1";

/// Under Conductor's base path if the caller used that, else under this server's own.
fn url_of(cx: &Context, name: &str) -> String {
    let is_conductors = cx.pattern.starts_with(CONDUCTOR_A2A_PATH);
    agent_url(
        &cx.base,
        if is_conductors { CONDUCTOR_A2A_PATH } else { cx.service.settings().a2a_path.as_str() },
        name,
    )
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Agent")]
pub(crate) struct Listed {
    name: String,
    url: String,
    /// The URL of its card.
    agent_card: String,
}

pub(crate) async fn list(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<Listed>>> {
    let agent = |name: String| {
        let url = url_of(&cx, &name);
        Listed { agent_card: format!("{url}/{}", CARD_PATHS[0]), url, name }
    };
    Ok(Json(cx.session.agents().served_names().await?.into_iter().map(agent).collect()))
}

pub(crate) async fn card(cx: Context, query: Versioned, _: NoBody) -> Answer<Cacheable> {
    Cacheable::new(&cx, &query, cx.subject()).await
}

/// At the origin, where the specification puts a card.
pub(crate) async fn sole(cx: Context, query: Versioned, _: NoBody) -> Answer<Cacheable> {
    match cx.session.agents().served_names().await?.as_slice() {
        [name] => Cacheable::new(&cx, &query, name).await,
        names => {
            let (count, list) = (names.len(), cx.service.settings().a2a_path.as_str());
            Err(Fault::not_found(format!(
                "{count} agents are served here: {list} lists their cards"
            )))
        }
    }
}

fn describe(cx: &Context, agent: &Agent) -> Card {
    let (plan, name) = (&agent.plan, agent.plan.name.clone());
    let description = plan.description.clone().unwrap_or_else(|| format!("The workflow {name}"));
    // A2A 1.0 wants at least one.
    let tags = if plan.tags.is_empty() { vec!["workflow".to_owned()] } else { plan.tags.clone() };
    let skill =
        Skill { id: name.clone(), name: name.clone(), description: description.clone(), tags };
    let usual_modes = || USUAL_MODES.map(str::to_owned).to_vec();
    Card {
        url: url_of(cx, &name),
        rest_url: agent_url(&cx.base, cx.service.settings().a2a_path.as_str(), &name),
        dialects: agent.dialects.clone(),
        name,
        description,
        version: plan.version.to_string(),
        provider: Some(Provider { organization: "Convoke".to_owned(), url: cx.base.clone() }),
        input_modes: agent.input_modes.clone().unwrap_or_else(usual_modes),
        output_modes: usual_modes(),
        streams: cx.settings.can_stream(),
        extensions: Vec::new(),
        skills: vec![skill],
        bearer: cx.settings.api_key.is_some(),
    }
}

/// The card, and what the definition declares of its input and output.
pub(super) fn extended(cx: &Context, agent: &Agent) -> Option<Card> {
    let declared = ["inputParameters", "inputSchema", "outputSchema"].into_iter();
    let declared = declared.filter_map(|key| Some((key, agent.plan.source.get(key)?.clone())));
    let schemas = json!({
        "uri": SCHEMAS_EXTENSION,
        "description": "What the workflow declares of its input and output",
        "params": declared.collect::<Value>(),
    });
    Some(Card { extensions: vec![schemas], ..describe(cx, agent) }).filter(|card| card.bearer)
}

pub(crate) struct Cacheable {
    card: Json<Value>,
    modified: Option<String>,
    known_tags: Option<String>,
}

impl Cacheable {
    async fn new(cx: &Context, query: &Versioned, name: &str) -> Answer<Self> {
        let agent = cx.session.agents().agent(name).await?;
        let card = describe(cx, &agent);
        Ok(Self {
            card: Json(card.render(CardForm::for_version(query.version(cx)))),
            modified: http_date(agent.registered),
            known_tags: cx.header(IF_NONE_MATCH.as_str()).map(str::to_owned),
        })
    }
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
        let modified = self.modified.as_deref().and_then(|date| date.parse().ok());
        response.headers_mut().extend(modified.map(|date: HeaderValue| (LAST_MODIFIED, date)));
        Ok(response)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        let mut responses = Json::<Value>::describe(schemas);
        responses["304"] = json!({"description": "If-None-Match names the card's ETag"});
        responses
    }
}
