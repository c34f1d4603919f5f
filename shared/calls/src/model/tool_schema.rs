//! A tool's schema in the form that every provider takes. Arguments are still checked against the
//! schema as it was published, so nothing that is loosened here lets a bad call through.

use std::collections::HashSet;

use convoke_plan::unflag_bounds;
use serde_json::{Map, Value, json};

use crate::json::{items, overlay, parse};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// More than any real schema has at its root. It bounds the depth of the walk.
const MOST_REFERENCES: usize = 200;

pub(super) fn portable(published: &Value) -> Value {
    let mut schema = published.as_object().cloned().unwrap_or_default();
    schema.retain(|key, value| key != "properties" || value.is_object());
    lift(published, published, true, &mut HashSet::new(), &mut schema);
    let rules: Map<_, _> = (COMBINATORS.iter().chain(&["not", "enum", "const"]))
        .filter_map(|key| schema.shift_remove_entry(*key))
        .collect();
    if !rules.is_empty() {
        let about = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let about = format!("{about} The arguments must also match {}", Value::from(rules));
        schema.insert("description".into(), about.trim().into());
    }
    schema.retain(|key, _| key != "$ref" && key != "$schema");
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    let mut schema = with_branches(schema.into(), published);
    modernize(&mut schema);
    schema
}

/// The root's branches are gone, so those that something refers to come back under `$defs`.
fn with_branches(mut schema: Value, published: &Value) -> Value {
    for key in COMBINATORS {
        let (old, new) = (format!("\"$ref\":\"#/{key}/"), format!("\"$ref\":\"#/$defs/{key}"));
        if schema.to_string().contains(&old) {
            let branches = items(&published[key]).iter().enumerate();
            let named = branches.map(|(index, it)| (format!("{key}{index}"), it.clone())).collect();
            schema["$defs"] = overlay(&schema["$defs"], &named);
            schema = parse(&schema.to_string().replace(&old, &new)).unwrap_or(schema);
        }
    }
    schema
}

/// Gathers in `top` the properties of `part`, and of all that it refers to or combines.
fn lift<'a>(
    root: &'a Value,
    part: &'a Value,
    binds: bool,
    followed: &mut HashSet<(&'a str, bool)>,
    top: &mut Map<String, Value>,
) {
    for (name, property) in part["properties"].as_object().into_iter().flatten() {
        let properties = top.entry("properties").or_insert(json!({})).as_object_mut();
        let Some(known) = properties.map(|all| all.entry(name).or_insert(property.clone())) else {
            continue;
        };
        // Branches often differ only in a constant.
        if !binds && known != property && !items(&known["anyOf"]).contains(property) {
            *known = json!({ "anyOf": [known.take(), property] });
        }
    }
    for name in items(&part["required"]).iter().filter(|_| binds) {
        let required = top.entry("required").or_insert(json!([])).as_array_mut();
        required
            .filter(|all| !all.contains(name))
            .into_iter()
            .for_each(|all| all.push(name.clone()));
    }
    let pointer =
        part["$ref"].as_str().and_then(|it| it.strip_prefix('#')).filter(|it| !it.is_empty());
    let pointer =
        pointer.filter(|it| followed.len() < MOST_REFERENCES && followed.insert((it, binds)));
    if let Some(target) = pointer.and_then(|pointer| root.pointer(pointer)) {
        lift(root, target, binds, followed, top);
    }
    for key in COMBINATORS {
        for branch in items(&part[key]) {
            lift(root, branch, binds && key == "allOf", followed, top);
        }
    }
}

/// Rewrites what older drafts allow and draft 2020-12 does not, and what OpenAI refuses.
fn modernize(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    unflag_bounds(fields);
    if let Some(tuple) = fields.get_mut("items").filter(|items| items.is_array()).map(Value::take) {
        fields.extend([("prefixItems".into(), tuple), ("items".into(), json!({}))]);
    }
    let types = fields.get("type").unwrap_or(&Value::Null);
    if *types == "array" || items(types).contains(&json!("array")) {
        fields.entry("items").or_insert(json!({}));
    }
    fields.retain(|key, value| match key.as_str() {
        "required" => value.is_array(),
        "description" | "title" => value.is_string(),
        _ => true,
    });
    for (key, inner) in fields {
        match (key.as_str(), inner) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(modernize);
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                all.iter_mut().for_each(modernize);
            }
            (
                "items" | "additionalProperties" | "contains" | "not" | "if" | "then" | "else",
                one,
            ) => {
                modernize(one);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_at_the_root_becomes_properties_and_words() {
        let branch =
            |kind| json!({ "properties": { "kind": { "const": kind } }, "required": ["kind"] });
        let published = json!({
            "oneOf": [{ "$ref": "#/$defs/a" }, branch("b")],
            "allOf": [{ "properties": { "id": { "type": "string" } }, "required": ["id"] }],
            "$defs": { "a": branch("a") },
        });
        let schema = portable(&published);
        assert_eq!(
            schema["properties"]["kind"],
            json!({ "anyOf": [{ "const": "a" }, { "const": "b" }] })
        );
        assert_eq!((&schema["required"], &schema["type"]), (&json!(["id"]), &json!("object")));
        assert!(COMBINATORS.iter().all(|key| schema.get(key).is_none()));
        assert!(schema["description"].as_str().unwrap().contains("oneOf"));
    }

    #[test]
    fn an_older_draft_is_rewritten_and_no_property_is_taken_for_a_keyword() {
        let published = json!({
            "$schema": "http://json-schema.org/draft-04/schema#",
            "properties": {
                "required": { "minimum": 0, "exclusiveMinimum": true, "required": true },
                "items": { "type": "array", "items": [{ "type": "array" }] },
            },
        });
        let pair = json!({ "type": "array", "items": {}, "prefixItems": [{ "type": "array", "items": {} }] });
        let properties = json!({ "required": { "exclusiveMinimum": 0 }, "items": pair });
        assert_eq!(portable(&published), json!({ "type": "object", "properties": properties }));
    }

    #[test]
    fn references_are_followed_and_none_is_left_dangling() {
        let to = |place: &str| json!({ "$ref": format!("#/{place}") });
        let branch = |name: &str, schema| json!({ "properties": { name: schema } });
        let nested = json!({ "$ref": "#/$defs/any", "properties": null, "$defs": {
            "any": { "oneOf": [to("$defs/a")] },
            "a": { "allOf": [to("$defs/b")] },
            "b": branch("id", json!({ "type": "string" })),
        } });
        assert_eq!(portable(&nested)["properties"], json!({ "id": { "type": "string" } }));

        let first = branch("id", json!({ "type": "string" }));
        let schema =
            portable(&json!({ "anyOf": [first, branch("copy", to("anyOf/0/properties/id"))] }));
        let pointer = &schema["properties"]["copy"]["$ref"].as_str().unwrap()[1..];
        assert_eq!(schema.pointer(pointer), Some(&json!({ "type": "string" })));
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let published = json!({ "$ref": "#/$defs/a", "$defs": { "a": { "anyOf": vec![json!({ "$ref": "#/$defs/a" }); 50] } } });
        assert_eq!(portable(&published)["properties"], json!({}));
    }
}
