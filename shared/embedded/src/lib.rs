//! The ports on SQLite and in-process queues.
