//! The node that each kind of step becomes.

use convoke_expr::Template;
use serde_json::{Value, json};

use super::rules;
use super::steps::{Builder, Listed};
use super::written::{self, Common, Duration, Later, Step, Text};
use crate::fields::Fields;
use crate::problem::join;
use crate::{Goto, Kind, Node, Policy, Problem, Schema, type_names};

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
                if !input.is_object() && !input.as_str().is_some_and(|text| text.starts_with("{{"))
                {
                    self.refuse(
                        &join(place, "input"),
                        "must be keys with values, or one reference to them",
                    );
                }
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
            Step::Parallel(step) => {
                if step.branches.is_empty() {
                    self.refuse(&join(place, "branches"), "is empty: give at least one branch");
                }
                let first = |(name, steps): (&String, &Vec<Later<Step>>)| {
                    let Text(id) =
                        serde_json::from_value(steps.first()?.value["id"].clone()).ok()?;
                    Some((name.clone(), *self.ids.get(&id)?))
                };
                plain(Kind::Parallel(step.branches.iter().filter_map(first).collect()), json!({}))
            }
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
        Node {
            reference: name.to_owned(),
            name: name.to_owned(),
            input: self.template(&input, place, reach),
            template_defaults: None,
            optional: false,
            permissive: false,
            async_complete: false,
            start_delay: 0,
            policy: Policy::without_task_def(&kind, false),
            kind,
            next: None,
            on_error: None,
            parent: None,
            source: source.into(),
            place: place.to_owned(),
        }
    }

    fn template(&self, written: &Value, place: &str, reach: Reach) -> Template {
        let template = Template::parse_flow(written);
        for found in template.references().iter().take_while(|_| !self.refusals.is_full()) {
            let why = match (&found.malformed, found.root.as_deref()) {
                (Some(why), _) => format!("is malformed: {why}"),
                _ if found.is_secret && reach < Reach::Secrets => {
                    "would be stored, or shown to a model: \
                    use a secret only in the task, tool or hook that sends it"
                        .to_owned()
                }
                _ if found.text.starts_with("args") && reach < Reach::SecretsAndArgs => {
                    "has a meaning only in the `http` of a tool".to_owned()
                }
                (None, Some(id)) if id != "workflow" && !self.ids.contains_key(id) => {
                    format!("refers to nothing: {}", self.no_step(id))
                }
                _ => continue,
            };
            let text = found
                .text
                .strip_prefix("workflow.")
                .filter(|_| found.is_secret)
                .unwrap_or(&found.text);
            self.refusals
                .add(Problem::new(join(place, &found.place), format!("{{{{{text}}}}} {why}")));
        }
        template
    }

    pub fn schema(&self, written: &Option<Value>, place: &str) -> Option<Schema> {
        Schema::read(written.as_ref()?).map_err(|why| self.refuse(place, why)).ok()?
    }
}

/// A template that gives `value` as it is.
pub(super) fn as_literal(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace('{', "{{'{'}}").into(),
        Value::Array(items) => items.iter().map(as_literal).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (key.clone(), as_literal(item))).collect()
        }
        other => other.clone(),
    }
}
