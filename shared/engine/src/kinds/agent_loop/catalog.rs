//! The tools that an agent's model is offered, which are the only ones that it can call.

use convoke_calls::TaskNo;
use convoke_calls::json::items;
use convoke_calls::model::flow::OfferedTool;
use convoke_calls::model::{ToolCall, wire_name};
use convoke_plan::{Agent, Schema, Tool, ToolSource};
use serde_json::{Value, json};

use crate::state::{Role, Run};

pub(super) struct Offered {
    /// The agent's task.
    pub owner: TaskNo,
    /// The tool's index in the agent's allowlist.
    pub tool: usize,
    pub shown: OfferedTool,
    /// The name that an MCP server knows it by.
    pub method: Option<String>,
    compiled: Option<Schema>,
}

impl Offered {
    fn new(owner: TaskNo, place: usize, tool: &Tool, card: &Value) -> Self {
        let schema =
            tool.schema.as_ref().map_or(json!({ "type": "object" }), |it| it.source().clone());
        let description = tool.description.clone().or_else(|| describe(card));
        Self {
            owner,
            tool: place,
            shown: OfferedTool { name: tool.name.clone(), description, schema },
            method: None,
            compiled: tool.schema.clone(),
        }
    }

    fn check(&self, arguments: &Value) -> Result<(), String> {
        if !arguments.is_object() {
            return Err("they must be one JSON object".to_owned());
        }
        let schema = self.compiled.clone().or_else(|| Schema::published(&self.shown.schema));
        schema.map_or(Ok(()), |schema| schema.check(arguments))
    }
}

impl Run {
    /// The output of the task that asked what the allowlist's entry `tool` offers, or null.
    fn discovered(&self, owner: TaskNo, tool: usize) -> &Value {
        let members = self.members(owner).map(|(_, task)| task);
        let role = Some(Role::Discovery { tool });
        let found = (members.take_while(|task| task.iteration() == 1))
            .find(|task| task.spec.role == role && task.status.is_successful());
        found.map_or(&Value::Null, |task| &task.output)
    }

    /// What the agent's MCP servers say of how to use them. One that offers it no tool is left out.
    pub fn tool_instructions(&self, owner: TaskNo, agent: &Agent) -> Vec<String> {
        let mut all: Vec<String> = Vec::new();
        for tool in 0..agent.tools.len() {
            if let Some(text) = self.discovered(owner, tool)["instructions"].as_str()
                && !all.iter().any(|known| known == text)
                && self.catalog(owner, agent).iter().any(|offered| offered.tool == tool)
            {
                all.push(text.to_owned());
            }
        }
        all
    }

    /// Refuses an `only` that leaves none of its server's tools, since the agent would answer without them.
    pub(super) fn check_only(&self, owner: TaskNo, agent: &Agent) -> Result<(), String> {
        for (place, tool) in agent.tools.iter().enumerate() {
            let ToolSource::Mcp { only: Some(only) } = &tool.source else { continue };
            let listed = items(&self.discovered(owner, place)["tools"]).iter();
            let names = Vec::from_iter(listed.filter_map(|it| it["name"].as_str()));
            if !only.is_empty()
                && !names.is_empty()
                && !only.iter().any(|it| names.contains(&&**it))
            {
                let names = names.join(", ");
                return Err(format!(
                    "`tools[{place}].only` names none of the server's tools: {names}"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn catalog(&self, owner: TaskNo, agent: &Agent) -> Vec<Offered> {
        let mut offered: Vec<Offered> = Vec::new();
        for (place, tool) in agent.tools.iter().enumerate() {
            let found = self.discovered(owner, place);
            let ToolSource::Mcp { only } = &tool.source else {
                offered.push(Offered::new(owner, place, tool, &found["agentCard"]));
                continue;
            };
            for listed in found["tools"].as_array().into_iter().flatten() {
                let Some(method) = listed["name"].as_str().map(str::to_owned) else { continue };
                if only.as_ref().is_some_and(|only| !only.contains(&method)) {
                    continue;
                }
                let is_taken = |name: &str| {
                    agent.tools.iter().any(|tool| tool.name == name)
                        || offered.iter().any(|it| it.shown.name == name)
                };
                let mut name = wire_name(&method);
                if is_taken(&name) {
                    name = format!("{name:.56}_{}", offered.len() + 1);
                }
                let description = listed["description"].as_str().map(str::to_owned);
                let schema = listed.get("inputSchema").filter(|schema| schema.is_object());
                let schema = schema.cloned().unwrap_or_else(|| json!({ "type": "object" }));
                offered.push(Offered {
                    owner,
                    tool: place,
                    shown: OfferedTool { name, description, schema },
                    method: Some(method),
                    compiled: None,
                });
            }
        }
        offered.retain(|it| self.inheritance.allows_tool(&it.shown.name));
        offered
    }
}

/// The tool that a call names, if its arguments fit. The error is for the model to read.
pub(super) fn find<'c>(catalog: &'c [Offered], call: &ToolCall) -> Result<&'c Offered, String> {
    let Some(offered) = catalog.iter().find(|offered| call.name == offered.shown.name) else {
        let names: Vec<&str> = catalog.iter().map(|offered| offered.shown.name.as_str()).collect();
        let name = wire_name(&call.name);
        return Err(format!(
            "there is no tool \"{name}\" here; the tools are [{}]",
            names.join(", ")
        ));
    };
    let refuse = |why| format!("the arguments do not fit {}: {why}", offered.shown.name);
    offered.check(&call.arguments).map(|()| offered).map_err(refuse)
}

fn describe(card: &Value) -> Option<String> {
    let skills = card["skills"].as_array().into_iter().flatten();
    let mut lines: Vec<&str> =
        [card].into_iter().chain(skills).filter_map(|it| it["description"].as_str()).collect();
    lines.dedup();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
