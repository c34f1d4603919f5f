//! YAML flows. One is stored as a definition that holds its text, and compiles to the same plan.

mod call_steps;
mod graph;
mod group_steps;
mod model_steps;
mod nodes;
pub(crate) mod rules;
mod sight;
mod steps;
#[cfg(test)]
mod tests;
mod tools;
mod written;
mod yaml;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub(crate) use self::graph::warn_of_odd_paths;
pub(crate) use self::model_steps::has_callers_text;
pub(crate) use self::nodes::as_literal;
use self::steps::Builder;
pub(crate) use self::written::read;
pub(crate) use self::yaml::locate;
use crate::fields::Notes;
use crate::{Plan, Problem, Problems, TaskDefs};

const LONGEST_REF: usize = 128;

/// The definition that registers the flow `text` under the ref `name`.
pub fn flow_definition(name: &str, text: &str) -> Result<Value, Problems> {
    check_ref(name)?;
    Ok(json!({ "name": name, "version": 1, "flow": text }))
}

pub(crate) fn check_ref(name: &str) -> Result<(), Problem> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    if name.is_empty() || name.len() > LONGEST_REF || !name.chars().all(is_plain) {
        let rule = format!("up to {LONGEST_REF} letters, digits, hyphens, underscores and dots");
        let why = format!("\"{name:.140}\" cannot be a flow's ref: rename it with {rule}");
        return Err(Problem::new("", why));
    }
    Ok(())
}

/// The YAML of a definition that is a flow.
pub fn flow_text(definition: &Value) -> Option<&str> {
    definition["flow"].as_str().filter(|_| definition["tasks"].as_array().is_none_or(Vec::is_empty))
}

/// Reads a list of `what`, each of keys with values, as strictly as a flow is read.
pub fn read_yaml_list<T: DeserializeOwned>(text: &str, what: &str) -> Result<Vec<T>, Problems> {
    let (document, notes) = (yaml::parse(text)?, Notes::default());
    let Some(items) = document.as_array().filter(|items| !items.is_empty()) else {
        return Err(Problem::new(
            "",
            format!("must be a list of {what}, each beginning with a hyphen"),
        )
        .into());
    };
    let read = |(index, item)| written::read(item, &format!("[{index}]"), &notes);
    let items = items.iter().enumerate().filter_map(read).collect();
    Problems::or(notes.into_vec(), items).map_err(|problems| locate(text, problems))
}

/// The JSON Schema of a flow, for editors.
pub fn flow_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07();
    settings.into_generator().into_root_schema_for::<written::Flow>().into()
}

/// `refusals` collects the problems that refuse a new flow, but not one that is already stored.
pub(crate) fn compile(
    definition: &Value,
    text: &str,
    task_defs: &Arc<TaskDefs>,
    notes: &Notes,
    refusals: &Notes,
) -> Option<Plan> {
    let document = yaml::parse(text).map_err(|problem| notes.add(problem)).ok()?;
    compile_document(definition, &document, task_defs, notes, refusals)
}

pub(crate) fn compile_document(
    definition: &Value,
    document: &Value,
    task_defs: &Arc<TaskDefs>,
    notes: &Notes,
    refusals: &Notes,
) -> Option<Plan> {
    let flow: written::Flow = written::read(document, "", notes)?;
    let builder = Builder::new(&flow, document, task_defs, notes, refusals)?;
    let nodes = builder.nodes()?;
    graph::refuse_cycles(&nodes, notes);
    let a2a = flow.a2a.as_ref().map(|_| &document["a2a"]).and_then(Value::as_object);
    let metadata: Map<_, _> = a2a
        .into_iter()
        .flatten()
        .map(|(key, value)| (format!("a2a.{key}"), value.clone()))
        .collect();
    Some(Plan {
        name: definition["name"].as_str().unwrap_or_default().to_owned(),
        version: 1,
        description: flow.description.as_ref().or(flow.name.as_ref()).map(|text| text.0.clone()),
        by_reference: nodes.iter().map(|node| node.reference.clone()).zip(0..).collect(),
        nodes,
        output: None,
        input_template: Map::new(),
        variables: Map::new(),
        timeout: None,
        failure_workflow: None,
        failure_workflow_version: None,
        restartable: true,
        input_schema: builder.schema(&flow.input_schema, "input_schema"),
        output_schema: None,
        is_served: flow.a2a.as_ref().is_some_and(|a2a| a2a.enabled),
        is_served_over_ag_ui: flow.ag_ui.as_ref().is_some_and(|it| it.enabled),
        is_served_over_mcp: flow.mcp.as_ref().is_some_and(|it| it.enabled),
        tags: flow.a2a.as_ref().map(|a2a| a2a.tags.clone()).unwrap_or_default(),
        metadata: metadata.into(),
        is_flow: true,
        is_sdk_agent: false,
        rules: rules::of_flow(&flow, notes, refusals),
        source: definition.clone(),
        task_defs: Arc::clone(task_defs),
    })
}
