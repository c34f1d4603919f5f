//! A tool's schema in the form that every provider takes. Arguments are still checked against the
//! schema as it was published, so nothing that is loosened here lets a bad call through.

use serde_json::{Map, Value, json};

use crate::json::items;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Deeper than any real schema's chain of references at its root.
const MOST_HOPS: usize = 8;

pub(super) fn portable(published: &Value) -> Value {
    let mut schema = published.as_object().cloned().unwrap_or_default();
    lift(published, published, true, MOST_HOPS, &mut schema);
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
    let mut schema = schema.into();
    modernize(&mut schema);
    schema
}

/// Gathers in `top` the properties of `part`, and of all that it refers to or combines.
fn lift(root: &Value, part: &Value, binds: bool, hops: usize, top: &mut Map<String, Value>) {
    let Some(hops) = hops.checked_sub(1) else { return };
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
    // A reference is followed only by halves, or a few that lead to each other would never end.
    if let Some(target) = pointer.and_then(|pointer| root.pointer(pointer)) {
        lift(root, target, binds, hops / 2, top);
    }
    for key in COMBINATORS {
        for branch in items(&part[key]) {
            lift(root, branch, binds && key == "allOf", hops, top);
        }
    }
}

/// Rewrites what older drafts allow and draft 2020-12 does not, and what OpenAI refuses.
fn modernize(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = fields.get(flag).and_then(Value::as_bool) {
            fields.shift_remove(flag);
            let moved = if is_exclusive { fields.shift_remove(bound) } else { None };
            fields.extend(moved.map(|bound| (flag.to_owned(), bound)));
        }
    }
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
    fn a_schema_that_refers_to_itself_ends() {
        let published = json!({ "$ref": "#/$defs/a", "$defs": { "a": { "anyOf": vec![json!({ "$ref": "#/$defs/a" }); 50] } } });
        assert_eq!(portable(&published)["properties"], json!({}));
    }
}
