//! The messages of an OTLP trace export, with only the fields that are sent.
//!
//! OpenTelemetry's SDK makes spans as they happen, whereas these are made afterwards, with ids from
//! the log. `opentelemetry-proto` has these types, but cannot be built without that SDK.

use prost::{Message, Oneof};

#[derive(Message)]
pub(crate) struct Export {
    #[prost(message, repeated, tag = "1")]
    pub resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
pub(crate) struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    pub resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    pub scope_spans: Vec<ScopeSpans>,
}

#[derive(Clone, Message)]
pub(crate) struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(crate) struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    pub scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    pub spans: Vec<Span>,
}

#[derive(Message)]
pub(crate) struct Scope {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Clone, Message)]
pub(crate) struct Span {
    #[prost(bytes, tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start_nanos: u64,
    #[prost(fixed64, tag = "8")]
    pub end_nanos: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<Attribute>,
    #[prost(message, optional, tag = "15")]
    pub status: Option<Status>,
}

pub(crate) const INTERNAL: i32 = 1;
pub(crate) const SERVER: i32 = 2;
pub(crate) const CLIENT: i32 = 3;

#[derive(Clone, Message)]
pub(crate) struct Status {
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, tag = "3")]
    pub code: i32,
}

pub(crate) const ERROR: i32 = 2;

#[derive(Clone, Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, Message)]
struct AnyValue {
    #[prost(oneof = "Scalar", tags = "1, 3, 4")]
    value: Option<Scalar>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Scalar {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(int64, tag = "3")]
    Whole(i64),
    #[prost(double, tag = "4")]
    Real(f64),
}

impl Attribute {
    pub fn new(key: &str, value: Scalar) -> Self {
        Self { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }) }
    }
}

impl Span {
    /// Nothing is set for `None`, here and below.
    pub fn text(&mut self, key: &str, value: Option<impl ToString>) {
        self.set(key, value.map(|text| Scalar::Text(text.to_string())));
    }

    pub fn whole(&mut self, key: &str, value: Option<u64>) {
        self.set(key, value.and_then(|number| number.try_into().ok()).map(Scalar::Whole));
    }

    pub fn real(&mut self, key: &str, value: Option<f64>) {
        self.set(key, value.map(Scalar::Real));
    }

    fn set(&mut self, key: &str, value: Option<Scalar>) {
        self.attributes.extend(value.map(|value| Attribute::new(key, value)));
    }
}
