//! Invoking a Lambda function.

use serde_json::{Value, json};

use crate::json::json_or_text;
use crate::{Failure, Input};

pub struct Invocation {
    /// A name or an ARN, with any version or alias.
    pub function: String,
    pub payload: Value,
}

impl Invocation {
    pub fn read(input: Input) -> Result<Self, Failure> {
        let payload = input.0.get("payload").cloned().unwrap_or_else(|| json!({}));
        Ok(Self { function: input.required("function")?.trim().to_owned(), payload })
    }
}

/// Of a function that returned this.
pub fn output(returned: &str) -> Value {
    json!({ "result": if returned.is_empty() { Value::Null } else { json_or_text(returned) } })
}
