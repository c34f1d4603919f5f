//! What a run asked, called, was allowed and started. It is all derived from the run's state.

use convoke_calls::json::overlay;
use convoke_calls::{Millis, TaskNo};
use convoke_plan::{Plan, TaskKind};
use serde_json::{Value, json};

use crate::state::{Ruling, Run, Task, Verdict, without_nulls};

impl Run {
    /// The artifacts of its own tasks.
    pub fn evidence(&self, plan: &Plan) -> Vec<Value> {
        (0..self.tasks.len()).flat_map(|task| self.of_task(plan, task)).collect()
    }

    /// This run, as an artifact of the run that started it.
    pub fn spawn_artifact(&self) -> Option<Value> {
        let origin = self.start.origin?;
        Some(without_nulls(json!({
            "type": "subagent_spawn",
            "runId": origin.run,
            "taskId": self.start.parent.unwrap_or(origin).to_string(),
            "at": self.created,
            "childRunId": self.id,
            "childWorkflow": self.start.name,
            "depth": self.start.depth,
            "input": self.start.input,
            "status": self.status,
            "outcome": self.outcome(),
            "usage": self.usage().to_json(),
        })))
    }

    fn of_task(&self, plan: &Plan, number: TaskNo) -> Vec<Value> {
        let task = &self.tasks[number];
        let artifact = |kind: &str, at: Millis, details: &Value| {
            let about = json!({
                "type": kind,
                "runId": self.id,
                "workflow": self.start.name,
                "taskId": self.task_id(number).to_string(),
                "reference": self.full_reference(task),
                "at": at,
                "dropped": task.dropped.then_some(true),
                "reused": task.is_reused.then_some(true),
            });
            without_nulls(overlay(&about, details))
        };
        let rulings =
            task.rulings.iter().map(|(at, ruling)| (*at, self.of_ruling(plan, task, ruling)));
        let began = task.started.or(task.ended).unwrap_or(task.scheduled);
        let own = [self.of_call(plan, task), self.of_undo(task).map(|details| ("undo", details))];
        let all = rulings.chain(own.into_iter().flatten().map(|found| (began, found)));
        all.map(|(at, (kind, details))| artifact(kind, at, &details)).collect()
    }

    fn of_undo(&self, task: &Task) -> Option<Value> {
        let undone = task.spec.undoes.filter(|_| task.output["undone"] != false)?;
        Some(json!({
            "step": self.full_reference(&self.tasks[undone]),
            "undoesTaskId": self.task_id(undone).to_string(),
            "childRunId": self.child_to_undo(task),
            "status": task.status,
            "error": task.reason,
            "endedAt": task.ended,
        }))
    }

    fn of_call(&self, plan: &Plan, task: &Task) -> Option<(&'static str, Value)> {
        let (kind, details) = if let Some(call) = self.tool_call(task) {
            let is_retrieval = self.tool_of(plan, task).is_some_and(|tool| tool.is_retrieval);
            let result = (!task.is_open()).then(|| self.tool_output(plan, task).text());
            let details = json!({
                "tool": call.name,
                "args": self.arguments(plan, task),
                "result": result.clone().and_then(Result::ok),
                "error": result.and_then(Result::err),
            });
            (if is_retrieval { "retrieval" } else { "tool_call" }, details)
        } else if task.model().is_none() && task.usage.is_some_and(|it| it.calls_in_doubt > 0) {
            ("call_in_doubt", json!({ "taskType": task.type_name(), "error": task.reason }))
        } else {
            // A call that a hook or a budget stopped was never made.
            let model = task
                .model()
                .filter(|_| task.usage.is_some() || task.is_open() && task.started.is_some())?;
            let reply = task.late_output.as_ref().unwrap_or(&task.output);
            let details = json!({
                "model": model,
                "content": reply.get("content").or(reply.get("result")),
                "toolCalls": reply.get("tool_calls").or(reply.get("toolCalls")),
                "error": task.reason,
            });
            ("model_call", details)
        };
        let state = json!({
            "status": task.status,
            "outcome": task.outcome(),
            "endedAt": task.ended,
            "usage": task.usage.map(|usage| usage.to_json()),
            "succeededLate": task.succeeded_late.then_some(true),
            "lateOutput": task.late_output.as_ref().filter(|_| kind != "model_call"),
        });
        Some((kind, overlay(&details, &state)))
    }

    fn of_ruling(&self, plan: &Plan, task: &Task, ruling: &Ruling) -> (&'static str, Value) {
        let hook = ruling.hook.and_then(|hook| self.inheritance.hooks.get(hook));
        let about = json!({
            "hook": ruling.hook.map(|hook| hook + 1),
            "phase": hook.map(|hook| hook.phase),
            "event": hook.map(|hook| hook.on),
            "tool": self.tool_call(task).map(|call| call.name),
            "verdict": ruling.verdict,
        });
        let is_persons =
            matches!(ruling.verdict, Verdict::Approved | Verdict::Denied | Verdict::Expired);
        if ruling.hook.is_some() && !is_persons {
            return ("hook_verdict", overlay(&about, &json!({ "reason": ruling.reason })));
        }
        let shown = match ruling.hook {
            Some(_) => json!({ "args": self.arguments(plan, task) }),
            None => match task.output.get("args").filter(|_| task.kind() == TaskKind::Approval) {
                Some(args) => overlay(&task.spec.input, &json!({ "args": args })),
                None => (*task.spec.input).clone(),
            },
        };
        let answer = json!({ "by": ruling.by, "comment": ruling.reason, "digest": ruling.digest });
        let mut artifact = overlay(&overlay(&about, &shown), &answer);
        // A yes covers the later attempts, which nobody is asked about.
        if ruling.verdict == Verdict::Approved && !task.was_asked_about() {
            artifact["reused"] = true.into();
        }
        if !ruling.edits.is_empty() {
            artifact["edits"] = ruling.edits.clone().into();
            artifact["args"] = overlay(&artifact["args"], &artifact["edits"]);
        }
        ("approval", artifact)
    }
}
