//! The pages.

pub(crate) mod chat;
mod definition;
pub(crate) mod definitions;
pub(crate) mod inbox;
pub(crate) mod refusal;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod sign_in;
pub(crate) mod spending;
