//! Stories that read from top to bottom, with no network and no waiting.

mod agents;
mod compaction;
mod control;
mod delegation;
mod flow;
mod fork;
mod governance;
mod kinds;
mod late_answers;
mod mcp_sessions;
mod notices;
mod policies;
mod sending;
mod steps;
mod tools;
mod upgrade;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_plan::{Limits, Plan};
use serde_json::{Value, json};

use crate::*;

const START: Millis = 1_800_000_000_000;

/// A task of this type, with `more` fields.
fn task(reference: &str, type_name: &str, more: Value) -> Value {
    overlay(&json!({ "name": reference, "taskReferenceName": reference, "type": type_name }), &more)
}

/// A worker's task that is not retried.
fn simple(reference: &str) -> Value {
    task(reference, "SIMPLE", json!({ "retryCount": 0 }))
}

fn with(task: Value, more: Value) -> Value {
    overlay(&task, &more)
}

fn fork(branches: Value, join_on: &[&str]) -> [Value; 2] {
    [
        task("fork", "FORK_JOIN", json!({ "forkTasks": branches })),
        task("join", "JOIN", json!({ "joinOn": join_on })),
    ]
}

fn switch(reference: &str, value: Value, cases: Value) -> Value {
    let fields = json!({
        "evaluatorType": "value-param", "expression": "on",
        "inputParameters": { "on": value }, "decisionCases": cases,
    });
    task(reference, "SWITCH", fields)
}

fn times(reference: &str, passes: u32, body: Value) -> Value {
    let condition = format!("$.{reference}.iteration < {passes}");
    task(reference, "DO_WHILE", json!({ "loopCondition": condition, "loopOver": body }))
}

struct Story {
    plan: Plan,
    limits: Limits,
    run: Run,
    /// The fold of the events as they would be read back from the log.
    replayed: Run,
    now: Millis,
    serving_since: Millis,
    effects: Vec<Effect>,
}

impl Story {
    fn of(tasks: impl Into<Value>) -> Self {
        Self::new(json!({ "tasks": tasks.into() }), json!({}), Limits::default())
    }

    fn flow(yaml: &str, input: Value) -> Self {
        Self::new(convoke_plan::flow_definition("story", yaml).unwrap(), input, Limits::default())
    }

    fn new(definition: Value, input: Value, limits: Limits) -> Self {
        Self::in_namespace("default", definition, input, limits)
    }

    fn in_namespace(namespace: &str, definition: Value, input: Value, limits: Limits) -> Self {
        let namespace = namespace.parse().unwrap();
        let definition = with(definition, json!({ "name": "story" }));
        let (plan, _) = Plan::check(&definition, &Arc::default(), &limits).unwrap();
        let run = Run::new(RunId::derive(&["story"]));
        let start = Start {
            name: plan.name.clone(),
            input: input.into(),
            variables: Json::new(plan.variables.clone().into()),
            timeout: plan.timeout,
            inheritance: Inheritance {
                context: RunContext { actor: "starter".into(), namespace, ..RunContext::default() },
                ..Inheritance::default()
            },
            own_rules: OwnRules::of(&plan),
            ..Start::default()
        };
        let mut story = Self {
            plan,
            limits,
            replayed: run.clone(),
            run,
            now: START,
            serving_since: 0,
            effects: Vec::new(),
        };
        assert!(story.decide(|decision| decision.start(start)));
        story
    }

    /// Gives what `tell` gave. Every decision is checked against the replay of its events, and
    /// against the same decision from a snapshot.
    fn decide<T>(&mut self, tell: impl FnOnce(&mut Decision) -> T + Clone) -> T {
        let env = BTreeMap::from([("REGION".to_owned(), "north".to_owned())]);
        let cx = Context {
            stand_in: None,
            plan: &self.plan,
            limits: &self.limits,
            env: &env,
            models: &["openai/usual".to_owned()],
            now: self.now,
            serving_since: self.serving_since,
            history_bytes: 0,
        };
        let decide = |run: &mut Run| {
            let mut decision = Decision::new(run, cx);
            let told = tell.clone()(&mut decision);
            while let Some(question) = decision.advance() {
                decision.answer(question.task, convoke_expr::evaluate(&question.job));
            }
            (told, decision.finish())
        };
        let snapshot = serde_json::to_vec(&self.run.without_history()).unwrap();
        let mut partial =
            Run { memory: self.run.memory.clone(), ..serde_json::from_slice(&snapshot).unwrap() };
        let (_, shadow) = decide(&mut partial);
        let (told, Decided { events, effects }) = decide(&mut self.run);
        if !partial.tasks.has_missed() && !partial.is_killed {
            assert_eq!((&shadow.events, &shadow.effects), (&events, &effects));
        }
        let stored = serde_json::to_vec(&self.run.to_store(&events)).unwrap();
        let stored: Vec<Event> = serde_json::from_slice(&stored).unwrap();
        stored.iter().for_each(|event| self.replayed.fold(event, self.now).unwrap());
        assert!(self.replayed == self.run, "replay differs after {events:?}");
        self.effects = effects;
        told
    }

