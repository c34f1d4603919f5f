//! Builds an agent's allowlist.

use std::collections::HashSet;

use convoke_expr::{Language, Reference, Template, check_syntax};
use serde_json::{Value, json};

use super::nodes::{Reach, as_literal};
use super::rules::{budget, refuse_reference};
use super::steps::Builder;
use super::written::{self, AgentStep, BuiltIn, FunctionTool, Request, ToolCommon};
use crate::problem::join;
use crate::{
    Agent, CallKind, Function, Kind, Node, Operation, Preset, Problem, Schema, Tool, ToolSource,
};

const USUAL_ITERATIONS: u32 = 10;
const LONGEST_NAME: usize = 64;
const SPAWN: &str = "spawn_subagent";
const ASK: &str = "ask_user";

impl Builder<'_> {
    pub fn agent(&self, step: &AgentStep, turn: Node, place: &str) -> Agent {
        let usual = [json!(SPAWN)];
        let written: Vec<&Value> = match &step.tools {
            Some(tools) => tools.iter().map(|tool| &tool.value).collect(),
            None => usual.iter().collect(),
        };
        let (mut tools, mut names) = (Vec::new(), HashSet::new());
        for (index, written) in
            written.into_iter().enumerate().take_while(|_| !self.notes.is_full())
        {
            let place = format!("{place}.tools[{index}]");
            let Some(tool) = self.tool(written, step, &place) else { continue };
            let (name, is_named) = (&tool.name, !matches!(tool.source, ToolSource::Mcp { .. }));
            if is_named
                && (name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(is_legal))
            {
                let rule =
                    format!("1 to {LONGEST_NAME} ASCII letters, digits, hyphens and underscores");
                self.refuse(
                    &join(&place, "name"),
                    format!("must be {rule}, which is all that models take"),
                );
            } else if is_named && !names.insert(name.clone()) {
                self.refuse(
                    &place,
                    format!("another tool is named \"{name}\": rename or remove one"),
                );
            }
            tools.push(tool);
        }
        let most = |written: Option<written::Number<u32>>, place: &str| {
            if written.is_some_and(|turns| turns.0 == 0) {
                self.refuse(&join(place, "max_iterations"), "must be 1 or more");
            }
            written.map(|turns| turns.0)
        };
        let preset = |(name, it): (&String, &written::Preset)| {
            let max_iterations = most(it.max_iterations, &format!("{place}.agent_types.{name}"));
            (
                name.clone(),
                Preset { tools: it.tools.clone(), max_iterations, budget: budget(it.budget) },
            )
        };
        let refused = self.new_node("refused", Kind::RefusedCall, &json!({}), place, Reach::Run);
        Agent {
            turn,
            tools,
            max_iterations: most(step.max_iterations, place).unwrap_or(USUAL_ITERATIONS),
            flows: step.flows.clone().unwrap_or_default(),
            presets: step.agent_types.iter().map(preset).collect(),
            refused: Node { optional: true, ..refused },
        }
    }

    fn tool(&self, written: &Value, step: &AgentStep, place: &str) -> Option<Tool> {
        let (common, kind) = written::Tool::read(written, place, self.notes)?;
        let node = |name: &str, kind, input: &Value| {
            self.new_node(name, kind, input, place, Reach::Secrets)
        };
        let child =
            |name: &str| node(name, Kind::SubWorkflow(Template::parse(&json!({}))), &json!({}));
        let mut tool = match kind {
            written::Tool::BuiltIn(BuiltIn::AskUser) => described(
                new_tool(ToolSource::Ask, self.ask(ASK, None, place), &question_arguments()),
                "Asks the user a question, and gives their answer.",
            ),
            written::Tool::BuiltIn(built_in) => match arithmetic(built_in) {
                Some((operation, about)) => {
                    let kind = Kind::Function(Function::Arithmetic(operation));
                    let node = node(written.as_str()?, kind, &json!({}));
                    described(new_tool(ToolSource::Function, node, &operands(operation)), about)
                }
                None => described(
                    new_tool(ToolSource::Spawn, child(SPAWN), &spawn_arguments(step)),
                    "Runs another flow as a subagent, waits for it, and gives its output.",
                ),
            },
            written::Tool::Agent(it) => {
                refuse_reference(&it.agent, &join(place, "agent"), self.refusals);
                let stem = it.agent.chars().map(|c| if is_legal(c) { c } else { '_' });
                let usual = || {
                    format!(
                        "{}_agent",
                        stem.take(LONGEST_NAME - "_agent".len()).collect::<String>()
                    )
                };
                let (name, about) =
                    (it.name.unwrap_or_else(usual), format!("Asks the agent {}.", it.agent));
                described(
                    new_tool(ToolSource::Flow(it.agent), child(&name), &message_arguments()),
                    &about,
                )
            }
            written::Tool::Remote(it) => {
                let mut input = json!({ "agentUrl": it.a2a, "headers": it.headers });
                // An endpoint with no card can still be called.
                let card = common.description.is_none().then(|| Node {
                    optional: true,
                    ..node(&it.name, Kind::Call(CallKind::AgentCard), &input)
                });
                let schema = self.schema(&it.output_schema, &join(place, "output_schema"));
                input["outputSchema"] = json!(schema.map(|schema| as_literal(schema.source())));
                let call = node(&it.name, Kind::Call(CallKind::Agent), &input);
                Tool { discovery: card, ..new_tool(ToolSource::A2a, call, &message_arguments()) }
            }
            written::Tool::Mcp(it) => {
                let input = json!({ "mcpServer": it.mcp, "headers": it.headers });
                let call = node("", Kind::Call(CallKind::CallMcpTool), &input);
                let list = node("mcp", Kind::Call(CallKind::ListMcpTools), &input);
                Tool {
                    discovery: Some(list),
                    ..new_tool(ToolSource::Mcp { only: it.only }, call, &Value::Null)
                }
            }
            written::Tool::Function(it) => self.function(it, place)?,
        };
        let ToolCommon { description, retrieval, timeout, retries, on_doubt } = common;
        self.set_on_doubt(&mut tool.node, on_doubt, place);
        let has_task_def =
            matches!(tool.node.kind, Kind::Simple) && self.apply_task_def(&mut tool.node);
        let retries = retries.map(|it| it.0).or((!has_task_def).then_some(0));
        for (node, retries) in
            tool.discovery.iter_mut().map(|node| (node, None)).chain([(&mut tool.node, retries)])
        {
            node.policy.adjust(retries, timeout.map(|it| it.0), &node.kind);
        }
        // A tool's failure is shown to the model, and does not fail the run.
        tool.node.optional = true;
        tool.node.policy.keep_run_on_timeout();
        Some(Tool {
            description: description.map(|it| it.0).or(tool.description),
            is_retrieval: retrieval,
            ..tool
        })
    }

    fn function(&self, it: FunctionTool, place: &str) -> Option<Tool> {
        let node = |name: &str, kind| self.new_node(name, kind, &json!({}), place, Reach::Run);
        let (source, node) = match (it.jq, it.http, it.lambda, it.worker) {
            (Some(written::Text(program)), None, None, None) => {
                if let Err(why) = check_syntax(Language::Jq, &program) {
                    self.refusals
                        .add(Problem::new(join(place, "jq"), format!("does not compile: {why}")));
                }
                (ToolSource::Function, node(&it.name, Kind::Function(Function::Jq(program))))
            }
            (None, Some(request), None, None) => {
                let (kind, place) = (Kind::Call(CallKind::Http), join(place, "http"));
                let node = self.new_node(
                    &it.name,
                    kind,
                    &http_input(request),
                    &place,
                    Reach::SecretsAndArgs,
                );
                let name = |found: Reference| {
                    let path = found.text.strip_prefix("args.")?;
                    path.split(['.', '[']).next().map(str::to_owned)
                };
                let placed = node.input.references().into_iter().filter_map(name).collect();
                (ToolSource::Http { placed }, node)
            }
            (None, None, Some(function), None) => {
                self.check_function(&function, &join(place, "lambda"));
                let (kind, input) = (Kind::Call(CallKind::Invoke), json!({ "function": function }));
                (ToolSource::Lambda, self.new_node(&it.name, kind, &input, place, Reach::Secrets))
            }
            (None, None, None, Some(queue)) => (ToolSource::Function, node(&queue, Kind::Simple)),
            _ => {
                self.refuse(
                    place,
                    "needs exactly one of `agent`, `a2a`, `mcp`, `jq`, `http`, `lambda` and `worker`",
                );
                return None;
            }
        };
        let schema = self.schema(&it.input_schema, &join(place, "input_schema"));
        if schema
            .as_ref()
            .is_some_and(|schema| schema.source().get("type").is_some_and(|it| it != "object"))
        {
            self.refuse(
                &join(place, "input_schema.type"),
                "must be object, since arguments have names",
            );
        }
        Some(Tool { name: it.name, schema, ..new_tool(source, node, &Value::Null) })
    }
}

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_".contains(c)
}

