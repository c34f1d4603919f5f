//! Random trees of flows: agents with tools, spawns, subflows, fan-outs, loops, undos, budgets, hooks and approvals.

use crate::tests::audit::AT_ONCE;
use crate::tests::outside::ONLY_ONCE;
use fastrand::Rng;
use serde_json::{Value, json};

use super::expressions::{ADD_TWO, IS_ACT, NO, YES};

struct Author<'a> {
    rng: &'a mut Rng,
    /// How many steps and tool calls have been written, and about how many are wanted.
    parts: usize,
    size: usize,
    definitions: Vec<Value>,
    /// Whether most steps have an undo, or none has.
    is_saga: bool,
}

/// The last of them is named `main`.
pub fn random(rng: &mut Rng, size: usize) -> Vec<Value> {
    let is_saga = rng.u8(..3) == 0;
    let mut author = Author { rng, parts: 0, size, definitions: Vec::new(), is_saga };
    author.flow("main");
    author.definitions
}

impl Author<'_> {
    fn one_in(&mut self, rarity: u8) -> bool {
        self.rng.u8(..rarity) == 0
    }

    fn has_room(&self) -> bool {
        self.parts < self.size
    }

    fn flow(&mut self, name: &str) {
        let is_root = name == "main";
        let mut flow = json!({ "model": "openai/gpt-4o-mini" });
        if self.one_in(6) {
            flow["model"] = json!(["openai/gpt-4o-mini", "openai/gpt-4o"]);
        }
        if self.one_in(if is_root { 2 } else { 4 }) {
            flow["budget"] = match self.rng.u8(..6) {
                0..3 => json!({ "model_calls": self.rng.u8(1..7) }),
                3 => json!({ "tokens": self.rng.u32(1..6) * 1000 }),
                4 => json!({ "usd": 0.002 }),
                _ => json!({ "time": self.rng.choice(["2s", "3m"]) }),
            };
        }
        if self.one_in(if is_root { 2 } else { 8 }) {
            flow["hooks"] = (0..self.rng.u8(1..3)).map(|_| self.hook()).collect();
        }
        if is_root && self.one_in(12) {
            flow["max_depth"] = 1.into();
        }
        let mut steps = vec![self.step()];
        while self.has_room() && (is_root || self.one_in(3)) {
            steps.push(self.step());
        }
        if steps.len() > 1 && self.one_in(4) {
            steps[0]["on_error"] = steps[1]["id"].clone();
        }
        flow["steps"] = steps.into();
        // JSON is YAML, but its closing braces must not read as a reference's.
        let text = flow.to_string().replace('}', "} ");
        self.definitions.push(convoke_plan::flow_definition(name, &text).unwrap());
    }

    fn child(&mut self) -> String {
        let name = format!("flow{}", self.parts);
        self.flow(&name);
        name
    }

    fn hook(&mut self) -> Value {
        let act = self.rng.choice(["model_call", "tool_call", "tool_call", "spawn", "task"]);
        let mut hook = match self.rng.u8(..6) {
            0..2 => json!({ "http": "http://hook.test" }),
            2 => json!({ "then": "deny", "when": IS_ACT }),
            3 => json!({ "then": "allow", "when": IS_ACT }),
            4 => json!({ "then": "ask" }),
            _ => json!({ "then": "ask", "expires": "1s", "notify": "http://notify.test" }),
        };
        hook[if self.one_in(3) { "after" } else { "before" }] = act.into();
        hook
    }

    fn step(&mut self) -> Value {
        self.parts += 1;
        let mut id = format!("t{}", self.parts);
        let mut step = match self.rng.u8(if self.has_room() { 0..20 } else { 13..20 }) {
            0..5 => self.agent(),
            5..7 => json!({ "type": "subflow", "flow_ref": self.child() }),
            7..9 => {
                let branches = json!({ "a": self.body(), "b": self.body() });
                self.with_quorum(json!({ "type": "parallel", "branches": branches }))
            }
            9..12 => {
                let (items, most) = (Vec::from_iter(0..self.rng.u8(..5)), self.rng.u8(1..4));
                id += &format!("{AT_ONCE}{most}");
                let step = json!({ "type": "for_each", "items": items, "concurrency": most, "steps": self.body() });
                self.with_quorum(step)
            }
            12 => {
                let until = self.rng.choice([YES, NO, NO]);
                json!({ "type": "loop", "max": self.rng.u8(1..4), "until": until, "steps": self.body() })
            }
            13..18 => self.call(),
            18 => json!({ "type": "wait", "for": self.rng.choice(["1s", "1h"]) }),
            _ => {
                json!({ "type": "approval", "prompt": "Go on?", "expires": self.rng.choice(["1s", "1h"]) })
            }
        };
        if step["type"] != "approval" && step["type"] != "wait" {
            self.add_policies(&mut step);
        }
        if self.one_in(8) {
            step["when"] = self.rng.choice([YES, NO]).into();
        }
        if self.is_saga && !self.one_in(4) {
            step["undo"] = self.undo();
        }
        step["id"] = id.into();
        step
    }

    fn body(&mut self) -> Vec<Value> {
        (0..1 + u8::from(self.one_in(3))).map(|_| self.step()).collect()
    }

    fn with_quorum(&mut self, mut step: Value) -> Value {
        if self.one_in(2) {
            step["need"] = self.rng.choice([json!(1), json!("50%")]).into();
            step["stop_early"] = self.rng.bool().into();
        }
        if self.one_in(4) {
            step["deadline"] = self.rng.choice(["1s", "2m"]).into();
        }
        step
    }

    fn call(&mut self) -> Value {
        match self.rng.u8(..9) {
            0..4 => json!({ "type": "llm_call", "prompt": "Go." }),
            4 => json!({ "type": "http", "url": "http://service.test", "body": {} }),
            5 => json!({ "type": "a2a", "url": "http://agent.test", "text": "Go." }),
            6 => json!({ "type": "jq", "program": YES }),
            7 => {
                json!({ "type": "task", "task_type": "SIMPLE", "name": "work", "input": { "fails": self.rng.u8(..2) } })
            }
            _ => {
                let input = json!({ "uri": "http://service.test", "method": "GET", "fails": self.rng.choice([0, 1, 9]) });
                json!({ "type": "task", "task_type": "HTTP", "input": input })
            }
        }
    }

    fn add_policies(&mut self, step: &mut Value) {
        if self.one_in(3) {
            step["retries"] = self.rng.u8(..3).into();
        }
        if self.one_in(6) {
            step["timeout"] = self.rng.choice(["1s", "2m"]).into();
        }
    }

    fn undo(&mut self) -> Value {
        let mut undo = if self.one_in(10) {
            self.parts += 1;
            json!({ "type": "subflow", "flow_ref": self.child() })
        } else {
            self.call()
        };
        self.add_policies(&mut undo);
        undo
    }

    /// The stand-in model makes the calls that the system prompt lists.
    fn agent(&mut self) -> Value {
        let (mut tools, mut calls) = (Vec::new(), Vec::new());
        while calls.is_empty() || self.has_room() && self.rng.bool() {
            let kind = self.rng.u8(if self.has_room() { 0..9 } else { 4..9 });
            self.parts += usize::from(kind >= 4 || !calls.is_empty());
            let name =
                if calls.is_empty() { "act".to_owned() } else { format!("act{}", calls.len()) };
            let described =
                |how: &str, with: &str| json!({ "name": name, "description": "Acts", how: with });
            let (tool, arguments) = match kind {
                0..3 => {
                    (json!("spawn_subagent"), json!({ "flow_ref": self.child(), "task": "Go." }))
                }
                3 => (described("agent", &self.child()), json!({ "message": "Go." })),
                4 => (described("http", "http://act.test"), json!({})),
                5 => {
                    let (url, on_doubt) =
                        self.rng.choice([(ONLY_ONCE, "fail"), ("http://act.test", "ask")]).unwrap();
                    (json!({ "name": name, "http": url, "on_doubt": on_doubt }), json!({}))
                }
                6 => (described("a2a", "http://agent.test"), json!({ "message": "Go." })),
                7 => (described("worker", "work"), json!({})),
                _ => (described("jq", ADD_TWO), json!({ "n": 1 })),
            };
            calls.push(json!({ "name": tool.as_str().unwrap_or(&name), "arguments": arguments }));
            if !tools.contains(&tool) {
                tools.push(tool);
            }
        }
        let goal = if self.rng.u8(..5) == 0 { crate::tests::outside::AT_LENGTH } else { "Go." };
        json!({ "type": "agent", "goal": goal, "system_prompt": json!(calls).to_string(), "tools": tools })
    }
}
