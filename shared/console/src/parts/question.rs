//! An approval, a question or a HUMAN task, with the form that answers it.

use convoke_runtime::Scope;
use convoke_service::inspect::{Asked, Question, Waiting};
use maud::{Markup, html};

use super::approval::{Approval, Extent};
use super::data::{self, GLIMPSE};
use super::status::Tone;
use super::words::{clip, count, moment, short, tail};
use super::{forms, object_form};
use crate::visit::Visit;

/// With a link to those of the run's questions that are not shown.
pub(crate) fn some_of(visit: &Visit, waiting: &Waiting) -> Markup {
    let more = waiting.total.saturating_sub(waiting.questions.len());
    html! {
        (cards(visit, waiting))
        @if more > 0 {
            p.more id={ "more-" (waiting.run) } {
                a href=(visit.url("/inbox", &[("run", &waiting.run.to_string())])) {
                    (count(more, "more question")) " in this run"
                }
            }
        }
    }
}

pub(crate) fn cards(visit: &Visit, waiting: &Waiting) -> Markup {
    html! { @for question in &waiting.questions { (card(visit, &waiting.workflow, question, Extent::Glimpse)) } }
}

pub(crate) fn card(visit: &Visit, workflow: &str, question: &Question, extent: Extent) -> Markup {
    let Question { task, reference, since, input, asked, refusal } = question;
    let whole = visit.url("/inbox", &[("task", &task.to_string())]);
    let place = html! { (short(workflow)) " " code { (tail(task.run)) } " › " (short(reference)) };
    // A changed question gets a new card, so that nobody approves something that was swapped in
    // unseen.
    let (kind, digest) = match asked {
        Asked::Approval { shown, .. } => ("Approval", shown.digest.as_str()),
        Asked::Words => ("Question", ""),
        Asked::Output { .. } => ("Human task", ""),
    };
    let refused = html! { @if let Some(why) = refusal { p.muted.refused { (clip(why, 600)) } } };
    html! {
        article.card.question id={ "question-" (task) (digest) } {
            header {
                h2.status.asking { (Tone::Asking.sign()) (kind) }
                @if visit.may(Scope::Read) { a href=(visit.task_url(*task)) { (place) } } @else { span { (place) } }
                span.muted.end { "since " (moment(*since)) }
            }
            div.halves {
                @if let Asked::Approval { shown, may_deny } = asked {
                    @let approval = Approval { task: *task, shown, extent };
                    div.unscrolled { (approval.asked(&whole)) }
                    div { (refused) @if *may_deny { (approval.form(visit, refusal.is_none(), &whole)) } }
                } @else {
                    div {
                        @if data::is_blank(input) { p.muted { "It has no input." } }
                        @else { (data::block(input, GLIMPSE, &whole)) }
                    }
                    div { (refused) @if refusal.is_none() { (answer_form(visit, question)) } }
                }
            }
        }
    }
}

fn answer_form(visit: &Visit, Question { task, asked, .. }: &Question) -> Markup {
    let fields = match asked {
        Asked::Output { schema, keys } => Some(object_form::fields(schema, keys)),
        Asked::Words | Asked::Approval { .. } => None,
    };
    html! {
        form method="post" action=(visit.action(&format!("/inbox/{task}/answer"))) {
            (back(visit))
            @if fields.as_ref().is_none_or(Vec::is_empty) {
                label.field { span { "Answer" } textarea name="text:content" rows="3" required[fields.is_none()] {} }
            }
            @if let Some(fields) = fields { (object_form::show(&fields, "output")) }
            div.buttons { button.primary { "Answer" } }
        }
    }
}

/// A question's own page is gone once it is answered.
pub(super) fn back(visit: &Visit) -> Markup {
    let is_own_page =
        visit.request.uri.path().starts_with("/inbox") && visit.query.get("task").is_some();
    forms::hidden("back", &if is_own_page { "/inbox".to_owned() } else { visit.here(&[]) })
}
