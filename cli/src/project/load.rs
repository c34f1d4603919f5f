//! Reads and checks every file, and reports each problem with its place.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use convoke_runtime::{Limits, Problem, Problems, TaskDefs, check_task_def};
use convoke_service::definitions::check_definition;
use serde_json::Value;

use super::document::{Document, unreadable};
use super::{Project, Workflow, as_input, as_script, files, read_cases, shape};
use crate::say::{self, count};
use crate::stop::Stop;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Inputs, scripts and tests are checked too. Conflicting definitions are only a warning, since they
    /// may be meant for different servers.
    Validate,
    Register,
}

/// One definition or TaskDef in a file.
struct Item<'a> {
    file: &'a Path,
    document: &'a Document,
    /// Empty, or its index in the file's list.
    place: String,
    written: &'a Value,
}

impl Item<'_> {
    fn describe(&self, problem: Problem) -> String {
        self.document.describe(&problem.under(&self.place))
    }
}

struct Findings {
    purpose: Purpose,
    errors: usize,
}

impl Project {
    /// Prints every error and warning. Any error refuses the whole.
    pub fn load(paths: &[PathBuf], limits: &Limits, purpose: Purpose) -> Result<Self, Stop> {
        let mut findings = Findings { purpose, errors: 0 };
        let mut project = Self { largest_file: limits.payload_bytes, ..Self::default() };
        project.files = paths.iter().flat_map(|path| findings.files_at(path)).collect();
        let documents: Vec<_> = (project.files.iter())
            .filter_map(|file| Some((file, findings.definitions_in(file, project.largest_file)?)))
            .collect();
        let (task_def_items, workflow_items): (Vec<_>, Vec<_>) = (documents.iter())
            .flat_map(|(file, document)| items(file, document))
            .partition(|(_, is_task_def)| *is_task_def);

        let (mut task_defs, mut seen) = (TaskDefs::new(), HashMap::new());
        for (item, _) in &task_def_items {
            if let Some(name) = findings.passed(item, check_task_def(item.written))
                && findings.is_first(&mut seen, format!("the TaskDef \"{name}\""), item)
            {
                task_defs.insert(name, item.written.clone());
            }
        }
        let task_defs = Arc::new(task_defs);
        for (item, _) in &workflow_items {
            let verdict = check_definition(item.written, &task_defs, limits);
            let Some(checked) = findings.passed(item, verdict) else { continue };
            for warning in &checked.warnings {
                say::warning(item.describe(warning.clone()));
            }
            let title = format!("\"{}\" version {}", checked.name, checked.version);
            if findings.is_first(&mut seen, title, item) || purpose == Purpose::Validate {
                let (written, file) = (item.written.clone(), item.file.to_owned());
                project.workflows.push(Workflow { checked, written, file });
            }
        }
        project.task_defs = task_defs;
        match findings.errors {
            0 => Ok(project),
            some => Err(Stop::Refused(format!("found {}", count(some, "problem")))),
        }
    }
}

/// Each comes with whether it is a TaskDef.
fn items<'a>(file: &'a Path, document: &'a Document) -> impl Iterator<Item = (Item<'a>, bool)> {
    let list = document.value.as_array();
    let all = list.map_or(std::slice::from_ref(&document.value), Vec::as_slice);
    let item = move |(index, written)| {
        let place = list.map(|_| format!("[{index}]")).unwrap_or_default();
        Item { file, document, place, written }
    };
    all.iter().enumerate().map(item).zip(shape::task_defs_among(all))
}

impl Findings {
    fn error(&mut self, message: String) {
        self.errors += 1;
        say::error(message);
    }

    fn files_at(&mut self, path: &Path) -> Vec<PathBuf> {
        let found = files::expand(path).map_err(|error| unreadable(path, &error));
        let found = found.and_then(|files| match files.is_empty() {
            true => Err(format!(
                "{}: holds no .json or .yaml file: name a folder that does",
                path.display()
            )),
            false => Ok(files),
        });
        found.map_err(|why| self.error(why)).unwrap_or_default()
    }

    /// `None` for a file that cannot be read, or that is for something else.
    fn definitions_in(&mut self, file: &Path, most_bytes: usize) -> Option<Document> {
        let read = || Document::read(file, most_bytes);
        let (is_input, is_script) =
            (files::is_named(file, files::INPUT), files::is_named(file, files::SCRIPT));
        let found = match self.purpose {
            Purpose::Register if is_input || is_script || files::is_test(file) => Ok(None),
            _ if files::is_test(file) => read_cases(file, most_bytes).map(|_| None),
            _ if is_input => read().and_then(as_input).map(|_| None),
            _ if is_script => read().and_then(as_script).map(|_| None),
            _ => read().and_then(|document| match document.value.as_array() {
                Some(list) if list.is_empty() => {
                    Err(format!("{}: the list is empty: put a definition in it", document.name))
                }
                _ => Ok(Some(document)),
            }),
        };
        found.map_err(|why| self.error(why)).ok()?
    }

    fn passed<T>(&mut self, item: &Item, verdict: Result<T, Problems>) -> Option<T> {
        let report = |Problems(problems)| {
            problems.into_iter().for_each(|problem| self.error(item.describe(problem)));
        };
        verdict.map_err(report).ok()
    }

    /// Whether no item before had this title. A repeat is reported only if it differs.
    fn is_first<'a>(
        &mut self,
        seen: &mut HashMap<String, &'a Item<'a>>,
        title: String,
        item: &'a Item<'a>,
    ) -> bool {
        let earlier = match seen.entry(title) {
            Entry::Occupied(earlier) => earlier,
            Entry::Vacant(free) => {
                free.insert(item);
                return true;
            }
        };
        let (title, rival) = (earlier.key(), earlier.get());
        if rival.written != item.written {
            let place = rival.document.locate(&rival.place);
            let why = format!("{title} is defined differently at {place}: rename or remove one");
            let message = item.describe(Problem::new("", why));
            match self.purpose {
                Purpose::Validate => say::warning(message),
                Purpose::Register => self.error(message),
            }
        }
        false
    }
}
