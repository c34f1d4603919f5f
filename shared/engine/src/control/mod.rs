//! Commands to a run. One that is refused has changed nothing.

mod branches;
mod fork;
mod retry;
mod reuse;
mod revive;
mod steering;
mod turns;
mod updates;
mod void;

pub use retry::Rerun;
pub use updates::Update;
