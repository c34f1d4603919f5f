//! Turns Conductor definitions into validated plans.

mod call_kind;
mod schema;

pub use call_kind::CallKind;
pub use schema::Schema;
