//! The node that each kind of step becomes.

use convoke_expr::{Reference, Template};
use serde_json::{Value, json};

use super::call_steps::written_key;
use super::rules;
use super::steps::{Builder, Listed};
use super::written::{self, Common, Duration, Step, Text};
use crate::fields::Fields;
use crate::problem::join;
use crate::{Approval, CallKind, Goto, Kind, Node, Policy, Problem, Schema, type_names};

/// What a value may refer to, besides the run.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Reach {
    Run,
    Secrets,
    SecretsAndArgs,
}

impl Builder<'_> {
    /// The step's node, without its links to other nodes.
    pub fn bare_node(&self, listed: &Listed) -> Node {
        let Listed { common: Common { id: Text(id), timeout, .. }, place, list, .. } = listed;
        let plain = |kind, input: Value| self.new_node(id, kind, &input, place, Reach::Run);
        let under = |key, kind, input: Value| Node {
            place: place.clone(),
            ..self.new_node(id, kind, &input, &join(place, key), Reach::Run)
        };
        match &listed.step {
            Step::Agent(step) => self.agent_node(id, step, listed),
            Step::Model(step) => self.llm_call(id, step, place),
            Step::Task(step) => self.task(id, step, place),
            Step::Subflow(step) => {
                let name = Value::from(step.flow_ref.0.as_str());
                self.template(&name, &join(place, "flow_ref"), Reach::Run);
                let (param, input) =
                    (json!({ "name": name }), step.input.clone().unwrap_or(json!({})));
                self.check_keys(&input, &join(place, "input"));
                let mut node =
                    under("input", Kind::SubWorkflow(Template::parse_flow(&param)), input);
                std::sync::Arc::make_mut(&mut node.source)["subWorkflowParam"] = param;
                node
            }
            Step::Switch(step) => {
                let find = |id, key: &str| self.find(id, list, &join(place, key));
                let case = |(case, id): (&String, _)| {
                    // YAML accepts `true`, `True` and `TRUE`, but a resolved boolean is always in
                    // lower case.
                    let flag = ["True", "TRUE", "False", "FALSE"].contains(&case.as_str());
                    let value = if flag { case.to_lowercase() } else { case.clone() };
                    Some((value, find(id, &format!("cases.{case}"))?))
                };
                let cases = step.cases.iter().filter_map(case).collect();
                let default = step.default.as_ref().and_then(|id| find(id, "default"));
                plain(Kind::Goto(Goto { cases, default }), json!({ "value": step.value.0 }))
            }
            Step::A2a(step) => self.a2a(id, step, place),
            Step::Ask(step) => self.ask(id, Some(&step.prompt), place),
            Step::Lambda(step) => self.lambda(id, step, place),
            Step::Http(step) => self.http(id, step, place),
            Step::Wait(step) => self.wait(id, step, place),
            Step::Jq(step) => {
                let kind = Kind::Program(self.program(&step.program, &join(place, "program")));
                plain(kind, as_literal(&json!({ "program": step.program })))
            }
            Step::Parallel(step) => self.parallel(id, step, place),
            Step::ForEach(step) => self.for_each(id, step, place),
            Step::Loop(step) => self.repeat(id, step, place),
            Step::Approval(step) => {
                let expires: Option<Duration> = step.expires.or(*timeout);
                let terms = rules::approval(
                    &step.approvers,
                    expires,
                    &step.notify,
                    step.allow_self,
                    place,
                    self.refusals,
                );
                let may_have = |key: &String| {
                    step.args
                        .as_ref()
                        .is_some_and(|args| args.is_string() || args.get(key).is_some())
                };
                for key in step.editable.iter().filter(|key| !may_have(key)) {
                    self.refuse(
                        &join(place, "editable"),
                        format!("\"{key}\" is not among the step's `args`"),
                    );
                }
                let terms = Approval { editable: step.editable.clone(), ..terms };
                plain(Kind::Approval(terms), json!({ "prompt": step.prompt.0, "args": step.args }))
            }
            Step::Return(step) => {
                under("output", Kind::Return, step.output.clone().unwrap_or(json!({})))
            }
        }
    }

    fn task(&self, id: &str, step: &written::TaskStep, place: &str) -> Node {
        let (written, input) =
            (step.task_type.trim().to_uppercase(), Value::from(step.input.clone()));
        let kind = match (written.as_str(), &step.sink) {
            ("EVENT", Some(sink)) => Ok(Kind::Event {
                sink: self.template(&sink.as_str().into(), &join(place, "sink"), Reach::Run),
            }),
            ("EVENT", None) => {
                Err("an EVENT needs `sink`: \"conductor\" or \"sqs:QUEUE\"".to_owned())
            }
            (_, Some(_)) => Err("only an EVENT has a `sink`".to_owned()),
            (other, None) => {
                type_names::plain(other).ok_or_else(|| type_names::refusal_in_flow(other))
            }
        };
        let kind =
            kind.map_err(|why| self.refuse(&join(place, "task_type"), why)).unwrap_or(Kind::Noop);
        let reach = if kind.may_send_secrets(&input) { Reach::Secrets } else { Reach::Run };
        let name = step.name.as_ref().map_or(id, |name| &name.0);
        let mut node = self.new_node(name, kind, &input, &join(place, "input"), reach);
        self.apply_task_def(&mut node);
        if matches!(node.kind, Kind::Call(CallKind::Agent)) {
            node.step.on_question = Some(step.on_question.unwrap_or_default());
        } else if step.on_question.is_some() {
            self.refuse(&join(place, "on_question"), "is only for an AGENT: remove it");
        }
        let mut supplied = node.policy.input_template.clone();
        supplied.retain(|key, _| !step.input.contains_key(key));
        node.template_defaults = (!supplied.is_empty()).then(|| Template::parse(&supplied.into()));
        Node { place: place.to_owned(), ..node }
    }

    /// Applies the TaskDef that is registered under the node's name. False if there is none.
    pub fn apply_task_def(&self, node: &mut Node) -> bool {
        let Some(value) = self.task_defs.get(&node.name) else { return false };
        let place = format!("(the TaskDef \"{}\")", node.name);
        node.policy =
            Policy::read(&Fields { value, place, notes: self.notes }).fitted(&node.kind, false);
        true
    }

    /// `place` is where the keys of `input` are written.
    pub fn new_node(
        &self,
        name: &str,
        kind: Kind,
        input: &Value,
        place: &str,
        reach: Reach,
    ) -> Node {
        let mut input = input.clone();
        if !matches!(kind, Kind::Return | Kind::SubWorkflow(_) | Kind::Simple | Kind::SetVariable) {
            input
                .as_object_mut()
                .into_iter()
                .for_each(|keys| keys.retain(|_, value| !value.is_null()));
        }
        let shown = if input.is_object() { input.clone() } else { json!({}) };
        let source = json!({ "name": name, "taskReferenceName": name, "type": kind.task_kind().name(), "inputParameters": shown });
        let mut input = self.template(&input, place, reach);
        url_inputs(&kind).iter().for_each(|keys| input.mark_url(keys));
        Node { input, source: source.into(), place: place.to_owned(), ..Node::bare(name, kind) }
    }

    fn template(&self, written: &Value, place: &str, reach: Reach) -> Template {
        let template = Template::parse_flow(written);
        for found in template.references().iter().take_while(|_| !self.refusals.is_full()) {
            let why = match &found.malformed {
                Some(why) => format!("is malformed: {why}"),
                _ if found.is_secret && reach < Reach::Secrets => {
                    "would be stored, or shown to a model: \
                    use a secret only in the task, tool or hook that sends it"
                        .to_owned()
                }
                _ if found.text.starts_with("args") && reach < Reach::SecretsAndArgs => {
                    "has a meaning only in the `http` of a tool".to_owned()
                }
                None if let Some(why) = self.out_of_sight(&keys_of(found), place) => why,
                None => continue,
            };
            let text = found
                .text
                .strip_prefix("workflow.")
                .filter(|_| found.is_secret)
                .unwrap_or(&found.text);
            let is_step = self.steps.iter().any(|it| it.place == place);
            let key = if is_step { written_key(&found.place) } else { &found.place };
            self.refusals.add(Problem::new(join(place, key), format!("{{{{{text}}}}} {why}")));
        }
        template
    }

    pub fn schema(&self, written: &Option<Value>, place: &str) -> Option<Schema> {
        Schema::read(written.as_ref()?).map_err(|why| self.refuse(place, why)).ok()?
    }
}

