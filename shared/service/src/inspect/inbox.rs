//! What waits for a person. The index says which runs to read, and their logs say the rest.

use std::sync::Arc;

use convoke_engine::{Json, Millis, QUESTION, Run, RunId, Task, TaskId, TaskNo};
use convoke_plan::{Plan, StepType};
use convoke_runtime::ports::{Field, Search, Summary, Term};
use convoke_runtime::runs::Runs;
use convoke_runtime::views::{Asks, is_approval, questions};
use convoke_runtime::{ApprovalView, Error, Identity, Runtime, Scope};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::access::check_update;

const READ_AT_ONCE: usize = 50;
const MOST_READ: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Question {
    pub task: TaskId,
    pub reference: String,
    pub since: Millis,
    pub input: Json,
    pub asked: Asked,
    /// Why the caller may not answer it, or say yes to it.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Asked {
    /// Whoever started the run may be able to deny what they may not approve.
    Approval { shown: Box<ApprovalView>, may_deny: bool },
    /// The question of `ask`, `ask_user` or a remote agent.
    Words,
    /// A HUMAN task, with its output's schema or null, and the keys of it that other steps read.
    Output { schema: Value, keys: Vec<String> },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub only_approvals: bool,
    /// Only those that the caller may answer.
    pub only_own: bool,
}

/// Some of the questions of one run.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub run: RunId,
    pub workflow: String,
    pub total: usize,
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug, Default)]
pub struct InboxQuery {
    pub wanted: Wanted,
    pub workflow: Option<String>,
    /// In runs, as is `most`.
    pub skip: usize,
    pub most: usize,
    pub most_of_each: usize,
}

#[derive(Clone, Debug)]
pub struct InboxPage {
    /// Those that have waited longest come first.
    pub runs: Vec<Waiting>,
    pub total: u64,
    /// The search met its bound, so there may be more than `total`.
    pub has_more: bool,
}

pub struct Inbox {
    caller: Arc<Identity>,
    runs: Runs,
}

