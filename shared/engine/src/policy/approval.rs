//! Waiting for a person's yes, at an approval step or because a hook asks.

use std::mem::discriminant;

use convoke_calls::json::overlay;
use convoke_calls::{Millis, RunId, TaskNo};
use convoke_expr::Resolved;
use convoke_plan::{Approval, Kind, Plan, TaskKind};
use serde_json::{Map, Value, json};

use crate::decide::{Decision, REPEAT, Refusal};
use crate::log::Event;
use crate::state::{Hold, Recipient, Ruling, Run, Task, Verdict};

/// An approval that waits, as the approver is shown it.
pub struct Pending<'a> {
    pub terms: &'a Approval,
    pub prompt: Value,
    pub tool: Option<String>,
    pub args: Value,
    /// The task's result, if it is the result that needs approval.
    pub output: Option<&'a Value>,
    pub expires: Option<Millis>,
    /// A hash that identifies exactly this question about exactly these arguments.
    pub digest: String,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub approves: bool,
    /// The digest of what the person was shown. It is required to approve.
    pub digest: Option<String>,
    pub comment: Option<String>,
    /// New values for arguments that are `editable`.
    pub edits: Map<String, Value>,
    /// See `Ruling::is_feedback`.
    pub is_feedback: bool,
}

pub struct Approver<'a> {
    pub actor: &'a str,
    pub groups: &'a [String],
    pub may_approve_anything: bool,
}

impl Task {
    /// Whether a person was asked to approve it.
    pub fn was_asked_about(&self) -> bool {
        self.rulings().any(|it| it.verdict == Verdict::Ask)
    }
}

impl Run {
    /// An approval that is asked again shows the edits that it got before, so that a plain yes is the
    /// same answer.
    pub(crate) fn args_to_approve<'a>(&'a self, step: &'a Task) -> &'a Value {
        let before = self.kept.get(&self.full_reference(step));
        let same = before.filter(|it| it.is_asked_again && it.input == step.spec.input);
        same.and_then(|it| it.output.get("args")).unwrap_or(&step.spec.input["args"])
    }

    /// Whether this person may say yes, or no.
    pub fn check_approver(
        &self,
        terms: &Approval,
        who: &Approver,
        approves: bool,
    ) -> Result<(), Refusal> {
        let names = |name: &String| name == who.actor || who.groups.contains(name);
        let actor = who.actor;
        if who.may_approve_anything {
            Ok(())
        } else if !terms.approvers.is_empty() && !terms.approvers.iter().any(names) {
            let listed = terms.approvers.join(", ");
            Err(Refusal::Forbidden(format!("{actor} is not among the approvers: {listed}")))
        } else if approves && !terms.allow_self && self.inheritance.context.actor == actor {
            let cure = "ask someone else, or set `allow_self: true` in the definition";
            Err(Refusal::Forbidden(format!(
                "{actor} started this run, so cannot approve it: {cure}"
            )))
        } else {
            Ok(())
        }
    }

    /// For a task that has no approval pending: who answered it, if anyone did.
    pub fn why_no_approval(&self, number: TaskNo) -> String {
        let rulings = self.tasks.get(number).into_iter().flat_map(|task| task.rulings.iter().rev());
        let told = |ruling: &Ruling| {
            let by = ruling.by.as_deref().unwrap_or_default();
            let comment = ruling.reason.as_ref().map(|it| format!(" (\"{it:.200}\")"));
            let comment = comment.unwrap_or_default();
            let edits = Value::from(ruling.edits.clone()).to_string();
            match ruling.verdict {
                Verdict::Approved if !ruling.edits.is_empty() => {
                    Some(format!("{by} has already approved it{comment}, with {edits:.400}"))
                }
                Verdict::Approved => Some(format!("{by} has already approved it{comment}")),
                Verdict::Denied => Some(format!("{by} has already denied it{comment}")),
                Verdict::Expired => Some("it expired with no answer".to_owned()),
                Verdict::Ask => Some("it ended before anyone answered".to_owned()),
                Verdict::Unmatched | Verdict::Allow | Verdict::Deny => None,
            }
        };
        let why = rulings.filter_map(|(_, ruling)| told(ruling)).next();
        let why = why.as_deref().unwrap_or("it needs none");
        format!("task {} waits for no approval: {why}", self.task_id(number))
    }

