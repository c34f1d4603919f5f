//! Fields of forms.

use maud::{Markup, html};

pub(crate) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub(crate) fn line(label: &str, name: &str, value: &str) -> Markup {
    html! { label.field { span { (label) } input type="text" name=(name) value=(value) autocomplete="off"; } }
}

pub(crate) fn lines(label: &str, name: &str, value: &str) -> Markup {
    html! {
        label.field {
            span { (label) }
            // A parser drops the first line break, so one that was typed needs another before it.
            textarea.code name=(name) rows=(value.lines().count().clamp(3, 14)) spellcheck="false" autocapitalize="off" {
                "\n" (value)
            }
        }
    }
}

/// Each option is its value and its name.
pub(crate) fn choice<'a>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
    chosen: Option<&str>,
) -> Markup {
    html! {
        label.field {
            span { (label) }
            select name=(name) {
                @for (value, text) in options {
                    option value=(value) selected[chosen == Some(value)] { (super::words::short(text)) }
                }
            }
        }
    }
}

/// The names of the fields that a page fills in for its reader.
pub(crate) const HIDDEN: [&str; 11] = [
    "back", "once", "name", "version", "digest", "from", "flow", "thread", "task", "seen", "calls",
];

/// A hidden field that distinguishes a form sent twice from a new form. Its form needs
/// `autocomplete="off"`, or after Back the browser would put what was sent into a new one.
pub(crate) fn once() -> Markup {
    hidden("once", &uuid::Uuid::new_v4().to_string())
}
