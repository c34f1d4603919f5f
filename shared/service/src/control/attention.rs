//! What a tree waits for, shown to one caller and answered by it, for clients whose answer does not say
//! what it is to. A yes counts only for the approval that this caller was shown.

use std::sync::Arc;

use convoke_engine::{Answer, Decision, Run, RunId};
use convoke_plan::Plan;
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::views::{Sight, a2a, message_text};
use convoke_runtime::{ApprovalView, Error, Identity, Runtime, Scope};
use serde_json::Value;
use uuid::Uuid;

use super::Approvals;

#[derive(Default)]
pub struct Waiting {
    /// One at a time. It stays the same until it is answered.
    pub approval: Option<ApprovalView>,
    /// The id and the text of the question that the root asks its caller.
    pub question: Option<(String, String)>,
    /// The reason of a tool call that no worker has taken.
    pub for_worker: Option<String>,
}

pub struct Attention {
    caller: Arc<Identity>,
    runs: Runs,
    approvals: Approvals,
}

impl Attention {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        let (runs, approvals) = (runtime.runs(&caller.namespace), Approvals::new(runtime, caller));
        Self { caller: Arc::clone(caller), runs, approvals }
    }

    /// The approval that it gives counts as shown.
    pub async fn show(&self, root: RunId) -> Result<Waiting, Error> {
        let (approvals, mut waiting) = self.look(root).await?;
        let Some((approval, was_shown)) =
            approvals.into_iter().min_by_key(|(_, was_shown)| !was_shown)
        else {
            return Ok(waiting);
        };
        if !was_shown && self.caller.may(Scope::Approve) {
            let note = |decision: &mut Decision| {
                decision.note_shown(&self.caller.actor, &approval.digest);
                Ok(())
            };
            match self.runs.transact(approval.task()?.run, Purpose::Command, note).await {
                Ok(()) | Err(Error::Frozen(_)) => {}
                Err(error) => return Err(error),
            }
        }
        waiting.approval = Some(approval);
        Ok(waiting)
    }

    /// The approvals, each with whether the caller was shown it, and all else that waits.
    async fn look(&self, root: RunId) -> Result<(Vec<(ApprovalView, bool)>, Waiting), Error> {
        let look = |run: &Run, plan: &Plan| {
            let approvals =
                run.open_tasks().filter_map(|(task, _)| ApprovalView::of(run, plan, task));
            let with_shown = |it: ApprovalView| {
                let was_shown = run.has_shown(&self.caller.actor, &it.digest);
                (it, was_shown)
            };
            let asked = (run.id == root).then(|| a2a::question(run, Sight::Answer)).flatten();
            let unpolled = run.open_tasks().find(|(_, task)| task.lacks_worker());
            let rest = Waiting {
                approval: None,
                question: asked.map(|it| (it.id.clone(), message_text(&it))),
                for_worker: unpolled.and_then(|(_, task)| task.reason.clone()),
            };
            (Vec::from_iter(approvals.map(with_shown)), rest)
        };
        let (mut approvals, mut all) = (Vec::new(), Waiting::default());
        for (more, Waiting { question, for_worker, .. }) in self.runs.walk(root, true, look).await?
        {
            approvals.extend(more);
            (all.question, all.for_worker) =
                (all.question.or(question), all.for_worker.or(for_worker));
        }
        Ok((approvals, all))
    }

    /// Answers the approval that has the answer's digest, or else the one that was shown. Gives that digest.
    pub async fn answer_approval(&self, root: RunId, mut answer: Answer) -> Result<Answer, Error> {
        let (approvals, _) = self.look(root).await?;
        let is_meant = |(it, was_shown): &&(ApprovalView, bool)| {
            answer.digest.as_ref().map_or(*was_shown, |digest| *digest == it.digest)
        };
        let why = match Vec::from_iter(approvals.iter().filter(is_meant))[..] {
            [(approval, _)] => {
                answer.digest = Some(approval.digest.clone());
                return self
                    .approvals
                    .answer(approval.task()?, answer.clone())
                    .await
                    .map(|()| answer);
            }
            [] if approvals.is_empty() => "waits for no approval",
            [] => "waits for an approval that you were not shown: read its status, and then answer",
            _ => "has shown you several approvals: send the `digest` of one",
        };
        Err(Error::Conflict(format!("run {root} {why}")))
    }

    pub async fn answer_question(&self, root: RunId, given: &Value) -> Result<(), Error> {
        let given = self.runs.answer_with(root, &Uuid::new_v4().to_string(), None, given).await?;
        given.map_err(|why| {
            Error::Conflict(format!("run {root} {why}; to answer an approval, send `approved`"))
        })
    }
}