impl Inbox {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { caller: Arc::clone(caller), runs: runtime.runs(&caller.namespace) }
    }

    /// The run's own questions, past the first `skip`.
    pub async fn waiting(
        &self,
        id: RunId,
        wanted: Wanted,
        skip: usize,
        most: usize,
    ) -> Result<Waiting, Error> {
        let look = |run: &Run, plan: &Plan| {
            let is_wanted = |&(number, task): &(TaskNo, &Task)| {
                (!wanted.only_approvals || is_approval(task))
                    && (!wanted.only_own || self.refusal(run, plan, number, true).is_none())
            };
            let all = Vec::from_iter(questions(run).filter(is_wanted));
            let shown = all.iter().skip(skip).take(most);
            Waiting {
                run: id,
                workflow: run.start.name.clone(),
                total: all.len(),
                questions: shown.map(|&(number, _)| self.describe(run, plan, number)).collect(),
            }
        };
        self.runs.read(id, look).await
    }

    /// The one question of this task. A caller without `read` sees only an approval.
    pub async fn question(&self, id: TaskId) -> Result<Waiting, Error> {
        let look = |run: &Run, plan: &Plan| {
            let may_see = |task| is_approval(task) || self.caller.may(Scope::Read);
            if !questions(run).any(|(number, task)| number == id.task && may_see(task)) {
                return Err(Error::NotFound(run.why_no_approval(id.task)));
            }
            let (workflow, questions) =
                (run.start.name.clone(), vec![self.describe(run, plan, id.task)]);
            Ok(Waiting { run: id.run, workflow, total: 1, questions })
        };
        self.runs.read(id.run, look).await?
    }

    fn describe(&self, run: &Run, plan: &Plan, number: TaskNo) -> Question {
        let task = &run.tasks[number];
        let node = run.node(plan, task).ok().filter(|_| task.delegation.is_none());
        let asked = match (ApprovalView::of(run, plan, number), node) {
            (Some(shown), _) => {
                let may_deny = self.refusal(run, plan, number, false).is_none();
                Asked::Approval { shown: shown.into(), may_deny }
            }
            (None, Some(node)) if node.step.written_as != Some(StepType::Ask) => Asked::Output {
                schema: node.policy.output_schema.as_ref().map(|it| it.source().clone()).into(),
                keys: plan.output_keys(&node.reference),
            },
            (None, _) => Asked::Words,
        };
        Question {
            task: run.task_id(number),
            reference: run.full_reference(task),
            since: task.updated,
            input: match task.delegation {
                Some(_) if !is_approval(task) => json!({ QUESTION: task.question() }).into(),
                _ => task.spec.input.clone(),
            },
            asked,
            refusal: self.refusal(run, plan, number, true),
        }
    }

    fn refusal(&self, run: &Run, plan: &Plan, task: TaskNo, approves: bool) -> Option<String> {
        let Some(pending) = run.pending_approval(plan, task) else {
            return check_update(&self.caller, run, plan, task).err().map(|it| it.to_string());
        };
        if !self.caller.may(Scope::Approve) {
            return Some("answering needs the scope approve".to_owned());
        }
        let checked = run.check_approver(pending.terms, &self.caller.as_approver(), approves);
        checked.err().map(|it| it.to_string())
    }

    pub async fn page(&self, query: &InboxQuery) -> Result<InboxPage, Error> {
        let &InboxQuery { wanted, skip, most, .. } = query;
        if !wanted.only_own {
            return self.listed(query, skip, most).await;
        }
        // The index does not know who may answer, so the runs are read from the first on.
        let (mut own, mut read) = (Vec::new(), 0);
        let has_more = loop {
            let page = self.listed(query, read, READ_AT_ONCE).await?;
            own.extend(page.runs);
            read += READ_AT_ONCE;
            if read as u64 >= page.total {
                break page.has_more;
            } else if own.len() > skip.saturating_add(most) || read >= MOST_READ {
                break true;
            }
        };
        let total = own.len() as u64;
        Ok(InboxPage { runs: own.into_iter().skip(skip).take(most).collect(), total, has_more })
    }

    /// It reads the logs of only the runs in this part of the index's list.
    async fn listed(
        &self,
        query: &InboxQuery,
        skip: usize,
        most: usize,
    ) -> Result<InboxPage, Error> {
        let kinds = match query.wanted.only_approvals {
            true => &[Asks::APPROVAL, Asks::BOTH][..],
            false => &Asks::ANYTHING,
        };
        let mut terms = vec![Term::one_of(Field::Asks, kinds)];
        terms.extend(query.workflow.iter().map(|name| Term::one_of(Field::Name, [name])));
        let search =
            Search { terms, text: None, sort: Field::Updated, descending: false, skip, most };
        let page = self.runs.search(&search).await?;
        let mut reads = Vec::new();
        for listed in &page.runs {
            reads.push(self.still_waiting(listed, query));
        }
        let mut runs: Vec<_> = try_join_all(reads).await?.into_iter().flatten().collect();
        let total = page.total.saturating_sub((page.runs.len() - runs.len()) as u64);
        runs.retain(|waiting| waiting.total > 0);
        Ok(InboxPage { runs, total, has_more: page.rest.is_some() })
    }

    async fn still_waiting(
        &self,
        listed: &Summary,
        query: &InboxQuery,
    ) -> Result<Option<Waiting>, Error> {
        match self.waiting(listed.run, query.wanted, 0, query.most_of_each).await {
            Ok(waiting) if waiting.total > 0 || query.wanted.only_own => Ok(Some(waiting)),
            // One run that cannot be read must not close the inbox to all the others.
            Ok(_) | Err(Error::NotFound(_) | Error::Unreadable(_)) => {
                self.runs.correct_summary(listed).await.map(|()| None)
            }
            Err(error) => Err(error),
        }
    }
}
