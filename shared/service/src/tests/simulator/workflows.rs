//! Random nested Conductor definitions. Each task's `n` depends on the task before it, and on no race.

use convoke_engine::overlay;
use fastrand::Rng;
use serde_json::{Value, json};

use super::expressions::{ADD_TWO, PARITY, fewer_passes_than};
use crate::tests::least_input;

struct Author<'a> {
    rng: &'a mut Rng,
    references: usize,
    /// Once this many tasks are written, each sequence gets only one more.
    size: usize,
    has_mishaps: bool,
    /// An agent that asks for input outlives its task, so those written here never ask.
    may_ask: bool,
    definitions: Vec<Value>,
}

/// The last of them is named `main`. Without mishaps it completes, whatever the weather.
pub fn random(rng: &mut Rng, size: usize, has_mishaps: bool) -> Vec<Value> {
    let mut author =
        Author { rng, references: 0, size, has_mishaps, may_ask: true, definitions: Vec::new() };
    author.workflow("main", 3);
    author.definitions
}

/// One named `main`, with more calls open at once than workers in many processes commit themselves.
pub fn wide(rng: &mut Rng) -> Vec<Value> {
    let mut author = Author {
        rng,
        references: 0,
        size: 0,
        has_mishaps: false,
        may_ask: false,
        definitions: Vec::new(),
    };
    // With no limits: so many tasks that wait for permits would need too many handlers.
    let call = |_| {
        let mut task =
            author.task("HTTP", json!({ "uri": "http://service.test", "method": "GET" }));
        task["taskDefinition"] = author.policy(0);
        [task]
    };
    let branches: Vec<_> = (0..11).map(call).collect();
    let (mut fork, join) = (author.task("FORK_JOIN", json!({})), author.task("JOIN", json!({})));
    fork["forkTasks"] = json!(branches);
    vec![json!({ "name": "main", "tasks": [fork, join] })]
}

fn extend(object: &mut Value, more: Value) {
    let Value::Object(more) = more else { return };
    object.as_object_mut().unwrap().extend(more);
}

fn output(task: &Value, path: &str) -> Value {
    format!("${{{}.output.{path}}}", task["taskReferenceName"].as_str().unwrap()).into()
}

