//! Agents of Conductor's SDKs. One is stored as its `agentConfig`, and compiles to the plan of a flow.

mod config;
mod input;
mod openai;
#[cfg(test)]
mod tests;
mod tools;
mod translation;
mod workers;

use std::sync::Arc;

use serde_json::{Value, json};

pub use self::config::cure_for;
use self::config::{CONFIG, Config};
pub use self::input::{check_callers_input, complete_input, session};
pub use self::openai::from_openai;
use self::translation::Translation;
pub use self::workers::{WorkerTerms, Workers};
use crate::fields::Notes;
use crate::{Plan, Problem, Problems, TaskDefs, flow};

/// The key of a definition's `metadata`, and of its runs' context, that names the agent's SDK.
pub const SDK: &str = "agent_sdk";

pub fn definition(config: Value, sdk: &str) -> Value {
    json!({ "name": config["name"], "version": 1, "metadata": { SDK: sdk }, CONFIG: config })
}

/// The configuration of a definition that is such an agent.
pub fn config_of(definition: &Value) -> Option<&Value> {
    let has_tasks = definition["tasks"].as_array().is_some_and(|tasks| !tasks.is_empty());
    definition.get(CONFIG).filter(|it| it.is_object() && !has_tasks && definition["flow"].is_null())
}

/// The flow that a checked definition stands for.
pub fn flow_of(definition: &Value) -> Option<Value> {
    let notes = Notes::default();
    Some(Translation::of(&Config::read(config_of(definition)?, &notes)?, &notes).flow)
}

/// For a server with no default model.
pub fn check_models(definition: &Value) -> Result<(), String> {
    let Some(config) = config_of(definition).and_then(|it| Config::read(it, &Notes::default()))
    else {
        return Ok(());
    };
    if !config.is_pipeline() && config.model.as_ref().is_none_or(String::is_empty) {
        let cure = "give it one, as in openai/gpt-6-luna, or set CONVOKE_MODEL on the server";
        return Err(format!("the agent \"{}\" names no `model`: {cure}", config.name));
    }
    config.children().try_for_each(|child| check_models(&child.definition))
}

pub(crate) fn compile(
    definition: &Value,
    config: &Value,
    task_defs: &Arc<TaskDefs>,
    notes: &Notes,
    refusals: &Notes,
) -> Option<Plan> {
    let config = Config::read(config, notes)?;
    let translation = Translation::of(&config, refusals);
    let mut plan =
        flow::compile_document(definition, &translation.flow, task_defs, notes, refusals)?;
    translation.finish(&mut plan);
    let timeout = config.timeout_seconds.filter(|&it| it > 0).map(|it| u64::from(it) * 1000);
    Some(Plan { is_sdk_agent: true, timeout, ..plan })
}

/// The definitions of the agents directly under this one, each with its place.
pub(crate) fn children(definition: &Value) -> Vec<(String, Value)> {
    let config = config_of(definition).and_then(|it| Config::read(it, &Notes::default()));
    let all = config.iter().flat_map(Config::children);
    all.map(|child| (child.place, child.definition)).collect()
}

/// A child's problem, at its place in the parent.
pub(crate) fn under(problem: Problem, child: &str) -> Problem {
    let Problem { place, message, .. } = in_config(problem);
    Problem::new(place.replacen(CONFIG, child, 1), message)
}

pub(crate) fn locate(Problems(problems): Problems) -> Problems {
    Problems(problems.into_iter().map(in_config).collect())
}

/// Turns a place in the flow into the one that it came from.
fn in_config(problem: Problem) -> Problem {
    const KEYS: [(&str, &str); 6] = [
        ("input_schema", "inputSchema"),
        ("output_schema", "outputType.schema"),
        ("max_tokens", "maxTokens"),
        ("effort", "reasoningEffort"),
        (".timeout", ".timeoutSeconds"),
        (".http", ".config"),
    ];
    let place = match problem.place.strip_prefix("steps[0]") {
        _ if problem.place.starts_with(CONFIG) => return problem,
        Some(rest) => KEYS.iter().fold(rest.to_owned(), |it, (from, to)| it.replace(from, to)),
        None if problem.place.starts_with("steps") || problem.place.is_empty() => String::new(),
        None if problem.place == "name" => ".name".to_owned(),
        None => format!(".metadata.{}", problem.place),
    };
    Problem::new(format!("{CONFIG}{place}"), problem.message)
}
