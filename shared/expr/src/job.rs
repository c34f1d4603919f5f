//! One evaluation of jq or JavaScript.

use std::thread;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits::{self, MAX_ERROR_CHARS, MAX_RESULT_DEPTH, MAX_SOURCE_BYTES, STACK_BYTES};
use crate::{SandboxLimits, jq, script, weigh};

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

/// Runs the job in this process, where nothing stops an endless or hungry one. Expressions from
/// users belong in a [`Sandbox`](crate::Sandbox).
pub fn evaluate(job: &Job) -> Result<Value, Fault> {
    let input = job.input_json()?;
    let limits = SandboxLimits::default();
    read_result(&on_large_stack(|| run(&job.language, &job.source, input, &limits))?)
}

/// Checks that the source compiles, without running it. Refuses more than 128 KiB, or 10,000
/// tokens of jq.
pub fn check_syntax(language: Language, source: &str) -> Result<(), String> {
    if source.len() > MAX_SOURCE_BYTES {
        let kib = MAX_SOURCE_BYTES >> 10;
        return Err(format!("an expression may be at most {kib} KiB long; pass data in as input"));
    }
    on_large_stack(|| match language {
        Language::Jq => jq::check(source).map_err(Fault::Error),
        Language::Script | Language::FunctionBody => script::check(&language, source),
    })
    .map_err(|fault| fault.to_string())
}

/// Checks a jq program as `check_syntax` does, and gives the keys that lead to each part of its input
/// that it may read. No keys stand for the whole input.
pub fn jq_reads(source: &str) -> Result<Vec<Vec<String>>, String> {
    check_syntax(Language::Jq, source)?;
    on_large_stack(|| jq::reads(source).map_err(Fault::Error)).map_err(|fault| fault.to_string())
}

impl Job {
    pub(crate) fn input_json(&self) -> Result<Vec<u8>, Fault> {
        serde_json::to_vec(&self.input).map_err(|error| Fault::Error(error.to_string()))
    }
}

/// From JSON text to JSON text, because each language has its own values and serde_json's are
/// several times their size. Needs a stack of [`STACK_BYTES`].
pub(crate) fn run(
    language: &Language,
    source: &str,
    input: Vec<u8>,
    limits: &SandboxLimits,
) -> Result<Vec<u8>, Fault> {
    let result = match language {
        Language::Jq => jq::run(source, input, limits),
        Language::Script | Language::FunctionBody => script::run(language, source, input, limits),
    };
    result.map_err(|fault| match fault {
        Fault::Error(message) => Fault::Error(message.chars().take(MAX_ERROR_CHARS).collect()),
        limit @ Fault::Limit(_) => limit,
    })
}

pub(crate) fn read_result(json: &[u8]) -> Result<Value, Fault> {
    match serde_json::from_slice(json) {
        Ok(value) if weigh(&value, MAX_RESULT_DEPTH).is_some() => Ok(value),
        Err(error) if !error.to_string().starts_with("recursion limit") => {
            Err(Fault::Error(format!("the result is not valid JSON: {error}")))
        }
        _ => Err(limits::result_too_deep()),
    }
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Fault> + Send) -> Result<T, Fault> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let worker =
            worker.map_err(|error| Fault::Limit(format!("no thread to run on: {error}")))?;
        worker.join().map_err(|_| Fault::Limit("the evaluator crashed".to_owned()))?
    })
}
