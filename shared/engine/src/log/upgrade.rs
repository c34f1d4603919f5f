//! Reads the events of commit format 1, which kept a task's type only as its display name.
//! This is the one place where such a name decides anything.

use convoke_calls::json::overlay;
use convoke_plan::{CallKind, TaskKind};
use serde_json::{Value, json};

use crate::log::Event;
use crate::state::Task;

pub fn upgrade_format_1(mut event: Value) -> Result<Event, serde_json::Error> {
    let parts = event.as_object_mut().and_then(|tagged| tagged.iter_mut().next());
    match parts.and_then(|(tag, body)| Some((tag.as_str(), body.as_object_mut()?))) {
        Some(("started", start)) => {
            let inheritance = start.entry("mandate").or_insert_with(|| json!({}));
            *inheritance = overlay(inheritance, &json!({ "has_unmarked_keys": true }));
        }
        Some(("rewound", rewound)) => drop(rewound.insert("by_name".into(), true.into())),
        Some(("scheduled", spec)) => {
            let kind = kind_named(&spec.get("type_name").cloned().unwrap_or_default());
            spec.insert("kind".into(), json!(kind));
            spec.insert(
                "has_own_session".into(),
                json!(kind == TaskKind::Call(CallKind::CallMcpTool)),
            );
        }
        Some(("bequeathed", kept)) => {
            for result in kept.values_mut().filter(|result| result.is_object()) {
                result["kind"] = json!(kind_named(&result["type_name"]));
                // It may be a worker's task even if it has the name of a type.
                result["queue"] = result["type_name"].clone();
            }
        }
        _ => {}
    }
    serde_json::from_value(event)
}

/// In format 1 a worker's task had its own name as its type. If that is also a system type's name,
/// the task is taken for that type until `note_offer` corrects it, before any worker sees it.
fn kind_named(type_name: &Value) -> TaskKind {
    match type_name.as_str().unwrap_or_default() {
        "AGENT" => TaskKind::Call(CallKind::Agent),
        "GET_AGENT_CARD" => TaskKind::Call(CallKind::AgentCard),
        "CANCEL_AGENT" => TaskKind::Call(CallKind::CancelAgent),
        "LLM_CHAT_COMPLETE" => TaskKind::Call(CallKind::ChatComplete),
        "LLM_TEXT_COMPLETE" => TaskKind::Call(CallKind::TextComplete),
        "MODEL_CALL" => TaskKind::Call(CallKind::Model),
        "HTTP" => TaskKind::Call(CallKind::Http),
        "LIST_MCP_TOOLS" => TaskKind::Call(CallKind::ListMcpTools),
        "CALL_MCP_TOOL" => TaskKind::Call(CallKind::CallMcpTool),
        "SUB_WORKFLOW" => TaskKind::SubWorkflow,
        "START_WORKFLOW" => TaskKind::StartWorkflow,
        "EVENT" => TaskKind::Event,
        "WAIT" => TaskKind::Wait,
        "HUMAN" => TaskKind::Human,
        "APPROVAL" => TaskKind::Approval,
        "JSON_JQ_TRANSFORM" => TaskKind::Jq,
        "INLINE" => TaskKind::Inline,
        "LAMBDA" => TaskKind::Lambda,
        "FUNCTION" => TaskKind::Function,
        "NOOP" => TaskKind::Noop,
        "SET_VARIABLE" => TaskKind::SetVariable,
        "DYNAMIC" => TaskKind::Dynamic,
        "TERMINATE" => TaskKind::Terminate,
        "RETURN" => TaskKind::Return,
        "SWITCH" => TaskKind::Switch,
        "DECISION" => TaskKind::Decision,
        "FORK" => TaskKind::ForkJoin,
        "DO_WHILE" => TaskKind::DoWhile,
        "JOIN" => TaskKind::Join,
        "EXCLUSIVE_JOIN" => TaskKind::ExclusiveJoin,
        "AGENT_LOOP" => TaskKind::AgentLoop,
        "PARALLEL" => TaskKind::Parallel,
        _ => TaskKind::Simple,
    }
}

/// Only a worker's task is ever offered.
pub(super) fn note_offer(task: &mut Task) {
    task.spec.kind = TaskKind::Simple;
}

/// In format 1 a rewind treated any task whose type name ends in JOIN as a join, even a worker's.
/// The events stored after such a rewind rely on that.
pub(super) fn is_reopened_by_name(task: &Task) -> bool {
    task.type_name().ends_with("JOIN")
}
