//! The A2A protocol: one model, a codec per dialect, and the client.