    pub fn has_shown(&self, to: &str, digest: &str) -> bool {
        self.shown_approvals.contains(&(to.to_owned(), digest.to_owned()))
    }

    pub fn pending_approval<'a>(&'a self, plan: &'a Plan, number: TaskNo) -> Option<Pending<'a>> {
        let task = self.tasks.get(number).filter(|task| task.is_open() && !task.dropped)?;
        let Hold::Approval(expires) = task.hold else { return None };
        let (_, asked) = task.rulings.last()?;
        let (terms, prompt, args) = match asked.hook {
            Some(hook) => {
                let hook = self.inheritance.hooks.get(hook)?;
                let prompt = json!(asked.reason.as_ref().or(hook.reason.as_ref()));
                (&hook.approval, prompt, self.arguments(plan, task))
            }
            None if task.is_deferred => (&REPEAT, json!(asked.reason), self.arguments(plan, task)),
            None => {
                let Kind::Approval(terms) = &plan.nodes[plan.find(&task.spec.reference)?].kind
                else {
                    return None;
                };
                (terms, task.spec.input["prompt"].clone(), self.args_to_approve(task).clone())
            }
        };
        let output = task.is_withheld.then_some(&*task.output);
        let shown = json!([self.task_id(number), task.rulings.len(), prompt, args, output]);
        let digest = RunId::derive(&[&shown.to_string()]).to_string().replace('-', "");
        let tool = self.tool_call(task).map(|call| call.name);
        Some(Pending { terms, prompt, tool, args, output, expires, digest })
    }
}

