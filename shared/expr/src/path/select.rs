//! Follows a path through a value.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Ordering;

use serde_json::Value;

use super::filter::order;
use super::{Function, Segment};

/// Values that one path may visit or copy. Chained `..` and `[0,0]` multiply without bound.
const MAX_STEPS: usize = 5_000_000;
const TEXT_BYTES_PER_STEP: usize = 64;

/// What the path names. A path that can match several values gives an array of them.
pub(crate) fn select<'a>(value: &'a Value, path: &[Segment]) -> Option<Cow<'a, Value>> {
    let walk = Walk { steps_left: Cell::new(Some(MAX_STEPS)) };
    walk.select(value, path).filter(|_| walk.steps_left.get().is_some())
}

/// An HTTP task does not learn how the server spelt a header's name, so any case finds it.
fn header<'a>(headers: &'a Value, path: &[Segment]) -> Option<&'a Value> {
    let [.., Segment::Key(outer), Segment::Key(inner), Segment::Key(name)] = path else {
        return None;
    };
    let headers = headers.as_object().filter(|_| outer == "response" && inner == "headers")?;
    headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, values)| values)
}

pub(super) struct Walk {
    steps_left: Cell<Option<usize>>,
}

impl Walk {
    pub(super) fn spend(&self, steps: usize) -> Option<()> {
        self.steps_left.set(self.steps_left.get()?.checked_sub(steps));
        self.steps_left.get().map(drop)
    }

    pub(super) fn select<'a>(&self, value: &'a Value, path: &[Segment]) -> Option<Cow<'a, Value>> {
        let (steps, last) = match path.split_last() {
            Some((last @ (Segment::Function(_) | Segment::Keys(_)), steps)) => (steps, Some(last)),
            _ => (path, None),
        };
        if steps.iter().all(|step| matches!(step, Segment::Key(_) | Segment::Index(_))) {
            let follow = |value, at: usize| {
                child(value, &steps[at]).or_else(|| header(value, &steps[..=at]))
            };
            return self.finish((0..steps.len()).try_fold(value, follow)?, last);
        }
        let mut matches = vec![value];
        let mut descended = false;
        for step in steps {
            let mut next = Vec::new();
            for value in matches {
                let before = next.len();
                self.expand(value, step, descended, &mut next);
                self.spend(1 + next.len() - before)?;
            }
            matches = next;
            descended = matches!(step, Segment::Descend);
        }
        let found = matches.into_iter().filter_map(|value| self.finish(value, last));
        let copies = found.map(|value| self.spend(weight(&value)).map(|()| value.into_owned()));
        copies.collect::<Option<Value>>().map(Cow::Owned)
    }

    fn expand<'a>(&self, value: &'a Value, step: &Segment, below: bool, out: &mut Vec<&'a Value>) {
        match step {
            Segment::Key(_) | Segment::Index(_) => out.extend(child(value, step)),
            Segment::Keys(keys) => out.extend(keys.iter().filter_map(|key| value.get(key))),
            Segment::Indexes(indexes) => out.extend(indexes.iter().filter_map(|i| at(value, *i))),
            Segment::Slice(from, to) => out.extend(slice(value, *from, *to).unwrap_or_default()),
            Segment::Wildcard => out.extend(children(value)),
            Segment::Descend => descend(value, out),
            Segment::Filter(filter) => match value {
                // After `..` the items are candidates already.
                Value::Array(items) if !below => {
                    out.extend(items.iter().filter(|item| filter.accepts(item, self)));
                }
                Value::Object(_) if filter.accepts(value, self) => out.push(value),
                _ => {}
            },
            Segment::Function(_) => {}
        }
    }

    /// Applies a last segment that builds a new value.
    fn finish<'a>(&self, value: &'a Value, last: Option<&Segment>) -> Option<Cow<'a, Value>> {
        match last {
            Some(Segment::Function(function)) => call(*function, value),
            Some(Segment::Keys(keys)) => {
                let object = value.as_object()?;
                let present = keys.iter().filter_map(|key| object.get_key_value(key));
                let copies = present.map(|(key, value)| {
                    self.spend(weight(value)).map(|()| (key.clone(), value.clone()))
                });
                copies.collect::<Option<Value>>().map(Cow::Owned)
            }
            _ => Some(Cow::Borrowed(value)),
        }
    }
}

fn child<'a>(value: &'a Value, step: &Segment) -> Option<&'a Value> {
    match step {
        Segment::Key(key) => value.get(key),
        Segment::Index(index) => at(value, *index),
        _ => None,
    }
}

fn at(value: &Value, index: i64) -> Option<&Value> {
    let items = value.as_array()?;
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    items.get(if index < 0 { items.len().checked_sub(distance)? } else { distance })
}

fn slice(value: &Value, from: Option<i64>, to: Option<i64>) -> Option<&[Value]> {
    let items = value.as_array()?;
    let clamp = |bound: i64| {
        let distance = usize::try_from(bound.unsigned_abs()).unwrap_or(usize::MAX).min(items.len());
        if bound < 0 { items.len() - distance } else { distance }
    };
    items.get(from.map_or(0, clamp)..to.map_or(items.len(), clamp))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|object| object.values());
    value.as_array().into_iter().flatten().chain(members)
}

fn descend<'a>(value: &'a Value, out: &mut Vec<&'a Value>) {
    if value.is_array() || value.is_object() {
        out.push(value);
        children(value).for_each(|child| descend(child, out));
    }
}

fn weight(value: &Value) -> usize {
    let text = value.as_str().map_or(0, str::len) / TEXT_BYTES_PER_STEP;
    1 + text + children(value).map(weight).sum::<usize>()
}

fn call(function: Function, value: &Value) -> Option<Cow<'_, Value>> {
    let numbers = || value.as_array().into_iter().flatten().filter(|item| item.is_number());
    let by_size = |a: &&Value, b: &&Value| order(a, b).unwrap_or(Ordering::Equal);
    let sum = || numbers().filter_map(Value::as_f64).reduce(|a, b| a + b);
    let built = match function {
        Function::First => return at(value, 0).map(Cow::Borrowed),
        Function::Last => return at(value, -1).map(Cow::Borrowed),
        Function::Min => return numbers().min_by(by_size).map(Cow::Borrowed),
        Function::Max => return numbers().max_by(by_size).map(Cow::Borrowed),
        Function::Length => match value {
            Value::Array(items) => items.len().into(),
            other => other.as_object()?.len().into(),
        },
        Function::Keys => value.as_object()?.keys().cloned().collect(),
        Function::Sum => sum()?.into(),
        Function::Avg => (sum()? / numbers().count() as f64).into(),
    };
    Some(Cow::Owned(built))
}