    fn wait(&mut self, seconds: u64) {
        self.now += seconds * 1000;
        self.decide(|_| ());
    }

    fn number(&self, reference: &str) -> TaskNo {
        self.run.latest(reference).unwrap_or_else(|| panic!("{reference} was not scheduled"))
    }

    fn task(&self, reference: &str) -> &Task {
        &self.run.tasks[self.number(reference)]
    }

    /// The call that the task waits for.
    fn call(&self, reference: &str) -> (CallNo, Intent) {
        let (number, call) =
            self.run.awaited_call(self.number(reference)).expect("it awaits no call");
        (number, call.intent.clone())
    }

    fn answer(&mut self, reference: &str, outcome: impl Into<Outcome> + Clone) {
        let (call, _) = self.call(reference);
        self.decide(|decision| decision.outcome(call, outcome.into()));
    }

    /// Has the model that the agent `work` waits for call these tools.
    fn calls_tools(&mut self, calls: &[(&str, Value)]) {
        let call = |(index, (name, arguments)): (usize, &(&str, Value))| json!({ "id": format!("c{index}"), "name": name, "arguments": arguments });
        let calls: Vec<Value> = calls.iter().enumerate().map(call).collect();
        self.answer(
            "work:model",
            Outcome::Completed(json!({ "content": "", "tool_calls": calls })),
        );
    }

    fn says(&mut self, reference: &str, content: &str) {
        self.answer(reference, Outcome::Completed(json!({ "content": content, "tool_calls": [] })));
    }

    /// What the agent `work` is asking its model.
    fn request(&self) -> Value {
        self.run.model_request(&self.plan, self.task("work:model")).to_json()
    }

    /// The tool results in that request, errors with a `!` before them.
    fn results(&self) -> Vec<String> {
        let messages = self.request()["messages"].as_array().unwrap().clone();
        let mark = |message: &Value| if message["is_error"] == true { "!" } else { "" };
        let results = messages.iter().filter(|message| message["role"] == "tool");
        results.map(|it| format!("{}{}", mark(it), it["content"].as_str().unwrap())).collect()
    }

    fn poll(&mut self, reference: &str) -> TaskNo {
        let (call, _) = self.call(reference);
        self.decide(|decision| {
            decision.hand_out(call, Some("worker".into()), None, &Default::default())
        })
        .unwrap()
    }

    fn update(&mut self, task: TaskNo, status: TaskStatus, output: Value) {
        self.decide(|decision| decision.update(task, Update::new(status, output))).unwrap();
    }

    fn complete(&mut self, reference: &str, output: Value) {
        let task = self.poll(reference);
        self.update(task, TaskStatus::Completed, output);
    }

    fn fail(&mut self, reference: &str) {
        let task = self.poll(reference);
        self.update(task, TaskStatus::Failed, json!({}));
    }

    /// Each shown attempt, as `reference STATUS`.
    fn tasks(&self) -> Vec<String> {
        let line = |(_, task): (_, &Task)| {
            format!("{} {}", self.run.full_reference(task), task.status.as_str())
        };
        self.run.shown_tasks().map(line).collect()
    }

    fn open(&self) -> Vec<String> {
        self.run.open_tasks().map(|(_, task)| self.run.full_reference(task)).collect()
    }

    #[track_caller]
    fn has_ended(&self, status: RunStatus, reason: &str) {
        let given = self.run.reason.as_deref().unwrap_or_default();
        assert!(
            self.run.status == status && given.contains(reason),
            "{:?}: {given}",
            self.run.status
        );
    }
}
