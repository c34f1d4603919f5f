//! The OpenAPI document, written from the route table.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::access::Access;
use crate::body::{Body, json_content};
use crate::fault::FaultView;
use crate::reply::Reply;
use crate::route::Route;
use crate::table;

/// How a route's query, body and reply describe themselves.
pub(crate) struct Shapes {
    query: fn(&mut SchemaGenerator) -> Schema,
    body: fn(&mut SchemaGenerator) -> Option<Value>,
    reply: fn(&mut SchemaGenerator) -> Value,
}

impl Shapes {
    pub fn of<Q: JsonSchema, B: Body, R: Reply>() -> Self {
        Self { query: Q::json_schema, body: B::describe, reply: R::describe }
    }
}

/// A field with a default may be left out of a request, but is always in a reply.
struct Schemas {
    read: SchemaGenerator,
    written: SchemaGenerator,
}

pub(crate) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = Schemas {
        read: settings.clone().for_deserialize().into_generator(),
        written: settings.for_serialize().into_generator(),
    };
    let mut paths = json!({});
    for route in table::routes() {
        for path in route.paths() {
            paths[path][route.method.as_str().to_lowercase()] = schemas.operation(&route, path);
        }
    }
    let error = json_content::<FaultView>(&mut schemas.written);
    let mut named = schemas.read.take_definitions(true);
    named.extend(schemas.written.take_definitions(true));
    named.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Convoke",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Conductor's REST API, and workflows served as A2A agents. \
                            A server with no key asks for no credentials.",
        },
        "security": [{"bearer": []}, {"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "token": {"type": "apiKey", "in": "header", "name": "X-Authorization"},
            },
            "responses": {"Error": {"description": "A refusal or a fault", "content": error}},
            "schemas": named,
        },
    })
}

impl Schemas {
    fn operation(&mut self, route: &Route, path: &str) -> Value {
        let mut operation = json!({"summary": route.summary});
        match route.access {
            Access::Open => operation["security"] = json!([]),
            Access::Needs(scopes) | Access::OwnOr(scopes) => operation["x-scopes"] = json!(scopes),
        }
        let in_path = path.split('/').filter_map(|segment| {
            let (name, _) = segment.strip_prefix('{')?.split_once('}')?;
            Some(
                json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
            )
        });
        let query = (route.shapes.query)(&mut self.read).to_value();
        let in_query = query["properties"].as_object().into_iter().flat_map(Map::iter);
        let parameters: Vec<Value> = in_path
            .chain(in_query.map(|(name, schema)| parameter(name, schema, &query["required"])))
            .collect();
        if !parameters.is_empty() {
            operation["parameters"] = parameters.into();
        }
        if let Some(content) = (route.shapes.body)(&mut self.read) {
            operation["requestBody"] = json!({"content": content});
        }
        operation["responses"] = (route.shapes.reply)(&mut self.written);
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Error"});
        operation
    }
}

fn parameter(name: &str, schema: &Value, required: &Value) -> Value {
    let mut parameter = json!({"name": name, "in": "query"});
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    if let Some(description) = schema.shift_remove("description") {
        parameter["description"] = description;
    }
    if required.as_array().is_some_and(|names| names.iter().any(|each| each == name)) {
        parameter["required"] = true.into();
    }
    // An optional parameter is left out, never null.
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".to_owned(), kind);
    }
    schema.retain(|_, value| !value.is_null());
    parameter["schema"] = schema.into();
    parameter
}
