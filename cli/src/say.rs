//! Results go to stdout, and all else to stderr. A closed pipe is no fault.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::{StyledObject, Term, style};
use serde::Serialize;
use similar::TextDiff;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::stop::Stop;

pub fn result(text: impl Display) -> Result<(), Stop> {
    // Formatted first, since stdout would write each line by itself.
    part(&format!("{text}\n"))
}

/// Some of a result, which need not end its line.
pub fn part(text: &str) -> Result<(), Stop> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Stop::cannot("write to stdout", error))
        }
        _ => Ok(()),
    }
}

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn use_json(is_wanted: bool) {
    IS_JSON.store(is_wanted, Ordering::Relaxed);
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// On one line.
pub fn json(value: impl Serialize) -> Result<(), Stop> {
    result(serde_json::to_string(&value).map_err(|why| Stop::cannot("write JSON", why))?)
}

/// The result as `--json` asks for it, or else as text.
pub fn report(value: impl Serialize, text: impl Display) -> Result<(), Stop> {
    if is_json() { json(value) } else { result(text) }
}

/// As `report`, with a line of text for each.
pub fn list<T: Serialize>(items: &[T], line: impl Fn(&T) -> String) -> Result<(), Stop> {
    if is_json() {
        return json(items);
    }
    items.iter().try_for_each(|item| result(printable(line(item).trim_end())))
}

/// Text that was styled for stderr keeps its colours only if stdout shows them too.
pub fn fit_for_stdout(text: &str) -> Cow<'_, str> {
    if console::colors_enabled() { text.into() } else { console::strip_ansi_codes(text) }
}

/// The lines that differ, with a few around them.
pub fn difference(before: &str, after: &str) -> String {
    let lines =
        TextDiff::from_lines(before, after).unified_diff().missing_newline_hint(false).to_string();
    let coloured = |line: String| {
        let shown = style(format!("    {line}"));
        match line.chars().next() {
            Some('+') => shown.green(),
            Some('-') => shown.red(),
            _ => shown.dim(),
        }
        .to_string()
    };
    lines.lines().map(printable).map(coloured).collect::<Vec<_>>().join("\n")
}

pub fn aside(text: impl Display) {
    // There is nowhere left to report that stderr is closed.
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

pub fn error(text: impl Display) {
    labelled(styled("error:").red(), text);
}

pub fn warning(text: impl Display) {
    labelled(styled("warning:").yellow(), text);
}

pub fn note(text: impl Display) {
    labelled(styled("note:").cyan(), text);
}

fn labelled(label: StyledObject<&str>, text: impl Display) {
    aside(format_args!("{} {}", label.bold(), printable(&text.to_string())));
}

/// `None` if nobody is at a terminal to ask.
pub fn ask(question: &str) -> Option<Result<bool, Stop>> {
    let terminal = Some(Term::stderr()).filter(|it| it.is_term() && io::stdin().is_terminal())?;
    aside(format_args!("{} [y/n]", styled(question).bold()));
    loop {
        match terminal.read_char().map(|key| key.to_ascii_lowercase()) {
            Ok(key @ ('y' | 'n')) => return Some(Ok(key == 'y')),
            Ok(_) => {}
            Err(_) => return Some(Err(Stop::Interrupted)),
        }
    }
}

/// Stops the command if the person at the terminal says no.
pub fn confirm(question: &str, is_given: bool) -> Result<(), Stop> {
    let agrees = is_given || ask(question).unwrap_or(Ok(true))?;
    agrees.then_some(()).ok_or_else(|| Stop::Failed("nothing was changed".to_owned()))
}

/// In UTC, to the second.
pub fn time(millis: u64) -> String {
    let at = jiff::Timestamp::from_second((millis / 1000) as i64);
    at.map(|at| at.to_string()).unwrap_or_default()
}

/// In UTC, to the millisecond.
pub fn exact_time(millis: u64) -> String {
    jiff::Timestamp::from_millisecond(millis as i64)
        .map(|at| format!("{at:.3}"))
        .unwrap_or_default()
}

/// Takes colours only if stderr shows them.
pub fn styled<T>(text: T) -> StyledObject<T> {
    style(text).for_stderr()
}

/// Text from a file or a remote agent stays on its line, and can neither steer the terminal nor hide.
pub fn printable(text: &str) -> String {
    convoke_runtime::reveal_invisible(&text.replace(char::is_control, " ")).into_owned()
}

/// As in "1 workflow" and "3 workflows".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn logs_json() -> bool {
    is_json()
        || std::env::var("CONVOKE_LOG")
            .is_ok_and(|format| format.trim().eq_ignore_ascii_case("json"))
}

/// Logs Convoke's own events from `level` up. Libraries' events are left out, since they may quote
/// a reply, and so a secret.
pub fn log_from(level: Level) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if logs_json() { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let wanted = Targets::new().with_target("convoke", level);
    tracing_subscriber::registry().with(lines).with(wanted).init();
}
