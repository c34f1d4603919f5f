//! `convoke mcp`.

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use convoke_runtime::Settings;
use convoke_runtime::base::Clock;
use tracing::Level;

use crate::offline::OfflineArgs;
use crate::process::{Interrupts, block_on};
use crate::project::{Project, Purpose};
use crate::serve::drain;
use crate::server::{Options, Server};
use crate::stop::Stop;
use crate::{say, settings};

const LONGEST_DRAIN: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct McpArgs {
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Where runs are kept [default: .convoke/mcp/1 beside the first PATH, or 2 if that is in use, and so on]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The port of the console and the API, on loopback; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    isolation: OfflineArgs,
}

pub fn mcp(args: &McpArgs) -> Result<(), Stop> {
    say::log_from(Level::WARN);
    let mut settings = settings::read(&args.paths)?;
    let project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let tools = project.workflows.iter().filter(|it| it.checked.is_tool);
    let names = Vec::from_iter(tools.map(|it| it.checked.name.clone()));
    if names.is_empty() {
        let cure = r#"give a flow `mcp: {enabled: true}`, or a workflow "metadata": {"mcp.enabled": true}"#;
        return Err(Stop::Refused(format!("none of these is a tool: {cure}")));
    }
    let (data_dir, _lock) = match &args.data_dir {
        Some(named) => (named.clone(), None),
        None => free_data_dir(&args.paths[0]).map(|(dir, lock)| (dir, Some(lock)))?,
    };
    let options = Options {
        address: SocketAddr::from((Ipv4Addr::LOCALHOST, args.port)),
        data_dir: &data_dir,
        public_url: None,
        isolation: args.isolation.apply(&project, &mut settings)?,
        settings: Settings { config: settings.config.without_triggers(), ..settings },
        clock: Clock::system(),
    };
    block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let server = Server::start(options, &project).await?;
        say::note(format_args!(
            "the console is at {}, and runs are kept in {}",
            server.url,
            data_dir.display()
        ));
        let session = server.session.clone();
        let served = convoke_api::serve_mcp_on_stdio(session, names, interrupts.next()).await;
        drain(server, LONGEST_DRAIN, interrupts).await;
        served.map_err(|why| Stop::Failed(format!("the MCP client broke off: {why}")))
    })
}

/// Desktop clients start in a folder of their own choosing, and may start a server for each window.
fn free_data_dir(path: &Path) -> Result<(PathBuf, File), Stop> {
    let home = if path.is_dir() { path.join(".convoke") } else { path.with_file_name(".convoke") }
        .join("mcp");
    let cannot =
        |why| Stop::cannot(&format!("keep runs in {}; name a --data-dir", home.display()), why);
    fs::create_dir_all(&home).map_err(cannot)?;
    let mut number = 1;
    loop {
        let lock = File::create(home.join(format!("{number}.lock"))).map_err(cannot)?;
        match lock.try_lock() {
            Ok(()) => return Ok((home.join(number.to_string()), lock)),
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(why)) => return Err(cannot(why)),
        }
    }
}
