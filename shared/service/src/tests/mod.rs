//! The real handlers over ports in memory and a clock of the test's own.

mod agents;
mod audit;
mod children;
mod conversations;
mod durability;
mod jobs;
mod limits;
mod memory;
mod outside;
mod process;
mod races;
mod secrets;
mod simulator;
mod stalls;
mod state;
mod stops;
mod successors;
mod weather;
mod world;

use convoke_engine::overlay;
use convoke_runtime::*;
use serde_json::{Value, json};
use world::World;

const HOUR: Millis = 3_600_000;
const TIME_LEFT: std::time::Duration = std::time::Duration::from_millis(HOUR);
const YEAR: Millis = 365 * 24 * HOUR;

fn workflow(name: &str, type_name: &str, more: Value) -> Value {
    let mut task = json!({ "name": "work", "taskReferenceName": "a", "type": type_name });
    task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    task["inputParameters"] = overlay(&least_input(type_name), &task["inputParameters"]);
    json!({ "name": name, "tasks": [task] })
}

/// What a task of this type needs in order to make its call.
fn least_input(type_name: &str) -> Value {
    match type_name {
        "AGENT" => json!({ "agentUrl": "http://agent.test", "text": "Go." }),
        "HTTP" => json!({ "uri": "http://service.test", "method": "GET" }),
        "LLM_CHAT_COMPLETE" => {
            json!({ "llmProvider": "openai", "model": "gpt-4o-mini", "userInput": "Go." })
        }
        _ => json!({}),
    }
}

fn parent_of(name: &str, child: &str) -> Value {
    workflow(name, "SUB_WORKFLOW", json!({ "subWorkflowParam": { "name": child } }))
}

fn fork_of(name: &str, children: [&str; 2]) -> Value {
    let branch = |name: &str| json!([{ "name": name, "taskReferenceName": name, "type": "SUB_WORKFLOW", "subWorkflowParam": { "name": name } }]);
    let tasks = json!([
        { "name": "fork", "taskReferenceName": "fork", "type": "FORK_JOIN", "forkTasks": children.map(branch) },
        { "name": "join", "taskReferenceName": "join", "type": "JOIN" },
    ]);
    json!({ "name": name, "tasks": tasks })
}

async fn statuses(world: &World) -> Vec<RunStatus> {
    world.runs().await.iter().map(|run| run.status).collect()
}
