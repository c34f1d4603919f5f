//! The flow that an `agentConfig` stands for.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::config::{CONFIG, Child, Config, Memory, refuse_all, unsupported};
use super::tools::{self, Entry};
use crate::fields::{Notes, says_something};
use crate::flow::as_literal;
use crate::problem::join;
use crate::{Kind, Node, Plan, Problem, Schema};

const USUAL_TURNS: u32 = 25;
/// The keys of `metadata` that mean what they do in a flow. Any other is a label.
const FLOWS_KEYS: [&str; 6] = ["budget", "max_depth", "hooks", "a2a", "ag_ui", "mcp"];

/// What each of the parallel agents changed in the context goes under that agent's name.
const MERGE_CONTEXTS: &str = "(.trigger.context // {}) as $old | $old + (.steps.agents.output \
    | map_values(.context | with_entries(select(.value != $old[.key]))) \
    | with_entries(select(.value != {})))";

pub(super) struct Translation {
    pub flow: Value,
    /// These two hold what a flow has no words for: of its agent's tools, and of its subflows by id.
    tools: Vec<Entry>,
    subflows: Vec<(String, Value)>,
}

impl Translation {
    pub fn of(config: &Config, refusals: &Notes) -> Self {
        check(config, refusals);
        let metadata = config.metadata.iter().flatten();
        let of_flow = metadata.filter(|(key, _)| FLOWS_KEYS.contains(&key.as_str()));
        let flow = of_flow.map(|(key, value)| (key, value.clone())).collect();
        let mut it = Self { flow, tools: Vec::new(), subflows: Vec::new() };
        it.flow["description"] = json!(
            config.description.as_deref().or_else(|| config
                .metadata
                .as_ref()?
                .get("description")?
                .as_str())
        );
        it.flow["steps"] = match config.strategy.as_deref().filter(|_| config.is_pipeline()) {
            Some("sequential") => it.sequence(config),
            Some(_) => it.fan_out(config),
            None => it.agent(config, refusals),
        };
        it
    }

    fn agent(&mut self, config: &Config, refusals: &Notes) -> Value {
        self.tools = tools::entries(config, refusals);
        if let Some(hook) = tools::approval_hook(config, refusals) {
            let others = self.flow["hooks"].as_array().into_iter().flatten().cloned();
            self.flow["hooks"] = others.chain([hook]).collect();
        }
        let memory = config.memory.as_ref().filter(|it| it.says_something());
        let step = json!({
            "id": "agent",
            "type": "agent",
            "goal": "{{trigger.message}}",
            "attachments": "{{trigger.media}}",
            "system_prompt": config.instructions.as_ref().filter(|it| it.is_string()).map(as_literal),
            "memory": memory.is_none(),
            "messages": memory.map(|it| as_literal(&it.messages())),
            "model": config.model.as_ref().filter(|it| !it.is_empty()),
            "max_tokens": config.max_tokens,
            "temperature": config.temperature,
            "effort": config.reasoning_effort,
            "output_schema": config.output_type.as_ref().map(|it| &it["schema"]),
            "max_iterations": config.max_turns.filter(|&it| it > 0).unwrap_or(USUAL_TURNS),
            "tools": Value::from_iter(self.tools.iter().map(|it| it.written.clone())),
        });
        json!([step, answer("{{steps.agent.output.content}}", "{{steps.agent.output.context}}")])
    }

    fn sequence(&mut self, config: &Config) -> Value {
        let (mut steps, mut last) = (Vec::new(), None::<String>);
        let of = |step: &Option<String>, key: &str| {
            step.as_ref().map(|id| format!("{{{{steps.{id}.output.{key}}}}}"))
        };
        for child in config.members() {
            let earlier =
                of(&last, "content").map(|it| format!("\n\nThe agent before you wrote:\n{it}"));
            let prompt = format!("{{{{trigger.prompt}}}}{}", earlier.unwrap_or_default());
            let (id, step) = self.subflow(child, &prompt, of(&last, "context").as_deref());
            steps.push(step);
            last = Some(id);
        }
        let [content, context] =
            ["content", "context"].map(|key| of(&last, key).unwrap_or_default());
        steps.into_iter().chain([answer(&content, &context)]).collect()
    }

    fn fan_out(&mut self, config: &Config) -> Value {
        let (mut branches, mut results, mut parts) = (Map::new(), Map::new(), Vec::new());
        for child in config.members() {
            let name = child.config()["name"].as_str().unwrap_or_default().to_owned();
            let (id, step) = self.subflow(child, "{{trigger.prompt}}", None);
            let content = format!("{{{{steps.{id}.output.content}}}}");
            parts.push(format!("[{name}]: {content}"));
            results.insert(name.clone(), content.into());
            branches.insert(name, json!([step]));
        }
        let mut answer = answer(&parts.join("\n\n"), "{{steps.context.output.result}}");
        answer["output"]["subResults"] = results.into();
        json!([
            { "id": "agents", "type": "parallel", "branches": branches },
            { "id": "context", "type": "jq", "program": MERGE_CONTEXTS },
            answer,
        ])
    }

    fn subflow(&mut self, child: Child, prompt: &str, context: Option<&str>) -> (String, Value) {
        let name = child.config()["name"].as_str().unwrap_or_default();
        let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let id = format!("{}_{:.60}", self.subflows.len() + 1, Vec::from_iter(words).join("_"));
        let context = context.unwrap_or("{{trigger.context}}");
        let input = json!({ "prompt": prompt, "media": "{{trigger.media}}", "context": context });
        let step = json!({ "id": id, "type": "subflow", "flow_ref": as_literal(&name.into()), "input": input });
        self.subflows.push((id.clone(), child.definition));
        (id, step)
    }

