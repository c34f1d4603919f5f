//! What callers do. The REST API, the A2A server, the console and the command line translate to it.
//!
//! A [`Session`] cannot exist without a caller. It hands out a small type for each job, and each of
//! those holds only that caller's view of the runs. A layer imports only from those before it:
//!
//! 1. [`access`]: keys, rate limits, the audit log, and what a caller may do to a run.
//! 2. [`definitions`]: workflows, releases and served agents.
//! 3. The jobs on runs, which do not import each other: [`control`], [`work`], [`inspect`],
//!    [`transfer`], [`a2a`], [`replay`] and [`trial`].
//! 4. [`Session`].
//! 5. [`triggers`], which open sessions of their own.
//! 6. [`doctor`].
//! 7. [`Service`], which opens sessions.

pub mod a2a;
pub mod access;
pub mod control;
pub mod definitions;
pub mod doctor;
pub mod inspect;
pub mod replay;
mod service;
mod session;
#[cfg(test)]
mod tests;
pub mod transfer;
pub mod trial;
pub mod triggers;
pub mod work;

pub use service::Service;
pub use session::Session;
