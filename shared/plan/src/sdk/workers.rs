//! The workers that run an SDK agent's functions.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::config::Config;
use super::config_of;
use crate::fields::{Fields, Notes};
use crate::{Millis, Policy, TaskDefs, Tool, ToolSource};

/// What a tool may say of its own retries.
pub(super) const KEYS: [&str; 3] = ["retryCount", "retryDelaySeconds", "retryPolicy"];
/// Python's SDK asks for 10 s, which a restart of the server outlasts, and the function would run again.
const LEAST_RESPONSE_TIMEOUT: Millis = 60_000;

/// The part of a TaskDef that is read when a worker takes the task. Python's SDK registers its
/// TaskDefs only after the start, so those that the run has pinned are missing or old.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerTerms {
    pub retries: u32,
    /// The wait before the next attempt.
    pub delay: Millis,
    pub response_timeout: Millis,
}

impl Tool {
    /// For the attempt before retry number `retry`.
    pub fn worker_terms(&self, current: &TaskDefs, retry: u32) -> Option<WorkerTerms> {
        let ToolSource::SdkWorker { task_def } = &self.source else { return None };
        let usual =
            json!({ "retryCount": 2, "retryDelaySeconds": 2, "retryLogic": "LINEAR_BACKOFF" });
        let mut written = current.get(&self.node.name).unwrap_or(&usual).as_object()?.clone();
        written.extend(task_def.clone());
        let policy = read_policy(written, "", &Notes::default());
        Some(WorkerTerms {
            retries: policy.retries,
            delay: policy.delay_before(retry),
            response_timeout: policy.timeouts.response?.max(LEAST_RESPONSE_TIMEOUT),
        })
    }
}

fn read_policy(task_def: Map<String, Value>, place: &str, notes: &Notes) -> Policy {
    Policy::read(&Fields { value: &task_def.into(), place: place.to_owned(), notes })
}

pub(super) fn own_task_def(
    tool: &Map<String, Value>,
    place: &str,
    refusals: &Notes,
) -> Map<String, Value> {
    let entry = |key: &str| match (key, tool.get(key).filter(|it| !it.is_null())?) {
        ("retryPolicy", policy) => {
            Some(("retryLogic".to_owned(), json!(policy.as_str().map(str::to_uppercase))))
        }
        (_, value) => Some((key.to_owned(), value.clone())),
    };
    let task_def = Map::from_iter(KEYS.into_iter().filter_map(entry));
    read_policy(task_def.clone(), place, refusals);
    task_def
}

/// The queues of an agent's functions, at any depth.
#[derive(Default)]
pub struct Workers {
    pub queues: BTreeSet<String>,
    /// Those that the SDK polls in the run's own domain.
    stateful: BTreeSet<String>,
}

impl Workers {
    pub fn of(definition: &Value) -> Self {
        let mut workers = Self::default();
        workers.add(definition, false);
        workers
    }

    /// Python's SDK marks each stateful tool, but gives no domain to those of an agent that is a
    /// tool. JavaScript's marks the agent, and then polls every queue in the domain.
    fn add(&mut self, definition: &Value, is_in_tool: bool) {
        let Some(config) = config_of(definition).and_then(|it| Config::read(it, &Notes::default()))
        else {
            return;
        };
        for tool in config.tools().iter().filter(|tool| tool.kind() == "worker") {
            self.queues.insert(tool.name.clone());
            self.stateful
                .extend((tool.stateful == Some(true) && !is_in_tool).then(|| tool.name.clone()));
        }
        self.stateful.extend((config.stateful == Some(true)).then(|| "*".to_owned()));
        config
            .children()
            .for_each(|child| self.add(&child.definition, is_in_tool || child.is_tool));
    }

    pub fn task_to_domain(&self, domain: &str) -> BTreeMap<String, String> {
        self.stateful.iter().map(|queue| (queue.clone(), domain.to_owned())).collect()
    }
}
