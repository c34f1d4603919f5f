//! Random trees of flows: agents with tools, spawns, subflows, budgets, hooks and approvals.

use crate::tests::outside::ONLY_ONCE;
use fastrand::Rng;
use serde_json::{Value, json};

use super::expressions::{ADD_TWO, IS_ACT};

struct Author<'a> {
    rng: &'a mut Rng,
    /// How many steps and tool calls have been written, and about how many are wanted.
    parts: usize,
    size: usize,
    definitions: Vec<Value>,
}

/// The last of them is named `main`.
pub fn random(rng: &mut Rng, size: usize) -> Vec<Value> {
    let mut author = Author { rng, parts: 0, size, definitions: Vec::new() };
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
        let id = format!("t{}", self.parts);
        let mut step = match self.rng.u8(if self.has_room() { 0..14 } else { 9..14 }) {
            0..5 => self.agent(),
            5..7 => json!({ "type": "subflow", "flow_ref": self.child() }),
            7..9 => {
                json!({ "type": "parallel", "branches": { "a": [self.step()], "b": [self.step()] } })
            }
            9..12 => json!({ "type": "llm_call", "prompt": "Go." }),
            12 => {
                json!({ "type": "task", "task_type": "HTTP", "input": { "uri": "http://service.test", "method": "GET" } })
            }
            _ => {
                json!({ "type": "approval", "prompt": "Go on?", "expires": self.rng.choice(["1s", "1h"]) })
            }
        };
        if step["type"] != "approval" && self.one_in(3) {
            step["retries"] = self.rng.u8(..3).into();
        }
        if step["type"] != "approval" && self.one_in(6) {
            step["timeout"] = self.rng.choice(["1s", "2m"]).into();
        }
        step["id"] = id.into();
        step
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
