//! The MCP server. Each workflow that opts in is a tool, and each call of one is a run.

mod content;
pub(crate) mod http;
mod server;
mod tools;

use convoke_service::Session;
use rmcp::ServiceExt;

use self::server::Server;

/// Serves the workflows of these names on standard input and output, until the input ends.
pub async fn serve_stdio(session: Session, names: Vec<String>) -> Result<(), String> {
    let server = Server { only: Some(names.into()), ..Server::new(session) };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(|why| why.to_string()),
        Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(why) => Err(why.to_string()),
    }
}