fn new_tool(source: ToolSource, node: Node, schema: &Value) -> Tool {
    let (name, schema) = (node.name.clone(), Schema::read(schema).ok().flatten());
    Tool { source, name, description: None, schema, is_retrieval: false, node, discovery: None }
}

fn described(tool: Tool, description: &str) -> Tool {
    Tool { description: Some(description.to_owned()), ..tool }
}

/// The tool's own `timeout` bounds the call.
fn http_input(request: Request) -> Value {
    let (url, method, headers, body) = match request {
        Request::Url(url) => (url, None, Default::default(), None),
        Request::Whole { url, method, headers, body } => (url, method, headers, body),
    };
    let method = method.unwrap_or_else(|| "POST".to_owned());
    json!({ "uri": url, "method": method, "headers": headers, "body": body, "readTimeOut": 0 })
}

fn arithmetic(built_in: BuiltIn) -> Option<(Operation, &'static str)> {
    Some(match built_in {
        BuiltIn::SpawnSubagent | BuiltIn::AskUser => return None,
        BuiltIn::SumNumbers => (Operation::Sum, "Adds a and b."),
        BuiltIn::SubtractNumbers => (Operation::Subtract, "Subtracts b from a."),
        BuiltIn::MultiplyNumbers => (Operation::Multiply, "Multiplies a by b."),
        BuiltIn::DivideNumbers => (Operation::Divide, "Divides a by b."),
        BuiltIn::Power => (Operation::Power, "Raises a to the power of b."),
        BuiltIn::SquareRoot => (Operation::SquareRoot, "Gives the square root of a."),
    })
}

