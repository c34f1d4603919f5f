//! The handlers, the service and the ports that they stand on.

mod message;
pub mod ports;

pub use convoke_engine::{
    CallNo, Failure, Follow, Millis, Outcome, RunId, RunStatus, TaskId, TaskStatus,
};
pub use convoke_plan::CallKind;
pub use message::{Dispatch, Message, Signal};
