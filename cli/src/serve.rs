//! `convoke serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use convoke_runtime::base::Clock;
use convoke_runtime::span;
use serde_json::json;
use tracing::Level;

use crate::offline::OfflineArgs;
use crate::process::{Interrupts, block_on};
use crate::project::{Project, Purpose};
use crate::remote::base_url;
use crate::say::{self, count};
use crate::server::{Options, Server, link};
use crate::settings;
use crate::stop::Stop;
use crate::watch_files::Files;

#[derive(Args)]
pub struct ServeArgs {
    /// Files of flows, workflow definitions and TaskDefs to register, or folders of them
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Where runs and definitions are kept
    #[arg(long, value_name = "DIR", default_value = ".convoke")]
    data_dir: PathBuf,
    /// The IP address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    bind: IpAddr,
    /// The URL at which others reach this server, for agent cards
    #[arg(long, value_name = "URL", value_parser = base_url)]
    public_url: Option<String>,
    #[command(flatten)]
    isolation: OfflineArgs,
    /// Apply the definitions again whenever their files change
    #[arg(long, requires = "paths")]
    watch: bool,
    /// How long Ctrl-C or SIGTERM waits for calls in flight
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    drain: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let millis = span(text).or_else(|| span(&format!("{text}s")));
    millis.map(Duration::from_millis).ok_or("give a time such as 30s or 5m")
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.parse().map_err(|_| "give an IP address with no port, such as 127.0.0.1, 0.0.0.0 or ::1")
}

pub fn serve(args: &ServeArgs) -> Result<(), Stop> {
    say::log_from(Level::INFO);
    let files = Files::as_now(&args.paths);
    let mut settings = settings::read(&args.paths)?;
    let project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let options = Options {
        address: SocketAddr::new(args.bind, args.port),
        data_dir: &args.data_dir,
        public_url: args.public_url.clone(),
        isolation: args.isolation.apply(&project, &mut settings)?,
        settings,
        clock: Clock::system(),
    };
    block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let server = Server::start(options, &project).await?;
        for (trigger, fault) in server.service.trigger_check().faults().await? {
            fault.into_iter().for_each(|why| say::warning(format_args!("{trigger}: {why}")));
        }
        tokio::spawn(server.service.schedules().keep_firing());
        let root = args.public_url.as_ref().unwrap_or(&server.url);
        let base = format!(
            "{}{}",
            root.trim_end_matches('/'),
            server.service.settings().a2a_path.as_str()
        );
        let names = server.session.agents().served_names().await?;
        let agents: Vec<String> = names.iter().map(|name| link(&base, &[name])).collect();
        let listed: String = agents.iter().map(|url| format!("\nA2A agent: {url}")).collect();
        let has_tools = !server.session.agents().tools(|_| true).await?.is_empty();
        let tools = if has_tools {
            format!("\nMCP server: {}", link(root, &["mcp"]))
        } else {
            String::new()
        };
        let text = format!("Convoke is listening at {}{listed}{tools}", server.url);
        say::report(json!({ "url": server.url, "agents": agents }), text)?;
        tokio::select! {
            () = interrupts.next() => {}
            () = files.keep_applying(&server), if args.watch => {}
        }
        drain(server, args.drain, interrupts).await;
        Ok(())
    })
}

/// A call that is cut off would be made, and paid for, again. The next start resumes all else.
pub async fn drain(server: Server, longest: Duration, mut interrupts: Interrupts) {
    let drain = server.service.drain().clone();
    drain.begin();
    let calls = || Some(drain.calls_in_flight()).filter(|it| *it > 0).map(|it| count(it, "call"));
    if let Some(calls) = calls() {
        say::note(format_args!("waiting for {calls} in flight; another signal stops at once"));
    }
    tokio::select! {
        _ = tokio::time::timeout(longest, drain.until_calls_end()) => {}
        () = interrupts.next() => {}
    }
    drain.finish();
    server.close().await;
    if let Some(calls) = calls() {
        say::warning(format_args!("{calls} did not end, and will be made again at the next start"));
    }
}
