//! The language of a search's `query`, `sort` and `freeText`.

use convoke_runtime::ports::{Comparison, Field, Term};

const FIELDS: [(&str, Field); 9] = [
    ("workflowId", Field::Run),
    ("workflowType", Field::Name),
    ("version", Field::Version),
    ("status", Field::Status),
    ("correlationId", Field::CorrelationId),
    ("parentWorkflowId", Field::Parent),
    ("startTime", Field::Started),
    ("updateTime", Field::Updated),
    ("endTime", Field::Ended),
];
const QUOTES: [char; 2] = ['"', '\''];
const MOST_TERMS: usize = 100;

pub(crate) fn terms(query: &str) -> Result<Vec<Term>, String> {
    if matches!(query.trim(), "" | "*") {
        return Ok(Vec::new());
    }
    let written = split(query.trim(), " AND ");
    if written.len() > MOST_TERMS {
        return Err(format!("the query is over the limit of {MOST_TERMS} terms: use IN for lists"));
    }
    let read = |text| term(text).map_err(|why| format!("in the query's term `{text}`, {why}"));
    written.into_iter().map(read).collect()
}

/// The field to sort by, and whether downwards.
pub(crate) fn order(sort: Option<&str>) -> Result<(Field, bool), String> {
    let Some(sort) = sort else { return Ok((Field::Started, true)) };
    let (name, direction) = sort.split_once(':').unwrap_or((sort, "ASC"));
    let descending = match direction.trim().to_ascii_uppercase().as_str() {
        "ASC" => Ok(false),
        "DESC" => Ok(true),
        _ => Err("write one field, then :ASC or :DESC".to_owned()),
    };
    let order = field(name.trim()).and_then(|field| Ok((field, descending?)));
    order.map_err(|why| format!("in the sort `{sort}`, {why}"))
}

/// The text is sought anywhere, so wildcards around it say nothing more.
pub(crate) fn free_text(written: &str) -> Option<String> {
    let text = unquoted(written.trim()).unwrap_or(written.trim()).trim_matches('*');
    (!text.is_empty()).then(|| text.to_owned())
}

fn field(name: &str) -> Result<Field, String> {
    // Go's SDK documents this name.
    let name = if name == "modifiedTime" { "updateTime" } else { name };
    let known = FIELDS.into_iter().find(|(known, _)| *known == name);
    known.map(|(_, field)| field).ok_or_else(|| {
        format!("\"{name}\" is not a field: use {}", FIELDS.map(|(known, _)| known).join(", "))
    })
}

fn term(text: &str) -> Result<Term, String> {
    if split(text, " OR ").len() > 1 {
        return Err("OR is not supported: use `field IN (a, b)`".to_owned());
    }
    let name_ends = text.find([' ', '=', '<', '>', '!']).unwrap_or(text.len());
    let (name, rest) = text.split_at(name_ends);
    let field = match name.strip_prefix("context.") {
        Some("namespace") => Field::Namespace,
        Some("release") => return Err("runs are not listed by their release".to_owned()),
        Some(key) => Field::Label(key.to_owned()),
        None => field(name).map_err(|why| format!("{why}, or context.KEY"))?,
    };
    let rest = rest.trim_start();
    let number = |written| match value(written)?.parse() {
        _ if !field.is_number() => Err(format!("{name} is text, so it takes only = or IN")),
        parsed => parsed.map_err(|_| "> and < must be followed by a whole number".to_owned()),
    };
    let comparison = match rest.split_at_checked(1) {
        Some(("=", written)) => match value(written)? {
            pattern if pattern.contains('*') => Comparison::Like(pattern),
            exact => Comparison::OneOf(vec![exact]),
        },
        Some((">", written)) => Comparison::Above(number(written)?),
        Some(("<", written)) => Comparison::Below(number(written)?),
        _ => {
            let list = list(rest).ok_or("the field must be followed by =, >, < or IN (a, b)")?;
            Comparison::OneOf(split(list, ",").into_iter().map(value).collect::<Result<_, _>>()?)
        }
    };
    Ok(Term { field, comparison })
}

/// What is between the brackets of `IN (...)`.
fn list(text: &str) -> Option<&str> {
    let (_, rest) = text.split_at_checked(2).filter(|(word, _)| word.eq_ignore_ascii_case("IN"))?;
    rest.trim_start().strip_prefix('(')?.strip_suffix(')')
}

fn value(written: &str) -> Result<String, String> {
    match written.trim() {
        "" => Err("a value is missing: write \"\" for an empty one".to_owned()),
        quoted if quoted.starts_with(QUOTES) => {
            unquoted(quoted).map(str::to_owned).ok_or("a quoted value must end at its quote".into())
        }
        bare => Ok(bare.to_owned()),
    }
}

fn unquoted(text: &str) -> Option<&str> {
    let inside = |quote| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote))
    };
    QUOTES.into_iter().find_map(inside)
}

/// Splits at `separator`, in any case, outside quotes. An apostrophe within a word is no quote.
fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    let (mut pieces, mut start, mut quote, mut previous) = (Vec::new(), 0, None, ' ');
    for (at, letter) in text.char_indices() {
        let here = text.get(at..at + separator.len()).filter(|_| at >= start);
        if quote.is_some() {
            quote = quote.filter(|&open| open != letter);
        } else if QUOTES.contains(&letter) && !previous.is_alphanumeric() {
            quote = Some(letter);
        } else if here.is_some_and(|here| here.eq_ignore_ascii_case(separator)) {
            pieces.push(text[start..at].trim());
            start = at + separator.len();
        }
        previous = letter;
    }
    pieces.push(text[start..].trim());
    pieces
}
