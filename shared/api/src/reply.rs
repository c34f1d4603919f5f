//! The kinds of reply that routes give.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, Response, StatusCode};
pub(crate) use convoke_a2a::timestamp;
use convoke_runtime::RunId;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use crate::body::{self, Yaml, json_content, text_content};
use crate::fault::{Answer, Fault};

const ASK_FOR_LESS: &str = "read a run with includeTasks=false or at /status, page through its \
                            /tasks with start and count, and give a list a smaller size or count; \
                            convoke export reads a run of any size";

pub(crate) type Rendered = Response<Vec<u8>>;

pub(crate) trait Reply: Sized {
    fn render(&self) -> Answer<Rendered>;

    /// A reply that is still being made renders only its head, and gives its body here.
    fn into_body(self, rendered: Vec<u8>) -> Body {
        rendered.into()
    }

    /// OpenAPI's `responses`, errors aside.
    fn describe(schemas: &mut SchemaGenerator) -> Value;

    /// What the caller can do if this is too large to send.
    fn cure(&self) -> String {
        ASK_FOR_LESS.to_owned()
    }
}

impl Reply for () {
    fn render(&self) -> Answer<Rendered> {
        Ok(Rendered::default())
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"200": {"description": "Done"}})
    }
}

pub(crate) struct NoContent;

impl Reply for NoContent {
    fn render(&self) -> Answer<Rendered> {
        Ok(empty(StatusCode::NO_CONTENT))
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"204": {"description": "Done"}})
    }
}

/// The id of a run or a task, as bare text.
pub(crate) struct Id(pub String);

impl Reply for Id {
    fn render(&self) -> Answer<Rendered> {
        Ok(typed("text/plain; charset=utf-8", self.0.clone().into_bytes()))
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"200": {"description": "The id, with no quotes", "content": text_content()}})
    }
}

pub(crate) struct OpenMetrics(pub String);

impl OpenMetrics {
    const TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
}

impl Reply for OpenMetrics {
    fn render(&self) -> Answer<Rendered> {
        Ok(typed(Self::TYPE, self.0.clone().into_bytes()))
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        let content = json!({Self::TYPE: {"schema": {"type": "string"}}});
        json!({"200": {"description": "Since the server started", "content": content}})
    }
}

impl Reply for Yaml {
    fn render(&self) -> Answer<Rendered> {
        Ok(typed("application/yaml", self.0.clone().into_bytes()))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({"200": {"description": "As it was written", "content": <Self as body::Body>::describe(schemas)}})
    }
}

pub(crate) struct Json<T>(pub T);

impl<T: Serialize + JsonSchema> Reply for Json<T> {
    fn render(&self) -> Answer<Rendered> {
        let body = serde_json::to_vec(&self.0)
            .map_err(|error| Fault::internal(format!("the reply cannot be written: {error}")))?;
        Ok(typed("application/json", body))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({"200": {"description": "Success", "content": json_content::<T>(schemas)}})
    }
}

impl<R: Reply> Reply for Option<R> {
    fn render(&self) -> Answer<Rendered> {
        self.as_ref().map_or_else(|| NoContent.render(), R::render)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        let mut responses = R::describe(schemas);
        responses["204"] = json!({"description": "There is none"});
        responses
    }
}

/// The reply to a request that started or changed a run, whose id the caller must learn even if
/// the reply is too large.
pub(crate) struct Changed<T>(pub RunId, pub Json<T>);

impl<T: Serialize + JsonSchema> Reply for Changed<T> {
    fn render(&self) -> Answer<Rendered> {
        self.1.render()
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        Json::<T>::describe(schemas)
    }

    fn cure(&self) -> String {
        format!("the request took effect in run {}; {ASK_FOR_LESS}", self.0)
    }
}

pub(crate) fn empty(status: StatusCode) -> Rendered {
    let mut response = Rendered::default();
    *response.status_mut() = status;
    response
}

pub(crate) fn typed(media_type: &'static str, body: Vec<u8>) -> Rendered {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
