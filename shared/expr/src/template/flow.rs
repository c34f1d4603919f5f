//! A flow's `{{...}}` references. They point at the same things as `${...}`, by other names.

use super::{Node, Part, Target, parse};
use crate::path::{self, Segment};

const OF_THE_RUN: [(&str, &str); 6] = [
    ("trigger", "input"),
    ("context", "context"),
    ("args", "args"),
    ("variables", "variables"),
    ("item", "item"),
    ("index", "index"),
];

/// Stands before a field's name, for the step in its loop's pass before.
pub const PREVIOUS: &str = "previous.";

/// What a flow may ask of a step, each with the name that a `Scope` is asked for.
pub const STEP_FIELDS: [(&str, &str); 7] = [
    ("item", "item"),
    ("index", "index"),
    ("output", "output"),
    ("input", "input"),
    ("status", "status"),
    ("outcome", "outcome"),
    ("error", "reasonForIncompletion"),
];

pub(super) fn text(mut rest: &str) -> Node {
    let mut parts = Vec::new();
    while let Some(first) = rest.find("{{") {
        // Of a longer row of braces, the last two open the reference.
        let inside = rest[first..].trim_start_matches('{');
        let before = &rest[..rest.len() - inside.len() - 2];
        parts.extend((!before.is_empty()).then(|| Part::Literal(before.to_owned())));
        let Some((written, after)) = inside.split_once("}}") else {
            let target = malformed("it is never closed; write {{'{{'}} for two plain braces");
            parts.push(Part::Reference { text: format!("{inside:.40}"), target });
            return Node::Text(parts);
        };
        parts.push(reference(written.trim()));
        rest = after;
    }
    parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.to_owned())));
    Node::Text(parts)
}

fn reference(text: &str) -> Part {
    let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(literal) = unquoted('\'').or_else(|| unquoted('"')) {
        return Part::Literal(literal.to_owned());
    }
    if text.split('[').next().is_some_and(|plain| plain.contains('|')) {
        let target = malformed("there are no filters; reshape a value with a jq step");
        return Part::Reference { text: text.to_owned(), target };
    }
    if text.starts_with("secrets.") || text.starts_with("env.") {
        // A secret's site is stored in this form.
        let text = format!("workflow.{text}");
        return Part::Reference { target: parse::target(&text), text };
    }
    let target = path::parse(text).map_or_else(malformed, |path| target(&path));
    Part::Reference { text: text.to_owned(), target }
}

fn target(path: &[Segment]) -> Target {
    use Segment::Key;
    let known_as = |names: &[(&str, &'static str)], written: &str| {
        names.iter().find(|(name, _)| *name == written).map(|(_, field)| *field)
    };
    let to = |root: &str, field: &str, rest: &[Segment]| Target::Run {
        root: root.to_owned(),
        path: std::iter::once(Key(field.to_owned())).chain(rest.iter().cloned()).collect(),
    };
    match path {
        [Key(root), Key(id), Key(field), rest @ ..]
            if (root == "steps" || root == "previous")
                && let Some(field) = known_as(&STEP_FIELDS, field) =>
        {
            to(id, &format!("{}{field}", if root == "steps" { "" } else { PREVIOUS }), rest)
        }
        [Key(root), ..] if root == "steps" || root == "previous" => {
            malformed(format!("write {root}.ID. and then output, error, outcome, status or input"))
        }
        [Key(root), Key(field)] if root == "run" && field == "id" => {
            to("workflow", "workflowId", &[])
        }
        [Key(root), rest @ ..] if let Some(field) = known_as(&OF_THE_RUN, root) => {
            to("workflow", field, rest)
        }
        _ => malformed(
            "begin with trigger, steps, item, index, previous, context, variables, secrets, env or run.id; \
             write {{'{{'}} for two plain braces",
        ),
    }
}

fn malformed(why: impl Into<String>) -> Target {
    Target::Malformed { why: why.into(), is_secret: false }
}
