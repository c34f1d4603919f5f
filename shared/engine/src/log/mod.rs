//! Events, the fold, and the upgrade of stored commits.

mod event;
mod fold;
mod quotes;
mod rewind;
mod undos;
mod upgrade;

pub use event::{Ended, Event};
pub use upgrade::upgrade_format_1;
