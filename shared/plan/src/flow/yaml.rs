//! Reads YAML, and finds the line and column of a place in it.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, MessageFormatter, Options, Spanned, UserMessageFormatter};

use crate::{Problem, Problems};

const LARGEST_FLOW: usize = 1 << 20;
/// The most bytes of a document once its aliases are expanded.
const LARGEST_EXPANSION: usize = 8 << 20;

fn options() -> Options {
    serde_saphyr::options! {
        // So that `no` and `on` stay words, and `007` keeps its zeros.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: LARGEST_EXPANSION },
    }
}

pub(super) fn parse(text: &str) -> Result<Value, Problem> {
    if text.len() > LARGEST_FLOW {
        let why =
            format!("the flow is over the limit of {LARGEST_FLOW} bytes: split it in subflows");
        return Err(Problem::new("", why));
    }
    serde_saphyr::from_str_with_options(text, options()).map_err(|error| {
        let at = error.location().map(position);
        let line =
            at.and_then(|(line, _)| text.lines().nth(line.checked_sub(1)?)).unwrap_or_default();
        let near = || text.lines().take(at.map_or(0, |(line, _)| line));
        let said = UserMessageFormatter.format_message(&error);
        let message = if [": {{", "- {{"].iter().any(|unquoted| line.contains(unquoted)) {
            "a value that begins with {{, or has a colon and a space in it, needs quotes".to_owned()
        } else if line.starts_with("```") {
            "this is Markdown's fence, not YAML: remove the ``` lines".to_owned()
        } else if let Some(index) = near().position(|line| {
            line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
        }) {
            format!("line {} has a no-break space where YAML needs a plain one", index + 1)
        } else if line.trim_start_matches(' ').starts_with('\t') {
            "YAML is indented with spaces: replace the tab".to_owned()
        } else if error.budget_breach().is_some() {
            format!("the flow is over a limit on nesting, or on what aliases expand to: {said}")
        } else {
            said.into_owned()
        };
        Problem { at, ..Problem::new("", message) }
    })
}

fn position(location: Location) -> (usize, usize) {
    (location.line() as usize, location.column() as usize)
}

/// Gives each problem the line and column of its place or, if that is absent from the text, of the
/// nearest enclosing place.
pub(crate) fn locate(text: &str, Problems(mut problems): Problems) -> Problems {
    let unplaced =
        || problems.iter().any(|problem| problem.at.is_none() && !problem.place.is_empty());
    if unplaced()
        && let Ok(outline) = serde_saphyr::from_str_with_options::<Outline>(text, options())
    {
        problems.iter_mut().for_each(|it| it.at = it.at.or_else(|| outline.find(&it.place)));
    }
    problems.sort_by_key(|problem| problem.at);
    Problems(problems)
}

/// Each key or `[index]`, with where it stands and what is under it.
#[derive(Default)]
struct Outline(Vec<(String, Location, Outline)>);

impl Outline {
    fn find(&self, place: &str) -> Option<(usize, usize)> {
        self.0.iter().find_map(|(name, location, inner)| {
            let rest = place.strip_prefix(name.as_str())?;
            (rest.is_empty() || rest.starts_with(['.', '[']))
                .then(|| inner.find(rest.trim_start_matches('.')).unwrap_or(position(*location)))
        })
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
    scalars!(visit_unit(), visit_none());

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((format!("[{}]", self.0.len()), item.referenced, item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = members.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.referenced, inner));
        }
        Ok(self)
    }
}
