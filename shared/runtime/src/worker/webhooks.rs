//! The posts that a run makes to hooks, approvers, subscribers and listeners.

use std::borrow::Cow;

use convoke_engine::{CallNo, Recipient, Run, TaskId, TaskNo};
use convoke_expr::Scope;
use convoke_plan::{Endpoint, Judge, Plan};
use serde_json::{Value, json};

use super::job::Work;
use super::notices::Notice;
use super::outside::post_request;
use crate::views::ApprovalView;

/// An endpoint reads secrets, and nothing else.
struct Nothing;

impl Scope for Nothing {
    fn field(&self, _: &str, _: &str) -> Option<Cow<'_, Value>> {
        None
    }

    fn whole(&self, _: &str) -> Option<Value> {
        None
    }

    fn env(&self, _: &str) -> Option<&str> {
        None
    }
}

pub(super) fn consultation(
    run: &Run,
    plan: &Plan,
    task: TaskNo,
    hook: usize,
    call: CallNo,
) -> Work {
    match run.mandate.hooks.get(hook).map(|hook| (hook, &hook.judge)) {
        Some((hook, Judge::Http(endpoint))) => {
            let key = format!("{}/{call}", run.id);
            post(endpoint, run.hook_subject(plan, task, hook), run.task_id(task), key)
        }
        _ => Work::Impossible("the hook has no endpoint".to_owned()),
    }
}

pub(super) fn delivery(run: &Run, plan: &Plan, to: &Recipient) -> Work {
    match to {
        Recipient::Subscriber(subscriber, _) => {
            Work::Push { run: run.id, subscriber: subscriber.clone() }
        }
        Recipient::Listener { name, status, ended, reopenings } => {
            Work::Notify(Box::new(Notice::of(run, name, *status, *ended, *reopenings)))
        }
        Recipient::Approvers(task) => {
            let endpoint =
                run.pending_approval(plan, *task).and_then(|it| it.terms.notify.as_ref());
            let Some((endpoint, view)) = endpoint.zip(ApprovalView::of(run, plan, *task)) else {
                return Work::Nothing;
            };
            post(endpoint, json!(view), run.task_id(*task), view.digest)
        }
    }
}

fn post(endpoint: &Endpoint, body: Value, task: TaskId, key: String) -> Work {
    let mut resolved = endpoint.template().resolve(&Nothing);
    resolved.value["body"] = body;
    Work::Outside {
        request: Box::new(post_request(resolved.value, task, key)),
        secrets: resolved.secrets,
    }
}
