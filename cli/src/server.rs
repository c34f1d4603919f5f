//! The embedded back end, the runtime and the HTTP API, wired together in this process.

use std::env::{self, VarError};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use convoke_api::Oidc;
use convoke_embedded::Embedded;
use convoke_runtime::base::Clock;
use convoke_runtime::ports::HelperProcesses;
use convoke_runtime::{Identity, Parts, Price, Runtime, Settings};
use convoke_service::{Service, Session};
use convoke_tasks::{Calls, OwnServer, plain_client};
use convoke_telemetry::{Metrics, Telemetry};
use secrecy::SecretString;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use url::Url;

use crate::offline::Isolation;
use crate::process::WINDING_DOWN;
use crate::project::Project;
use crate::stop::Stop;
use crate::{connections, say, self_token};

pub const API_KEY: &str = "CONVOKE_API_KEY";
/// What a flow that names no model asks, when a script answers.
const SCRIPTED_MODEL: &str = "offline/script";
/// The same on Linux and macOS.
const SIGXFSZ: i32 = 25;
/// The system lowers it to its own maximum.
const BACKLOG: u32 = 65_535;
const USUAL_FILES: u64 = 1024;
/// For the database, the helpers' pipes and the like.
const OWN_FILES: usize = 96;
const ENOUGH_FOR_CLIENTS: usize = 8000;
const MOST_CONNECTIONS: usize = 50_000;
/// The longest that a request waits for a run before it is answered with the run as it stands.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct Options<'a> {
    pub address: SocketAddr,
    pub data_dir: &'a Path,
    pub public_url: Option<String>,
    pub isolation: Isolation,
    pub settings: Settings,
    pub clock: Clock,
}

impl<'a> Options<'a> {
    /// For a server that only this command uses.
    pub fn private(data_dir: &'a TempDir, isolation: Isolation, settings: Settings) -> Self {
        Self {
            address: SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
            data_dir: data_dir.path(),
            public_url: None,
            isolation,
            settings: Settings { config: settings.config.without_triggers(), ..settings },
            clock: Clock::system(),
        }
    }
}

/// It must outlive the `block_on` in which a server writes to it.
pub fn temporary_data_dir() -> Result<TempDir, Stop> {
    let made = tempfile::Builder::new().prefix("convoke-").tempdir();
    made.map_err(|error| Stop::cannot("make a folder under TMPDIR", error))
}

/// Works until the `block_on` that it was started in returns.
pub struct Server {
    pub service: Service,
    /// The command line acts as the operator.
    pub session: Session,
    /// Where this machine reaches it.
    pub url: String,
    telemetry: Arc<Telemetry>,
    open: watch::Sender<()>,
    serving: JoinHandle<()>,
}

