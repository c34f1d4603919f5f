//! The checks that a new definition must pass, and the warnings that it gets.

use convoke_expr::{Language, Reference, Template, check_syntax};
use serde_json::{Value, json};

use crate::fields::{Notes, says_something};
use crate::problem::{join, suggestion};
use crate::{
    CallKind, Kind, Limits, Members, Node, NodeId, Plan, Problem, Problems, Schema, Selector,
    WaitFor, sdk,
};

const IGNORED_IN_WORKFLOWS: [&str; 4] =
    ["rateLimitConfig", "cacheConfig", "maskedFields", "workflowStatusListenerEnabled"];
const IGNORED_IN_TASKS: [&str; 2] = ["cacheConfig", "onStateChange"];

struct Lint<'a> {
    plan: &'a Plan,
    limits: &'a Limits,
    /// Whether the plan is written inside another's task.
    is_inline: bool,
    errors: Notes,
    warnings: Notes,
}

pub(crate) fn lint(
    plan: &Plan,
    limits: &Limits,
    is_inline: bool,
    errors: Notes,
) -> Result<Vec<Problem>, Problems> {
    let lint = Lint { plan, limits, is_inline, errors, warnings: Notes::default() };
    lint.ignored_fields(&plan.source, "", &IGNORED_IN_WORKFLOWS);
    for found in plan.output.iter().flat_map(Template::references) {
        lint.reference(&found, "outputParameters", &lint.warnings, false);
    }
    for id in (0..plan.nodes.len()).take_while(|_| !lint.errors.is_full()) {
        lint.node(id);
    }
    for (place, child) in sdk::children(&plan.source) {
        lint.child(&child, |problem| sdk::under(problem, &place));
    }
    crate::models::warn_of_models(plan, &lint.warnings);
    if plan.is_flow {
        crate::flow::warn_of_odd_paths(plan, &lint.warnings);
        crate::flow::rules::warn_of_misspelt_tools(plan, &lint.warnings);
    }
    Problems::or(lint.errors.into_vec(), lint.warnings.into_vec())
}

