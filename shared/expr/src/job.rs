//! One evaluation of jq or JavaScript.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a job's source is read.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub enum Language {
    /// A jq program. The result is the array of all that it yields.
    Jq,
    /// JavaScript whose completion value is the result.
    Script,
    /// The body of a JavaScript function, which returns the result.
    FunctionBody,
}

/// An expression and its input, which is `.` in jq and `$` in JavaScript.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Job {
    pub language: Language,
    pub source: String,
    pub input: Value,
}

/// Why a job gave no result.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The expression does not compile, or raised an error.
    #[error("{0}")]
    Error(String),
    /// The job passed a limit of time, memory, stack or size, or its process died.
    #[error("{0}")]
    Limit(String),
}

pub fn evaluate(_job: &Job) -> Result<Value, Fault> {
    Err(Fault::Error("evaluation is not implemented yet".to_owned()))
}

pub fn check_syntax(_language: Language, _source: &str) -> Result<(), String> {
    Ok(())
}
