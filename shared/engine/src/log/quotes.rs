//! An agent's output, and often its run's, repeats every tool's result. The log holds each only once.

use std::borrow::Cow;
use std::collections::HashMap;

use convoke_calls::TaskNo;
use convoke_plan::TaskKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::log::{Ended, Event};
use crate::state::{Json, Run};

/// A shorter text is not worth a quote. Sources are looked up by this many of their first bytes.
const SHORTEST: usize = 256;
/// How far into a tool's output its result may lie.
const DEEPEST: usize = 3;

/// A piece of text that was left out. The paths are JSON pointers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    /// The string that lacks it, and the place in what is left of that.
    to: String,
    at: usize,
    /// The task in whose output it is, as a string or as the JSON of any other value.
    task: TaskNo,
    from: String,
}

struct Source<'a> {
    text: Cow<'a, str>,
    task: TaskNo,
    path: String,
}

/// By their first bytes.
#[derive(Default)]
struct Sources<'a>(HashMap<Vec<u8>, Vec<Source<'a>>>);

fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

fn below(path: &str, key: &str) -> String {
    format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"))
}

impl<'a> Sources<'a> {
    fn add(&mut self, task: TaskNo, path: String, value: &'a Value, levels_left: usize) {
        let text = text_of(value);
        let Some(first) = text.as_bytes().get(..SHORTEST).map(Vec::from) else { return };
        if let Some(left) = levels_left.checked_sub(1) {
            for (key, inner) in value.as_object().into_iter().flatten() {
                self.add(task, below(&path, key), inner, left);
            }
            for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
                self.add(task, format!("{path}/{index}"), inner, left);
            }
        }
        self.0.entry(first).or_default().push(Source { text, task, path });
    }

    /// The longest that `text` begins with.
    fn at_start_of(&self, text: &str) -> Option<&Source<'a>> {
        let alike = self.0.get(text.as_bytes().get(..SHORTEST)?)?;
        alike.iter().filter(|it| text.starts_with(&*it.text)).max_by_key(|it| it.text.len())
    }

    /// A copy without the sources that begin a line.
    fn abridged(&self, value: &Value, path: &str, quotes: &mut Vec<Quote>) -> Value {
        let mut inner = |key: &str, item| self.abridged(item, &below(path, key), quotes);
        match value {
            Value::Object(map) => map.iter().map(|(key, it)| (key, inner(key, it))).collect(),
            Value::Array(items) => {
                (0..).zip(items).map(|(n, it)| inner(&n.to_string(), it)).collect()
            }
            Value::String(whole) => {
                let (mut kept, mut rest) = (String::new(), whole.as_str());
                while !rest.is_empty() {
                    if let Some(Source { text, task, path: from }) = self.at_start_of(rest) {
                        let (to, at) = (path.to_owned(), kept.len());
                        quotes.push(Quote { to, at, task: *task, from: from.clone() });
                        rest = &rest[text.len()..];
                    }
                    let line = rest.split_inclusive('\n').next().unwrap_or_default();
                    kept.push_str(line);
                    rest = &rest[line.len()..];
                }
                kept.into()
            }
            other => other.clone(),
        }
    }
}

impl Run {
    /// Events that have just been applied, in the form to store. They fold to the same run.
    pub fn to_store<'e>(&self, events: &'e [Event]) -> Cow<'e, [Event]> {
        let output_in = |event: &'e Event| match event {
            Event::Ended(it) if self.tasks[it.task].kind() == TaskKind::AgentLoop => {
                it.output.as_ref()
            }
            Event::Finished { output, .. } => Some(output),
            _ => None,
        };
        if !events.iter().any(|it| output_in(it).is_some()) {
            return events.into();
        }
        let sources = self.sources(events);
        if sources.0.is_empty() {
            return events.into();
        }
        let mut stored = Vec::new();
        for event in events {
            let mut quotes = Vec::new();
            let output =
                output_in(event).map(|it| Json::new(sources.abridged(it, "", &mut quotes)));
            match (event.clone(), output.filter(|_| !quotes.is_empty())) {
                (Event::Ended(ended), output @ Some(_)) => {
                    let task = Some(ended.task);
                    stored.extend([
                        Event::Ended(Box::new(Ended { output, ..*ended })),
                        Event::Quoted(task, quotes),
                    ]);
                }
                (Event::Finished { status, reason, culprit, cause, .. }, Some(output)) => {
                    let finished = Event::Finished { status, output, reason, culprit, cause };
                    stored.extend([finished, Event::Quoted(None, quotes)]);
                }
                (event, _) => stored.push(event),
            }
        }
        stored.into()
    }

    /// The results of the tool calls that earlier commits hold.
    fn sources(&self, events: &[Event]) -> Sources<'_> {
        let changed = Vec::from_iter(events.iter().filter_map(super::fold::subject));
        let mut sources = Sources::default();
        for (number, task) in self.tasks.loaded() {
            if task.is_tool_call() && !changed.contains(&number) {
                sources.add(number, String::new(), &task.output, DEEPEST);
            }
        }
        sources
    }

    /// Puts them back into the output of a task, or of the run. `None` if one does not fit.
    pub(super) fn fill_in(&mut self, task: Option<TaskNo>, quotes: &[Quote]) -> Option<()> {
        let mut output = Value::clone(task.map_or(&self.output, |it| &self.tasks[it].output));
        for Quote { to, at, task, from } in quotes.iter().rev() {
            let source = self.tasks.get(*task)?.output.pointer(from)?;
            let Value::String(text) = output.pointer_mut(to)? else { return None };
            text.is_char_boundary(*at).then(|| text.insert_str(*at, &text_of(source)))?;
        }
        *task.map_or(&mut self.output, |it| &mut self.tasks[it].output) = output.into();
        Some(())
    }
}
