//! What every layer uses: errors, callers, labels, the clock, the drain and stored bytes.

mod clock;
mod drain;
mod error;
mod identity;
mod invisible;
mod labels;
mod stored;

pub use clock::Clock;
pub use drain::Drain;
pub use error::{Error, if_found};
pub use identity::{Identity, Scope};
pub use invisible::reveal_invisible;
pub use labels::check_label;
pub(crate) use stored::COMMIT_FORMAT;
pub use stored::{decode, encode, hash};
