//! The servers of `[mcp.NAME]`. Each session is a process of its own.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::sync::Arc;

use convoke_calls::mcp::{McpServer, McpSession, StdioServer};
use convoke_calls::{Failure, Namespace, Revealed, Secrets};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::process::Process;

/// All that a server gets of Convoke's environment, which holds keys. The official SDKs pass these
/// too, but for the last two.
const INHERITED: [&str; 8] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "TMPDIR"];

pub(super) struct StdioServers {
    /// `None` where no child process can be kept.
    listed: Option<BTreeMap<String, StdioServer>>,
    secrets: Arc<dyn Secrets>,
    /// By session id.
    running: Mutex<HashMap<String, Arc<Process>>>,
}

impl StdioServers {
    pub fn new(listed: Option<BTreeMap<String, StdioServer>>, secrets: Arc<dyn Secrets>) -> Self {
        Self { listed, secrets, running: Mutex::default() }
    }

    /// The process ends when it is dropped, unless it has been given to `keep`.
    pub async fn start(
        &self,
        server: &McpServer,
        namespace: &Namespace,
        reply_limit: usize,
    ) -> Result<Arc<Process>, Failure> {
        let (name, written) = (&server.address, self.written(server, namespace)?);
        let mut words = written.command.iter();
        let mut command = Command::new(words.next().map_or("", String::as_str));
        let inherited = INHERITED.into_iter().filter_map(|it| Some((it, std::env::var_os(it)?)));
        command.args(words).env_clear().envs(inherited).envs(&written.env);
        if let Some(directory) = &written.directory {
            command.current_dir(directory);
        }
        let mut given = Vec::new();
        for (variable, secret) in &written.secrets {
            let found = self.secrets.get(secret).await;
            let value =
                found.map_err(|why| Failure::retryable(why.to_string()))?.ok_or_else(|| {
                    Failure::terminal(format!(
                        "[mcp.{name}] lacks a secret: {}",
                        self.secrets.cure(secret)
                    ))
                })?;
            command.env(variable, value.expose_secret());
            given.push(value);
        }
        let secrets = Revealed::of(given.iter().map(ExposeSecret::expose_secret));
        let started =
            Process::start(command, format!("the MCP server `{name}`"), secrets, reply_limit);
        started.map(Arc::new).map_err(|why| {
            Failure::retryable(format!(
                "the MCP server `{name}` did not start: {why}; check `command` and `directory` in \
                 [mcp.{name}], and that the program is installed"
            ))
        })
    }

    /// Gives the id of its session.
    pub fn keep(&self, process: Arc<Process>) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        self.running.lock().insert(id.clone(), process);
        id
    }

    /// `None` if its process has ended, or was started before Convoke's restart.
    pub fn find(&self, session: &McpSession) -> Option<Arc<Process>> {
        let mut running = self.running.lock();
        let id = session.id.as_ref()?;
        if running.get(id)?.has_ended() {
            running.remove(id);
        }
        running.get(id).cloned()
    }

    pub fn stop(&self, id: &str) {
        self.running.lock().remove(id);
    }

    fn written(&self, server: &McpServer, namespace: &Namespace) -> Result<&StdioServer, Failure> {
        let name = &server.address;
        let refuse = |why: String| Err(Failure::terminal(why));
        let Some(listed) = &self.listed else {
            return refuse(format!(
                "`{name}` would be an MCP server on stdio, and on AWS no process lasts from one \
                 call to the next; serve it over Streamable HTTP, and give its URL"
            ));
        };
        let Some(written) = listed.get(name) else {
            return refuse(format!(
                "no MCP server is named `{name}`; add [mcp.{name}] to convoke.toml, or give a full \
                 http:// or https:// URL"
            ));
        };
        let is_served =
            |all: &Vec<String>| all.iter().any(|it| it == "*" || it == namespace.as_str());
        if !written.namespaces.as_ref().map_or(namespace.is_default(), is_served) {
            return refuse(format!(
                "the MCP server `{name}` is not for the namespace {namespace}; add that to \
                 `namespaces` in [mcp.{name}]"
            ));
        }
        if !server.headers.is_empty() {
            return refuse(format!(
                "the MCP server `{name}` is on stdio, which has no `headers`; use `env` or \
                 `secrets` in [mcp.{name}]"
            ));
        }
        Ok(written)
    }
}
