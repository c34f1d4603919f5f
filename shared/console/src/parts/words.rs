//! Text, numbers and times as people read them.

use std::borrow::Cow;

use convoke_runtime::{Millis, RunId, Usage, reveal_invisible};
use jiff::Timestamp;
use maud::{Markup, html};

const LONGEST_NAME: usize = 160;

pub(crate) fn clip(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", reveal_invisible(&text[..end])).into(),
        None => reveal_invisible(text),
    }
}

/// For names, which a definition or an agent may make as long as it likes.
pub(crate) fn short(name: &str) -> Cow<'_, str> {
    match name.char_indices().nth(LONGEST_NAME) {
        Some(_) => abridged(name, LONGEST_NAME, []).into(),
        None => reveal_invisible(name),
    }
}

/// At most `most` characters of a name: its beginning, and then its end, or else the place where it
/// parts from the most similar of `others`.
pub(crate) fn abridged<'a>(
    name: &str,
    most: usize,
    others: impl IntoIterator<Item = &'a str>,
) -> String {
    let letters = Vec::from_iter(name.chars());
    if letters.len() <= most {
        return reveal_invisible(name).into_owned();
    }
    let shared = |other: &str| name.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    let parting = others.into_iter().filter(|other| *other != name).map(shared).max().unwrap_or(0);
    let (head, rest) = (most / 3, most - most / 3 - 1);
    let piece = |from: usize, length: usize| String::from_iter(&letters[from..from + length]);
    let shown = match letters.len() - rest {
        end if parting < head || parting >= end => {
            format!("{}…{}", piece(0, head), piece(end, rest))
        }
        _ if parting < most - 2 => format!("{}…", piece(0, most - 1)),
        _ => format!("{}…{}…", piece(0, head), piece(parting - rest / 3, rest - 1)),
    };
    reveal_invisible(&shown).into_owned()
}

/// `BUDGET_EXCEEDED` as `budget exceeded`.
pub(crate) fn spoken(name: &str) -> String {
    short(name).to_lowercase().replace('_', " ")
}

/// A run's reason without the task's id and status, which would fill a narrow column.
pub(crate) fn gist(reason: &str) -> String {
    let of_task = reason.strip_prefix("task ").and_then(|rest| {
        let (task, rest) = rest.split_once(" (")?;
        Some(format!("{task}: {}", rest.split_once(") ended ")?.1.split_once(": ")?.1))
    });
    reveal_invisible(of_task.as_deref().unwrap_or(reason.trim_start_matches("failed: ")))
        .into_owned()
}

/// An id begins with the time, so its end is what tells it from others.
pub(crate) fn tail(id: RunId) -> String {
    id.to_string().split_off(28)
}

pub(crate) fn number(count: impl ToString) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

pub(crate) fn count(count: impl ToString, noun: &str) -> String {
    let count = number(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

pub(crate) fn span(millis: Millis) -> String {
    let seconds = millis / 1000;
    match seconds {
        0 => format!("{millis} ms"),
        1..60 => format!("{seconds}.{} s", millis % 1000 / 100),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// How long something took, or has taken by `now`.
pub(crate) fn took(began: Millis, ended: Option<Millis>, now: Millis) -> String {
    span(ended.unwrap_or(now).saturating_sub(began))
}

/// In UTC, which the script turns into the reader's own time.
pub(crate) fn moment(at: Millis) -> Markup {
    let at = i64::try_from(at).ok().and_then(|at| Timestamp::from_millisecond(at).ok());
    html! {
        @if let Some(at) = at {
            time datetime=(at) title=(at) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) }
        } @else { "never" }
    }
}

/// With a plus if some of the calls have no price.
pub(crate) fn cost(usage: Usage) -> String {
    let more = if usage.unpriced_calls > 0 { "+" } else { "" };
    let amount = match usage.usd() {
        _ if usage.nanos == 0 && usage.unpriced_calls > 0 => "no price".to_owned(),
        _ if usage.nanos == 0 => "$0".to_owned(),
        usd if usd < 0.001 => format!("${usd:.6}{more}"),
        usd if usd < 1.0 => format!("${usd:.4}{more}"),
        usd => format!("${usd:.2}{more}"),
    };
    let bound = if usage.estimated_nanos > 0 { "up to " } else { "" };
    match usage.calls_in_doubt as usize {
        0 => format!("{bound}{amount}"),
        some => format!("{bound}{amount}, {} in doubt", count(some, "call")),
    }
}

pub(crate) fn spend(usage: Usage) -> String {
    match usage.tokens() {
        0 => cost(usage),
        tokens => format!("{} · {}", count(tokens, "token"), cost(usage)),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn long_names_that_differ_in_one_place_are_told_apart_wherever_that_is() {
        for place in 0..60 {
            let names =
                ['x', 'y'].map(|it| format!("{}{it}{}", "é".repeat(place), "b".repeat(59 - place)));
            let all = || names.iter().map(String::as_str);
            let shown = BTreeSet::from_iter(all().map(|name| abridged(name, 19, all())));
            assert!(
                shown.len() == 2 && shown.iter().all(|it| it.chars().count() <= 19),
                "{shown:?}"
            );
        }
    }
}
