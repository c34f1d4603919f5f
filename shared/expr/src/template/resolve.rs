//! Replaces references by their values.

use std::borrow::Cow;

use serde_json::Value;

use super::url::{Section, percent_encode, segment_at};
use super::{Node, Part, Scope, SecretSite, Step, Target, embed, parse, read_setting};
use crate::path::{self, Segment};
use crate::{snug_copy, weigh};

/// A template with its references replaced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    /// The value, in which references to secrets are still as written.
    pub value: Value,
    /// Where those references are.
    pub secrets: Vec<SecretSite>,
    /// Top-level keys in which some reference gave nothing, null or an empty value.
    pub incomplete: Vec<String>,
    /// Why a URL in it would lead elsewhere than was written.
    pub fault: Option<String>,
}

pub(super) fn resolve(node: &Node, scope: &dyn Scope) -> Resolved {
    let mut resolver = Resolver {
        scope,
        place: Vec::new(),
        secrets: Vec::new(),
        incomplete: Vec::new(),
        fault: None,
        bytes: 0,
    };
    let value = resolver.node(node);
    let Resolver { secrets, incomplete, fault, .. } = resolver;
    Resolved { value, secrets, incomplete, fault }
}

struct Resolver<'a> {
    scope: &'a dyn Scope,
    place: Vec<Step<&'a str>>,
    secrets: Vec<SecretSite>,
    incomplete: Vec<String>,
    fault: Option<String>,
    bytes: usize,
}

impl<'a> Resolver<'a> {
    fn node(&mut self, node: &'a Node) -> Value {
        match node {
            Node::Literal(value) => value.clone(),
            Node::Array(items) => {
                items.iter().enumerate().map(|(i, item)| self.child(Step::Index(i), item)).collect()
            }
            Node::Object(members) => members
                .iter()
                .map(|(key, member)| (key.clone(), self.child(Step::Key(key), member)))
                .collect(),
            Node::Text(parts) => match parts.as_slice() {
                [Part::Reference { target, .. }] if !matches!(target, Target::Secret { .. }) => {
                    self.value(target)
                }
                _ => Value::String(self.text(parts)),
            },
            Node::Url(parts) => Value::String(self.url(parts)),
        }
    }

    fn child(&mut self, step: Step<&'a str>, node: &'a Node) -> Value {
        self.place.push(step);
        let value = self.node(node);
        self.place.pop();
        value
    }

    fn text(&mut self, parts: &[Part]) -> String {
        let mut out = String::new();
        parts.iter().for_each(|part| self.push(part, parts.len() == 1, &mut out));
        out
    }

    fn push(&mut self, part: &Part, is_alone: bool, out: &mut String) {
        match part {
            Part::Literal(text) => out.push_str(text),
            Part::Reference { text, target: Target::Secret { name } } => {
                let site = SecretSite::new(&self.place, out.len(), name, text, is_alone);
                out.push_str(&site.written());
                self.secrets.push(site);
            }
            Part::Reference { target, .. } => embed(&self.value(target), out),
        }
    }

    /// Secrets and variables are the operator's, and go in as they are. A model's arguments may not
    /// even choose the host freely.
    fn url(&mut self, parts: &[Part]) -> String {
        let (mut out, mut in_path) = (String::new(), Vec::new());
        for part in parts {
            match (part, Section::after(&out)) {
                (Part::Reference { text, target: target @ Target::Run { .. } }, section)
                    if section != Section::Host || text.starts_with("args") =>
                {
                    let (value, mut plain) = (self.value(target), String::new());
                    let is_plain = !(value.is_null() || value.is_object() || value.is_array());
                    in_path.extend((section == Section::Path).then_some((
                        text,
                        out.len(),
                        is_plain,
                    )));
                    if !value.is_null() {
                        embed(&value, &mut plain);
                    }
                    out.push_str(&percent_encode(&plain));
                }
                (
                    Part::Reference {
                        target: target @ (Target::Run { .. } | Target::Env { .. }),
                        ..
                    },
                    _,
                ) if parts.len() == 1 => {
                    Some(self.value(target))
                        .iter()
                        .filter(|it| !it.is_null())
                        .for_each(|it| embed(it, &mut out));
                }
                _ => self.push(part, parts.len() == 1, &mut out),
            }
        }
        // Without its value, `DELETE /users/{{id}}` would reach another resource.
        let faults = in_path.into_iter().filter_map(|(text, at, is_plain)| {
            let why = match segment_at(&out, at) {
                "" => "needs a value",
                _ if !is_plain => "needs a value that is text or a number",
                "." | ".." => "may not be \".\" or \"..\"",
                _ => return None,
            };
            let name = text.strip_prefix("args.").unwrap_or(text);
            Some(format!("`{name}` {why}, since it is part of a path"))
        });
        self.fault = self.fault.take().into_iter().chain(faults).next();
        out
    }

    fn value(&mut self, target: &Target) -> Value {
        let bytes = self.bytes;
        let value = match target {
            _ if bytes > self.scope.largest_result() => None,
            Target::Run { root, path } => self.in_run(root, path),
            Target::Env { name, path } => {
                self.scope.env(name).and_then(|text| read_setting(text, path))
            }
            // The path now holds data, so it may reach the run but no secret or variable.
            Target::Built { parts, .. } => match parse::target(&self.text(parts)) {
                Target::Run { root, path } => self.in_run(&root, &path),
                _ => None,
            },
            Target::Secret { .. } | Target::Malformed { .. } => None,
        };
        self.bytes = bytes + value.as_ref().and_then(|value| weigh(value, usize::MAX)).unwrap_or(0);
        let value = value.unwrap_or_default();
        if is_empty(&value) {
            self.note_incomplete();
        }
        value
    }

    fn in_run(&mut self, root: &str, path: &[Segment]) -> Option<Value> {
        let (start, rest) = match path {
            [Segment::Key(field), Segment::Key(key), ..] => {
                (self.scope.field_with(root, field, key), &path[1..])
            }
            [Segment::Key(field), rest @ ..] => (self.scope.field(root, field), rest),
            _ => (self.scope.whole(root).map(Cow::Owned), path),
        };
        if start.is_none() {
            self.note_incomplete();
        }
        if rest.is_empty() {
            return start.map(owned);
        }
        path::select(&start.unwrap_or_default(), rest).map(owned)
    }

    fn note_incomplete(&mut self) {
        if let Some(Step::Key(key)) = self.place.first()
            && self.incomplete.last().is_none_or(|last| last != key)
        {
            self.incomplete.push((*key).to_owned());
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn owned(value: Cow<Value>) -> Value {
    match value {
        Cow::Borrowed(value) => snug_copy(value),
        Cow::Owned(value) => value,
    }
}
