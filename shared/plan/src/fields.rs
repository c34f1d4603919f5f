//! Reads an object's fields as leniently as Conductor does, noting each problem with its place.

use std::cell::RefCell;

use serde_json::{Map, Value};

use crate::problem::{Problem, join};
use crate::{Millis, Schema};

const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub(crate) struct Notes(RefCell<Vec<Problem>>);

impl Notes {
    pub fn add(&self, problem: Problem) {
        self.0.borrow_mut().push(problem);
    }

    /// Whether there are enough problems to refuse the definition without looking for more.
    pub fn is_full(&self) -> bool {
        self.0.borrow().len() >= 100
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn into_vec(self) -> Vec<Problem> {
        self.0.into_inner()
    }
}

/// A getter that finds a wrong value records a problem, and returns what it would for an absent
/// one.
pub(crate) struct Fields<'a> {
    pub value: &'a Value,
    pub place: String,
    pub notes: &'a Notes,
}

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value, place: String, what: &str, notes: &'a Notes) -> Option<Self> {
        if !value.is_object() {
            notes
                .add(Problem::new(place, format!("{what} must be an object, not {}", sort(value))));
            return None;
        }
        Some(Self { value, place, notes })
    }

    pub fn refuse(&self, key: &str, message: impl Into<String>) {
        self.notes.add(Problem::new(join(&self.place, key), message));
    }

    fn expected<T>(&self, key: &str, wanted: &str) -> Option<T> {
        self.refuse(key, format!("must be {wanted}, not {}", sort(self.get(key))));
        None
    }

    pub fn get(&self, key: &str) -> &'a Value {
        &self.value[key]
    }

    /// `None` for blank text too.
    pub fn text(&self, key: &str) -> Option<String> {
        match self.get(key) {
            Value::Null => None,
            Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Some(scalar.to_string()),
            Value::Array(_) | Value::Object(_) => self.expected(key, "text"),
        }
    }

    /// `purpose` says what to write, as in "the script that chooses a case".
    pub fn required(&self, key: &str, purpose: &str) -> String {
        let value = self.get(key);
        if value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty()) {
            self.refuse(key, format!("is missing: give {purpose}"));
        }
        self.text(key).unwrap_or_default()
    }

    pub fn name(&self, key: &str, purpose: &str) -> String {
        let name = self.required(key, purpose);
        if name.len() > LONGEST_NAME {
            self.refuse(key, format!("is over the limit of {LONGEST_NAME} bytes: shorten it"));
        }
        name
    }

    /// An explicit null is 0.
    pub fn number(&self, key: &str) -> Option<u32> {
        let number = match self.value.get(key)? {
            Value::Null => Some(0.0),
            Value::String(text) => text.trim().parse().ok(),
            other => other.as_f64(),
        };
        match number {
            Some(n) if n.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&n) => {
                Some(n as u32)
            }
            _ => self.expected(key, "a whole number from 0 to 4294967295"),
        }
    }

    pub fn positive(&self, key: &str) -> Option<u32> {
        self.number(key).filter(|&number| number > 0)
    }

    /// `None` for 0, which Conductor reads as "no limit".
    pub fn seconds(&self, key: &str) -> Option<Millis> {
        self.positive(key).map(|seconds| Millis::from(seconds) * 1000)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.value.get(key)? {
            Value::Null => Some(false),
            other => flag(other).or_else(|| self.expected(key, "true or false")),
        }
    }

    pub fn choice<T: Copy>(&self, key: &str, options: &[(&str, T)]) -> Option<T> {
        let written = self.text(key)?;
        let found = options.iter().find(|(name, _)| *name == written).map(|(_, option)| *option);
        found.or_else(|| {
            let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
            self.expected(key, &format!("one of {}", names.join(", ")))
        })
    }

    pub fn object(&self, key: &str) -> Option<&'a Map<String, Value>> {
        match self.get(key) {
            Value::Null => None,
            other => other.as_object().or_else(|| self.expected(key, "an object")),
        }
    }

    pub fn map(&self, key: &str) -> Map<String, Value> {
        self.object(key).cloned().unwrap_or_default()
    }

    pub fn inner(&self, key: &str) -> Option<Self> {
        self.object(key)?;
        Some(Self { value: self.get(key), place: join(&self.place, key), notes: self.notes })
    }

    pub fn list(&self, key: &str) -> &'a [Value] {
        match self.get(key) {
            Value::Null => &[],
            Value::Array(items) => items,
            _ => self.expected(key, "a list").unwrap_or_default(),
        }
    }

    pub fn texts(&self, key: &str) -> Vec<String> {
        let text = |(index, item): (usize, &Value)| {
            if !item.is_string() {
                self.refuse(
                    &format!("{key}[{index}]"),
                    format!("must be text, not {}", sort(item)),
                );
            }
            item.as_str().map(str::to_owned)
        };
        self.list(key).iter().enumerate().filter_map(text).collect()
    }

    pub fn schema(&self, key: &str) -> Option<Schema> {
        Schema::read(self.get(key)).unwrap_or_else(|why| {
            self.refuse(key, why);
            None
        })
    }
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    match value {
        Value::String(text) => text.trim().to_lowercase().parse().ok(),
        other => other.as_bool(),
    }
}

/// A short description of a value, for "must be X, not Y".
pub(crate) fn sort(value: &Value) -> String {
    match value {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "an object".to_owned(),
        Value::String(text) if text.len() > 40 => "text".to_owned(),
        short => short.to_string(),
    }
}

/// False for what clients send in place of nothing.
pub(crate) fn says_something(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        other => !other.is_null() && *other != false,
    }
}