impl Author<'_> {
    /// Happens one time in `rarity`, if any may.
    fn mishap(&mut self, rarity: u8) -> bool {
        self.has_mishaps && self.rng.u8(..rarity) == 0
    }

    fn workflow(&mut self, name: &str, depth: u32) {
        let mut n = json!("${workflow.input.n}");
        let tasks = self.sequence(depth, &mut n);
        let mut workflow = json!({ "name": name, "tasks": tasks, "outputParameters": { "n": n } });
        if self.mishap(10) {
            let seconds = self.rng.choice([2, 100, 900]);
            extend(
                &mut workflow,
                json!({ "timeoutSeconds": seconds, "timeoutPolicy": "TIME_OUT_WF" }),
            );
        }
        if depth > 0 && self.mishap(10) {
            workflow["failureWorkflow"] = format!("undo-{name}").into();
            self.workflow(&format!("undo-{name}"), 0);
        }
        if self.mishap(8) {
            workflow["metadata"] = json!({ "budget": { "tokens": 1_000_000 } });
        }
        self.definitions.push(workflow);
    }

    /// `n` is the reference to the number so far.
    fn sequence(&mut self, depth: u32, n: &mut Value) -> Vec<Value> {
        let mut tasks = Vec::new();
        loop {
            if depth > 0 && self.references + 1 < self.size && self.rng.u8(..4) > 0 {
                tasks.extend(self.structure(depth - 1, n));
            } else {
                tasks.push(self.leaf(n));
            }
            if self.references >= self.size || depth < 3 && self.rng.u8(..3) > 0 {
                return tasks;
            }
        }
    }

    fn task(&mut self, type_name: &str, inputs: Value) -> Value {
        self.references += 1;
        let reference = format!("t{}", self.references);
        json!({ "name": "work", "taskReferenceName": reference, "type": type_name, "inputParameters": inputs })
    }

    fn leaf(&mut self, n: &mut Value) -> Value {
        if self.mishap(30) {
            let status = self.rng.choice(["FAILED", "COMPLETED"]);
            return self.task("TERMINATE", json!({ "terminationStatus": status }));
        }
        let (mut task, field) = match self.rng.u8(..12) {
            0..2 => (self.call("SIMPLE", n), "n"),
            2..4 => (self.call("HTTP", n), "n"),
            4 => (self.call("LLM_CHAT_COMPLETE", n), "n"),
            5..8 => (self.call("AGENT", n), "n"),
            8 => (self.task("JSON_JQ_TRANSFORM", json!({ "queryExpression": ADD_TWO })), "result"),
            9 if self.may_ask => (self.task("HUMAN", json!({})), "n"),
            9 | 10 => {
                let duration = self.rng.choice(["3s", "3s", "10m", "2d"]);
                return self.task("WAIT", json!({ "duration": duration }));
            }
            _ => return self.task("NOOP", json!({})),
        };
        task["inputParameters"]["n"] = std::mem::replace(n, output(&task, field));
        task
    }

    fn call(&mut self, type_name: &str, n: &Value) -> Value {
        let mut task = self.task(type_name, least_input(type_name));
        let more = match type_name {
            "AGENT" => {
                json!({ "price": 0.01, "pushes": self.rng.bool(), "pollIntervalSeconds": 30 })
            }
            "SIMPLE" => json!({ "is_flaky": true }),
            _ => json!({}),
        };
        extend(&mut task["inputParameters"], more);
        let (is_optional, is_doomed) = (self.rng.u8(..10) == 0, self.mishap(8));
        let fails = if is_optional || is_doomed { 99 } else { self.rng.u8(..4) / 3 };
        extend(&mut task["inputParameters"], json!({ "n": n, "fails": fails }));
        let is_permissive = is_doomed && !is_optional && self.rng.bool();
        extend(&mut task, json!({ "optional": is_optional, "permissive": is_permissive }));
        task["taskDefinition"] = self.policy(fails);
        if type_name == "AGENT" && self.mishap(5) {
            let key = format!("${{workflow.workflowId}}-{}", self.references);
            task["inputParameters"]["idempotencyKey"] = key.into();
        }
        let kind = if type_name == "SIMPLE" { "workers" } else { "calls" };
        let (name, limit) = match self.rng.u8(..10) {
            0..3 => ("of-one", json!({ "concurrentExecLimit": 1 })),
            3 => ("of-two", json!({ "concurrentExecLimit": 2 })),
            4 => ("paced", json!({ "rateLimitPerFrequency": 1, "rateLimitFrequencyInSeconds": 2 })),
            _ => return task,
        };
        task["name"] = format!("{kind}-{name}").into();
        extend(&mut task["taskDefinition"], limit);
        task
    }

    fn policy(&mut self, fails: u8) -> Value {
        let retries = if self.has_mishaps || fails > 1 { self.rng.u8(..3) } else { 20 };
        let delay = self.rng.choice([0, 1, 1, 400]);
        let mut policy = json!({ "retryCount": retries, "retryDelaySeconds": delay, "responseTimeoutSeconds": 7200 });
        if self.has_mishaps {
            policy["responseTimeoutSeconds"] = 200.into();
        }
        if self.mishap(3) {
            let clock =
                ["timeoutSeconds", "timeoutSeconds", "pollTimeoutSeconds", "totalTimeoutSeconds"];
            policy.as_object_mut().unwrap().shift_remove("responseTimeoutSeconds");
            policy[clock[self.rng.usize(..4)]] = self.rng.choice([1, 1, 30, 300]).into();
            policy["timeoutPolicy"] = self.rng.choice(["RETRY", "RETRY", "TIME_OUT_WF"]).into();
        }
        policy
    }

    fn structure(&mut self, depth: u32, n: &mut Value) -> Vec<Value> {
        let mut task = self.task("", json!({ "n": n }));
        let reference = task["taskReferenceName"].as_str().unwrap().to_owned();
        let mut join = None;
        let fields = match self.rng.u8(..12) {
            0 => {
                let (even, odd) =
                    (self.sequence(depth, &mut n.clone()), self.sequence(depth, &mut n.clone()));
                json!({
                    "type": "SWITCH", "evaluatorType": "javascript", "expression": PARITY,
                    "decisionCases": { "0": even }, "defaultCase": odd,
                })
            }
            1..3 => {
                let condition = fewer_passes_than(&reference, self.rng.u8(1..3));
                json!({ "type": "DO_WHILE", "loopCondition": condition, "loopOver": self.sequence(depth, n) })
            }
            3..6 => {
                let first = self.references + 1;
                let branches: Vec<_> = (0..self.rng.choice([1, 2, 2, 2, 3]).unwrap())
                    .map(|_| self.sequence(depth, &mut n.clone()))
                    .collect();
                // Any task of the fork's own, however deep, may be listed; none means every branch.
                let own = json!(branches).to_string();
                let names = (first..=self.references).map(|number| format!("t{number}"));
                let listed = names.filter(|name| {
                    own.contains(&format!("ReferenceName\":\"{name}\"")) && self.rng.u8(..3) == 0
                });
                join = Some(listed.collect::<Vec<_>>());
                json!({ "type": "FORK_JOIN", "forkTasks": branches })
            }
            6 => {
                join = Some(Vec::new());
                let items =
                    vec![overlay(&least_input("HTTP"), &json!({ "n": n })); self.rng.usize(..4)];
                let inputs = json!({ "forkTaskType": "HTTP", "forkTaskName": reference, "forkTaskInputs": items });
                json!({ "type": "FORK_JOIN_DYNAMIC", "inputParameters": inputs })
            }
            7 => {
                self.workflow(&reference, depth);
                json!({ "type": "START_WORKFLOW", "inputParameters": { "startWorkflow": { "name": reference } } })
            }
            8 => {
                let may_ask = std::mem::replace(&mut self.may_ask, false);
                self.workflow(&reference, depth);
                self.may_ask = may_ask;
                let inputs = json!({ "agentType": "conductor", "name": reference, "prompt": "Go.", "pollIntervalSeconds": 40_000, "maxDurationSeconds": 2_000_000 });
                json!({ "type": "AGENT", "inputParameters": inputs })
            }
            _ => {
                self.workflow(&reference, depth);
                *n = output(&task, "n");
                json!({ "type": "SUB_WORKFLOW", "subWorkflowParam": { "name": reference } })
            }
        };
        extend(&mut task, fields);
        if matches!(task["type"].as_str(), Some("AGENT" | "SUB_WORKFLOW")) && self.mishap(2) {
            task["taskDefinition"] = self.policy(0);
        }
        let join = join.map(|listed| {
            let mut join = self.task("JOIN", json!({}));
            join["joinOn"] = listed.into();
            join
        });
        [task].into_iter().chain(join).collect()
    }
}
