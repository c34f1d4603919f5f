//! Single values, read as people type them.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Millis;
use crate::fields::sort;

fn expected<T, E: Error>(wanted: &str, found: &Value) -> Result<T, E> {
    Err(E::custom(format!("must be {wanted}, not {}", sort(found))))
}

// A number or a truth value in the place of text is that text.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            other => expected("text", &other),
        }
    }
}

// It may stand in quotes, and is never negative.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(inline)]
pub struct Number<T>(pub T);

impl<'de, T: FromStr> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(from)?;
        let text = written.as_str().map_or_else(|| written.to_string(), |text| text.trim().into());
        let is_plain = text.parse().is_ok_and(|number: f64| number.is_finite() && number >= 0.0);
        let wanted = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
        match text.parse() {
            Ok(number) if is_plain => Ok(Self(number)),
            _ => expected(&format!("{wanted}, 0 or more"), &written),
        }
    }
}

/// Such as `30s`, `10m` or `1d 12h`. A bare number is seconds.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(extend("type" = ["string", "number"]))]
pub struct Duration(#[schemars(with = "String")] pub Millis);

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Text(text) = Text::deserialize(from)?;
        let span =
            crate::wait::span(text.trim()).or_else(|| crate::wait::span(&format!("{text}s")));
        match span.filter(|span| *span > 0) {
            Some(span) => Ok(Self(span)),
            None => expected("a time above 0, such as 30s, 10m or 2d", &text.into()),
        }
    }
}

/// How many must succeed: a count, or a share such as `80%`. By default, all.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(extend("type" = ["string", "integer"]))]
pub struct Need(#[schemars(with = "String")] pub crate::Need);

impl<'de> Deserialize<'de> for Need {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Text(text) = Text::deserialize(from)?;
        let need = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|it| (0.0..=100.0).contains(it))
                .map(crate::Need::Percent),
            None => text.trim().parse().ok().map(crate::Need::Count),
        };
        need.map(Self).ok_or_else(|| {
            D::Error::custom(format!(
                "must be a whole number, or a share such as 80%, not {text:.40}"
            ))
        })
    }
}

/// `provider/name`, or a list of them to try in turn.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be provider/name, or a list of them")]
pub enum Models {
    One(String),
    Fallbacks(Vec<String>),
}

impl Models {
    pub fn list(&self) -> &[String] {
        match self {
            Self::One(model) => std::slice::from_ref(model),
            Self::Fallbacks(models) => models,
        }
    }
}
