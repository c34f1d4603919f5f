//! Commands to a run. One that is refused has changed nothing.

mod branches;
mod fork;
mod retry;
mod revive;
mod steering;
mod updates;

pub use retry::Rerun;
pub use updates::Update;
