//! Reads a task's inputs. A fault names the input but never quotes it, as it may hold a secret.

use convoke_plan::Schema;
use serde_json::Value;

use crate::Failure;
use crate::json::{as_text, one_or_many};

/// Names and values as a definition wrote them. Every one is treated as a credential.
pub type Headers = Vec<(String, String)>;

#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a Value);

pub fn bad_input(key: &str, should_be: &str) -> Failure {
    Failure::terminal(format!("the input `{key}` must be {should_be}"))
}

impl<'a> Input<'a> {
    /// Null and blank text count as absent.
    pub fn get(self, key: &str) -> Option<&'a Value> {
        let is_blank = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        self.0.get(key).filter(|value| !value.is_null() && !is_blank(value))
    }

    /// Anything but a string comes as JSON.
    pub fn text(self, key: &str) -> Option<String> {
        self.get(key).map(as_text)
    }

    pub fn required(self, key: &str) -> Result<String, Failure> {
        self.text(key).ok_or_else(|| {
            Failure::terminal(format!(
                "the input `{key}` is missing or empty; set it, or check what it refers to"
            ))
        })
    }

    pub fn number(self, key: &str) -> Result<Option<f64>, Failure> {
        self.read(key, "a number", as_number)
    }

    pub fn count(self, key: &str) -> Result<Option<u64>, Failure> {
        self.read(key, "a whole number, 0 or more", |value| {
            as_number(value).filter(|n| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64)
        })
    }

    pub fn flag(self, key: &str) -> Result<bool, Failure> {
        let flag = self.read(key, "true or false", |value| {
            value.as_bool().or_else(|| value.as_str()?.trim().to_lowercase().parse().ok())
        });
        Ok(flag?.unwrap_or(false))
    }

    pub fn list(self, key: &str) -> Result<&'a [Value], Failure> {
        Ok(self.read(key, "a list", Value::as_array)?.map_or(&[], Vec::as_slice))
    }

    /// Reads either a list of strings or a single string.
    pub fn texts(self, key: &str) -> Vec<String> {
        match self.get(key) {
            Some(Value::Array(items)) => items.iter().map(as_text).collect(),
            other => other.map(as_text).into_iter().collect(),
        }
    }

    pub fn object(self, key: &str) -> Result<Option<&'a Value>, Failure> {
        self.read(key, "an object", |value| value.is_object().then_some(value))
    }

    /// Whether the input is set to anything but the zero value that SDKs write by default.
    pub fn asks_for(self, key: &str) -> bool {
        self.get(key).is_some_and(|value| {
            as_number(value) != Some(0.0)
                && !matches!(as_text(value).to_lowercase().as_str(), "false" | "[]" | "{}")
        })
    }

    pub fn output_schema(self) -> Result<Option<Schema>, Failure> {
        let Some(written) = self.get("outputSchema") else { return Ok(None) };
        Schema::read(written)
            .map_err(|fault| Failure::terminal(format!("the input `outputSchema` is {fault}")))
    }

    pub fn headers(self) -> Result<Headers, Failure> {
        let mut headers = Headers::new();
        let written = self.object("headers")?.and_then(Value::as_object);
        for (name, value) in written.into_iter().flatten() {
            let values = one_or_many(value).iter().filter(|value| !value.is_null());
            headers.extend(values.map(|value| (name.clone(), as_text(value))));
        }
        Ok(headers)
    }

    fn read<T>(
        self,
        key: &str,
        should_be: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        self.get(key)
            .map(|value| convert(value).ok_or_else(|| bad_input(key, should_be)))
            .transpose()
    }
}

fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|n| n.is_finite())
}
