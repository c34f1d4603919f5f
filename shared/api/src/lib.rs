//! Conductor's REST API and the A2A server.
