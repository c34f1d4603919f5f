//! A JSON object as a form: a field for each key that is known, and a box of JSON for any others.
//! A field's name says how to read it, as in `number:amount`, so reading needs no schema.

use convoke_api::gate::{Answer, Fault};
use convoke_runtime::check_value_count;
use maud::{Markup, html};
use serde_json::{Map, Number, Value};

use super::forms;
use super::words::{clip, short};
use crate::visit::Visit;

const MOST_FIELDS: usize = 100;
const MOST_CHOICES: usize = 200;
const LONGEST_HINT: usize = 300;
const UNTYPED: &str = "Text, or JSON such as 7 or true. Quotes keep \"7\" as text.";

pub(crate) struct Field<'a> {
    pub key: &'a str,
    /// Null if nothing is known of it.
    pub schema: &'a Value,
    pub is_required: bool,
    /// What the workflow takes if it is left out.
    pub fallback: Option<&'a Value>,
}

/// Those that the schema lists, and then the other `keys`.
pub(crate) fn fields<'a>(
    schema: &'a Value,
    keys: impl IntoIterator<Item = &'a String>,
) -> Vec<Field<'a>> {
    let listed = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let others = keys.into_iter().filter(|_| schema["additionalProperties"] != false);
    let mut all = Vec::<Field>::new();
    for key in listed.map(String::as_str).chain(required.clone()).chain(others.map(String::as_str))
    {
        // A browser would change a line break in a field's name.
        if all.len() < MOST_FIELDS
            && !key.contains(char::is_control)
            && all.iter().all(|it| it.key != key)
        {
            let is_required = required.clone().any(|it| it == key);
            all.push(Field {
                key,
                schema: &schema["properties"][key],
                is_required,
                fallback: None,
            });
        }
    }
    all
}

/// `name` is the box's.
pub(crate) fn show(fields: &[Field], name: &str) -> Markup {
    html! {
        @for field in fields { (field.show()) }
        details.part { summary { "More, as JSON" } (forms::lines("A JSON object", name, "")) }
    }
}

impl Field<'_> {
    fn show(&self) -> Markup {
        let Self { key, schema, is_required, fallback } = *self;
        let (kind, name) = (self.kind(), |reading: &str| format!("{reading}:{key}"));
        let as_typed = |value: &Value| match value.as_str().filter(|_| kind == Some("string")) {
            Some(text) => text.to_owned(),
            None => value.to_string(),
        };
        let preset = schema.get("default").filter(|it| !it.is_null() && fallback.is_none());
        let value = preset.map(as_typed).unwrap_or_default();
        let (choices, hints) = (
            self.choices(),
            [
                schema["description"].as_str().map(str::to_owned),
                matches!(kind, Some("array" | "object")).then(|| "As JSON.".to_owned()),
                fallback.map(|it| format!("If left empty: {it}")),
            ],
        );
        let hint = Vec::from_iter(hints.into_iter().flatten()).join(" ");
        html! {
            label.field {
                span { (short(schema["title"].as_str().unwrap_or(key))) @if is_required && fallback.is_none() { " (required)" } }
                @if !choices.is_empty() {
                    select name=(name("json")) {
                        option value="" {}
                        @for (choice, text) in &choices {
                            option value=(choice) selected[preset == Some(choice)] { (short(text)) }
                        }
                    }
                } @else {
                    @match kind {
                        Some("number" | "integer") => input type="number" step="any" name=(name("number")) value=(value);,
                        Some("string") => textarea name=(name("text")) rows="2" { "\n" (value) },
                        Some("array" | "object") => textarea.code name=(name("json")) rows="3" autocapitalize="off" { (value) },
                        _ => textarea name=(name("any")) rows="2" autocapitalize="off" placeholder=(UNTYPED) { (value) },
                    }
                }
                @if !hint.is_empty() { small.muted { (clip(&hint, LONGEST_HINT)) } }
            }
        }
    }

    /// Its one type, apart from null.
    fn kind(&self) -> Option<&str> {
        let Some(listed) = self.schema["type"].as_array() else {
            return self.schema["type"].as_str();
        };
        let mut kinds = listed.iter().filter(|it| *it != "null");
        kinds.next().filter(|_| kinds.next().is_none())?.as_str()
    }

    fn choices(&self) -> Vec<(Value, String)> {
        // Text that could be taken for another choice, such as "1" or "", keeps its quotation marks.
        let is_plain = |text: &&str| !text.trim().is_empty() && text.parse::<Value>().is_err();
        let named = |it: &Value| {
            (it.clone(), it.as_str().filter(is_plain).map_or_else(|| it.to_string(), str::to_owned))
        };
        match self.schema["enum"].as_array().filter(|all| all.len() <= MOST_CHOICES) {
            Some(all) => all.iter().map(named).collect(),
            None if self.kind() == Some("boolean") => {
                vec![(true.into(), "Yes".to_owned()), (false.into(), "No".to_owned())]
            }
            None => Vec::new(),
        }
    }
}

