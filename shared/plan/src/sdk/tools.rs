//! An `agentConfig`'s tools and hand-offs, as the entries of a flow's allowlist.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::config::{CONFIG, Child, Config, ToolConfig, read, refuse_all, unsupported};
use super::workers;
use crate::fields::Notes;
use crate::flow::as_literal;
use crate::problem::join;
use crate::{Handoff, Problem, ToolSource};

const JSON: &str = "application/json";
/// The SDKs send this `max_tools` unless told otherwise.
const USUAL_MOST_TOOLS: u64 = 64;
/// The wait before a flow's first retry.
const USUAL_DELAY_SECONDS: u64 = 2;

pub(super) struct Entry {
    pub written: Value,
    /// What takes the place of the flow's own.
    pub source: Option<ToolSource>,
    /// An agent's definition, and the schema of the arguments that it is called with.
    pub child: Option<(Value, Value)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Http {
    url: String,
    method: Option<String>,
    headers: Option<Map<String, Value>>,
    accept: Option<Value>,
    content_type: Option<String>,
    credentials: Option<Vec<String>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Mcp {
    server_url: String,
    headers: Option<Map<String, Value>>,
    tool_names: Option<Vec<String>>,
    max_tools: Option<u64>,
    credentials: Option<Vec<String>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgentTool {
    #[serde(rename = "agentConfig")]
    _agent: Value,
    retry_count: Option<u32>,
    retry_delay_seconds: Option<u64>,
    optional: Option<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// One for each tool, in their order, and then one for each of the `agents`.
pub(super) fn entries(config: &Config, refusals: &Notes) -> Vec<Entry> {
    let of_tool = |(index, tool): (usize, &ToolConfig)| {
        let place = format!("{CONFIG}.tools[{index}]");
        let reader = Reader { tool, place: &place, refusals };
        // One that is refused keeps its place, so that the others' problems are found at theirs.
        let mut entry = reader.entry(config.agent_of_tool(index)).unwrap_or_else(|| {
            Entry::plain(json!({ "name": format!("refused_{index}"), "worker": "refused" }))
        });
        entry.written["description"] = json!(tool.description.as_ref().filter(|it| !it.is_empty()));
        entry.written["timeout"] =
            json!(tool.timeout_seconds.filter(|&it| it > 0).map(|it| format!("{it}s")));
        entry
    };
    let is_final = config.synthesize == Some(false);
    let handoffs = config.members().map(|child| handoff(child, is_final));
    config.tools().iter().enumerate().map(of_tool).chain(handoffs).collect()
}

/// Hooks are inherited, so this one names its agent.
pub(super) fn approval_hook(config: &Config, refusals: &Notes) -> Option<Value> {
    let guarded = config.tools().iter().filter(|tool| tool.approval_required == Some(true));
    let test = |tool: &ToolConfig| match tool.kind() {
        "mcp" => r#".taskType == "CALL_MCP_TOOL""#.to_owned(),
        _ => format!(".tool == {}", json!(tool.name)),
    };
    let tests = guarded.map(test).reduce(|all, next| format!("{all} or {next}"))?;
    let mut hook = match config.metadata.as_ref().and_then(|it| it.get("approval")) {
        Some(terms) => read(terms, &join(CONFIG, "metadata.approval"), refusals)?,
        None => Map::new(),
    };
    let when = format!(".workflow == {} and ({tests})", json!(config.name));
    let fixed = [("before", "tool_call"), ("when", &when), ("then", "ask")];
    hook.extend(fixed.map(|(key, value)| (key.to_owned(), value.into())));
    Some(hook.into())
}

fn handoff(child: Child, is_final: bool) -> Entry {
    let config = child.config();
    let name = config["name"].as_str().unwrap_or_default().to_owned();
    let about = ["description", "instructions"].iter().find_map(|key| config[key].as_str());
    let sees_history = config["includeContents"] != "none";
    let request = match sees_history {
        true => request_arguments(
            "What it is to do, if that needs saying. It sees the conversation.",
            false,
        ),
        false => request_arguments("The request, with all that is needed to answer it.", true),
    };
    let written = json!({
        "agent": name,
        "name": format!("transfer_to_{:.52}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase()),
        "description": format!("Hands the request to the agent {name}. {}", about.unwrap_or_default()).trim(),
    });
    let source = ToolSource::SdkAgent { name, handoff: Some(Handoff { sees_history, is_final }) };
    Entry { written, source: Some(source), child: Some((child.definition, request)) }
}

fn request_arguments(about: &str, is_required: bool) -> Value {
    let request = json!({ "type": "string", "description": about });
    let required = Vec::from_iter(is_required.then_some("request"));
    json!({ "type": "object", "properties": { "request": request }, "required": required })
}

impl Entry {
    fn plain(written: Value) -> Self {
        Self { written, source: None, child: None }
    }
}

struct Reader<'a> {
    tool: &'a ToolConfig,
    place: &'a str,
    refusals: &'a Notes,
}

impl Reader<'_> {
    fn entry(&self, child: Option<Child>) -> Option<Entry> {
        let ToolConfig { name, input_schema, config, rest, .. } = self.tool;
        let (written, place) =
            (Value::from(config.clone().unwrap_or_default()), join(self.place, "config"));
        let is_workers =
            |key: &String| self.tool.kind() == "worker" && workers::KEYS.contains(&key.as_str());
        refuse_all(rest.iter().filter(|(key, _)| !is_workers(key)), self.place, self.refusals);
        match self.tool.kind() {
            "worker" => {
                refuse_all(config.iter().flatten(), &place, self.refusals);
                let task_def = workers::own_task_def(rest, self.place, self.refusals);
                let written = json!({ "name": name, "input_schema": input_schema, "worker": name, "retries": 0 });
                Some(Entry {
                    source: Some(ToolSource::SdkWorker { task_def }),
                    ..Entry::plain(written)
                })
            }
            "http" => Some(self.http(read(&written, &place, self.refusals)?)),
            "mcp" => Some(self.mcp(read(&written, &place, self.refusals)?)),
            "agent_tool" => Some(self.agent(&read(&written, &place, self.refusals)?, child?)),
            other => {
                self.refuse(
                    "toolType",
                    &format!("give worker, http, mcp or agent_tool, not \"{other:.40}\""),
                );
                None
            }
        }
    }

    fn refuse(&self, key: &str, cure: &str) {
        self.refusals.add(unsupported(&join(self.place, key), cure));
    }

    fn refuse_rest(&self, rest: &Map<String, Value>) {
        refuse_all(rest, &join(self.place, "config"), self.refusals);
    }

    fn http(&self, it: Http) -> Entry {
        self.refuse_rest(&it.rest);
        if it.content_type.is_some_and(|it| !it.starts_with(JSON)) {
            self.refuse("config.contentType", "the arguments are sent as application/json");
        }
        let mut headers = self.headers(it.headers, it.credentials);
        let accepted = match it.accept {
            Some(Value::Array(types)) => {
                Vec::from_iter(types.iter().filter_map(Value::as_str)).join(", ")
            }
            other => other.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned(),
        };
        if !accepted.is_empty() && !headers.keys().any(|name| name.eq_ignore_ascii_case("accept")) {
            headers.insert("Accept".to_owned(), as_literal(&accepted.into()));
        }
        let method = it.method.unwrap_or_else(|| "GET".to_owned());
        let mut http = as_literal(&json!({ "url": it.url, "method": method }));
        http["headers"] = headers.into();
        Entry::plain(
            json!({ "name": self.tool.name, "input_schema": self.tool.input_schema, "http": http }),
        )
    }

    fn mcp(&self, it: Mcp) -> Entry {
        self.refuse_rest(&it.rest);
        if it.max_tools.is_some_and(|most| most < USUAL_MOST_TOOLS) {
            self.refuse(
                "config.max_tools",
                "the model is offered every tool, so choose with `tool_names`",
            );
        }
        let (url, headers) =
            (as_literal(&it.server_url.into()), self.headers(it.headers, it.credentials));
        Entry::plain(json!({ "mcp": url, "headers": headers, "only": it.tool_names }))
    }

    fn agent(&self, it: &AgentTool, child: Child) -> Entry {
        self.refuse_rest(&it.rest);
        if it.optional == Some(false) {
            self.refuse("config.optional", "an agent's failure goes to the model that called it");
        }
        if it.retry_delay_seconds.is_some_and(|it| it != USUAL_DELAY_SECONDS) {
            self.refuse("config.retryDelaySeconds", "an agent is retried after 2, 4, 6… seconds");
        }
        let name = child.config()["name"].as_str().unwrap_or_default().to_owned();
        let request = request_arguments("The request, with all that is needed to answer it.", true);
        Entry {
            written: json!({ "agent": name, "name": self.tool.name, "retries": it.retry_count }),
            source: Some(ToolSource::SdkAgent { name, handoff: None }),
            child: Some((child.definition, request)),
        }
    }

    /// `${NAME}` is the secret of that name, if it is among the tool's `credentials`.
    fn headers(
        &self,
        written: Option<Map<String, Value>>,
        credentials: Option<Vec<String>>,
    ) -> Map<String, Value> {
        let literal = |text: &str| as_literal(&text.into()).as_str().unwrap_or_default().to_owned();
        let mut headers = written.unwrap_or_default();
        for (name, value) in &mut headers {
            let Some(mut text) = value.as_str().map(literal) else { continue };
            for secret in credentials.iter().flatten() {
                text = text.replace(
                    &literal(&format!("${{{secret}}}")),
                    &format!("{{{{secrets.{secret}}}}}"),
                );
            }
            if text.contains(&literal("${")) {
                let place = join(self.place, &format!("config.headers.{name}"));
                self.refusals.add(Problem::new(
                    place,
                    "names a secret that is not among `credentials`: add it",
                ));
            }
            *value = text.into();
        }
        headers
    }
}
