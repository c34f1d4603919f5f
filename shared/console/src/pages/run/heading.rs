//! What a run is, what it has cost, and the buttons that control it.

use convoke_runtime::{Cause, Plan, Run, RunStatus, Scope};
use convoke_service::inspect::{Family, Relative};
use maud::{Markup, html};

use super::evidence::FAILED;
use crate::parts::forks::Forks;
use crate::parts::forms;
use crate::parts::frame::fact;
use crate::parts::status::{Status, Tone};
use crate::parts::words::{cost, count, moment, number, short, tail, took};
use crate::visit::Visit;

pub(super) fn heading(
    visit: &Visit,
    run: &Run,
    plan: &Plan,
    family: &Family,
    forks: &Forks,
) -> Markup {
    let (start, usage) = (&run.start, family.usage());
    let version = start.version.to_string();
    let definition = visit.url("/definitions", &[("name", &start.name), ("version", &version)]);
    let is_asking = family.needs_person(run.id);
    let reused = run.shown_tasks().filter(|(_, task)| task.is_reused()).count();
    let at_least = if family.is_whole { "" } else { "at least " };
    html! {
        header #title.title {
            h1 { (short(&start.name)) }
            (Status::of_run(run.status, run.outcome()).unless_asking(is_asking))
            code.muted { (run.id) }
            @if visit.may(Scope::Run) { (controls(visit, run, forks)) }
        }
        (signs(visit, run, family))
        dl #facts.facts {
            (fact("Started", moment(run.created)))
            (fact("Took", took(run.created, run.ended, visit.now())))
            @if let Some(at) = run.resumed.filter(|_| run.reopenings > 0) { (fact("Last went on", moment(at))) }
            @if usage != Default::default() || !family.is_whole {
                (fact("Tokens", html! { (at_least) (number(usage.tokens())) }))
                (fact("Cost", html! { (at_least) (cost(usage)) }))
            }
            @if family.runs.len() > 1 {
                (fact("Tree", html! {
                    a href={ (visit.run_url(run.id)) "?view=tree" } { (at_least) (count(family.runs.len(), "run")) }
                }))
            }
            @if let Some(origin) = start.parent.or(start.origin) {
                (fact("Parent", html! { a href=(visit.task_url(origin)) { "run " (tail(origin.run)) } }))
            }
            @if let Some(original) = start.forked_from {
                (fact("Forked from", html! { a href=(visit.task_url(original)) { "run " (tail(original.run)) } }))
                (fact("Reused at no cost", count(reused, "result")))
            }
            @if !forks.is_empty() { (fact("Forked as", forks.links(visit))) }
            (fact("Started by", short(&run.inheritance.context.actor)))
            @if let Some(id) = &start.correlation_id { (fact("Correlation id", short(id))) }
            (fact("Definition", html! { a href=(definition) { @if plan.is_flow { "flow" } @else { "version " (version) } } }))
        }
    }
}

/// What the run's own status does not show of its tree.
fn signs(visit: &Visit, run: &Run, family: &Family) -> Markup {
    let below = |is: fn(&Relative) -> bool| family.runs.iter().skip(1).filter(|it| is(it)).count();
    let failed = below(|it| Status::of_run(it.status, it.outcome).tone == Tone::Bad);
    let paused = below(|it| it.status == RunStatus::Paused);
    let tools: usize = family.runs.iter().map(|it| it.failed_tools).sum();
    let is_ending = |it: &&Relative| run.status.is_final() && !it.is_quiet;
    let ending = family.runs.iter().filter(is_ending).count();
    let path = format!("/runs/{}", run.id);
    let (tree, evidence) = (&[("view", "tree")][..], &[("view", "evidence"), ("only", FAILED)][..]);
    let signs = [
        (failed, Tone::Bad, "run", "failed below", tree),
        (tools, Tone::Warning, "tool call", "failed", evidence),
        (paused, Tone::Waiting, "run", "paused below", tree),
        (ending, Tone::Busy, "run", "still at work, so the cost may rise", tree),
    ];
    html! {
        div #signs.buttons {
            @for (many, tone, noun, state, query) in signs.into_iter().filter(|(many, ..)| *many > 0) {
                a href=(visit.url(&path, query)) { (Status { tone, word: format!("{} {state}", count(many, noun)) }) }
            }
        }
    }
}

fn controls(visit: &Visit, run: &Run, forks: &Forks) -> Markup {
    let action = |verb: &str| visit.action(&format!("/runs/{}/{verb}", run.id));
    let plain = |verb: &str, name: &str| {
        html! { form id=(verb) method="post" action=(action(verb)) { button { (name) } } }
    };
    let confirmed = |verb: &str, name: &str, effect: &str| {
        html! {
            details.menu id=(verb) name="control" {
                summary.button { (name) "…" }
                form.card method="post" action=(action(verb)) {
                    p { (effect) }
                    (forms::hidden("back", &visit.here(&[])))
                    (forms::line("Reason", "reason", ""))
                    div.buttons { button.danger { (name) " the run" } }
                }
            }
        }
    };
    let is_open = !run.status.is_final();
    html! {
        div #controls.buttons.end {
            @match run.status {
                RunStatus::Running => (plain("pause", "Pause")),
                RunStatus::Paused => (plain("resume", "Resume")),
                RunStatus::Completed => {},
                _ if run.why_retry_is_futile(true).is_some() => {},
                RunStatus::Failed | RunStatus::TimedOut | RunStatus::Terminated => (retry(visit, run, forks)),
            }
            @if is_open {
                (confirmed("cancel", "Cancel", "Ends the run and all under it. Calls in flight finish, and their results are kept."))
            }
            @if is_open || run.outcome() == Some(Cause::Cancelled) {
                (confirmed("kill", "Kill", "Ends the run and all under it, and cuts off the calls in flight."))
            }
        }
    }
}

/// It takes a second click if a fork may have done the work.
fn retry(visit: &Visit, run: &Run, forks: &Forks) -> Markup {
    let action = visit.action(&format!("/runs/{}/retry", run.id));
    html! {
        @if forks.is_empty() {
            form #retry method="post" action=(action) { (forks.guard(visit, run)) button { "Retry" } }
        } @else {
            details.menu #retry name="control" {
                summary.button { "Retry…" }
                form.card method="post" action=(action) {
                    (forks.guard(visit, run))
                    div.buttons { button.danger { "Retry all the same" } }
                }
            }
        }
    }
}
