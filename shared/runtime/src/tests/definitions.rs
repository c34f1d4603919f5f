//! Random nested definitions. Each task's `n` depends on the task before it, and on no race.

use serde_json::{Value, json};

pub struct Author {
    rng: fastrand::Rng,
    references: usize,
    /// The chance that a task fails the run, or ends it.
    mishaps: f64,
    definitions: Vec<Value>,
}

/// The last of them is named `main`.
pub fn random(seed: u64, mishaps: f64) -> Vec<Value> {
    let mut author = Author {
        rng: fastrand::Rng::with_seed(seed),
        references: 0,
        mishaps,
        definitions: Vec::new(),
    };
    author.workflow("main", 3);
    author.definitions
}

impl Author {
    fn workflow(&mut self, name: &str, depth: u32) {
        let mut n = json!("${workflow.input.n}");
        let tasks = self.sequence(depth, &mut n);
        self.definitions
            .push(json!({ "name": name, "tasks": tasks, "outputParameters": { "n": n } }));
    }

    /// `n` is the reference to the number so far.
    fn sequence(&mut self, depth: u32, n: &mut Value) -> Vec<Value> {
        let mut tasks = Vec::new();
        for _ in 0..self.rng.usize(1..4) {
            if depth > 0 && self.rng.bool() {
                tasks.extend(self.structure(depth - 1, n));
            } else {
                tasks.push(self.leaf(n));
            }
        }
        tasks
    }

    fn task(&mut self, type_name: &str, inputs: Value) -> Value {
        self.references += 1;
        let reference = format!("t{}", self.references);
        json!({ "name": "work", "taskReferenceName": reference, "type": type_name, "inputParameters": inputs })
    }

    fn output(task: &Value, path: &str) -> Value {
        format!("${{{}.output.{path}}}", task["taskReferenceName"].as_str().unwrap()).into()
    }

    fn leaf(&mut self, n: &mut Value) -> Value {
        if self.rng.f64() < self.mishaps / 4.0 {
            return self.task("TERMINATE", json!({ "terminationStatus": "FAILED" }));
        }
        let types =
            ["SIMPLE", "LLM_CHAT_COMPLETE", "AGENT", "JSON_JQ_TRANSFORM", "WAIT", "HUMAN", "NOOP"];
        let type_name = self.rng.choice(types).unwrap();
        let duration = self.rng.choice(["3s", "10m", "2d"]);
        let mut task = self
            .task(type_name, json!({ "n": n, "queryExpression": ".n + 2", "duration": duration }));
        if types[..3].contains(&type_name) {
            let limit = self.rng.choice([0, 0, 1, 2]);
            task["taskDefinition"] = json!({ "retryCount": 9, "retryDelaySeconds": 1, "responseTimeoutSeconds": 7200, "concurrentExecLimit": limit });
            let is_doomed = self.rng.f64() < self.mishaps;
            task["optional"] = (self.rng.u8(..6) == 0).into();
            task["permissive"] = (is_doomed && self.rng.bool()).into();
            let flaky = if type_name == "SIMPLE" { 0 } else { self.rng.u8(..2) };
            task["inputParameters"]["fails"] =
                if is_doomed || task["optional"] == true { 99 } else { flaky }.into();
        }
        if !matches!(type_name, "WAIT" | "NOOP") {
            *n = Self::output(&task, if type_name == "JSON_JQ_TRANSFORM" { "result" } else { "n" });
        }
        task
    }

    fn structure(&mut self, depth: u32, n: &mut Value) -> Vec<Value> {
        let mut task = self.task("", json!({ "n": n }));
        let reference = task["taskReferenceName"].as_str().unwrap().to_owned();
        let mut join = None;
        let fields = match self.rng.u8(..5) {
            0 => {
                let (even, odd) =
                    (self.sequence(depth, &mut n.clone()), self.sequence(depth, &mut n.clone()));
                json!({
                    "type": "SWITCH", "evaluatorType": "javascript", "expression": "$.n % 2",
                    "decisionCases": { "0": even }, "defaultCase": odd,
                })
            }
            1 => {
                let condition = format!("$.{reference}.iteration < {}", self.rng.u8(1..4));
                json!({ "type": "DO_WHILE", "loopCondition": condition, "loopOver": self.sequence(depth, n) })
            }
            2 => {
                let first = self.references + 1;
                let branches: Vec<_> =
                    (0..self.rng.u8(1..4)).map(|_| self.sequence(depth, &mut n.clone())).collect();
                // Any task of the fork's own, however deep, may be listed; none means every branch.
                let own = json!(branches).to_string();
                let names = (first..=self.references).map(|number| format!("t{number}"));
                let listed = names.filter(|name| {
                    own.contains(&format!("Name\":\"{name}\"")) && self.rng.u8(..3) == 0
                });
                join = Some(listed.collect::<Vec<_>>());
                json!({ "type": "FORK_JOIN", "forkTasks": branches })
            }
            3 => {
                join = Some(Vec::new());
                let items = vec![json!({ "n": n }); self.rng.usize(..4)];
                let inputs = json!({ "forkTaskType": "HTTP", "forkTaskName": reference, "forkTaskInputs": items });
                json!({ "type": "FORK_JOIN_DYNAMIC", "inputParameters": inputs })
            }
            _ => {
                self.workflow(&reference, depth);
                *n = Self::output(&task, "n");
                json!({ "type": "SUB_WORKFLOW", "subWorkflowParam": { "name": reference } })
            }
        };
        task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let join = join.map(|listed| {
            let mut join = self.task("JOIN", json!({}));
            join["joinOn"] = listed.into();
            join
        });
        [task].into_iter().chain(join).collect()
    }
}
