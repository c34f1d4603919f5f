//! Turns a model's arguments into the input of the task that carries the call out. They are data:
//! nothing in them is expanded, and they cannot reach the inputs that the flow wrote.

use convoke_calls::json::{as_text, overlay};
use convoke_expr::{Resolved, SecretSite, Template};
use convoke_plan::{Tool, ToolSource};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::catalog::Offered;
use crate::decide::Decision;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The inputs that a flow gets when it is called with text, whoever calls it.
pub fn text_input(text: &Value) -> Value {
    json!({ "message": text, "query": text, "_a2a_text": text })
}

impl Decision<'_> {
    pub(super) fn tool_input(
        &self,
        tool: &Tool,
        offered: &Offered,
        args: &Value,
    ) -> Result<Resolved, String> {
        let added = match &tool.source {
            ToolSource::Http { placed } => {
                return self.http_input(&tool.node.input, placed, args);
            }
            ToolSource::Function => args.clone(),
            ToolSource::A2a => json!({ "text": args["message"] }),
            ToolSource::Mcp { .. } => json!({ "method": offered.method, "arguments": args }),
            ToolSource::Flow(name) => {
                json!({ "subWorkflowName": name, "workflowInput": text_input(&args["message"]) })
            }
            ToolSource::Spawn => {
                let text = args.get("task").filter(|task| !task.is_null()).map(text_input);
                let input = overlay(&args["input"], &text.unwrap_or_default());
                json!({ "subWorkflowName": args["flow_ref"], "workflowInput": input, "agent_type": args["agent_type"] })
            }
        };
        let written = self.resolve(&tool.node.input);
        Ok(Resolved { value: overlay(&added, &written.value), ..written })
    }

    fn http_input(
        &self,
        template: &Template,
        placed: &[String],
        args: &Value,
    ) -> Result<Resolved, String> {
        let mut input = self.resolve_with(template, args);
        let for_url = self.resolve_with(template, &encoded(args));
        let mut url = as_text(&for_url.value["uri"]);
        let path = url.split(['?', '#']).next().unwrap_or_default();
        if path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(
                "an argument may not be \".\" or \"..\", since it is part of a path".to_owned()
            );
        }
        let is_in_url = |site: &SecretSite| site.top_key() == Some("uri");
        input.secrets.retain(|site| !is_in_url(site));
        input.secrets.extend(for_url.secrets.into_iter().filter(is_in_url));
        let method = as_text(&input.value["method"]).to_uppercase();
        if matches!(method.as_str(), "GET" | "HEAD" | "DELETE") {
            let query = url.split_once('?').map_or("", |(_, query)| query).to_owned();
            let is_fixed =
                |name: &str| query.split('&').any(|it| it.split('=').next() == Some(name));
            for (name, value) in args.as_object().into_iter().flatten() {
                if !placed.contains(name) && !is_fixed(&encode(name)) {
                    url.push(if url.contains('?') { '&' } else { '?' });
                    url.push_str(&format!("{}={}", encode(name), encode(&as_text(value))));
                }
            }
        } else if input.value.get("body").is_none() {
            input.value["body"] = args.clone();
        }
        input.value["uri"] = url.into();
        Ok(input)
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn encoded(value: &Value) -> Value {
    match value {
        Value::String(text) => encode(text).into(),
        Value::Array(items) => items.iter().map(encoded).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (encode(key), encoded(item))).collect::<Map<_, _>>().into()
        }
        other => other.clone(),
    }
}
