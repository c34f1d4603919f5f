//! LIST_MCP_TOOLS and CALL_MCP_TOOL.

use serde_json::{Map, Value, json};

use crate::json::{as_text, items, json_or_text, object, structure};
use crate::tool_output::File;
use crate::{Failure, Headers, Input, ToolOutput, bad_input};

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