fn operands(operation: Operation) -> Value {
    let names: &[&str] = if operation == Operation::SquareRoot { &["a"] } else { &["a", "b"] };
    let properties: Value = names.iter().map(|name| (*name, json!({ "type": "number" }))).collect();
    json!({ "type": "object", "properties": properties, "required": names })
}

fn message_arguments() -> Value {
    let about = "The request, with all that is needed to answer it. The agent sees nothing else.";
    let message = json!({ "type": "string", "description": about });
    json!({ "type": "object", "properties": { "message": message }, "required": ["message"] })
}

fn question_arguments() -> Value {
    let question =
        json!({ "type": "string", "minLength": 1, "description": "As the user reads it." });
    json!({ "type": "object", "properties": { "question": question }, "required": ["question"] })
}

/// This schema is what restricts a call to the step's `flows` and `agent_types`.
fn spawn_arguments(step: &AgentStep) -> Value {
    let mut properties = json!({
        "flow_ref": { "type": "string", "minLength": 1, "description": "The flow to run." },
        "task": { "type": "string", "description": "What to do. The subagent sees nothing else." },
        "input": { "type": "object", "description": "Named inputs, if the flow takes any." },
    });
    if let Some(flows) = &step.flows {
        properties["flow_ref"]["enum"] = json!(flows);
    }
    if !step.agent_types.is_empty() {
        let names: Vec<&String> = step.agent_types.keys().collect();
        properties["agent_type"] = json!({ "type": "string", "enum": names });
    }
    json!({ "type": "object", "properties": properties, "required": ["flow_ref"], "additionalProperties": false })
}
