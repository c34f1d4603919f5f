//! An approval, a question or a HUMAN task, with the form that answers it.

use convoke_runtime::{ApprovalView, Scope};
use convoke_service::inspect::{Question, Waiting};
use maud::{Markup, html};
use serde_json::Value;

use super::data::{self, GLIMPSE};
use super::forms;
use super::status::Tone;
use super::words::{clip, count, moment, short, tail};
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
    html! { @for question in &waiting.questions { (card(visit, &waiting.workflow, question)) } }
}

fn card(visit: &Visit, workflow: &str, question: &Question) -> Markup {
    let Question { task, reference, since, input, is_in_words, approval } = question;
    let whole = visit.url("/inbox", &[("task", &task.to_string())]);
    let action = |verb: &str| visit.url(&format!("/inbox/{task}/{verb}"), &[]);
    let back = forms::hidden("back", &visit.here(&[]));
    let place = html! { (short(workflow)) " " code { (tail(task.run)) } " › " (short(reference)) };
    // A changed question gets a new card, so that nobody approves something that was swapped in
    // unseen.
    let digest = approval.as_ref().map_or("", |approval| &approval.digest);
    html! {
        article.card.question id={ "question-" (task) (digest) } {
            header {
                h2.status.asking { (Tone::Asking.sign()) @if approval.is_some() { "Approval" } @else if *is_in_words { "Question" } @else { "Human task" } }
                @if visit.may(Scope::Read) { a href=(visit.task_url(*task)) { (place) } } @else { span { (place) } }
                span.muted.end { "since " (moment(*since)) }
            }
            div.halves {
                @if let Some(approval) = approval {
                    div { (asked(approval, &whole)) }
                    @if visit.may(Scope::Approve) {
                        form method="post" action=(action("approve")) {
                            // Enter in the comment must give no verdict.
                            button hidden disabled {}
                            (back) (forms::hidden("digest", digest))
                            @for (place, key) in approval.editable.iter().enumerate() {
                                (editable(key, &edit_field(place), &approval.args[key]))
                            }
                            (forms::line("Comment", "comment", ""))
                            div.buttons {
                                button.primary { "Approve" }
                                button.danger formaction=(action("deny")) { "Deny" }
                            }
                        }
                    } @else { p.muted { "Answering needs the scope approve." } }
                } @else {
                    div {
                        @if data::is_blank(input) { p.muted { "It has no input." } }
                        @else { (data::block(input, GLIMPSE, &whole)) }
                    }
                    @if visit.may(Scope::Run) {
                        form method="post" action=(action("answer")) {
                            (back) @if *is_in_words {
                                label.field { span { "Answer" } textarea name="content" rows="3" required {} }
                            } @else {
                                (forms::json("Answer, as a JSON object", "output", "{}"))
                            }
                            div.buttons { button.primary { "Answer" } }
                        }
                    } @else { p.muted { "Answering needs the scope run." } }
                }
            }
        }
    }
}

/// By place, since a key may be any text.
pub(crate) fn edit_field(place: usize) -> String {
    format!("edit{place}")
}

fn editable(key: &str, field: &str, value: &Value) -> Markup {
    match value.as_str() {
        Some(text) if text.contains(['\n', '\r']) => forms::json(key, field, text),
        Some(text) => forms::line(key, field, text),
        None => forms::line(key, field, &value.to_string()),
    }
}

fn asked(approval: &ApprovalView, whole: &str) -> Markup {
    let part = |name: Markup, value: &Value| {
        html! { @if !value.is_null() { h3 { (name) } (data::block(value, GLIMPSE, whole)) } }
    };
    let call = html! {
        @if let Some(tool) = &approval.tool { "Calls " code { (short(tool)) } " with" } @else { "Arguments" }
    };
    html! {
        @if !data::is_blank(&approval.prompt) { (data::block(&approval.prompt, GLIMPSE, whole)) }
        (part(call, &approval.args))
        @if let Some(output) = &approval.output { (part(html! { "Result, held back" }, output)) }
        p.muted {
            @if !approval.approvers.is_empty() { "For " (clip(&approval.approvers.join(", "), 400)) ". " }
            @if let Some(at) = approval.expires_at { "Denied if nobody answers by " (moment(at)) "." }
        }
    }
}
