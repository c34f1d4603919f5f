//! What governs a run: hooks, approvals, evidence, and what a child inherits.

mod approval;
mod children;
mod evidence;
mod hooks;
mod successor;

pub use approval::{Answer, Approver};
