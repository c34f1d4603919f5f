//! Budgets and permits, which hold across runs.

mod balance;
mod budgets;
mod charge;
mod permits;

pub use balance::Balance;
pub use budgets::Budgets;
pub(crate) use charge::{Charge, Payer};
pub use permits::{Permit, Permits};
