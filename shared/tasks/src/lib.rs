//! Outside calls: agents, models, HTTP, MCP and events.
