//! Budgets and permits, which hold across runs.

mod balance;
mod budgets;
mod charge;
mod permits;

pub(crate) use balance::Admission;
pub use balance::Balance;
pub use budgets::Budgets;
pub(crate) use charge::{Payer, Quote, Tariff};
pub use permits::{Permit, Permits};
