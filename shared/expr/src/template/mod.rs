//! JSON values whose strings hold references: `${...}`, or in a flow `{{...}}`.

mod flow;
mod parse;
mod references;
mod resolve;
mod secret;
mod url;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::path::Segment;
pub use flow::{PREVIOUS, STEP_FIELDS};
pub use references::Reference;
pub use resolve::Resolved;
pub use secret::{SecretSite, fill_secrets};
pub use url::percent_encode;

/// A JSON value whose strings may hold `${...}`; parsed once, resolved many times.
#[derive(Clone, Debug)]
pub struct Template(Node);

/// What references read.
pub trait Scope {
    /// `${root.field...}`: only this one field is fetched, so nothing big is cloned.
    fn field(&self, root: &str, field: &str) -> Option<Cow<'_, Value>>;
    /// `${root.field.key...}`. What it gives may lack the field's other keys.
    fn field_with(&self, root: &str, field: &str, _key: &str) -> Option<Cow<'_, Value>> {
        self.field(root, field)
    }
    /// `${root}`, `${root.*}`, `${root..x}`; also `${CPEWF_TASK_ID}`.
    fn whole(&self, root: &str) -> Option<Value>;
    /// `${workflow.env.NAME}`.
    fn env(&self, name: &str) -> Option<&str>;
    /// Once the result is over this size, and so bound to be refused, references give null. Else
    /// many references to one large value could fill the memory first.
    fn largest_result(&self) -> usize {
        usize::MAX
    }
}

impl Template {
    /// Parses part of a definition. Never fails: a malformed reference resolves to null.
    pub fn parse(value: &Value) -> Template {
        Template(parse::node(value, Origin::Definition))
    }

    /// Parses data that acts as a template. References to secrets and env stay as literal text.
    pub fn parse_data(value: &Value) -> Template {
        Template(parse::node(value, Origin::Data))
    }

    /// Parses part of a flow, whose references are written `{{...}}`.
    pub fn parse_flow(value: &Value) -> Template {
        Template(parse::node(value, Origin::Flow))
    }

    /// Makes a URL of the text under these keys, if there is any.
    pub fn mark_url(&mut self, keys: &[&str]) {
        let found = keys.iter().try_fold(&mut self.0, |node, key| match node {
            Node::Object(members) => members.iter_mut().find(|it| it.0 == *key).map(|it| &mut it.1),
            _ => None,
        });
        if let Some(node) = found
            && let Node::Text(parts) = node
        {
            *node = Node::Url(std::mem::take(parts));
        }
    }

    /// Every reference in order, each followed by those inside it.
    pub fn references(&self) -> Vec<Reference> {
        references::list(&self.0)
    }

    /// Replaces each reference by its value, except that one to a secret stays as written.
    pub fn resolve(&self, scope: &dyn Scope) -> Resolved {
        resolve::resolve(&self.0, scope)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Definition,
    Data,
    Flow,
}

#[derive(Clone, Debug)]
enum Node {
    Literal(Value),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
    Text(Vec<Part>),
    Url(Vec<Part>),
}

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Reference { text: String, target: Target },
}

#[derive(Clone, Debug)]
enum Target {
    Run {
        root: String,
        path: Vec<Segment>,
    },
    Env {
        name: String,
        path: Vec<Segment>,
    },
    Secret {
        name: String,
    },
    /// A path that is known only once the references inside it are resolved.
    Built {
        root: Option<String>,
        parts: Vec<Part>,
    },
    Malformed {
        why: String,
        is_secret: bool,
    },
}

/// One step from a template's top to a string in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
enum Step<Key = String> {
    Index(usize),
    Key(Key),
}

/// How a value reads inside other text: a string bare, anything else as compact JSON.
fn embed(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.push_str(string),
        other => text.push_str(&other.to_string()),
    }
}

/// The text of a secret or variable, or, given a path, what that names in the text read as JSON.
fn read_setting(text: &str, path: &[Segment]) -> Option<Value> {
    if path.is_empty() {
        return Some(text.into());
    }
    crate::path::select(&serde_json::from_str(text).ok()?, path).map(Cow::into_owned)
}
