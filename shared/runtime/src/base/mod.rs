//! What every layer uses: errors, callers, labels, the clock and stored bytes.

mod clock;
mod error;
mod identity;
mod labels;
mod stored;

pub use clock::Clock;
pub use error::Error;
pub use identity::{Identity, Scope};
pub use labels::check_label;
pub use stored::{decode, encode, hash};
