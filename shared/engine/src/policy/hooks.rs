//! Hooks: checks that must allow a task before it begins, or its result before anything sees it.

use convoke_calls::json::overlay;
use convoke_calls::webhook;
use convoke_calls::{Cause, Outcome, RunStatus, TaskNo};
use convoke_expr::{Fault, Job, Language};
use convoke_plan::{Act, CallKind, Hook, Judge, Node, Phase, Plan, TaskKind, names_local_agent};
use serde_json::{Value, json};

use crate::decide::{Decision, Given, explain, holds};
use crate::log::Event;
use crate::state::{Hold, Intent, Ruling, Run, Task, Verdict};

/// Whether an AGENT task calls a workflow of this deployment, whose run is then its child.
fn is_own_path(input: &Value) -> bool {
    input["agentUrl"].as_str().is_some_and(|url| url.trim_start().starts_with('/'))
}

impl Task {
    /// The node has the kind even of a task whose format 1 commit could not tell it.
    fn is_act(&self, node: &Node, act: Act) -> bool {
        let kind = node.kind.task_kind();
        let (input, is_agent) = (&self.spec.input, kind == TaskKind::Call(CallKind::Agent));
        let is_local = is_agent && names_local_agent(input);
        let own = if is_local { Some(Act::Spawn) } else { kind.traits().hook };
        match act {
            Act::ToolCall => self.is_tool_call(),
            Act::Task => own == Some(act) && !self.is_tool_call(),
            Act::Spawn => own == Some(act) || is_agent && is_own_path(input),
            Act::ModelCall => own == Some(act),
        }
    }

    pub fn rulings(&self) -> impl DoubleEndedIterator<Item = &Ruling> {
        self.rulings.iter().map(|(_, ruling)| ruling)
    }

    /// Whether it hands its work to another run of this deployment, or asks one for its card.
    pub fn stays_within(&self) -> bool {
        match self.kind() {
            TaskKind::SubWorkflow | TaskKind::StartWorkflow => true,
            TaskKind::Call(CallKind::Agent | CallKind::AgentCard | CallKind::CancelAgent) => {
                names_local_agent(&self.spec.input) || is_own_path(&self.spec.input)
            }
            _ => false,
        }
    }

    /// The verdicts of hooks and approvers on this task.
    pub fn verdicts(&self) -> Vec<Verdict> {
        let all = self.rulings().map(|ruling| ruling.verdict);
        all.filter(|verdict| *verdict != Verdict::Unmatched).collect()
    }

    fn is_cleared_by(&self, hook: usize) -> bool {
        use Verdict::{Allow, Approved, Unmatched};
        let clears = |ruling: &Ruling| matches!(ruling.verdict, Unmatched | Allow | Approved);
        self.standing_rulings().any(|ruling| ruling.hook == Some(hook) && clears(ruling))
    }

    /// Those on its arguments as they now are. After an edit, the other hooks must allow it again.
    pub(super) fn standing_rulings(&self) -> impl Iterator<Item = &Ruling> {
        self.rulings().skip(self.edits.as_ref().map_or(0, |it| it.ruling))
    }
}

impl Run {
    pub(crate) fn next_hook(&self, task: &Task, node: &Node, phase: Phase) -> Option<usize> {
        self.inheritance.hooks.iter().enumerate().position(|(number, hook)| {
            hook.phase == phase && task.is_act(node, hook.on) && !task.is_cleared_by(number)
        })
    }

    /// The hook whose verdict the task needs before it can go on.
    pub(crate) fn pending_hook(&self, task: &Task, node: &Node) -> Option<usize> {
        let phase = if task.is_withheld { Phase::After } else { Phase::Before };
        self.next_hook(task, node, phase).filter(|_| task.is_withheld || task.started.is_none())
    }

    /// What a task is about to do: a tool's arguments, a model's request, or else its input.
    pub(crate) fn arguments(&self, plan: &Plan, task: &Task) -> Value {
        match self.tool_call(task) {
            Some(call) if let Some(edits) = &task.edits => {
                overlay(&call.arguments, &edits.arguments)
            }
            Some(call) => call.arguments,
            None => self.request_of(plan, task),
        }
    }

