//! The MCP server. Each workflow that opts in is a tool, and each call of one is a run.

mod content;
pub(crate) mod http;
mod server;
mod tools;

use std::io::BufRead;
use std::sync::atomic::Ordering::SeqCst;

use convoke_runtime::without_lone_surrogates;
use convoke_service::Session;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::{AsyncWriteExt, DuplexStream};

use self::server::Server;

const PIPE_BYTES: usize = 64 << 10;

/// Serves the workflows of these names on standard input and output, until the input ends or `stop`.
pub async fn serve_stdio(
    session: Session,
    names: Vec<String>,
    stop: impl Future<Output = ()>,
) -> Result<(), String> {
    let server = Server { only: Some(names.into()), ..Server::new(session) };
    let is_stopping = server.is_stopping.clone();
    let mut served = Box::pin(async {
        match server.serve((mended_input(), tokio::io::stdout())).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|why| why.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(why) => Err(why.to_string()),
        }
    });
    tokio::select! {
        served = &mut served => served,
        () = stop => {
            is_stopping.store(true, SeqCst);
            Ok(())
        }
    }
}

/// `rmcp` gives no reply to a line that it cannot read, such as one with half an emoji.
fn mended_input() -> DuplexStream {
    let ((mut near, far), tokio) =
        (tokio::io::duplex(PIPE_BYTES), tokio::runtime::Handle::current());
    std::thread::spawn(move || {
        std::io::stdin().lock().split(b'\n').try_for_each(|line| {
            let line = format!("{}\n", without_lone_surrogates(&String::from_utf8_lossy(&line?)));
            tokio.block_on(near.write_all(line.as_bytes()))
        })
    });
    far
}
