//! LIST_MCP_TOOLS and CALL_MCP_TOOL.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::json::{as_text, items, json_or_text, object, structure};
use crate::tool_output::File;
use crate::{Failure, Headers, Input, Outcome, ToolOutput, bad_input, is_secret_name};

/// The inputs that are not a tool's arguments. FORK_JOIN_DYNAMIC adds `__index`.
const OWN_INPUTS: [&str; 5] = ["mcpServer", "method", "headers", "arguments", "__index"];

/// `[mcp.NAME]` in `convoke.toml`: a server that runs as a child process, and speaks on stdio.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StdioServer {
    pub command: Vec<String>,
    /// Where it runs. By default, where Convoke does.
    pub directory: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// More variables, each with the name of the secret that is its value.
    #[serde(default)]
    pub secrets: BTreeMap<String, String>,
    /// The namespaces whose runs may use it; `*` stands for all. By default, `default` alone.
    pub namespaces: Option<Vec<String>>,
}

impl StdioServer {
    /// Whether a definition's `mcpServer` names such a server, and is no URL.
    pub fn is_name(address: &str) -> bool {
        !address.is_empty()
            && address.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    }

    pub fn check(&self, name: &str) -> Result<(), &'static str> {
        if !Self::is_name(name) {
            Err("a name is letters, digits, hyphens and underscores")
        } else if self.command.first().is_none_or(|program| program.trim().is_empty()) {
            Err("`command` must be a program and its arguments, as in [\"uvx\", \"some-server\"]")
        } else if !self.secrets.values().all(|it| is_secret_name(it)) {
            Err(
                "each of `secrets` must be a secret's name, such as GITHUB_TOKEN, and never its value",
            )
        } else {
            Ok(())
        }
    }
}

#[derive(Clone)]
pub struct McpServer {
    /// A URL, or the name of a `StdioServer`.
    pub address: String,
    pub headers: Headers,
    /// Names the session from the start, before the server has given it an id. It is no credential.
    pub session_key: String,
    pub session: McpSession,
}

impl McpServer {
    /// The server, with a session that is yet to be opened.
    pub fn read(input: Input) -> Result<Self, Failure> {
        let (address, headers) = (input.required("mcpServer")?, input.headers()?);
        Ok(Self { address, headers, session_key: String::new(), session: McpSession::default() })
    }
}

/// What a handshake settled. It is stored, but never in a run's log, since the id is a credential.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct McpSession {
    /// `None` if the server keeps no state.
    pub id: Option<String>,
    pub version: String,
    pub instructions: Option<String>,
}

pub enum SessionAction {
    /// Its output is the `McpSession`.
    Open,
    /// Tells the server to stop working on the request with this id.
    Cancel(u32),
    End,
}

/// What a request gives, in place of a result, if the server no longer has its session. It was not
/// carried out, and the worker sends it again in a new session.
pub const SESSION_GONE: Outcome = Outcome::Unchanged;

#[derive(Clone)]
pub struct McpToolCall {
    pub server: McpServer,
    pub name: String,
    pub arguments: Map<String, Value>,
    /// By which the call can be cancelled.
    pub request_id: u32,
}

impl McpToolCall {
    pub fn read(input: Input) -> Result<Self, Failure> {
        let (name, arguments) = (input.required("method")?, arguments(input)?);
        Ok(Self { server: McpServer::read(input)?, name, arguments, request_id: new_request_id() })
    }
}

/// Any process may call in a session, so ids cannot be counted. Some servers take only 31 bits.
pub fn new_request_id() -> u32 {
    fastrand::u32(1..1 << 31)
}

fn arguments(input: Input) -> Result<Map<String, Value>, Failure> {
    let Some(written) = input.get("arguments") else {
        let mut leftovers = input.0.as_object().cloned().unwrap_or_default();
        leftovers.retain(|key, _| !OWN_INPUTS.contains(&key.as_str()));
        return Ok(leftovers);
    };
    match written.as_str().and_then(structure).unwrap_or_else(|| written.clone()) {
        Value::Object(arguments) => Ok(arguments),
        _ => Err(bad_input("arguments", "an object")),
    }
}

/// The output of LIST_MCP_TOOLS. Each tool is as the protocol has it.
pub fn list_output(tools: Vec<Value>, session: &McpSession) -> Value {
    object([("tools", tools.into()), ("instructions", json!(session.instructions))])
}

/// The output of CALL_MCP_TOOL, from the protocol's result.
pub fn call_output(result: &Value) -> Value {
    object([
        ("content", items(&result["content"]).iter().cloned().map(with_parsed).collect()),
        ("structuredContent", result["structuredContent"].clone()),
        ("isError", result["isError"].clone()),
    ])
}

fn with_parsed(mut item: Value) -> Value {
    if let Some(text) = item["text"].as_str() {
        item["parsed"] = structure(text).unwrap_or_else(|| text.into());
    }
    item
}

/// The result or the error in a task's output.
pub fn tool_output(output: &Value) -> ToolOutput {
    let mut shown = ToolOutput { is_error: output["isError"] == true, ..ToolOutput::default() };
    for block in items(&output["content"]) {
        let inner = block.get("resource").unwrap_or(block);
        match (inner["text"].as_str(), inner["data"].as_str().or(inner["blob"].as_str())) {
            (Some(text), _) => shown.lines.push(text.to_owned()),
            (None, Some(bytes)) => {
                let name = inner["uri"].as_str().and_then(|uri| uri.rsplit('/').next());
                shown.add_file(File::Base64(bytes), inner["mimeType"].as_str(), name);
            }
            (None, None) => shown.lines.push(block.to_string()),
        }
    }
    let structured = output.get("structuredContent").filter(|it| !is_repeated(it, &shown.lines));
    shown.lines.extend(structured.map(as_text));
    shown
}

/// Servers should give structured content as text too. The official SDK wraps whatever is no object
/// in `result`, and gives a list as one block for each item.
fn is_repeated(structured: &Value, texts: &[String]) -> bool {
    let is_said = |value: &Value| texts.iter().any(|it| value == it || *value == json_or_text(it));
    let wrapped = structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("result"));
    let is_listed = |list: &[Value]| {
        !list.is_empty()
            && list.len() == texts.len()
            && list.iter().zip(texts).all(|(item, it)| item == it || *item == json_or_text(it))
    };
    is_said(structured) || wrapped.is_some_and(|it| is_said(it) || is_listed(items(it)))
}