/// The box `name`, with the fields. One that is empty is left out. `None` if all are.
pub(crate) fn read(visit: &Visit, name: &str) -> Answer<Option<Map<String, Value>>> {
    let parse = |what: &str, text: &str| {
        let limit = visit.console.service.settings().limits.payload_bytes;
        check_value_count(what, text.as_bytes(), limit).map_err(Fault::invalid)?;
        serde_json::from_str::<Value>(text)
            .map_err(|why| Fault::invalid(format!("{what} is not JSON ({why})")))
    };
    let cure = "write a JSON object, such as {\"name\": \"value\"}";
    let mut object = match visit.form.get(name).map(|text| parse(&format!("the {name}"), text)) {
        None => None,
        Some(Ok(Value::Object(fields))) => Some(fields),
        Some(Ok(_)) => {
            return Err(Fault::invalid(format!("the {name} is JSON, but no object: {cure}")));
        }
        Some(Err(fault)) => return Err(Fault::invalid(format!("{}: {cure}", fault.message()))),
    };
    for (field, typed) in visit.form.0.iter().filter(|(_, typed)| !typed.trim().is_empty()) {
        let Some((reading, key)) = field.split_once(':') else { continue };
        let (what, text) = (format!("`{key:.100}`"), typed.replace("\r\n", "\n"));
        let value = match reading {
            "number" => {
                check_digits(key, &text)?;
                number(text.trim()).ok_or_else(|| {
                    Fault::invalid(format!("{what} must be a number, not \"{text:.40}\""))
                })?
            }
            "json" => parse(&what, &text)?,
            "any"
                if text.trim_start().starts_with(['{', '['])
                    && text.trim_end().ends_with(['}', ']']) =>
            {
                let cure = |fault: Fault| {
                    Fault::invalid(format!(
                        "{}: correct it, or put it in quotes if it is text",
                        fault.message()
                    ))
                };
                parse(&what, &text).map_err(cure)?
            }
            // A number that would be written otherwise, such as 1.10, is likelier to be an id.
            "any" => match parse(&what, &text) {
                Ok(value) if !value.is_number() || value.to_string().as_str() == text.trim() => {
                    value
                }
                _ => text.into(),
            },
            _ => text.into(),
        };
        if object.get_or_insert_default().insert(key.to_owned(), value).is_some() {
            return Err(Fault::invalid(format!(
                "{what} is both in its field and in the JSON: clear one"
            )));
        }
    }
    Ok(object)
}

/// Browsers send forms such as `.5` and `007`, which JSON does not have.
fn number(text: &str) -> Option<Value> {
    let float = || Number::from_f64(text.parse().ok()?);
    text.parse().ok().and_then(Number::from_i128).or_else(float).map(Value::Number)
}

/// Refuses a whole number that would be rounded.
pub(super) fn check_digits(key: &str, typed: &str) -> Answer<()> {
    let digits = typed.trim().trim_start_matches('-');
    let is_whole = digits.bytes().all(|it| it.is_ascii_digit());
    match is_whole && number(typed.trim()).is_some_and(|it| it.is_f64()) {
        true => Err(Fault::invalid(format!(
            "`{key:.100}` has too many digits for a number: it would be rounded past 64 bits"
        ))),
        false => Ok(()),
    }
}
