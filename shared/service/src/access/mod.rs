//! Who is asking, what they may do, and the record of what they did.

mod audit;
mod authority;
mod keys;
mod rate;

pub use audit::{AuditEntry, AuditLog, Detail, RequestId};
pub(crate) use authority::{
    check_earlier_approvals, check_rerun, check_restart, check_skip, check_update,
};
pub use keys::{Grant, Key, KeyRing, Keys, is_named_key, token_for};
pub use rate::RateLimits;
