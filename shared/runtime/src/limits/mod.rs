//! Budgets, permits, and shares of a process and its memory, which hold across runs.

mod balance;
mod balance_changes;
mod budgets;
mod charge;
mod memory;
mod permits;
mod shares;

pub use balance::Balance;
pub use budgets::Budgets;
pub(crate) use budgets::Reserved;
pub(crate) use charge::{Payer, Quote, Tariff};
pub use memory::{Allotment, Memory};
pub use permits::{Permit, Permits};
pub(crate) use shares::Share;
pub use shares::Shares;

/// How long a permit or a reservation is held at most: longer than any one call, or any round of polls.
pub(crate) const HOLD_LIFE: convoke_engine::Millis = 20 * 60_000;
