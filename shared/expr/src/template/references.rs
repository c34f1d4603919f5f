//! Lists a template's references, for validation.

use super::{Node, Part, Target};

/// One `${...}` in a template.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// Where its string is, such as `messages[1].message`; empty at the top.
    pub place: String,
    /// What stands between the braces.
    pub text: String,
    /// `workflow` or a task's reference name. `None` if the root itself comes from an inner
    /// reference, or the reference is malformed.
    pub root: Option<String>,
    /// Whether it names, or tries to use, a secret.
    pub is_secret: bool,
    /// Whether it names one of the server's variables.
    pub is_env: bool,
    /// Why it can never resolve.
    pub malformed: Option<String>,
}

pub(super) fn list(node: &Node) -> Vec<Reference> {
    let mut found = Vec::new();
    in_node(node, "", &mut found);
    found
}

fn in_node(node: &Node, place: &str, found: &mut Vec<Reference>) {
    match node {
        Node::Literal(_) => {}
        Node::Text(parts) | Node::Url(parts) => in_parts(parts, place, found),
        Node::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                in_node(item, &format!("{place}[{index}]"), found);
            }
        }
        Node::Object(members) => {
            let dot = if place.is_empty() { "" } else { "." };
            for (key, member) in members {
                // A huge key is cut, since every reference below it holds a copy.
                in_node(member, &format!("{place}{dot}{key:.256}"), found);
            }
        }
    }
}

fn in_parts(parts: &[Part], place: &str, found: &mut Vec<Reference>) {
    for part in parts {
        let Part::Reference { text, target } = part else { continue };
        let (root, is_secret, malformed) = match target {
            Target::Run { root, .. } => (Some(root.clone()), false, None),
            Target::Env { .. } => (Some("workflow".to_owned()), false, None),
            Target::Secret { .. } => (Some("workflow".to_owned()), true, None),
            Target::Built { root, .. } => (root.clone(), false, None),
            Target::Malformed { why, is_secret } => (None, *is_secret, Some(why.clone())),
        };
        let (owned_place, text) = (place.to_owned(), text.clone());
        let is_env = matches!(target, Target::Env { .. });
        found.push(Reference { place: owned_place, text, root, is_secret, is_env, malformed });
        if let Target::Built { parts, .. } = target {
            in_parts(parts, place, found);
        }
    }
}