    /// What a hook is shown: `.` in its `when`, and the body that its endpoint gets.
    pub fn hook_subject(&self, plan: &Plan, number: TaskNo, hook: &Hook) -> Value {
        let (task, input) = (&self.tasks[number], &self.tasks[number].spec.input);
        json!({
            "phase": hook.phase,
            "event": hook.on,
            "tool": self.tool_call(task).map(|call| call.name),
            "model": task.model(),
            "flow": task.child_name(),
            "taskType": task.type_name(),
            "args": self.arguments(plan, task),
            "input": input,
            "output": task.is_withheld.then_some(&task.output),
            "reference": self.full_reference(task),
            "taskId": self.task_id(number).to_string(),
            "runId": self.id,
            "workflow": self.start.name,
            "context": self.context(),
        })
    }
}

impl Decision<'_> {
    /// Applies the hook, or gives its `when` expression if that must be evaluated first.
    pub(crate) fn screen(&mut self, task: TaskNo, number: usize) -> Option<Job> {
        let hook = &self.run.inheritance.hooks[number];
        let Some(source) = hook.when.clone() else {
            self.apply_hook(task, number);
            return None;
        };
        let input = self.run.hook_subject(self.cx.plan, task, hook);
        Some(Job { language: Language::Jq, source, input })
    }

    pub(crate) fn answer_hook(&mut self, task: TaskNo, hook: usize, answer: Result<Value, Fault>) {
        match answer {
            Ok(all) if holds(&all) => self.apply_hook(task, hook),
            Ok(_) => self.rule(task, Ruling::new(Some(hook), Verdict::Unmatched, None)),
            Err(fault) => {
                self.deny(task, hook, Some(format!("its `when` failed: {}", explain(fault))))
            }
        }
    }

    fn apply_hook(&mut self, task: TaskNo, hook: usize) {
        let Hook { judge, reason, .. } = self.run.inheritance.hooks[hook].clone();
        match judge {
            Judge::Allow => self.rule(task, Ruling::new(Some(hook), Verdict::Allow, reason)),
            Judge::Deny => self.deny(task, hook, reason),
            Judge::Ask => self.ask_for_hook(task, hook, reason),
            Judge::Http(_) => match self
                .cx
                .stand_in
                .and_then(|it| it.consult(self.run, self.cx.plan, task, hook))
            {
                None => self.call(task, Intent::Consult { hook }),
                Some(Given::Output(reply)) => self.take_verdict(task, hook, &reply),
                Some(Given::Failure(failure)) => self.take_consultation(task, hook, failure.into()),
                Some(Given::Silence) => self.hold(task, Hold::Update),
                Some(Given::Missing(why)) => self.abort(RunStatus::Failed, why, Some(task)),
            },
        }
    }

    /// Anything but a clear answer denies.
    pub(crate) fn take_consultation(&mut self, task: TaskNo, hook: usize, outcome: Outcome) {
        match outcome {
            Outcome::Completed(output) => self.take_verdict(task, hook, webhook::body_in(&output)),
            Outcome::Failed(failure) => {
                self.deny(task, hook, Some(format!("it failed: {}", failure.reason)));
            }
            Outcome::Working { .. } | Outcome::Unchanged => {
                self.take_verdict(task, hook, &Value::Null)
            }
        }
    }

    fn take_verdict(&mut self, task: TaskNo, hook: usize, reply: &Value) {
        const LONGEST_REASON: usize = 2_000;
        let reason =
            reply["reason"].as_str().map(|text| text.chars().take(LONGEST_REASON).collect());
        match reply["decision"].as_str() {
            Some("allow") => self.rule(task, Ruling::new(Some(hook), Verdict::Allow, reason)),
            Some("deny") => self.deny(task, hook, reason),
            Some("ask") => self.ask_for_hook(task, hook, reason),
            _ => {
                let why = r#"it must answer {"decision": "allow"}, "deny" or "ask""#;
                self.deny(task, hook, Some(why.to_owned()));
            }
        }
    }

    pub(crate) fn rule(&mut self, task: TaskNo, ruling: Ruling) {
        self.emit(Event::Ruled(task, Box::new(ruling)));
    }

    fn deny(&mut self, task: TaskNo, hook: usize, reason: Option<String>) {
        let what = if self.task(task).is_withheld { "its result" } else { "the call" };
        let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        self.rule(task, Ruling::new(Some(hook), Verdict::Deny, reason));
        self.refuse(task, &format!("hook {} stopped {what}{why}", hook + 1), json!({}));
    }

    /// `output` takes the place of a result that was withheld.
    pub(crate) fn refuse(&mut self, task: TaskNo, why: &str, output: Value) {
        let failure = Cause::Denied.failure(why).with_output(output);
        self.fail(task, if self.task(task).is_withheld { failure.confirmed() } else { failure });
    }
}
