//! A compiled definition: a graph with explicit successors and scopes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use convoke_expr::{Reference, Template, snug_copy};
use serde_json::{Map, Value};

use crate::compile::Compiler;
use crate::fields::{Fields, Notes, flag};
use crate::flow::has_callers_text;
use crate::limits::check_definition_depth;
use crate::{CallKind, ToolSource, flow, flow_text, sdk};
use crate::{Kind, Limits, Millis, Node, NodeId, Problem, Problems, Rules, Schema, TaskDefs, lint};

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub version: u32,
    pub description: Option<String>,
    /// In the order written. A run begins with the first.
    pub nodes: Vec<Node>,
    /// `None` where the output is to be the last task's.
    pub output: Option<Template>,
    pub input_template: Map<String, Value>,
    pub variables: Map<String, Value>,
    pub timeout: Option<Millis>,
    pub failure_workflow: Option<Template>,
    pub failure_workflow_version: Option<u32>,
    pub restartable: bool,
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
    /// Whether it opts in to being served over A2A.
    pub is_served: bool,
    pub is_served_over_ag_ui: bool,
    pub is_served_over_mcp: bool,
    pub tags: Vec<String>,
    /// A flow's `a2a` settings are here as `a2a.KEY`.
    pub metadata: Value,
    /// An SDK agent is one too.
    pub is_flow: bool,
    pub is_sdk_agent: bool,
    pub rules: Rules,
    /// The definition as it was written.
    pub source: Value,
    pub(crate) by_reference: HashMap<String, NodeId>,
    pub(crate) task_defs: Arc<TaskDefs>,
}

impl Plan {
    /// Compiles a new definition. Gives the plan and the warnings, or every reason to refuse it.
    pub fn check(
        written: &Value,
        task_defs: &Arc<TaskDefs>,
        limits: &Limits,
    ) -> Result<(Self, Vec<Problem>), Problems> {
        check_definition_depth(written)?;
        let refusals = Notes::default();
        let checked = Self::compile(written, task_defs, &refusals).and_then(|plan| {
            let warnings = lint::lint(&plan, limits, false, refusals)?;
            Ok((plan, warnings))
        });
        let locate = |problems| match flow_text(written) {
            Some(text) => flow::locate(text, problems),
            None if sdk::config_of(written).is_some() => sdk::locate(problems),
            None => problems,
        };
        checked.map(|(plan, warnings)| (plan, locate(Problems(warnings)).0)).map_err(locate)
    }

    /// Compiles a definition that passed `check` when it was stored.
    pub fn load(written: &Value, task_defs: &Arc<TaskDefs>) -> Result<Self, Problems> {
        Self::compile(written, task_defs, &Notes::default())
    }

    /// `refusals` collects the problems that refuse a new definition, but not one that is already
    /// stored.
    pub(crate) fn compile(
        written: &Value,
        task_defs: &Arc<TaskDefs>,
        refusals: &Notes,
    ) -> Result<Self, Problems> {
        let notes = Notes::default();
        let plan = Fields::of(written, String::new(), "a workflow definition", &notes).and_then(
            |workflow| {
                if let Some(config) = sdk::config_of(written) {
                    workflow.name("name", "the agent's name");
                    return sdk::compile(written, config, task_defs, &notes, refusals);
                }
                let Some(text) = flow_text(written) else {
                    return Some(Self::read(&workflow, task_defs, refusals));
                };
                workflow.name("name", "the flow's ref");
                flow::compile(written, text, task_defs, &notes, refusals)
            },
        );
        let problems = notes.into_vec();
        plan.filter(|_| problems.is_empty()).ok_or(Problems(problems))
    }

    fn read(workflow: &Fields, task_defs: &Arc<TaskDefs>, refusals: &Notes) -> Self {
        let name = workflow.name("name", "the workflow's name");
        if workflow.number("schemaVersion").is_some_and(|version| version != 2) {
            workflow.refuse("schemaVersion", "must be 2");
        }
        let (nodes, by_reference) = Compiler::new(task_defs, workflow.notes).workflow(workflow);
        let policies = [("TIME_OUT_WF", true), ("ALERT_ONLY", false)];
        let times_out = workflow.choice("timeoutPolicy", &policies).unwrap_or(false);
        let is_enforced = workflow.flag("enforceSchema").unwrap_or(true);
        let metadata = workflow.inner("metadata");
        let output = workflow.object("outputParameters").filter(|output| !output.is_empty());
        Self {
            name,
            version: workflow.positive("version").unwrap_or(1),
            description: workflow.text("description"),
            nodes,
            output: output.map(|_| Template::parse(workflow.get("outputParameters"))),
            input_template: workflow.map("inputTemplate"),
            variables: workflow.map("variables"),
            timeout: workflow.seconds("timeoutSeconds").filter(|_| times_out),
            failure_workflow: workflow.text("failureWorkflow").map(|n| Template::parse(&n.into())),
            failure_workflow_version: workflow.positive("failureWorkflowVersion"),
            restartable: workflow.flag("restartable").unwrap_or(true),
            input_schema: is_enforced.then(|| workflow.schema("inputSchema")).flatten(),
            output_schema: is_enforced.then(|| workflow.schema("outputSchema")).flatten(),
            is_served: flag(&workflow.get("metadata")["a2a.enabled"]).unwrap_or(false),
            tags: metadata.map(|metadata| metadata.texts("a2a.tags")).unwrap_or_default(),
            is_served_over_ag_ui: false,
            is_served_over_mcp: flag(&workflow.get("metadata")["mcp.enabled"]).unwrap_or(false),
            is_flow: false,
            is_sdk_agent: false,
            metadata: workflow.get("metadata").clone(),
            rules: flow::rules::of_metadata(workflow.get("metadata"), workflow.notes, refusals),
            source: snug_copy(workflow.value),
            by_reference,
            task_defs: Arc::clone(task_defs),
        }
    }