impl Server {
    /// No request is answered before the project is registered.
    pub async fn start(options: Options<'_>, project: &Project) -> Result<Self, Stop> {
        let Options { address, data_dir, public_url, isolation, mut settings, clock } = options;
        let Isolation { replies: script, confinement } = isolation;
        if script.is_some() && settings.models.is_empty() {
            settings.models.push(SCRIPTED_MODEL.to_owned());
            settings.config.prices.insert(SCRIPTED_MODEL.to_owned(), Price::default());
        }
        let api_key = api_key(address.ip())?;
        let files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or_else(|error| {
            say::warning(format_args!("cannot raise the limit on open files: {error}"));
            USUAL_FILES
        }) as usize;
        // A call to one of its own agents takes two files, and clients need some too.
        let for_calls = (files / 3).max(files.saturating_sub(ENOUGH_FOR_CLIENTS)).max(1);
        settings.most_calls = settings.most_calls.min(for_calls);
        let most_connections =
            files.saturating_sub(settings.most_calls + OWN_FILES).min(MOST_CONNECTIONS);
        // With SIGXFSZ caught, exceeding a limit on file size fails the write instead of killing
        // the process.
        drop(signal(SignalKind::from_raw(SIGXFSZ)));
        let (listener, address) =
            listen(address).map_err(|error| cannot_listen(address, &error))?;
        let embedded = Embedded::open(data_dir).map_err(|why| Stop::Refused(why.to_string()))?;

        let (url, alias) = local_urls(address);
        let self_token = self_token::kept_in(data_dir).map_err(|why| {
            Stop::cannot("keep the server's own token in its data directory", why)
        })?;
        let urls = public_url.iter().chain([&url]).chain(&alias).cloned().collect();
        let own = Some(OwnServer {
            urls,
            a2a_path: settings.a2a_path.clone(),
            token: Some(self_token.clone()),
        });
        let calls = convoke_tasks::Settings {
            own,
            script,
            confinement,
            connections: settings.config.connections.clone(),
            providers: settings.config.providers.clone(),
            mcp: settings.config.mcp.clone(),
            network: settings.config.network,
            is_exposed: !address.ip().to_canonical().is_loopback(),
            is_long_lived: true,
            ..convoke_tasks::Settings::from_env()
        };
        let backend = embedded.backend();
        let calls = Calls::new(calls, backend.secrets.clone())
            .map_err(|why| Stop::Refused(why.to_string()))?;
        let evaluator = Arc::new(HelperProcesses::default());
        let client = plain_client().map_err(|error| Stop::cannot("start the server", error))?;
        let (logs_runs, secrets) = (say::logs_json(), backend.secrets.clone());
        let telemetry =
            Telemetry::from_env(Metrics::Prometheus, logs_runs, client.clone(), secrets)
                .map_err(Stop::Refused)?;
        settings.serving_since = clock.now();
        let parts = Parts::new(backend, Arc::new(calls), evaluator, settings);
        let runtime = Runtime::new(Parts { observer: Some(telemetry.clone()), clock, ..parts });
        let service = Service::new(runtime.clone());
        let session = service.session(Identity::operator(true));
        register(&session, project).await?;

        let api = convoke_api::Settings {
            api_key,
            self_token,
            public_url,
            longest_wait: LONGEST_WAIT,
            longest_stream: None,
            largest_reply: None,
            oidc: Oidc::new(client),
        };
        let router = convoke_console::router(service.clone(), api.clone());
        let (open, closing) = watch::channel(());
        tokio::spawn(embedded.run(runtime));
        let serving =
            tokio::spawn(connections::serve(listener, router, api, most_connections, closing));
        tokio::spawn(telemetry.clone().keep_flushing());
        Ok(Self { service, session, url, telemetry, open, serving })
    }

    /// Takes no more requests, and answers those under way, such as the one that ended a run.
    pub async fn close(self) {
        drop(self.open);
        drop(tokio::time::timeout(WINDING_DOWN, self.serving).await);
        self.telemetry.flush().await;
    }
}

pub async fn register(session: &Session, project: &Project) -> Result<(), Stop> {
    if !project.task_defs.is_empty() {
        session.definitions().register_task_defs(&project.task_def_list()).await?;
    }
    let definitions: Vec<_> = project.workflows.iter().map(|each| each.written.clone()).collect();
    if !definitions.is_empty() {
        session.definitions().register(&definitions, true).await?;
    }
    Ok(())
}

fn api_key(bind: IpAddr) -> Result<Option<SecretString>, Stop> {
    match env::var(API_KEY) {
        Ok(key) if !key.trim().is_empty() => Ok(Some(key.trim().into())),
        Err(VarError::NotUnicode(_)) => Err(Stop::Refused(format!("{API_KEY} is not UTF-8"))),
        _ if bind.to_canonical().is_loopback() => Ok(None),
        _ => Err(Stop::Refused(format!(
            "other machines can reach {bind}, so it needs a key: set {API_KEY}, or leave out --bind"
        ))),
    }
}

/// Also gives the address with the port that was taken.
fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Else a restart would wait for the last process's connections to expire.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let taken = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, taken))
}

fn cannot_listen(address: SocketAddr, error: &io::Error) -> Stop {
    let why = match error.kind() {
        ErrorKind::AddrInUse => "the port is in use; stop what holds it, or choose another --port",
        ErrorKind::AddrNotAvailable => "this machine has no such address; choose another --bind",
        _ => &format!("{error}; choose another --port or --bind"),
    };
    Stop::Refused(format!("cannot listen on {address}: {why}"))
}

/// The URL that reaches a listener from this machine, and its `localhost` form if it has one.
/// The server's own token is sent to these, so neither may lead to another program.
fn local_urls(address: SocketAddr) -> (String, Option<String>) {
    let ip: IpAddr = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    };
    let is_localhost = ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST;
    let alias = is_localhost.then(|| format!("http://localhost:{}", address.port()));
    (format!("http://{}", SocketAddr::new(ip, address.port())), alias)
}

/// `base` with these path segments added, each escaped.
pub fn link(base: &str, segments: &[&str]) -> String {
    let Ok(mut url) = Url::parse(base) else { return base.to_owned() };
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url.into()
}