impl Lint<'_> {
    fn refuse(&self, node: &Node, key: &str, message: impl Into<String>) {
        self.errors.add(self.problem(&node.place, key, message));
    }

    fn check<T>(&self, node: &Node, key: &str, result: Result<T, String>) {
        if let Err(message) = result {
            self.refuse(node, key, message);
        }
    }

    fn warn(&self, place: &str, key: &str, message: &str) {
        self.warnings.add(self.problem(place, key, message));
    }

    fn problem(&self, place: &str, key: &str, message: impl Into<String>) -> Problem {
        let inputs = if self.plan.is_flow { "input" } else { "inputParameters" };
        Problem::new(join(place, &key.replacen("inputParameters", inputs, 1)), message)
    }

    fn is_literal(&self, value: &Value) -> bool {
        self.plan.template(value).references().is_empty()
    }

    fn ignored_fields(&self, written: &Value, place: &str, keys: &[&str]) {
        for key in keys.iter().filter(|key| says_something(&written[key])) {
            self.warn(place, key, "is stored, but Convoke does not act on it");
        }
    }

    fn node(&self, id: NodeId) {
        let node = &self.plan.nodes[id];
        self.check(node, "", self.limits.check_nesting(self.plan.ancestors(id).count()));
        self.ignored_fields(&node.source, &node.place, &IGNORED_IN_TASKS);
        // As in Conductor, only a top-level task is refused for an unknown name.
        let is_top_level = node.parent.is_none() && !self.is_inline;
        let refusals = if is_top_level { &self.errors } else { &self.warnings };
        let given = json!({ "agentType": input(node, "agentType") });
        let may_read_secrets = node.kind.may_send_secrets(&given);
        // A flow's references are checked as it is compiled.
        for found in node.input.references().into_iter().filter(|_| !self.plan.is_flow) {
            self.reference(
                &found,
                &join(&node.place, "inputParameters"),
                refusals,
                may_read_secrets,
            );
        }
        self.kind(id, node);
    }

    fn reference(&self, found: &Reference, outer: &str, refusals: &Notes, may_read_secrets: bool) {
        let problem = |why: String| {
            Problem::new(join(outer, &found.place), format!("${{{}}} {why}", found.text))
        };
        let is_known = |root: &str| {
            let unnumbered = root.split_once("__").map_or(root, |(name, _)| name);
            matches!(root, "" | "workflow" | "CPEWF_TASK_ID")
                || self.plan.find(root).or(self.plan.find(unnumbered)).is_some()
        };
        if refusals.is_full() {
        } else if let Some(why) = &found.malformed {
            refusals.add(problem(format!("is malformed: {why}")));
        } else if let Some(root) = found.root.as_deref().filter(|root| !is_known(root)) {
            let names = self.plan.nodes.iter().map(|node| node.reference.as_str());
            let hint = match suggestion(root, std::iter::once("workflow").chain(names)) {
                none if none.is_empty() => "; write $${ for a literal ${".to_owned(),
                hint => hint,
            };
            refusals.add(problem(format!("names no task of this workflow{hint}")));
        }
        if found.is_secret && !may_read_secrets {
            let why = "would be stored or computed on: use a secret only in the inputs of the task \
                       that sends it (HTTP, A2A, model, MCP or SIMPLE)";
            self.errors.add(problem(why.to_owned()));
        }
    }

    fn kind(&self, id: NodeId, node: &Node) {
        let script =
            |key: &str, code: &str| self.check(node, key, check_syntax(Language::Script, code));
        match &node.kind {
            Kind::Switch(switch) => {
                let key = if switch.is_decision { "caseExpression" } else { "expression" };
                if let Selector::Script(code) = &switch.selector {
                    script(key, code);
                }
            }
            Kind::Loop(spec) => {
                spec.condition.iter().for_each(|code| script("loopCondition", code))
            }
            Kind::ForkJoin(branches) => {
                self.check(node, "forkTasks", self.limits.check_fork_width(branches.len()));
            }
            Kind::Parallel(branches) => {
                self.check(node, "branches", self.limits.check_fork_width(branches.len()));
            }
            Kind::ForkJoinDynamic => self.dynamic_fork(node),
            Kind::Join(Members::Listed(members)) => self.join(id, node, members),
            Kind::SubWorkflow(_) => self.inline_child(node),
            Kind::Jq => self.jq(node),
            Kind::StartWorkflow => self.require(node, "startWorkflow", "a start request"),
            Kind::Terminate => self.terminate(node),
            Kind::Repeat(it) => {
                self.check(node, "max", self.limits.check_loop_passes(it.most_passes))
            }
            Kind::Wait if node.step.written_as.is_none() => {
                let (duration, until) = (input(node, "duration"), input(node, "until"));
                if (!duration.is_null() && !until.is_null())
                    || self.is_literal(duration) && self.is_literal(until)
                {
                    self.check(node, "inputParameters", WaitFor::read(duration, until));
                }
            }
            Kind::Call(CallKind::Http) if input(node, "http_request").is_null() => {
                self.require(node, "uri", "the URL to call, here or inside `http_request`");
                self.require(node, "method", "the HTTP method, here or inside `http_request`");
            }
            Kind::Call(CallKind::Agent | CallKind::AgentCard | CallKind::CancelAgent) => {
                self.agent(node);
            }
            _ => {}
        }
    }

    fn require(&self, node: &Node, key: &str, purpose: &str) {
        if input(node, key).is_null() {
            self.refuse(
                node,
                &format!("inputParameters.{key}"),
                format!("is missing: give {purpose}"),
            );
        }
    }

    /// Conductor registers a program that does not compile, so that is only a warning.
    fn jq(&self, node: &Node) {
        self.require(node, "queryExpression", "the jq program");
        let program =
            input(node, "queryExpression").as_str().filter(|text| !self.plan.holds_reference(text));
        if let Some(Err(why)) = program.map(|program| check_syntax(Language::Jq, program)) {
            let message = format!("does not compile, so the task will fail: {why}");
            self.warn(&node.place, "inputParameters.queryExpression", &message);
        }
    }

    fn agent(&self, node: &Node) {
        let written = input(node, "agentType");
        let is_known = written.is_null() || ["", "a2a", "conductor"].iter().any(|t| is(written, t));
        if self.is_literal(written) && !is_known {
            let message = format!("Convoke does not call {written} agents: use a2a or conductor");
            self.refuse(node, "inputParameters.agentType", message);
        }
        let schemas = [
            ("outputSchema", &node.source["outputSchema"]),
            ("inputParameters.outputSchema", input(node, "outputSchema")),
        ];
        for (key, schema) in schemas.into_iter().filter(|(_, schema)| self.is_literal(schema)) {
            self.check(node, key, Schema::read(schema));
        }
    }

    fn terminate(&self, node: &Node) {
        if node.optional {
            self.refuse(node, "optional", "a TERMINATE task cannot be optional: remove this");
        }
        let status = input(node, "terminationStatus").as_str();
        if !matches!(status, Some("COMPLETED" | "FAILED" | "TERMINATED")) {
            let message = "must be COMPLETED, FAILED or TERMINATED";
            self.refuse(node, "inputParameters.terminationStatus", message);
        }
    }

    fn dynamic_fork(&self, node: &Node) {
        let has = |key: &str| node.source[key].as_str().is_some_and(|name| !name.is_empty());
        let has_pair = has("dynamicForkTasksParam") && has("dynamicForkTasksInputParamName");
        if input(node, "forkTaskInputs").is_null() && !has_pair && !has("dynamicForkJoinTasksParam")
        {
            let message = "says nothing to fork: give the input forkTaskInputs, or the fields \
                           dynamicForkTasksParam and dynamicForkTasksInputParamName";
            self.refuse(node, "", message);
        }
    }

    fn join(&self, id: NodeId, node: &Node, members: &[NodeId]) {
        if members.contains(&id) {
            self.refuse(node, "joinOn", "names the JOIN itself, so it would never end");
        }
        if !node.source["expression"].as_str().unwrap_or_default().is_empty() {
            self.warn(&node.place, "expression", "is stored, but Convoke does not act on it");
        }
        let is_unlisted = node.source["joinOn"].as_array().is_none_or(Vec::is_empty);
        if is_unlisted && !members.is_empty() {
            let message = "is empty, so this JOIN waits for every branch; for Conductor's rule, \
                           which waits for none, add \"metadata\": {\"convoke.join\": \"listed\"}";
            self.warn(&node.place, "joinOn", message);
        }
    }

    fn inline_child(&self, node: &Node) {
        let written = &node.source["subWorkflowParam"]["workflowDefinition"];
        if written.is_object() && !self.plan.is_sdk_agent {
            let place = join(&node.place, "subWorkflowParam.workflowDefinition");
            self.child(written, |problem| problem.under(&place));
        }
    }

    fn child(&self, written: &Value, seen_from_here: impl Fn(Problem) -> Problem) {
        let refusals = Notes::default();
        let child = Plan::compile(written, &self.plan.task_defs, &refusals);
        let (notes, found) = match child.and_then(|child| lint(&child, self.limits, true, refusals))
        {
            Ok(warnings) => (&self.warnings, warnings),
            Err(Problems(errors)) => (&self.errors, errors),
        };
        found.into_iter().for_each(|problem| notes.add(seen_from_here(problem)));
    }
}

/// An input as written, in the task or in its TaskDef's template.
fn input<'a>(node: &'a Node, key: &str) -> &'a Value {
    let own = &node.source["inputParameters"][key];
    node.policy.input_template.get(key).filter(|_| own.is_null()).unwrap_or(own)
}

fn is(value: &Value, name: &str) -> bool {
    value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(name))
}
