//! Runs that schedules, webhooks and events start.
//!
//! A run's id derives from its trigger and its event, so the first append is what drops a repeat.

mod events;
mod faults;
mod firing;
mod schedules;
mod webhooks;

pub use events::Events;
pub use faults::TriggerCheck;
pub use schedules::Schedules;
pub use webhooks::Webhooks;
