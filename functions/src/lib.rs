//! The four Lambda functions.