    /// Adds to the flow's plan what the flow could not say.
    pub fn finish(self, plan: &mut Plan) {
        for (id, definition) in self.subflows {
            plan.find(&id).into_iter().for_each(|node| embed(&mut plan.nodes[node], &definition));
        }
        let Some(Kind::AgentLoop(agent)) = plan.nodes.first_mut().map(|it| &mut it.kind) else {
            return;
        };
        for (tool, entry) in agent.tools.iter_mut().zip(self.tools) {
            tool.source = entry.source.unwrap_or(tool.source.clone());
            // A function's timeout is for the function, and not for its wait in the queue.
            tool.node.policy.timeouts.poll = None;
            if let Some((definition, arguments)) = entry.child {
                tool.schema = Schema::read(&arguments).ok().flatten();
                embed(&mut tool.node, &definition);
            }
        }
    }
}

/// A child is part of its parent's definition, so no other agent of its name can take its place.
fn embed(node: &mut Node, definition: &Value) {
    Arc::make_mut(&mut node.source)["subWorkflowParam"] =
        json!({ "name": definition["name"], "workflowDefinition": definition });
}

/// The SDKs read `result`, and flows and threads `content`.
fn answer(content: &str, context: &str) -> Value {
    let output = json!({ "result": content, "content": content, "finishReason": "STOP", "context": context });
    json!({ "id": "answer", "type": "return", "output": output })
}

fn check(config: &Config, refusals: &Notes) {
    let refuse = |key: &str, cure: &str| refusals.add(unsupported(&join(CONFIG, key), cure));
    refuse_all(&config.rest, CONFIG, refusals);
    if let Err(Problem { message, .. }) = crate::flow::check_ref(&config.name) {
        refusals.add(Problem::new(join(CONFIG, "name"), message));
    }
    if config.instructions.as_ref().is_some_and(|it| !it.is_string()) {
        refuse("instructions", "give the text itself, and no template or function");
    }
    if config.output_type.as_ref().is_some_and(|it| !it["schema"].is_object()) {
        refuse(
            "outputType",
            "it has no schema, so use a Pydantic model, a Zod schema or a JSON Schema",
        );
    }
    if config.metadata.as_ref().is_some_and(|it| it.contains_key("_framework_passthrough")) {
        refuse(
            "metadata._framework_passthrough",
            "this agent's own framework would run in a worker",
        );
    }
    if let Some(other) =
        config.include_contents.as_ref().filter(|it| !["default", "none"].contains(&it.as_str()))
    {
        refuse("includeContents", &format!("give default or none, not \"{other:.40}\""));
    }
    if let Some(other) = config
        .strategy
        .as_ref()
        .filter(|it| !["handoff", "sequential", "parallel"].contains(&it.as_str()))
    {
        refuse("strategy", &format!("give handoff, sequential or parallel, not \"{other:.40}\""));
    }
    let needs_a_model = [
        ("tools", !config.tools().is_empty()),
        ("outputType", config.output_type.is_some()),
        ("memory", config.memory.as_ref().is_some_and(Memory::says_something)),
    ];
    for (key, _) in needs_a_model.iter().filter(|(_, is_given)| *is_given && config.is_pipeline()) {
        refuse(
            key,
            "a sequential or parallel agent asks no model, so give it to one of its `agents`",
        );
    }
    let mut names = HashSet::new();
    for child in config.members().filter(|it| !names.insert(it.config()["name"].to_string())) {
        refusals
            .add(Problem::new(child.place, "another of the `agents` has this name: rename one"));
    }
}

impl Memory {
    fn says_something(&self) -> bool {
        !self.messages.is_empty() || self.max_messages.is_some()
    }

    /// As a flow's `messages`. A system message is never among the oldest that are left out.
    fn messages(&self) -> Value {
        let mut extra = self.messages.len().saturating_sub(self.max_messages.unwrap_or(usize::MAX));
        let mut calls = HashSet::new();
        let mut kept = Vec::new();
        for written in &self.messages {
            let message = flow_message(written);
            if extra > 0 && message["role"] != "system" {
                extra -= 1;
                continue;
            }
            let made = message["tool_calls"].as_array().into_iter().flatten();
            calls.extend(made.map(|call| call["id"].to_string()));
            // A provider refuses the result of a call that was left out.
            if message["role"] != "tool" || calls.contains(&message["tool_call_id"].to_string()) {
                kept.push(message);
            }
        }
        kept.into()
    }
}

fn flow_message(written: &Value) -> Value {
    let either = |one: &str, other: &str| written.get(one).unwrap_or(&written[other]);
    let content = either("message", "content");
    match written["role"].as_str() {
        Some("tool_call") => {
            let call = |it: &Value| json!({ "id": it["taskReferenceName"], "name": it["name"], "arguments": it["input"] });
            let calls = either("tool_calls", "toolCalls").as_array().into_iter().flatten();
            json!({ "role": "assistant", "content": content, "tool_calls": Value::from_iter(calls.map(call)) })
        }
        Some("tool") => {
            json!({ "role": "tool", "content": content, "tool_call_id": either("toolCallId", "taskReferenceName") })
        }
        _ if says_something(&written["media"]) => {
            json!({ "role": written["role"], "content": content, "attachments": written["media"] })
        }
        _ => json!({ "role": written["role"], "content": content }),
    }
}
