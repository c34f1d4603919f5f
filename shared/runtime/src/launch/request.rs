//! A request to start a run, as Conductor's clients write it.

use std::collections::BTreeMap;
use std::str::FromStr;

use convoke_engine::{Input, Millis};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::base::Error;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StartRequest {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    /// The latest if it is absent or 0.
    #[serde(deserialize_with = "scalar")]
    pub version: Option<u32>,
    #[schemars(with = "Map<String, Value>")]
    pub input: Input,
    #[serde(deserialize_with = "scalar")]
    pub correlation_id: Option<String>,
    /// From 0 to 99.
    #[serde(deserialize_with = "scalar")]
    pub priority: Option<u8>,
    #[serde(deserialize_with = "or_default")]
    pub task_to_domain: BTreeMap<String, String>,
    /// A definition to run without registering it.
    pub workflow_def: Option<Value>,
    /// Scoped to the workflow's name.
    #[serde(deserialize_with = "scalar")]
    pub idempotency_key: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub idempotency_strategy: OnRepeat,
    /// Labels that every run of the tree can read, such as `workload` and `workspace`.
    #[serde(deserialize_with = "or_default")]
    pub context: Map<String, Value>,
    /// Makes the run the next turn of the caller's thread of this name, in a flow with `memory`.
    pub thread: Option<String>,
    /// From the request's header.
    #[serde(skip)]
    pub traceparent: Option<String>,
    /// In place of the definition's.
    #[serde(skip)]
    pub timeout: Option<Millis>,
}

/// What a start does when its key has been used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OnRepeat {
    #[default]
    ReturnExisting,
    Fail,
    FailOnRunning,
}

impl StartRequest {
    pub fn read(written: Value) -> Result<Self, Error> {
        read_request("the start request", written)
    }

    pub(crate) fn wanted_version(&self) -> Option<u32> {
        self.version.filter(|&version| version > 0)
    }
}

/// An error names the field at fault.
pub fn read_request<T: DeserializeOwned>(what: &str, written: Value) -> Result<T, Error> {
    if !written.is_object() {
        return Err(Error::Invalid(format!("{what} must be a JSON object")));
    }
    serde_path_to_error::deserialize(written)
        .map_err(|error| Error::Invalid(format!("in {what}, {error}")))
}

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// A number or text, written as either. Null and empty text are absent.
fn scalar<'de, D: Deserializer<'de>, T: FromStr<Err: std::fmt::Display>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(from)? {
        Value::Null => return Ok(None),
        Value::String(text) if text.is_empty() => return Ok(None),
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => return Err(D::Error::custom("expected a number or text")),
    };
    text.parse()
        .map(Some)
        .map_err(|why| D::Error::custom(format!("expected a whole number in range ({why})")))
}
