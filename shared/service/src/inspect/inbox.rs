//! What waits for a person. The index says which runs to read, and their logs say the rest.

use std::sync::Arc;

use convoke_engine::{Json, Millis, QUESTION, Run, RunId, Task, TaskId, TaskNo};
use convoke_plan::{Plan, StepType};
use convoke_runtime::ports::{Field, Search, Summary, Term};
use convoke_runtime::runs::Runs;
use convoke_runtime::views::{Asks, is_approval, questions};
use convoke_runtime::{ApprovalView, Error, Identity, Runtime};
use futures_util::future::try_join_all;
use serde_json::json;

#[derive(Clone, Debug)]
pub struct Question {
    pub task: TaskId,
    pub reference: String,
    pub since: Millis,
    pub input: Json,
    /// It is of `ask`, `ask_user` or a remote agent, and takes words.
    pub is_in_words: bool,
    /// `None` unless it is one.
    pub approval: Option<ApprovalView>,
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
    pub only_approvals: bool,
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
    /// The search met its bound, so runs that started later are not counted.
    pub has_more: bool,
}

pub struct Inbox {
    runs: Runs,
}

impl Inbox {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { runs: runtime.runs(&caller.namespace) }
    }

    /// The run's own questions, past the first `skip`.
    pub async fn waiting(
        &self,
        id: RunId,
        only_approvals: bool,
        skip: usize,
        most: usize,
    ) -> Result<Waiting, Error> {
        let look = |run: &Run, plan: &Plan| {
            let wanted = || questions(run).filter(|(_, task)| !only_approvals || is_approval(task));
            let question = |(number, task): (TaskNo, &Task)| Question {
                task: run.task_id(number),
                reference: run.full_reference(task),
                since: task.updated,
                is_in_words: task.delegation.is_some()
                    || run
                        .node(plan, task)
                        .is_ok_and(|it| it.step.written_as == Some(StepType::Ask)),
                input: match task.delegation {
                    Some(_) if !is_approval(task) => json!({ QUESTION: task.question() }).into(),
                    _ => task.spec.input.clone(),
                },
                approval: ApprovalView::of(run, plan, number),
            };
            let questions = wanted().skip(skip).take(most).map(question).collect();
            Waiting {
                run: id,
                workflow: run.start.name.clone(),
                total: wanted().count(),
                questions,
            }
        };
        self.runs.read(id, look).await
    }

    /// `None` unless the task waits for a person's answer, which an approval is not.
    pub async fn reference_of_asker(&self, id: TaskId) -> Result<Option<String>, Error> {
        let look = |run: &Run, _: &Plan| {
            let asker =
                questions(run).find(|(number, task)| *number == id.task && !is_approval(task));
            asker.map(|(_, task)| run.full_reference(task))
        };
        self.runs.read(id.run, look).await
    }

    /// It reads the logs of only the runs that it gives.
    pub async fn page(&self, query: &InboxQuery) -> Result<InboxPage, Error> {
        let kinds =
            if query.only_approvals { &[Asks::APPROVAL, Asks::BOTH][..] } else { &Asks::ANYTHING };
        let mut terms = vec![Term::one_of(Field::Asks, kinds)];
        terms.extend(query.workflow.iter().map(|name| Term::one_of(Field::Name, [name])));
        let &InboxQuery { skip, most, .. } = query;
        let search =
            Search { terms, text: None, sort: Field::Updated, descending: false, skip, most };
        let page = self.runs.search(&search).await?;
        let mut reads = Vec::new();
        for listed in &page.runs {
            reads.push(self.still_waiting(listed, query));
        }
        let runs: Vec<_> = try_join_all(reads).await?.into_iter().flatten().collect();
        let total = page.total.saturating_sub((page.runs.len() - runs.len()) as u64);
        Ok(InboxPage { runs, total, has_more: page.rest.is_some() })
    }

    async fn still_waiting(
        &self,
        listed: &Summary,
        query: &InboxQuery,
    ) -> Result<Option<Waiting>, Error> {
        match self.waiting(listed.run, query.only_approvals, 0, query.most_of_each).await {
            Ok(waiting) if waiting.total > 0 => Ok(Some(waiting)),
            // One run that cannot be read must not close the inbox to all the others.
            Ok(_) | Err(Error::NotFound(_) | Error::Unreadable(_)) => {
                self.runs.correct_summary(listed).await.map(|()| None)
            }
            Err(error) => Err(error),
        }
    }
}
