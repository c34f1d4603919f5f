//! Waiting for a person's yes, at an approval step or because a hook asks.

use convoke_calls::{Millis, RunId, TaskNo};
use convoke_plan::{Approval, Kind, Plan};
use serde_json::{Value, json};

use crate::decide::{Decision, REPEAT, Refusal};
use crate::state::{Hold, Recipient, Ruling, Run, Verdict};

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

#[derive(Clone, Debug)]
pub struct Answer {
    pub approves: bool,
    /// The digest of what the person was shown. It is required to approve.
    pub digest: Option<String>,
    pub comment: Option<String>,
}

pub struct Approver<'a> {
    pub actor: &'a str,
    pub groups: &'a [String],
    pub may_approve_anything: bool,
}

impl Run {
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
                (terms, task.spec.input["prompt"].clone(), task.spec.input["args"].clone())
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
        let mut rulings = same.into_iter().flat_map(|earlier| &earlier.rulings);
        match rulings.find(|(_, it)| it.hook == Some(hook) && it.verdict == Verdict::Approved) {
            Some((_, approved)) => self.rule(number, approved.clone()),
            None => {
                let terms = self.run.inheritance.hooks[hook].approval.clone();
                self.ask(number, Ruling::new(Some(hook), Verdict::Ask, reason), &terms);
            }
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
            let is_same_question = !answer.approves || ruling.digest == answer.digest;
            ruling.verdict == verdict
                && ruling.by.as_deref() == Some(approver.actor)
                && is_same_question
        };
        if self.existing(task)?.rulings.iter().any(|(_, ruling)| is_repeat(ruling)) {
            return Ok(());
        }
        let id = self.run.task_id(task);
        let pending = self.run.pending_approval(self.cx.plan, task).ok_or_else(|| {
            Refusal::Conflict(format!(
                "task {id} waits for no approval: it was answered, has expired, or needs none"
            ))
        })?;
        self.check_approver(pending.terms, approver, answer.approves)?;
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
        let (by, digest) = (Some(approver.actor.to_owned()), Some(pending.digest));
        let ruling = Ruling::new(self.asking_hook(task), verdict, answer.comment.clone());
        self.settle_approval(task, Ruling { by, digest, ..ruling });
        Ok(())
    }

    fn check_approver(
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
        } else if approves && !terms.allow_self && self.run.inheritance.context.actor == actor {
            let cure = "ask someone else, or set `allow_self: true` in the definition";
            Err(Refusal::Forbidden(format!(
                "{actor} started this run, so cannot approve it: {cure}"
            )))
        } else {
            Ok(())
        }
    }

    pub(crate) fn expire_approval(&mut self, task: TaskNo) {
        self.settle_approval(task, Ruling::new(self.asking_hook(task), Verdict::Expired, None));
    }

    fn asking_hook(&self, task: TaskNo) -> Option<usize> {
        self.task(task).rulings.last()?.1.hook
    }

    fn settle_approval(&mut self, task: TaskNo, ruling: Ruling) {
        let Ruling { hook, verdict, reason: comment, by, .. } = ruling.clone();
        let output = json!({ "by": by, "comment": comment });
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
