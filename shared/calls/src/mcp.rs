//! LIST_MCP_TOOLS and CALL_MCP_TOOL.

use serde_json::{Map, Value, json};

use crate::json::{as_text, items, object, structure};
use crate::{Failure, Headers, Input, bad_input};

/// The inputs that are not a tool's arguments. FORK_JOIN_DYNAMIC adds `__index`.
const OWN_INPUTS: [&str; 5] = ["mcpServer", "method", "headers", "arguments", "__index"];

pub struct McpServer {
    pub url: String,
    pub headers: Headers,
}

impl McpServer {
    pub fn read(input: Input) -> Result<Self, Failure> {
        Ok(Self { url: input.required("mcpServer")?, headers: input.headers()? })
    }
}

pub struct McpToolCall {
    pub server: McpServer,
    pub name: String,
    pub arguments: Map<String, Value>,
}

impl McpToolCall {
    pub fn read(input: Input) -> Result<Self, Failure> {
        let (name, arguments) = (input.required("method")?, arguments(input)?);
        Ok(Self { server: McpServer::read(input)?, name, arguments })
    }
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

/// A server's tools, each as the protocol has it.
pub struct McpTools(pub Vec<Value>);

impl McpTools {
    pub fn output(self) -> Value {
        json!({ "tools": self.0 })
    }
}

pub struct McpResult {
    /// Blocks, as the protocol has them.
    pub content: Vec<Value>,
    pub structured: Option<Value>,
    pub is_error: Option<bool>,
}

impl McpResult {
    pub fn output(self) -> Value {
        object([
            ("content", self.content.into_iter().map(with_parsed).collect()),
            ("structuredContent", self.structured.into()),
            ("isError", self.is_error.into()),
        ])
    }
}

fn with_parsed(mut item: Value) -> Value {
    if let Some(text) = item["text"].as_str() {
        item["parsed"] = structure(text).unwrap_or_else(|| text.into());
    }
    item
}

/// The result or the error in a task's output, as text for a model.
pub fn text_in(output: &Value) -> Result<String, String> {
    let text_of = |item: &Value| match item["text"].as_str().or(item["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None if item["type"] == "resource_link" => item.to_string(),
        None => format!("[{} content, which cannot be shown]", as_text(&item["type"])),
    };
    let texts: Vec<String> = items(&output["content"]).iter().map(text_of).collect();
    let structured = output.get("structuredContent").filter(|_| texts.is_empty());
    let reply = structured.map_or_else(|| texts.join("\n"), as_text);
    if output["isError"] == true { Err(reply) } else { Ok(reply) }
}
