mod history;
mod jq;
mod script;
mod secrets;
mod template;

use serde_json::Value;

use crate::{Fault, Job, Language, evaluate};

fn run(language: Language, source: &str, input: Value) -> Result<Value, Fault> {
    evaluate(&Job { language, source: source.to_owned(), input })
}
