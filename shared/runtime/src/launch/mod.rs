//! Starting runs, for callers and for the tasks of other runs.

mod launcher;
mod lineage;
mod request;

pub use launcher::{Launch, Launched, Launcher};
pub use lineage::Lineage;
pub use request::{OnRepeat, StartRequest, or_default, read_request};
