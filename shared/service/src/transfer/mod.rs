//! Taking runs from one deployment to another.
//!
//! A run must never go on in two places. So a move freezes it at its source, and an import stores
//! every run frozen and thaws them only once the whole tree is there.

mod export;
mod file;
mod freeze;
mod import;

pub use export::{Exports, Piece, Wanted};
pub use file::{
    EXPORT_FORMAT, Entry, RunEntry, ThreadEntry, check_export_format, definitions_in, pins,
    task_defs_in,
};
pub use freeze::Freezer;
pub use import::{Import, Imports, Part};