/// The first keys of a reference.
fn keys_of(found: &Reference) -> Vec<&str> {
    let mut keys = found.text.split(['.', '[', ']', '\'', '"']).filter(|key| !key.is_empty());
    match (keys.next(), found.root.as_deref()) {
        (Some(root @ ("steps" | "previous")), Some(id)) => {
            [root, id].into_iter().chain(keys.nth(1)).collect()
        }
        (root, _) => root.into_iter().collect(),
    }
}

/// The inputs of such a task that are URLs.
fn url_inputs(kind: &Kind) -> &'static [&'static [&'static str]] {
    match kind {
        Kind::Call(CallKind::Http) => &[&["uri"], &["http_request", "uri"]],
        Kind::Call(CallKind::Agent | CallKind::AgentCard | CallKind::CancelAgent) => {
            &[&["agentUrl"], &["agentEndpoint"]]
        }
        Kind::Call(CallKind::ListMcpTools | CallKind::CallMcpTool) => &[&["mcpServer"]],
        _ => &[],
    }
}

/// A template that gives `value` as it is.
pub(crate) fn as_literal(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace('{', "{{'{'}}").into(),
        Value::Array(items) => items.iter().map(as_literal).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (key.clone(), as_literal(item))).collect()
        }
        other => other.clone(),
    }
}
