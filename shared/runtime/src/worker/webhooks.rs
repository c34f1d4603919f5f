//! The posts that a run makes to hooks, approvers, subscribers and listeners.

use convoke_calls::Call;
use convoke_calls::webhook::Webhook;
use convoke_engine::{CallNo, Draft, Recipient, Run, TaskNo};
use convoke_plan::{Endpoint, Judge, Plan};
use serde_json::{Value, json};

use super::job::{Internal, Work};
use super::notices::Notice;
use super::outside::{Nothing, Origin, OutsideCall};
use crate::views::ApprovalView;

pub(super) fn consultation(
    run: &Run,
    plan: &Plan,
    task: TaskNo,
    hook: usize,
    call: CallNo,
) -> Work {
    match run.inheritance.hooks.get(hook).map(|hook| (hook, &hook.judge)) {
        Some((hook, Judge::Http(endpoint))) => {
            let key = format!("{}/{call}", run.id);
            post(run, task, endpoint, run.hook_subject(plan, task, hook), key)
        }
        // With no answer, the hook denies.
        _ => Work::Nothing,
    }
}

pub(super) fn delivery(run: &Run, plan: &Plan, to: &Recipient) -> Work {
    match to {
        Recipient::Subscriber(subscriber, _) => {
            Work::within(run, Internal::Push { run: run.id, subscriber: subscriber.clone() })
        }
        Recipient::Listener { name, status, ended, reopenings } => {
            Work::within(run, Internal::Notify(Notice::of(run, name, *status, *ended, *reopenings)))
        }
        Recipient::Approvers(task) => {
            let endpoint =
                run.pending_approval(plan, *task).and_then(|it| it.terms.notify.as_ref());
            let Some((endpoint, view)) = endpoint.zip(ApprovalView::of(run, plan, *task)) else {
                return Work::Nothing;
            };
            post(run, *task, endpoint, json!(view), view.digest)
        }
    }
}

fn post(run: &Run, task: TaskNo, endpoint: &Endpoint, body: Value, key: String) -> Work {
    let resolved = endpoint.template().resolve(&Nothing);
    let draft = Draft::new(resolved.value.into(), resolved.secrets, |endpoint| {
        Webhook::read(endpoint, body).map(Call::Webhook)
    });
    let origin = Origin::of_post(run.namespace(), run.task_id(task), key);
    Work::Outside(Box::new(OutsideCall { draft, origin, streamed: None }))
}
