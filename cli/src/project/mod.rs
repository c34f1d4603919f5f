//! The definitions, default input and model script that the paths on a command line lead to.

mod cases;
mod choose;
mod document;
mod files;
mod load;
mod shape;

use std::path::PathBuf;
use std::sync::Arc;

use convoke_runtime::{Limits, Plan, TaskDefs};
use convoke_service::definitions::{Checked, check_definition};
use serde_json::{Map, Value};

pub use self::cases::{Case, Choice, Expectation, Verdict, read_cases};
use self::document::Document;
pub use self::document::read_text;
pub use self::files::{SCRIPT, expand};
pub use self::load::Purpose;
use crate::offline::Script;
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

    pub fn script(&self) -> Result<Option<(PathBuf, Script)>, Stop> {
        let Some(file) = self.script_file() else { return Ok(None) };
        let script = Document::read(&file, self.largest_file).and_then(as_script);
        Ok(Some((file, script.map_err(Stop::Refused)?)))
    }

    pub fn test_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|file| files::is_test(file))
    }

    /// Says of each name that it is no step's, tool's or hook's, if that is sure.
    pub fn unknown_names<'n>(&self, names: impl Iterator<Item = &'n String>) -> Vec<String> {
        let plans =
            self.workflows.iter().filter_map(|it| Plan::load(&it.written, &self.task_defs).ok());
        let plans = Vec::from_iter(plans);
        let known: Option<Vec<_>> = plans.iter().map(Plan::step_and_tool_names).collect();
        let is_hook =
            |name: &str| name.strip_prefix("hook").is_some_and(|it| it.parse::<usize>().is_ok());
        let is_unknown = |name: &&String| {
            !is_hook(name)
                && known.as_ref().is_some_and(|known| !known.iter().flatten().any(|it| it == name))
        };
        names
            .filter(is_unknown)
            .map(|name| format!("no step or tool is named \"{name}\""))
            .collect()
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

    /// Adds those that have names which it lacks. A definition that is no longer valid is left out.
    pub fn add_lacking(
        &mut self,
        mut task_defs: TaskDefs,
        definitions: impl Iterator<Item = Value>,
        limits: &Limits,
    ) {
        task_defs.extend((*self.task_defs).clone());
        self.task_defs = Arc::new(task_defs);
        let known = Vec::from_iter(self.workflows.iter().map(|it| it.checked.name.clone()));
        for written in definitions.filter(|it| !known.iter().any(|name| it["name"] == *name)) {
            let checked = check_definition(&written, &self.task_defs, limits);
            self.workflows.extend(checked.map(|checked| Workflow {
                checked,
                written,
                file: PathBuf::new(),
            }));
        }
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

fn as_script(document: Document) -> Result<Script, String> {
    let form =
        r#"a script is {"replies": [{"when": "...", "reply": ...}], "stubs": {"NAME": ...}}"#;
    serde_json::from_str(&document.text).map_err(|why| format!("{}: {why}; {form}", document.name))
}

fn as_input(Document { name, value, .. }: Document) -> Result<Map<String, Value>, String> {
    match value {
        Value::Object(input) => Ok(input),
        _ => Err(format!(r#"{name}: it must be an object, as in {{"key": "value"}}"#)),
    }
}
