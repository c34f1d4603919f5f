//! Made-up results, by the name of a tool or the id of a step.

use convoke_calls::json::as_text;
use convoke_engine::{Failure, Given, Role, Run, StandIn, Task, TaskNo};
use convoke_plan::{Kind, Plan, StepType, Tool, ToolSource};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{name_of, needs_outside};

/// The one key of a stub that fails its call.
const ERROR: &str = "$error";

#[derive(Debug)]
pub struct Stubs {
    by_name: Map<String, Value>,
    /// Whether a call with no stub ends its run, and is not made.
    is_strict: bool,
    missing: Mutex<Option<String>>,
}

impl Stubs {
    pub fn new(by_name: Map<String, Value>, is_strict: bool) -> Self {
        Self { by_name, is_strict, missing: Mutex::default() }
    }

    /// Why the first call that had no stub could not be answered.
    pub fn missing(&self) -> Option<String> {
        self.missing.lock().clone()
    }

    fn lack(&self, name: &str) -> Option<Given> {
        let why = self
            .is_strict
            .then(|| format!("\"{name}\" was called, and has no entry under `stubs`"))?;
        Some(Given::Missing(self.missing.lock().get_or_insert(why).clone()))
    }

    /// A list is for successive calls in one run, and its last entry repeats.
    fn next(&self, name: &str, earlier_calls: impl Iterator) -> Option<&Value> {
        match self.by_name.get(name)? {
            Value::Array(all) => all.get(earlier_calls.take(all.len().checked_sub(1)?).count()),
            one => Some(one),
        }
    }

    /// What a server or an agent whose tools are stubbed says of itself.
    fn discover(&self, plan: &Plan, tool: &Tool) -> Option<Given> {
        let is_stubbed = |name: &String| self.by_name.contains_key(name);
        let names = match &tool.source {
            ToolSource::Mcp { only: Some(only) }
                if self.is_strict || only.iter().any(is_stubbed) =>
            {
                Vec::from_iter(only)
            }
            ToolSource::Mcp { only: None } if self.is_strict => {
                self.by_name.keys().filter(|name| !is_written(plan, name)).collect()
            }
            ToolSource::A2a if self.is_strict || is_stubbed(&tool.name) => Vec::new(),
            _ => return None,
        };
        let tools: Value = names.into_iter().map(|name| json!({ "name": name })).collect();
        Some(Given::Output(json!({ "tools": tools })))
    }
}

impl StandIn for Stubs {
    fn answer(&self, run: &Run, plan: &Plan, number: TaskNo) -> Option<Given> {
        let task = &run.tasks[number];
        if let Some(Role::Discovery { tool }) = task.spec.role {
            return self.discover(plan, run.agent_of(plan, task)?.tools.get(tool)?);
        }
        let name = name_of(run, task);
        let is_earlier = |other: &&Task| other.started.is_some() && name_of(run, other) == name;
        let Some(stub) = self.next(&name, run.tasks.iter().filter(is_earlier)) else {
            // A made-up result must not lead to a real refund.
            let undone = task.spec.undoes.filter(|_| task.kind().traits().hook.is_some());
            let is_made_up =
                undone.is_some_and(|it| self.by_name.contains_key(&run.tasks[it].spec.reference));
            if is_made_up && !self.is_strict {
                let why = format!("its step has a stub, so \"{name}\" needs one too");
                return Some(Given::Failure(Failure::terminal(why)));
            }
            return needs_outside(task).then(|| self.lack(&name))?;
        };
        if let Some(why) = stub.get(ERROR) {
            return Some(Given::Failure(Failure::retryable(as_text(why))));
        }
        if let Some(tool) = run.tool_of(plan, task) {
            return Some(Given::Output(output_of(tool, stub)));
        }
        let written_as = run.node(plan, task).ok()?.step.written_as;
        if written_as == Some(StepType::Ask) && stub.is_string() {
            return Some(Given::Output(json!({ "content": stub, "data": null, "files": [] })));
        }
        let is_http = written_as == Some(StepType::Http);
        Some(
            match stub["status"].as_u64().filter(|status| is_http && !(200..300).contains(status)) {
                Some(status) => Given::Failure(
                    Failure::retryable(format!("HTTP {status}")).with_output(stub.clone()),
                ),
                None => Given::Output(stub.clone()),
            },
        )
    }

    fn consult(&self, run: &Run, _: &Plan, _: TaskNo, hook: usize) -> Option<Given> {
        let name = format!("hook{}", hook + 1);
        let earlier = run.tasks.iter().filter(|it| it.rulings().any(|it| it.hook == Some(hook)));
        self.next(&name, earlier)
            .map(|stub| Given::Output(stub.clone()))
            .or_else(|| self.lack(&name))
    }
}

/// Whether a step or a tool that is written in the plan has this name.
fn is_written(plan: &Plan, name: &str) -> bool {
    plan.nodes.iter().any(|node| match &node.kind {
        Kind::AgentLoop(agent) if agent.tools.iter().any(|tool| tool.name == name) => true,
        _ => node.reference == name,
    })
}

/// The output of a tool's task, in which the model finds this result.
fn output_of(tool: &Tool, result: &Value) -> Value {
    match tool.source {
        ToolSource::Http { .. } => json!({ "response": { "statusCode": 200, "body": result } }),
        ToolSource::Lambda => json!({ "result": result }),
        ToolSource::A2a => json!({ "state": "completed", "text": as_text(result) }),
        ToolSource::Mcp { .. } => {
            json!({ "content": [{ "type": "text", "text": as_text(result) }] })
        }
        ToolSource::Flow(_) | ToolSource::SdkAgent { .. } | ToolSource::Ask => {
            json!({ "content": result })
        }
        ToolSource::Function if matches!(tool.node.kind, Kind::Function(_)) => {
            json!({ "result": result })
        }
        ToolSource::Function | ToolSource::SdkWorker { .. } | ToolSource::Spawn => result.clone(),
    }
}
