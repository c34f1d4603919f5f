//! A flow as it is written. The comments on these types are what editors show.

mod rules;
mod scalars;
mod steps;
mod tools;

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) use self::rules::*;
pub(super) use self::scalars::*;
pub(super) use self::steps::*;
pub(super) use self::tools::*;
use crate::Problem;
use crate::fields::{Notes, sort};
use crate::problem::{join, suggestion};

/// A Convoke flow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    /// A title. The flow's ref is its file's stem.
    pub name: Option<Text>,
    pub description: Option<Text>,
    #[expect(dead_code, reason = "there is one kind of trigger")]
    trigger: Option<Trigger>,
    /// A JSON Schema that the input must match.
    pub input_schema: Option<Value>,
    /// The id of the step to begin with. By default, the first.
    pub entry_step: Option<Text>,
    /// For the steps that name none. By default, CONVOKE_MODEL.
    pub model: Option<Models>,
    pub a2a: Option<Serving>,
    /// Serves the flow to chat front ends, at `/ag-ui/REF`.
    pub ag_ui: Option<OptIn>,
    /// Serves the flow as a tool, at `/mcp`.
    pub mcp: Option<OptIn>,
    pub budget: Option<Budget>,
    /// How many levels of runs there may be below this one. By default, 8.
    pub max_depth: Option<Number<u32>>,
    #[serde(default)]
    pub hooks: Vec<Hook>,
    pub steps: Steps,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Trigger {
    /// Whoever may start a run starts it.
    Manual {},
}

/// Serves the flow as an A2A agent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serving {
    pub enabled: bool,
    /// For its card's skill.
    #[serde(default)]
    pub tags: Vec<String>,
    /// The versions of A2A to speak. By default, both 1.0 and 0.3.
    #[serde(rename = "versions")]
    _versions: Option<Value>,
    /// The media types that it takes, such as `image/*`. By default, all.
    #[serde(rename = "input_modes")]
    _input_modes: Option<Vec<String>>,
    /// Whether a repeated messageId gets the first task again. By default, true.
    #[serde(rename = "deduplicate")]
    _deduplicate: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OptIn {
    pub enabled: bool,
}

/// One of several shapes. It is read once its shape is known, so that an error names its field.
#[derive(Deserialize)]
#[serde(transparent, bound = "")]
pub struct Later<T> {
    pub value: Value,
    #[serde(skip)]
    shapes: PhantomData<T>,
}

impl<T> Clone for Later<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), shapes: PhantomData }
    }
}

impl<T: JsonSchema> JsonSchema for Later<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Reads an object. What is wrong with it is noted, under `place`.
pub(crate) fn read<T: DeserializeOwned>(value: &Value, place: &str, notes: &Notes) -> Option<T> {
    if value.is_null() && place.is_empty() {
        notes.add(Problem::new("", "the flow is empty: give it `steps`"));
        return None;
    }
    if !value.is_object() {
        let what = if place.is_empty() { "a flow " } else { "" };
        notes.add(Problem::new(
            place,
            format!("{what}must be keys with values, not {}", sort(value)),
        ));
        return None;
    }
    let note = |error: serde_path_to_error::Error<serde_json::Error>| {
        let path = error.path().to_string();
        let inner = path.trim_start_matches('.');
        notes.add(Problem::new(join(place, inner), reword(&error.into_inner().to_string())));
    };
    serde_path_to_error::deserialize(value).map_err(note).ok()
}

/// serde quotes what was written, and then the names that it would take.
fn reword(said: &str) -> String {
    let mut quoted = said.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(written) if said.starts_with("unknown ") => {
            let hint = suggestion(written, quoted);
            let said = said.replacen("field", "key", 1).replacen("variant", "value", 1);
            match said.split_once(", expected") {
                Some((unknown, _)) if !hint.is_empty() => format!("{unknown}{hint}"),
                _ => said,
            }
        }
        Some(key) if said.starts_with("missing field") => format!("needs `{key}`"),
        _ => said.replace("a sequence", "a list").replace("struct ", "the keys of a "),
    }
}
