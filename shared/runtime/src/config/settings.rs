//! What an operator can set.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_a2a::{A2A_PATH, CONDUCTOR_A2A_PATH};
use convoke_engine::{Millis, StandIn};
use convoke_plan::Limits;
use url::Url;

use super::Config;

#[derive(Clone, Debug)]
pub struct Settings {
    pub limits: Limits,
    /// The values of `${workflow.env.NAME}`.
    pub env: BTreeMap<String, String>,
    /// Whether any workflow is served over A2A.
    pub serves_agents: bool,
    /// Workflows to serve although they do not opt in; `*` stands for all.
    pub also_served: Vec<String>,
    /// The base path in agents' URLs. `A2A_PATH` answers as well.
    pub a2a_path: String,
    /// The origins whose pages may talk to served flows.
    pub allowed_origins: Vec<String>,
    /// The model of a flow that names none, and its fallbacks.
    pub models: Vec<String>,
    /// The most requests in a minute from a caller with a named key or a token. 0 is no limit.
    pub rate_limit: u32,
    /// How long a tree is kept after it has ended. With none, for ever.
    pub retention: Option<Millis>,
    /// The most outside calls that one process has in flight.
    pub most_calls: usize,
    /// The bytes that one process may spend on large requests, and on the inputs of busy runs.
    pub most_memory: usize,
    /// Set in a function that is too small for some work.
    pub small: Option<Small>,
    /// When this process started, if it is the only server. Otherwise 0.
    pub serving_since: Millis,
    pub config: Config,
    /// Why `config` is an earlier one, if it is.
    pub config_fault: Option<String>,
    pub stand_in: Option<Arc<dyn StandIn>>,
}

/// Such a function leaves an expression that passes its limits to the orchestrator.
#[derive(Clone, Copy, Debug)]
pub struct Small {
    /// In bytes of log, as is `largest_run`.
    pub cached_bytes: usize,
    /// Loading a larger one is an error.
    pub largest_run: usize,
}

const USUAL_MOST_CALLS: usize = 12_000;
const USUAL_MOST_MEMORY: usize = 1 << 30;
const USUAL_RATE_LIMIT: u32 = 30_000;
/// The first segments of the API's and the console's own paths.
const TAKEN_PATHS: &[&str] = &[
    "ag-ui",
    "spending",
    "api",
    "assets",
    "chat",
    "definitions",
    "health",
    "inbox",
    "mcp",
    "metrics",
    "ready",
    "runs",
    "sign-in",
    "sign-out",
];

impl Default for Settings {
    fn default() -> Self {
        let (limits, env, also_served, models, config) = Default::default();
        Self {
            limits,
            env,
            serves_agents: true,
            also_served,
            a2a_path: A2A_PATH.to_owned(),
            allowed_origins: Vec::new(),
            models,
            rate_limit: USUAL_RATE_LIMIT,
            retention: None,
            most_calls: USUAL_MOST_CALLS,
            most_memory: USUAL_MOST_MEMORY,
            config,
            stand_in: None,
            small: None,
            serving_since: 0,
            config_fault: None,
        }
    }
}

impl Settings {
    /// All but `config`, which each back end keeps in its own place.
    pub fn from_env() -> Result<Self, String> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let with_prefix = |prefix| {
            std::env::vars_os().filter_map(move |(name, value)| {
                Some((name.to_str()?.strip_prefix(prefix)?.to_owned(), value.into_string().ok()?))
            })
        };
        let list = |name| {
            let written = variable(name).unwrap_or_default();
            written.split_terminator(',').map(|item| item.trim().to_owned()).collect()
        };
        let number = |name| {
            let refuse = |_| format!("{name} must be a whole number, 0 or more");
            variable(name).map(|text| text.trim().parse::<u32>().map_err(refuse)).transpose()
        };
        let limit = |name, usual| Limits::read_one(name, variable(name), usual);
        Ok(Self {
            limits: Limits::from_variables(variable)?,
            env: with_prefix("CONDUCTOR_ENV_").chain(with_prefix("CONVOKE_ENV_")).collect(),
            serves_agents: match variable("CONVOKE_A2A").as_deref() {
                None | Some("on") => true,
                Some("off") => false,
                Some(other) => {
                    return Err(format!("CONVOKE_A2A must be on or off, not \"{other}\""));
                }
            },
            also_served: list("CONVOKE_A2A_SERVE"),
            allowed_origins: origins(list("CONVOKE_ALLOWED_ORIGINS"))?,
            models: list("CONVOKE_MODEL"),
            rate_limit: number("CONVOKE_RATE_LIMIT")?.unwrap_or(USUAL_RATE_LIMIT),
            retention: variable("CONVOKE_RETENTION_DAYS").as_deref().map(retention).transpose()?,
            most_calls: limit("CONVOKE_MAX_CALLS", USUAL_MOST_CALLS)?,
            most_memory: limit("CONVOKE_MAX_MEMORY_BYTES", USUAL_MOST_MEMORY)?,
            config: Config::default(),
            stand_in: None,
            small: None,
            serving_since: 0,
            config_fault: None,
            a2a_path: base_path(
                &variable("CONVOKE_A2A_PATH").unwrap_or_else(|| A2A_PATH.to_owned()),
            )?,
        })
    }
}

/// 0 is refused, since it could be meant as "keep nothing" or as "keep everything".
fn retention(days: &str) -> Result<Millis, String> {
    let number = days.trim().parse().ok().filter(|days: &f64| days.is_finite() && *days > 0.0);
    number.map(|days| (days * 86_400_000.0).ceil() as Millis).ok_or_else(|| {
        format!("CONVOKE_RETENTION_DAYS must be a number above 0, or unset to keep every run, not \"{days}\"")
    })
}

/// As browsers write them.
fn origins(written: Vec<String>) -> Result<Vec<String>, String> {
    let origin = |text: &String| {
        let url = Url::parse(text).ok().filter(|url| url.origin().is_tuple() && url.path() == "/");
        url.filter(|_| !text.contains('*')).map(|url| url.origin().ascii_serialization()).ok_or_else(|| {
            format!("CONVOKE_ALLOWED_ORIGINS must list origins like https://app.example.com, not \"{text}\"")
        })
    };
    written.iter().map(origin).collect()
}

fn base_path(written: &str) -> Result<String, String> {
    let path = written.trim_matches('/');
    let is_plain = |segment: &str| {
        !segment.is_empty()
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    // Under these prefixes, the A2A path would hide other routes.
    let is_taken = path.split('/').next().is_some_and(|first| TAKEN_PATHS.contains(&first))
        || path.starts_with("a2a/");
    if path.split('/').all(is_plain) && (!is_taken || path == &CONDUCTOR_A2A_PATH[1..]) {
        return Ok(format!("/{path}"));
    }
    Err(format!(
        "CONVOKE_A2A_PATH must be a path like /agents, outside /api, /a2a and the console's pages, not \"{written}\""
    ))
}
