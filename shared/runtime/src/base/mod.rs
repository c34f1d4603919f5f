//! What every layer uses: errors, callers, names, the clock and stored bytes.

mod clock;
mod error;
mod identity;
mod names;
mod stored;

pub use clock::Clock;
pub use error::Error;
pub use identity::{Identity, Scope};
pub use names::{check_label, check_namespace, qualified};
pub use stored::{decode, encode, hash};