impl Decision<'_> {
    pub(crate) fn ask(&mut self, task: TaskNo, ruling: Ruling, terms: &Approval) {
        self.rule(task, ruling);
        self.hold(task, Hold::Approval(terms.expires.map(|span| self.cx.now.saturating_add(span))));
        if terms.notify.is_some() {
            self.deliver(Recipient::Approvers(task), 0);
        }
    }

    /// A yes covers the task's later attempts, as long as their input is the same.
    pub(crate) fn ask_for_hook(&mut self, number: TaskNo, hook: usize, reason: Option<String>) {
        let task = self.task(number);
        let earlier = task.spec.retry_of.map(|earlier| self.task(earlier));
        let same =
            earlier.filter(|earlier| !task.is_withheld && earlier.spec.input == task.spec.input);
        let mut rulings = same.into_iter().flat_map(Task::standing_rulings);
        let approved =
            rulings.find(|it| it.hook == Some(hook) && it.verdict == Verdict::Approved).cloned();
        drop(rulings);
        match approved {
            Some(approved) => self.rule(number, approved),
            None => {
                let terms = self.run.inheritance.hooks[hook].approval.clone();
                self.ask(number, Ruling::new(Some(hook), Verdict::Ask, reason), &terms);
            }
        }
    }

    pub fn note_shown(&mut self, to: &str, digest: &str) {
        if !self.run.has_shown(to, digest) {
            self.emit(Event::ApprovalShown { to: to.to_owned(), digest: digest.to_owned() });
        }
    }

    /// The same answer from the same person may be given twice.
    pub fn answer_approval(
        &mut self,
        task: TaskNo,
        approver: &Approver,
        answer: &Answer,
    ) -> Result<(), Refusal> {
        // An approval that has expired is not given just because its timer is late.
        self.expire_deadlines();
        let verdict = if answer.approves { Verdict::Approved } else { Verdict::Denied };
        let is_repeat = |ruling: &Ruling| {
            let is_same_question =
                !answer.approves || ruling.digest == answer.digest && ruling.edits == answer.edits;
            ruling.verdict == verdict
                && ruling.by.as_deref() == Some(approver.actor)
                && is_same_question
        };
        if self.existing(task)?.rulings.iter().any(|(_, ruling)| is_repeat(ruling)) {
            return Ok(());
        }
        let id = self.run.task_id(task);
        let pending = self.run.pending_approval(self.cx.plan, task);
        let pending = pending.ok_or_else(|| Refusal::Conflict(self.run.why_no_approval(task)))?;
        self.run.check_approver(pending.terms, approver, answer.approves)?;
        match &answer.digest {
            Some(digest) if *digest != pending.digest => {
                let why = format!("that digest is not of what task {id} asks now: read it again");
                return Err(Refusal::Conflict(why));
            }
            None if answer.approves => {
                let why = "an approval needs the `digest` of what was shown";
                return Err(Refusal::Invalid(why.to_owned()));
            }
            _ => {}
        }
        let edited = self.edited_input(task, &pending, answer).map_err(Refusal::Invalid)?;
        let (by, digest) = (Some(approver.actor.to_owned()), Some(pending.digest));
        let ruling = Ruling::new(self.asking_hook(task), verdict, answer.comment.clone());
        let (edits, is_feedback) = (answer.edits.clone(), answer.is_feedback);
        self.settle_approval(task, Ruling { by, digest, edits, is_feedback, ..ruling });
        if let Some(Resolved { value, secrets, .. }) = edited {
            self.emit(Event::Edited { task, input: value.into(), secrets });
        }
        Ok(())
    }

    /// Checks an answer's edits. Gives the input that they make, if they change what a hook asked about.
    fn edited_input(
        &self,
        number: TaskNo,
        pending: &Pending,
        answer: &Answer,
    ) -> Result<Option<Resolved>, String> {
        let (task, editable) = (self.task(number), &pending.terms.editable);
        if let Some(key) = answer.edits.keys().find(|key| !editable.contains(key)) {
            return Err(match editable.join(", ") {
                none if none.is_empty() => format!(
                    "\"{key:.100}\" cannot be changed: this approval has nothing `editable`"
                ),
                all => format!("\"{key:.100}\" cannot be changed: only {all} can"),
            });
        }
        if !answer.edits.is_empty() && (!answer.approves || !pending.args.is_object()) {
            return Err("only a yes to named arguments can change them".to_owned());
        }
        for (key, value) in &answer.edits {
            let shown = &pending.args[key];
            if !shown.is_null() && discriminant(shown) != discriminant(value) {
                let (shown, value) = (shown.to_string(), value.to_string());
                return Err(format!(
                    "\"{key}\" must be of the same type as {shown:.100}, and {value:.100} is not"
                ));
            }
        }
        let arguments = overlay(&pending.args, &answer.edits.clone().into());
        self.cx.limits.check_payload("the arguments", &arguments)?;
        if answer.edits.is_empty()
            || arguments == pending.args
            || self.asking_hook(number).is_none()
        {
            return Ok(None);
        }
        let of_task = || {
            let mut input = Resolved { value: arguments.clone(), ..task.spec.resolved() };
            input
                .secrets
                .retain(|site| site.top_key().is_none_or(|key| !answer.edits.contains_key(key)));
            Ok(input)
        };
        self.tool_input_with(task, arguments.clone()).unwrap_or_else(of_task).map(Some)
    }

    pub(crate) fn expire_approval(&mut self, task: TaskNo) {
        self.settle_approval(task, Ruling::new(self.asking_hook(task), Verdict::Expired, None));
    }

    fn asking_hook(&self, task: TaskNo) -> Option<usize> {
        self.task(task).rulings.last()?.1.hook
    }

    fn settle_approval(&mut self, task: TaskNo, ruling: Ruling) {
        let Ruling { hook, verdict, reason: comment, by, .. } = ruling.clone();
        let mut output = json!({ "by": by, "comment": comment });
        match self.run.args_to_approve(self.task(task)) {
            _ if self.task(task).kind() != TaskKind::Approval => {}
            Value::Null => {}
            args @ Value::Object(_) => output["args"] = overlay(args, &ruling.edits.clone().into()),
            other => output["args"] = other.clone(),
        }
        self.rule(task, ruling);
        let refusal = (verdict != Verdict::Approved).then(|| {
            let comment = comment.map(|comment| format!(": {comment}")).unwrap_or_default();
            by.map_or("nobody approved it in time".into(), |by| format!("{by} said no{comment}"))
        });
        if self.task(task).is_deferred {
            self.settle_doubt(task, refusal);
        } else if let Some(why) = refusal {
            self.refuse(task, &why, output);
        } else if hook.is_some() {
            self.hold(task, Hold::Nothing);
        } else if let Some(node) = self.node(task) {
            self.complete(task, &node, output);
        }
    }
}
