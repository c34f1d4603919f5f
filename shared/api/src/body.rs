//! The kinds of body that routes take.

use std::marker::PhantomData;

use axum::body::Bytes;
use convoke_runtime::{with_finite_numbers, without_lone_surrogates};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::fault::{Answer, Fault};
use crate::intake::Intake;

/// The media type is never checked: Conductor's clients label everything as JSON.
pub(crate) trait Body: Sized + Send + 'static {
    const INTAKE: Intake = Intake::Usual;

    fn read(bytes: Bytes) -> Answer<Self>;

    /// OpenAPI's `content`.
    fn describe(schemas: &mut SchemaGenerator) -> Option<Value>;
}

/// Whatever is sent is ignored.
pub(crate) struct NoBody;

impl Body for NoBody {
    fn read(_: Bytes) -> Answer<Self> {
        Ok(Self)
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

/// Ignored like [`NoBody`], but of any size.
pub(crate) struct Discarded;

impl Body for Discarded {
    const INTAKE: Intake = Intake::Nothing;

    fn read(_: Bytes) -> Answer<Self> {
        Ok(Self)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Bytes::describe(schemas)
    }
}

/// JSON that is read only once its signature has been checked.
pub(crate) struct Signed(pub Bytes);

impl Body for Signed {
    const INTAKE: Intake = Intake::Signed;

    fn read(bytes: Bytes) -> Answer<Self> {
        Ok(Self(bytes))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Bytes::describe(schemas)
    }
}

/// A JSON object. No body at all, or null, is an empty one.
pub(crate) struct Object<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Body for Object<T> {
    fn read(bytes: Bytes) -> Answer<Self> {
        // Reading it directly builds no tree of values. The rest is for the other forms, and for errors.
        if bytes.trim_ascii_start().starts_with(b"{")
            && let Ok(read) = serde_json::from_slice(&bytes)
        {
            return Ok(Self(read));
        }
        let written = match parse(&bytes)? {
            Value::Null => json!({}),
            object @ Value::Object(_) => object,
            _ => return Err(Fault::invalid("the body must be a JSON object")),
        };
        let read = serde_path_to_error::deserialize(written).map(Self);
        read.map_err(|error| Fault::invalid(format!("in the body, {error}")))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Some(json_content::<T>(schemas))
    }
}

/// An object that tells of work which has been done. Refusing it for a flaw that can be mended would
/// have that work done again.
pub(crate) struct Report<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Body for Report<T> {
    fn read(bytes: Bytes) -> Answer<Self> {
        let mended =
            || with_finite_numbers(&without_lone_surrogates(&String::from_utf8_lossy(&bytes)));
        let read = Object::read(bytes.clone()).or_else(|_| Object::read(mended().into()));
        read.map(|Object(it)| Self(it))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Object::<T>::describe(schemas)
    }
}

/// An array of `T`, or one alone, left as written for the service to check.
pub(crate) struct Batch<T>(pub Vec<Value>, pub PhantomData<T>);

impl<T: JsonSchema + Send + 'static> Body for Batch<T> {
    fn read(bytes: Bytes) -> Answer<Self> {
        match parse(&bytes)? {
            Value::Array(items) => Ok(Self(items, PhantomData)),
            one @ Value::Object(_) => Ok(Self(vec![one], PhantomData)),
            _ => Err(Fault::invalid("the body must be a JSON object, or an array of them")),
        }
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        let forms = [schemas.subschema_for::<Vec<T>>(), schemas.subschema_for::<T>()];
        Some(json!({"application/json": {"schema": {"oneOf": forms}}}))
    }
}

impl Body for String {
    fn read(bytes: Bytes) -> Answer<Self> {
        Ok(Self::from_utf8_lossy(&bytes).into_owned())
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        Some(text_content())
    }
}

pub(crate) struct Yaml(pub String);

impl Body for Yaml {
    fn read(bytes: Bytes) -> Answer<Self> {
        let refuse = |_| Fault::invalid("the body is not UTF-8 text: save the flow as UTF-8");
        String::from_utf8(bytes.into()).map(Self).map_err(refuse)
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        Some(json!({"application/yaml": {"schema": {"type": "string"}}}))
    }
}

/// JSON that its handler reads, because its errors have a shape of their own.
impl Body for Bytes {
    fn read(bytes: Bytes) -> Answer<Self> {
        Ok(bytes)
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        Some(json!({"application/json": {"schema": {"type": "object"}}}))
    }
}

fn parse(bytes: &[u8]) -> Answer<Value> {
    if bytes.trim_ascii().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(bytes).map_err(|error| {
        let why = error
            .to_string()
            .replace("recursion limit exceeded", "it nests past the limit of 127 levels");
        Fault::invalid(format!("the body is not JSON: {why}"))
    })
}

pub(crate) fn json_content<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
}

pub(crate) fn text_content() -> Value {
    json!({"text/plain": {"schema": {"type": "string"}}})
}
