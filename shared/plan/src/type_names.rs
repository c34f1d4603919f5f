//! The names that definitions give to task types.

use crate::problem::suggestion;
use crate::{CallKind, Kind};

/// The types whose whole meaning is in their inputs.
fn plain_kinds() -> impl Iterator<Item = Kind> {
    use Kind::{
        Human, Inline, Jq, Lambda, Noop, SetVariable, Simple, StartWorkflow, Terminate, Wait,
    };
    let own =
        [Simple, Wait, Human, Jq, Inline, Lambda, Noop, SetVariable, Terminate, StartWorkflow];
    own.into_iter().chain(CallKind::written().map(Kind::Call))
}

/// The types with fields of their own, which `compile` reads.
const WITH_FIELDS: [&str; 10] = [
    "SWITCH",
    "DECISION",
    "FORK_JOIN",
    "FORK_JOIN_DYNAMIC",
    "JOIN",
    "EXCLUSIVE_JOIN",
    "DO_WHILE",
    "SUB_WORKFLOW",
    "DYNAMIC",
    "EVENT",
];

const CONDUCTOR_ONLY: [&str; 12] = [
    "GENERATE_AUDIO",
    "GENERATE_IMAGE",
    "GENERATE_PDF",
    "GENERATE_VIDEO",
    "KAFKA_PUBLISH",
    "LLM_GENERATE_EMBEDDINGS",
    "LLM_GET_EMBEDDINGS",
    "LLM_INDEX_TEXT",
    "LLM_SEARCH_EMBEDDINGS",
    "LLM_SEARCH_INDEX",
    "LLM_STORE_EMBEDDINGS",
    "PULL_WORKFLOW_MESSAGES",
];

pub(crate) fn plain(type_name: &str) -> Option<Kind> {
    plain_kinds().find(|kind| kind.task_kind().name() == type_name)
}

fn supported() -> impl Iterator<Item = &'static str> {
    plain_kinds().map(|kind| kind.task_kind().name()).chain(WITH_FIELDS)
}

/// Whether a dynamically chosen name means a task type, rather than a worker's queue.
pub fn is_system_type(name: &str) -> bool {
    name != "SIMPLE" && supported().chain(CONDUCTOR_ONLY).any(|known| known == name)
}

pub(crate) fn refusal(type_name: &str) -> String {
    let cure = "To have a worker of your own do it, use the type SIMPLE";
    if CONDUCTOR_ONLY.contains(&type_name) {
        return format!("Convoke does not run {type_name} tasks. {cure}");
    }
    let hint = suggestion(type_name, supported());
    let stop = if hint.is_empty() { "." } else { "" };
    format!("\"{type_name}\" is not a task type{hint}{stop} {cure}")
}

pub(crate) fn refusal_in_flow(type_name: &str) -> String {
    match type_name {
        "SUB_WORKFLOW" => "a flow runs a child with a step of the type subflow".to_owned(),
        _ if WITH_FIELDS.contains(&type_name) => format!(
            "{type_name} routes other tasks: use a switch, parallel, for_each or loop step, or put it in a \
             Conductor workflow and run that as a subflow"
        ),
        _ => refusal(type_name),
    }
}
