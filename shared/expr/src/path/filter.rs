//! `[?(...)]`: reading a filter, and testing a value against it.

use std::borrow::Cow;
use std::cmp::Ordering;

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::Segment;
use super::parse::Cursor;
use super::select::Walk;

const MAX_REGEX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Not(Box<Filter>),
    Exists(Operand),
    Compare(Operand, Test, Operand),
    Matches(Operand, Regex),
}

#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Current(Vec<Segment>),
    Literal(Value),
}

type Test = fn(&Value, &Value) -> bool;

/// A longer operator comes before any that it starts with.
const OPERATORS: [(&str, Test); 16] = [
    ("===", |a, b| a == b),
    ("!==", |a, b| a != b),
    ("==", equal),
    ("!=", |a, b| !equal(a, b)),
    ("<=", |a, b| order(a, b).is_some_and(Ordering::is_le)),
    (">=", |a, b| order(a, b).is_some_and(Ordering::is_ge)),
    ("<", |a, b| order(a, b).is_some_and(Ordering::is_lt)),
    (">", |a, b| order(a, b).is_some_and(Ordering::is_gt)),
    ("in", |a, b| holds(b, a)),
    ("nin", |a, b| !holds(b, a)),
    ("subsetof", |a, b| a.as_array().is_some_and(|a| a.iter().all(|item| holds(b, item)))),
    ("anyof", |a, b| a.as_array().is_some_and(|a| a.iter().any(|item| holds(b, item)))),
    ("noneof", |a, b| a.as_array().is_some_and(|a| !a.iter().any(|item| holds(b, item)))),
    ("contains", |a, b| a.as_str().zip(b.as_str()).map_or(holds(a, b), |(a, b)| a.contains(b))),
    ("size", |a, b| size(a).is_some_and(|size| *b == size)),
    ("empty", |a, b| size(a).is_some_and(|size| *b == (size == 0))),
];

impl Cursor<'_> {
    pub(super) fn filter(&mut self) -> Result<Filter, String> {
        let all = |cursor: &mut Self| cursor.separated("&&", Self::condition).map(Filter::All);
        self.separated("||", all).map(Filter::Any)
    }

    fn condition(&mut self) -> Result<Filter, String> {
        if self.token("!") {
            return Ok(Filter::Not(Box::new(self.nested(Self::condition)?)));
        }
        if self.token("(") {
            let inner = self.nested(Self::filter)?;
            self.require(")")?;
            return Ok(inner);
        }
        let left = self.operand()?;
        if self.token("=~") {
            return Ok(Filter::Matches(left, self.regex()?));
        }
        match OPERATORS.iter().find(|(operator, _)| self.token(operator)) {
            Some((_, test)) => Ok(Filter::Compare(left, *test, self.operand()?)),
            None => Ok(Filter::Exists(left)),
        }
    }

    fn operand(&mut self) -> Result<Operand, String> {
        if self.token("$") {
            return Err("a filter cannot start a path at `$`; write `${...}` there".to_owned());
        }
        if !self.token("@") {
            return self.literal().map(Operand::Literal);
        }
        let mut segments = Vec::new();
        self.segments(&mut segments)?;
        Ok(Operand::Current(segments))
    }

    fn literal(&mut self) -> Result<Value, String> {
        if self.at_quote() {
            return self.quoted().map(Value::String);
        }
        if self.token("[") {
            if self.token("]") {
                return Ok(Value::Array(Vec::new()));
            }
            let items = self.nested(|cursor| cursor.list(Self::literal))?;
            self.require("]")?;
            return Ok(Value::Array(items));
        }
        let expected = self.expected("`@`, a number, quoted text, true, false or null");
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        serde_json::from_str(word).map_err(|_| expected)
    }

    fn regex(&mut self) -> Result<Regex, String> {
        self.require("/")?;
        let mut escaped = false;
        let pattern = self.take_while(|c| {
            let ends = c == '/' && !escaped;
            escaped = c == '\\' && !escaped;
            !ends
        });
        self.require("/")?;
        let flags = self.take_while(|c| c.is_ascii_alphabetic());
        // As in Java's `matches`, the pattern must cover the whole text.
        RegexBuilder::new(&format!(r"\A(?{flags}:{pattern})\z"))
            .size_limit(MAX_REGEX_BYTES)
            .build()
            .map_err(|error| error.to_string())
    }
}

impl Filter {
    pub(super) fn accepts(&self, value: &Value, walk: &Walk) -> bool {
        match self {
            Self::Any(filters) => filters.iter().any(|filter| filter.accepts(value, walk)),
            Self::All(filters) => filters.iter().all(|filter| filter.accepts(value, walk)),
            Self::Not(filter) => !filter.accepts(value, walk),
            Self::Exists(operand) => operand.read(value, walk).is_some(),
            Self::Compare(left, test, right) => test(
                &left.read(value, walk).unwrap_or_default(),
                &right.read(value, walk).unwrap_or_default(),
            ),
            Self::Matches(operand, regex) => match operand.read(value, walk).as_deref() {
                Some(Value::String(text)) => regex.is_match(text),
                Some(Value::Number(number)) => regex.is_match(&number.to_string()),
                _ => false,
            },
        }
    }
}

impl Operand {
    fn read<'a>(&'a self, current: &'a Value, walk: &Walk) -> Option<Cow<'a, Value>> {
        walk.spend(1)?;
        match self {
            Self::Current(segments) => walk.select(current, segments),
            Self::Literal(value) => Some(Cow::Borrowed(value)),
        }
    }
}

/// Jayway takes `1` and `'1'` to be equal.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(_), Value::Number(_)) => order(a, b).is_some_and(Ordering::is_eq),
        (Value::String(text), number @ Value::Number(_))
        | (number @ Value::Number(_), Value::String(text)) => {
            text.parse().is_ok_and(|parsed| equal(&Value::Number(parsed), number))
        }
        _ => a == b,
    }
}

pub(super) fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        _ => None,
    }
}

fn holds(list: &Value, item: &Value) -> bool {
    list.as_array().is_some_and(|list| list.iter().any(|other| equal(other, item)))
}

fn size(value: &Value) -> Option<usize> {
    value.as_array().map(Vec::len).or_else(|| Some(value.as_str()?.chars().count()))
}
