//! The form that forks a run at a step.

use convoke_runtime::{Run, reveal_invisible};
use convoke_service::control::RepeatedCall;
use maud::{Markup, html};

use crate::parts::data::{self, EXCERPT};
use crate::parts::forks::{Forks, Offer};
use crate::parts::forms;
use crate::parts::words::{count, short, spoken};
use crate::visit::Visit;

/// The first is chosen at first, since a fork is most often made to try a correction.
const VERSIONS: [(&str, &str); 2] = [("0", "As it is registered now"), ("", "As this run had it")];

pub(super) fn form(visit: &Visit, run: &Run, forks: &Forks, offer: &Offer) -> Markup {
    let Offer { from, calls } = offer;
    let (input, is_whole) = data::beginning(&run.start.input, EXCERPT);
    let is_registered = run.start.source.is_none();
    html! {
        form method="post" action=(visit.action(&format!("/runs/{}/fork", run.id))) autocomplete="off" {
            p.muted { "A new run goes on from " code { (short(from)) } " to the end. Earlier results are reused at no cost, unless they are listed here." }
            (repeated(calls))
            (forms::hidden("from", from))
            (forms::hidden("calls", &offer.digest()))
            (forks.guard(visit, run))
            (forms::once())
            (forms::hidden("back", &visit.here(&[])))
            @if is_registered { (forms::choice("Definition", "version", VERSIONS, None)) }
            @if is_whole { (forms::lines("The run's input", "input", &reveal_invisible(&input))) }
            @else { (forms::lines("The run's input is too large to show. Leave this empty to keep it", "input", "")) }
            div.buttons { button.primary { "Fork" } }
        }
    }
}

fn repeated(calls: &[RepeatedCall]) -> Markup {
    const MOST_LISTED: usize = 20;
    html! {
        @if calls.is_empty() { p #repeated { "It makes none of this run's calls again." } } @else {
            p { "It makes " (count(calls.len(), "call")) " of this run again:" }
            ul #repeated {
                @for call in calls.iter().take(MOST_LISTED) {
                    li {
                        code { (short(&call.reference)) } " "
                        (short(&call.calls.clone().unwrap_or_else(|| spoken(&call.task_type))))
                        (call.condition())
                    }
                }
                @if calls.len() > MOST_LISTED { li { "and " (calls.len() - MOST_LISTED) " more" } }
            }
        }
    }
}
