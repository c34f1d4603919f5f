//! Why a run failed, traced to the task where that began.

use convoke_runtime::{Cause, FAILURE_RUN, Run, RunId, Scope, TaskId};
use convoke_service::inspect::{Blame, fork_path};
use maud::{Markup, html};

use super::fork;
use crate::parts::forks::{Forks, Offer};
use crate::parts::forms;
use crate::parts::status::Status;
use crate::parts::words::{abridged, clip, short};
use crate::visit::Visit;

const LONGEST_REASON: usize = 1_500;

/// `offer` is set once the reader has asked for the fork's form.
pub(super) fn why(
    visit: &Visit,
    run: &Run,
    trail: &[Blame],
    forks: &Forks,
    offer: Option<&Offer>,
) -> Markup {
    let (Some(outcome), Some(first)) = (run.outcome(), trail.last()) else {
        return html! {};
    };
    let status = Status::of_run(run.status, Some(outcome));
    let reason =
        first.reason.as_deref().or(run.reason.as_deref()).unwrap_or("No reason was given.");
    let from = fork_path(trail).filter(|_| visit.may(Scope::Run));
    let compensation = run.output[FAILURE_RUN].as_str().and_then(|id| id.parse::<RunId>().ok());
    html! {
        section #failure.card.failure.(status.tone.class()) aria-label="Why it ended" {
            h2 {
                (status)
                @for (level, blame) in trail.iter().enumerate() {
                    @if level > 0 { span.muted { "›" } a href=(visit.run_url(blame.run)) { (short(&blame.workflow)) } }
                    @if let Some((task, reference)) = &blame.task {
                        span.muted { "at" }
                        a href=(visit.task_url(TaskId { run: blame.run, task: *task })) { code { (short(reference)) } }
                    }
                }
            }
            div.prose tabindex="0" { (clip(reason, LONGEST_REASON)) }
            @if let Some(said) = run.reason.as_deref().filter(|said| !said.contains(reason)) {
                p.muted { (clip(said, LONGEST_REASON)) }
            }
            @if outcome == Cause::BudgetExceeded && visit.may(Scope::Admin) { (raise_budget(visit, run, forks)) }
            @if let Some(why) = run.why_retry_is_futile(true) { p #futile { "It cannot be retried: " (why) "." } }
            @if let Some(offer) = offer { div #fork { (fork::form(visit, run, forks, offer)) } }
            div.buttons {
                @if let Some(from) = from.as_ref().filter(|_| offer.is_none()) {
                    a.button href={ (visit.run_url(run.id)) "?fork=open#fork" } { "Fork from " (abridged(from, 60, [])) }
                }
                @if let Some(id) = compensation { a href=(visit.run_url(id)) { "Its failure workflow" } }
            }
        }
    }
}

fn raise_budget(visit: &Visit, run: &Run, forks: &Forks) -> Markup {
    html! {
        form #budget.filters method="post" action=(visit.action(&format!("/runs/{}/budget", run.id))) {
            (forms::hidden("back", &visit.here(&[])))
            (forks.guard(visit, run))
            (forms::line("Dollars in all", "usd", ""))
            (forms::line("Tokens in all", "tokens", ""))
            (forms::line("Model calls in all", "model_calls", ""))
            (forms::line("Time from now", "time", ""))
            button { "Raise the budget and retry" }
        }
    }
}
