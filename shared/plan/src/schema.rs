//! JSON Schemas, as definitions write them.

use std::sync::Arc;

use serde_json::Value;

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
        let is_wrapper = ["data", "externalRef"].iter().any(|key| written.get(key).is_some())
            || matches!(written["type"].as_str(), Some("JSON" | "AVRO" | "PROTOBUF"));
        let source = if is_wrapper { &written["data"] } else { written };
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
