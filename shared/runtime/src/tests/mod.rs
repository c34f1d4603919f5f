//! The real handlers over ports in memory and a clock of the test's own.

mod definitions;
mod memory;
mod outside;
mod properties;
mod stories;
mod world;
