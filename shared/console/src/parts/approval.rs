//! What an approval asks, and the form that answers it. Approve appears only with all of what it approves.

use std::borrow::Cow;

use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{ApprovalView, TaskId, reveal_invisible};
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::data::{self, GLIMPSE};
use super::forms;
use super::object_form::check_digits;
use super::words::{clip, moment, short};
use crate::visit::{Fields, Visit};

/// Past either, the beginning may be off the screen when the buttons are on it.
const SHORT_BYTES: usize = 400;
const SHORT_LINES: usize = 12;
const LONGEST_BRIEF: usize = 120;
const MOST_BRIEFS: usize = 12;

/// How much of an approval its card holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Glimpse,
    /// Up to a page of each part.
    Page,
    /// The last of the pages that have shown all of it is above the card.
    AfterPages,
}

pub(crate) struct Approval<'a> {
    pub task: TaskId,
    pub shown: &'a ApprovalView,
    pub extent: Extent,
}

impl Approval<'_> {
    fn parts(&self) -> impl Iterator<Item = &Value> {
        [&self.shown.prompt, &self.shown.args].into_iter().chain(&self.shown.output)
    }

    fn room(&self) -> usize {
        if self.extent == Extent::Page { data::PAGE } else { GLIMPSE }
    }

    pub fn is_shown_whole(&self) -> bool {
        self.extent == Extent::AfterPages
            || self.parts().all(|it| data::beginning(it, self.room()).1)
    }

    pub fn asked(&self, whole: &str) -> Markup {
        let ApprovalView { prompt, tool, args, output, approvers, expires_at, .. } = self.shown;
        let part = |name: Markup, value: &Value| {
            html! { @if !value.is_null() { h3 { (name) } (data::block(value, self.room(), whole)) } }
        };
        let call = html! {
            @if let Some(tool) = tool { "Calls " code { (short(tool)) } " with" } @else { "Arguments" }
        };
        html! {
            @if !data::is_blank(prompt) { (data::block(prompt, self.room(), whole)) }
            (part(call, args))
            @if let Some(output) = output { (part(html! { "Result, held back" }, output)) }
            p.muted {
                @if !approvers.is_empty() { "For " (clip(&approvers.join(", "), 400)) ". " }
                @if let Some(at) = expires_at { "Denied if nobody answers by " (moment(*at)) "." }
            }
        }
    }

    pub fn form(&self, visit: &Visit, may_approve: bool, whole: &str) -> Markup {
        let action = |verb: &str| visit.action(&format!("/inbox/{}/{verb}", self.task));
        let is_whole = self.is_shown_whole();
        let text = String::from_iter(self.parts().map(|it| data::beginning(it, self.room()).0));
        let is_long = text.len() > SHORT_BYTES || text.lines().count() > SHORT_LINES;
        html! {
            form method="post" action=(action("deny")) {
                // Enter in the comment must give no verdict.
                button hidden disabled {}
                (super::question::back(visit)) (forms::hidden("digest", &self.shown.digest))
                @if matches!(reveal_invisible(&text), Cow::Owned(_)) {
                    p.refusal { "It has characters that are invisible or that reorder text. They are shown as escapes, such as " code { "\\u202e" } "." }
                }
                @if may_approve && is_whole {
                    @for (place, key) in self.shown.editable.iter().enumerate() {
                        @let typed = as_typed(&self.shown.args[key]);
                        @let field = if typed.contains('\n') || typed.len() > 40 { forms::lines } else { forms::line };
                        (field(&short(key), &edit_field(place), &typed))
                    }
                }
                (forms::line("Comment", "comment", ""))
                @if is_long { (self.briefs()) }
                div.buttons {
                    @if may_approve && is_whole { button.primary formaction=(action("approve")) { "Approve" } }
                    @else if may_approve { a.button href=(whole) { "Read all of it to approve" } }
                    button.danger { "Deny" }
                }
            }
        }
    }

    /// The short arguments once more, the outermost first, so that an amount stands by the buttons.
    fn briefs(&self) -> Markup {
        let (mut level, mut briefs) = (vec![(String::new(), &self.shown.args)], Vec::new());
        while !level.is_empty() && briefs.len() <= MOST_BRIEFS {
            let members = level.iter().flat_map(|(path, value)| {
                value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(move |(key, it)| (format!("{path}{key}"), it))
            });
            let (inner, leaves): (Vec<_>, Vec<_>) = members
                .filter(|(path, _)| !self.shown.editable.contains(path))
                .partition(|(_, value)| value.is_object());
            let is_brief =
                |(_, it): &(_, &Value)| !it.is_array() && data::beginning(it, LONGEST_BRIEF).1;
            briefs.extend(leaves.into_iter().filter(is_brief));
            level = inner.into_iter().map(|(path, it)| (format!("{path:.200}."), it)).collect();
        }
        html! {
            dl.briefs {
                @for (path, value) in briefs.iter().take(MOST_BRIEFS) {
                    dt { (short(path)) } dd { code { (reveal_invisible(&value.to_string())) } }
                }
            }
            @if briefs.len() > MOST_BRIEFS { p.cut { "It has more arguments than these." } }
        }
    }
}

/// By place, since a key may be any text.
fn edit_field(place: usize) -> String {
    format!("edit{place}")
}

pub(crate) fn has_edit_fields(form: &Fields) -> bool {
    form.as_typed(&edit_field(0)).is_some()
}

/// Text with invisible characters is edited as JSON, where an escape stands for its character.
fn plain_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| matches!(reveal_invisible(text), Cow::Borrowed(_)))
}

fn as_typed(value: &Value) -> String {
    let text = plain_text(value).map_or_else(|| value.to_string(), str::to_owned);
    reveal_invisible(&text).replace("\r\n", "\n").replace('\r', "\n")
}

/// The arguments that the form has changed. Text stays text, even if it reads as a number.
pub(crate) fn edits(form: &Fields, shown: &ApprovalView) -> Answer<Map<String, Value>> {
    let mut edits = Map::new();
    for (place, key) in shown.editable.iter().enumerate() {
        let Some(typed) = form.as_typed(&edit_field(place)) else { continue };
        // A browser sends each line break as CR LF.
        let (typed, before) = (typed.replace("\r\n", "\n"), &shown.args[key]);
        if typed != as_typed(before) {
            let value = edited(key, typed, before)?;
            edits.extend((value != *before).then(|| (key.clone(), value)));
        }
    }
    Ok(edits)
}

fn edited(key: &str, typed: String, before: &Value) -> Answer<Value> {
    match serde_json::from_str::<Value>(&typed) {
        _ if plain_text(before).is_some() => Ok(typed.into()),
        Ok(text @ Value::String(_)) => Ok(text),
        _ if before.is_string() && typed.contains(['\\', '"']) => Err(Fault::invalid(format!(
            "`{key:.100}` is edited as JSON, since it has invisible characters: keep its quotation marks"
        ))),
        Ok(value) if !before.is_string() => check_digits(key, &typed).map(|()| value),
        _ => Ok(typed.into()),
    }
}
