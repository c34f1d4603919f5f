//! Checks that a reference or a jq program names only what can be seen from its place.

use convoke_expr::{STEP_FIELDS, jq_reads};

use super::steps::{Builder, Listed};
use super::written::{Step, Text};
use crate::problem::suggestion;
use crate::{Problem, Program};

const ROOTS: [&str; 6] = ["trigger", "steps", "context", "item", "index", "previous"];

impl Listed {
    /// Whether what is written at `place` is worked out within one of its items or passes.
    fn surrounds(&self, place: &str) -> bool {
        let rest = place.strip_prefix(&self.place);
        rest.is_some_and(|rest| rest.starts_with(".steps[") || rest == ".until")
    }
}

impl Builder<'_> {
    pub fn program(&self, Text(source): &Text, place: &str) -> Program {
        let refuse = |why| self.refusals.add(Problem::new(place, why));
        let reads = jq_reads(source).unwrap_or_else(|why| {
            refuse(match source.trim_start().starts_with("{{") {
                true => {
                    "is jq, and takes no {{reference}}: write it like .trigger.amount > 100".into()
                }
                false if why.ends_with("/0 is not defined") => format!(
                    "does not compile as jq: {why}. A path begins with a dot, and an id with a dash goes in quotes, as in .steps.\"get-order\".output"
                ),
                false => format!("does not compile as jq: {why}"),
            });
            Vec::new()
        });
        for keys in &reads {
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            let why = match keys[..] {
                [root, ..] if !ROOTS.contains(&root) => {
                    let hint = suggestion(root, ROOTS.into_iter());
                    Some(format!("is not among .{}{hint}", ROOTS.join(", .")))
                }
                ["steps" | "previous", id, field, ..]
                    if self.ids.contains_key(id) && !STEP_FIELDS.iter().any(|it| it.0 == field) =>
                {
                    Some(format!("is always null: write .{}.{id}.output.{field}", keys[0]))
                }
                _ => self.out_of_sight(&keys, place),
            };
            why.into_iter().for_each(|why| refuse(format!(".{} {why}", keys.join("."))));
        }
        Program { source: source.clone(), reads }
    }

    /// Why what `keys` lead to is always null at `place`, if it is.
    pub fn out_of_sight(&self, keys: &[&str], place: &str) -> Option<String> {
        let around = || self.steps.iter().filter(|it| it.surrounds(place));
        let is_for_each = |it: &&Listed| matches!(it.step, Step::ForEach(_));
        let nearest_loop = || {
            around().filter(|it| matches!(it.step, Step::Loop(_))).max_by_key(|it| it.place.len())
        };
        let (root, id, field) = match *keys {
            ["item" | "index", ..] if !around().any(|it| is_for_each(&it)) => {
                return Some("has a meaning only in the steps of a for_each".to_owned());
            }
            ["previous", ..] if nearest_loop().is_none() => {
                return Some("has a meaning only in a loop".to_owned());
            }
            [root @ ("steps" | "previous"), id, ref rest @ ..] => (root, id, rest.first()),
            _ => return None,
        };
        let Some(step) = self.ids.get(id).map(|&node| &self.steps[node]) else {
            return Some(format!("refers to nothing: {}", self.no_step(id)));
        };
        let holders = self.holders(step).filter(is_for_each);
        if let Some(hides) = holders.filter(|it| !it.surrounds(place)).last() {
            let id = &hides.common.id.0;
            return Some(format!("is inside the for_each \"{id}\": use steps.{id}.output.results"));
        }
        if matches!(field, Some(&("item" | "index")))
            && !(is_for_each(&step) && step.surrounds(place))
        {
            return Some("must name a for_each around this step".to_owned());
        }
        let other = nearest_loop().filter(|it| root == "previous" && !it.surrounds(&step.place))?;
        Some(format!("must name a step of the nearest loop, \"{}\"", other.common.id.0))
    }
}
