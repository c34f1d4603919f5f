//! Budgets and permits, which hold across runs.

mod budgets;
mod permits;

pub(crate) use budgets::Charge;
pub use budgets::{Balance, Budgets};
pub use permits::{Permit, Permits};
