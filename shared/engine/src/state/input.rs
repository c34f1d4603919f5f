//! A run's input. A large one stays text, and each of its keys is parsed when it is first read,
//! since a tree of values takes up to a hundred times the room.

use std::collections::HashMap;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::state::Json;

const LARGE_BYTES: usize = 256 << 10;
/// `serde_json` gives keys that begin like this a meaning, so with one a later parse could fail.
const RESERVED: &str = "\"$serde_json::";

/// An object. As a `Value`, it is parsed whole.
#[derive(Clone, Debug)]
pub struct Input(Form);

#[derive(Clone, Debug)]
enum Form {
    Parsed(Json),
    Text(Arc<Text>),
}

#[derive(Debug)]
struct Text {
    json: Box<RawValue>,
    whole: OnceLock<Json>,
    /// For each key, where its value is, and an object with only that.
    keys: HashMap<String, (Range<usize>, OnceLock<Value>)>,
}

impl Text {
    /// Writing it out again checks it, and leaves it as a parsed value would be written.
    fn of(written: &str) -> Option<Self> {
        let (mut from, mut tidy) =
            (serde_json::Deserializer::from_str(written), Vec::with_capacity(written.len()));
        serde_transcode::transcode(&mut from, &mut serde_json::Serializer::new(&mut tidy)).ok()?;
        let tidy = String::from_utf8(tidy).ok().filter(|it| !it.contains(RESERVED))?;
        let json = RawValue::from_string(tidy).ok()?;
        let place = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - json.get().as_ptr().addr();
            (start..start + value.get().len(), OnceLock::new())
        };
        let values: HashMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
        let keys = values.into_iter().map(|(key, value)| (key, place(value))).collect();
        Some(Self { json, whole: OnceLock::new(), keys })
    }
}

/// For text that `Text::of` has checked.
fn parsed(checked: &str) -> Value {
    serde_json::from_str(checked).unwrap_or_default()
}

impl Input {
    /// Its JSON, if it is large and was read as text.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Form::Parsed(_) => None,
            Form::Text(text) => Some(text.json.get()),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        match &self.0 {
            Form::Parsed(whole) => whole.get(key).is_some(),
            Form::Text(text) => text.keys.contains_key(key),
        }
    }

    /// What has this key as the input does, and may lack the others.
    pub fn with(&self, key: &str) -> &Value {
        let Form::Text(text) = &self.0 else { return self };
        let Some((place, alone)) = text.keys.get(key) else { return &Value::Null };
        alone.get_or_init(|| Value::from_iter([(key, parsed(&text.json.get()[place.clone()]))]))
    }

    pub fn to_json(&self) -> Json {
        self.whole().clone()
    }

    /// Nothing that it parses is kept.
    pub fn to_map(&self) -> Map<String, Value> {
        match self.as_text().map_or_else(|| convoke_expr::snug_copy(self), parsed) {
            Value::Object(map) => map,
            _ => Map::new(),
        }
    }

    fn whole(&self) -> &Json {
        match &self.0 {
            Form::Parsed(whole) => whole,
            Form::Text(text) => text.whole.get_or_init(|| parsed(text.json.get()).into()),
        }
    }
}

impl Deref for Input {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.whole()
    }
}

impl Default for Input {
    fn default() -> Self {
        Map::new().into()
    }
}

impl From<Json> for Input {
    fn from(object: Json) -> Self {
        Self(Form::Parsed(object))
    }
}

impl From<Value> for Input {
    fn from(object: Value) -> Self {
        Json::new(object).into()
    }
}

impl From<Map<String, Value>> for Input {
    fn from(map: Map<String, Value>) -> Self {
        Value::Object(map).into()
    }
}

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        self.as_text().is_some() && self.as_text() == other.as_text() || **self == **other
    }
}

impl Serialize for Input {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Form::Parsed(whole) => whole.serialize(to),
            Form::Text(text) => text.json.serialize(to),
        }
    }
}

/// Null is an empty one. It cannot be read through `#[serde(flatten)]`.
impl<'de> Deserialize<'de> for Input {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = Box::<RawValue>::deserialize(from)?;
        if let Some(text) =
            Some(written.get()).filter(|it| it.len() > LARGE_BYTES).and_then(Text::of)
        {
            return Ok(Self(Form::Text(text.into())));
        }
        let map = match serde_json::from_str(written.get()).map_err(D::Error::custom)? {
            Value::Object(map) => Some(map),
            other => serde_json::from_value(other).map_err(D::Error::custom)?,
        };
        Ok(map.unwrap_or_default().into())
    }
}