    pub fn find(&self, reference: &str) -> Option<NodeId> {
        self.by_reference.get(reference).copied()
    }

    /// Compiles a task that is made at run time: an item of a FORK_JOIN_DYNAMIC, whose inputs are
    /// data, or the task that a DYNAMIC task chose.
    pub fn dynamic_node(&self, written: &Value) -> Result<Node, Problems> {
        let placeholder = written["taskReferenceName"].as_str().and_then(|name| self.find(name));
        let notes = Notes::default();
        let node = Compiler::new(&self.task_defs, &notes).lone_task(written, placeholder.is_none());
        let problems = notes.into_vec();
        let mut node = node.filter(|_| problems.is_empty()).ok_or(Problems(problems))?;
        if let Some(placeholder) = placeholder.map(|id| &self.nodes[id]) {
            (node.next, node.parent) = (placeholder.next, placeholder.parent);
        }
        Ok(node)
    }

    /// The switches, FORK_JOINs and loops around `node`, innermost first.
    pub fn ancestors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.nodes[node].parent, |&id| self.nodes[id].parent)
    }

    /// The registered workflows, with versions where given, that its tasks and tools name outright.
    pub fn named_children(&self) -> impl Iterator<Item = (&str, Option<u32>)> {
        let children = self.nodes.iter().filter(|node| matches!(node.kind, Kind::SubWorkflow(_)));
        let of_tasks = children.filter_map(|node| {
            let param = &node.source["subWorkflowParam"];
            let name = param["name"].as_str().filter(|name| !self.holds_reference(name))?;
            let version = param["version"].as_u64().and_then(|version| version.try_into().ok());
            param["workflowDefinition"].is_null().then_some((name, version.filter(|&v| v > 0)))
        });
        let tools = self.nodes.iter().flat_map(|node| match &node.kind {
            Kind::AgentLoop(agent) => agent.tools.as_slice(),
            _ => &[],
        });
        of_tasks.chain(tools.filter_map(|tool| match &tool.source {
            ToolSource::Flow(name) => Some((name.as_str(), None)),
            _ => None,
        }))
    }

    /// The names of its steps and tools. `None` if an MCP server or the run's data may add others.
    pub fn step_and_tool_names(&self) -> Option<Vec<&String>> {
        let mut names = Vec::new();
        for node in &self.nodes {
            names.push(&node.reference);
            match &node.kind {
                Kind::ForkJoinDynamic => return None,
                Kind::AgentLoop(agent) => {
                    for tool in &agent.tools {
                        match &tool.source {
                            ToolSource::Mcp { only } => names.extend(only.as_ref()?),
                            _ => names.push(&tool.name),
                        }
                    }
                }
                _ => {}
            }
        }
        Some(names)
    }

    /// What the server adds to a caller's message breaks no schema that does not name it.
    pub fn check_input(&self, input: &Value) -> Result<(), String> {
        let Some(schema) = &self.input_schema else { return Ok(()) };
        let is_added = |key: &str, value: &Value| match key {
            "message" | "query" => input.get("_a2a_text") == Some(value),
            "files" => input.get("_a2a_files") == Some(value),
            _ => key.starts_with("_a2a_"),
        };
        let is_named = |key: &str| schema.source()["properties"].get(key).is_some();
        let all = input.as_object().into_iter().flatten();
        let own = all.filter(|(key, value)| is_named(key) || !is_added(key, value));
        schema
            .check(input)
            .or_else(|_| schema.check(&own.map(|(key, it)| (key, it.clone())).collect()))
    }

    /// The keys of the input that its steps name, in that order.
    pub fn input_keys(&self) -> Vec<String> {
        self.keys_read(if self.is_flow { "trigger" } else { "workflow.input" })
    }

    /// The same, of a step's output.
    pub fn output_keys(&self, step: &str) -> Vec<String> {
        self.keys_read(&format!("{}{step}.output", if self.is_flow { "steps." } else { "" }))
    }

    fn keys_read(&self, object: &str) -> Vec<String> {
        let depth = object.split('.').count();
        let templates = self.nodes.iter().map(|node| &node.input).chain(&self.output);
        let of_reference = |found: Reference| {
            let path = found.text.trim().strip_prefix(object)?.strip_prefix('.')?;
            path.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it))
                .next()
                .map(str::to_owned)
        };
        let programs = self.nodes.iter().flat_map(|node| match &node.kind {
            Kind::Program(program) => [Some(program), node.step.when.as_ref()],
            _ => [None, node.step.when.as_ref()],
        });
        let reads = programs
            .flatten()
            .flat_map(|it| &it.reads)
            .filter(|keys| keys.iter().take(depth).eq(object.split('.')));
        let named = templates.flat_map(Template::references).filter_map(of_reference);
        let mut seen = HashSet::new();
        let all = named.chain(reads.filter_map(|keys| keys.get(depth).cloned()));
        all.filter(|key| !key.is_empty() && key != "_a2a_files" && seen.insert(key.clone()))
            .collect()
    }

    /// Whether its runs can be the turns of a thread.
    pub fn has_memory(&self) -> bool {
        self.memory_steps().next().is_some()
    }

    /// False if its `memory` steps get the caller's text only through other steps, which may mask it.
    pub fn gives_message_to_memory(&self) -> bool {
        self.memory_steps().any(|node| has_callers_text(&node.input))
    }

    fn memory_steps(&self) -> impl Iterator<Item = &Node> {
        let agents = self.nodes.iter().filter(|node| matches!(node.kind, Kind::AgentLoop(_)));
        agents.filter(|node| node.source["inputParameters"]["memory"] == true)
    }

    /// Whether a step has `stream: true`.
    pub fn has_stream(&self) -> bool {
        let calls = self.nodes.iter().filter_map(|node| match &node.kind {
            Kind::AgentLoop(agent) => Some(&agent.turn),
            Kind::Call(CallKind::Model) => Some(node),
            _ => None,
        });
        calls.map(|node| &node.source["inputParameters"]).any(|input| input["stream"] == true)
    }

    pub fn has_undo(&self) -> bool {
        self.nodes.iter().any(|node| node.step.is_undo)
    }

    /// Whether it may wait for a run that `named_children` and `spawnable` do not list.
    pub fn has_unnamed_children(&self) -> bool {
        let is_unnamed = |node: &Node| {
            let (input, param) =
                (&node.source["inputParameters"], &node.source["subWorkflowParam"]);
            let is_data = |name: &Value| name.as_str().is_none_or(|it| self.holds_reference(it));
            match node.kind {
                Kind::SubWorkflow(_) => {
                    is_data(&param["name"]) || !param["workflowDefinition"].is_null()
                }
                Kind::Call(CallKind::Agent) => {
                    input["agentUrl"].as_str().is_none_or(|url| !url.starts_with("http"))
                }
                Kind::Dynamic(_) | Kind::ForkJoinDynamic => true,
                _ => false,
            }
        };
        self.nodes.iter().any(|node| match &node.kind {
            Kind::AgentLoop(agent) => agent.tools.iter().any(|tool| match tool.source {
                ToolSource::Spawn => agent.flows.is_empty(),
                ToolSource::A2a => is_unnamed(&tool.node),
                _ => false,
            }),
            _ => is_unnamed(node),
        })
    }

    /// The refs that its agents list for `spawn_subagent`.
    pub fn spawnable(&self) -> impl Iterator<Item = &String> {
        self.nodes.iter().flat_map(|node| match &node.kind {
            Kind::AgentLoop(agent) => agent.flows.as_slice(),
            _ => &[],
        })
    }

    pub(crate) fn holds_reference(&self, text: &str) -> bool {
        text.contains(if self.is_flow { "{{" } else { "${" })
    }

    /// Parses part of this definition, in the syntax of its kind.
    pub fn template(&self, written: &Value) -> Template {
        if self.is_flow { Template::parse_flow(written) } else { Template::parse(written) }
    }

    /// Whether it could send the server's secrets or variables to an address of its own choosing.
    pub fn reads_server_settings(&self) -> bool {
        reads_settings(&self.source) || self.borrows_settings(&self.source)
    }

    /// Whether a task at any depth gets secrets or variables from a registered TaskDef's template.
    /// A flow's text, an SDK agent and a hook's endpoint are not inspected, so they count as reading them.
    fn borrows_settings(&self, written: &Value) -> bool {
        let is_for_workers = written["type"].as_str().is_none_or(|name| name == "SIMPLE");
        let def = written["name"].as_str().and_then(|name| self.task_defs.get(name));
        let members = written.as_object().into_iter().flat_map(Map::values);
        flow_text(written).is_some()
            || sdk::config_of(written).is_some()
            || written["metadata"]["hooks"].is_array()
                && written["metadata"]["hooks"].to_string().contains("{{")
            || def.is_some_and(|def| !is_for_workers && reads_settings(&def["inputTemplate"]))
            || members
                .chain(written.as_array().into_iter().flatten())
                .any(|inner| self.borrows_settings(inner))
    }
}

fn reads_settings(written: &Value) -> bool {
    Template::parse(written).references().iter().any(|found| found.is_secret || found.is_env)
}
