//! JSON Schemas, as definitions write them.

use std::sync::Arc;

use serde_json::{Map, Value};

const MOST_FAULTS_NAMED: usize = 3;

#[derive(Clone, Debug)]
pub struct Schema {
    source: Value,
    validator: Arc<jsonschema::Validator>,
}

impl Schema {
    /// Reads a bare JSON Schema, or Conductor's `{name, version, type, data}` around one.
    /// Gives `None` for null, and for a wrapper that holds no schema.
    pub fn read(written: &Value) -> Result<Option<Self>, String> {
        let source = if Self::is_wrapper(written) { &written["data"] } else { written };
        if source.is_null() {
            return Ok(None);
        }
        let validator = jsonschema::validator_for(source).map_err(|error| {
            match error.instance_path().as_str() {
                "" => format!("not a valid JSON Schema: {error}"),
                place => format!("not a valid JSON Schema: at {place}: {error}"),
            }
        })?;
        Ok(Some(Self { source: source.clone(), validator: Arc::new(validator) }))
    }

    pub(crate) fn is_wrapper(written: &Value) -> bool {
        ["data", "externalRef"].iter().any(|key| written.get(key).is_some())
            || matches!(written["type"].as_str(), Some("JSON" | "AVRO" | "PROTOBUF"))
    }

    /// Reads the schema that an MCP server publishes for a tool. `None` if it cannot be applied:
    /// the server checks its own arguments anyway, so a doubt must never refuse a call.
    pub fn published(written: &Value) -> Option<Self> {
        if written.get("type").is_some_and(|kind| kind != "object") {
            return None;
        }
        let mut source = written.clone();
        let is_draft_4 = written["$schema"].as_str().is_some_and(|it| it.contains("draft-04"));
        modernize(&mut source, is_draft_4);
        let validator = jsonschema::options().should_validate_formats(false).build(&source).ok()?;
        Some(Self { source, validator: Arc::new(validator) })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Names the first few places where `value` breaks the schema, without quoting it.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let faults: Vec<String> = (self.validator.iter_errors(value).take(MOST_FAULTS_NAMED))
            .map(|fault| match fault.instance_path().as_str() {
                "" => fault.masked().to_string(),
                place => format!("at {place}: {}", fault.masked()),
            })
            .collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

/// Rewrites what servers carry over from OpenAPI 3.0: `nullable`, and exclusive bounds as flags.
fn modernize(schema: &mut Value, keeps_flags: bool) {
    let Some(keys) = schema.as_object_mut() else {
        return schema
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|it| modernize(it, keeps_flags));
    };
    if !keeps_flags {
        unflag_bounds(keys);
    }
    let inner = keys.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "const" | "enum"));
    inner.for_each(|(_, it)| modernize(it, keeps_flags));
    if keys.get("nullable") == Some(&true.into()) {
        if let Some(kind @ Value::String(_)) = keys.get_mut("type") {
            *kind = Value::Array(vec![kind.take(), "null".into()]);
        }
        if let Some(Value::Array(choices)) = keys.get_mut("enum") {
            choices.push(Value::Null);
        }
    }
}

/// Writes exclusive bounds as numbers, where draft 4 has flags.
pub fn unflag_bounds(fields: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = fields.get(flag).and_then(Value::as_bool) {
            fields.shift_remove(flag);
            let moved = if is_exclusive { fields.shift_remove(bound) } else { None };
            fields.extend(moved.map(|bound| (flag.to_owned(), bound)));
        }
    }
}
