//! The definitions, default input and model script that the paths on a command line lead to.

mod choose;
mod document;
mod files;
mod load;
mod shape;

use std::path::PathBuf;
use std::sync::Arc;

use convoke_runtime::{Limits, TaskDefs};
use convoke_service::definitions::Checked;
use convoke_tasks::ModelScript;
use serde_json::{Map, Value};

use self::document::Document;
pub use self::document::read_text;
pub use self::load::Purpose;
use crate::say;
use crate::stop::Stop;

/// Everything in it has passed its checks.
#[derive(Default)]
pub struct Project {
    pub workflows: Vec<Workflow>,
    pub task_defs: Arc<TaskDefs>,
    files: Vec<PathBuf>,
    largest_file: usize,
}

pub struct Workflow {
    pub checked: Checked,
    pub written: Value,
    file: PathBuf,
}

impl Project {
    /// The first model script beside one of the files.
    pub fn script_file(&self) -> Option<PathBuf> {
        self.files.iter().find_map(|file| files::beside(file, files::SCRIPT))
    }

    /// Reads the model script, and says that it is in use.
    pub fn script(&self) -> Result<ModelScript, Stop> {
        let file = self.script_file().ok_or_else(|| {
            let sample = r#"{"replies": [{"when": "words of a prompt", "reply": "the answer"}]}"#;
            let name = files::SCRIPT;
            Stop::Refused(format!("--offline needs {name} beside the definitions, as in {sample}"))
        })?;
        let script = Document::read(&file, self.largest_file).and_then(as_script);
        let script = script.map_err(Stop::Refused)?;
        say::note(format_args!("model answers come from the script {}", file.display()));
        Ok(script)
    }

    /// `given` is JSON or `@FILE`. Without it, the input is the one beside the workflow, if any.
    pub fn input(
        &self,
        workflow: &Workflow,
        given: Option<&str>,
    ) -> Result<Map<String, Value>, Stop> {
        if let Some(given) = object("--input", given)? {
            return Ok(given);
        }
        let Some(file) = files::beside(&workflow.file, files::INPUT) else { return Ok(Map::new()) };
        say::note(format_args!("the input comes from {}", file.display()));
        Document::read(&file, self.largest_file).and_then(as_input).map_err(Stop::Refused)
    }

    pub fn task_def_list(&self) -> Vec<Value> {
        self.task_defs.values().cloned().collect()
    }
}

pub fn limits() -> Result<Limits, Stop> {
    Limits::from_variables(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
        .map_err(Stop::Refused)
}

/// What an option gives as JSON or as `@FILE`.
pub fn object(option: &str, given: Option<&str>) -> Result<Option<Map<String, Value>>, Stop> {
    let Some(given) = given else { return Ok(None) };
    let document = match given.strip_prefix('@') {
        Some(file) => Document::read(file.as_ref(), limits()?.payload_bytes),
        None => Document::parse(option.to_owned(), given)
            .map_err(|why| format!("{why} (for a file, write {option} @FILE)")),
    };
    document.and_then(as_input).map(Some).map_err(Stop::Refused)
}

fn as_script(document: Document) -> Result<ModelScript, String> {
    ModelScript::parse(&document.text).map_err(|why| format!("{}: {why}", document.name))
}

fn as_input(Document { name, value, .. }: Document) -> Result<Map<String, Value>, String> {
    match value {
        Value::Object(input) => Ok(input),
        _ => Err(format!(r#"{name}: it must be an object, as in {{"key": "value"}}"#)),
    }
}
