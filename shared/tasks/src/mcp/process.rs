//! The stdio transport: a child process that reads and writes one message a line.

use std::collections::HashMap;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use convoke_calls::json::parse;
use convoke_calls::{Failure, Revealed};
use convoke_plan::check_value_count;
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::rpc;

/// Leads the server's process group, and ends the group once its own input closes, which even
/// kill -9 brings about. That also reaches what a launcher such as `npx` has started. The server's
/// input closes at the same time, so it first has a moment to end by itself.
const WATCHDOG: &str = "trap '' TERM; read _; sleep 1; kill -TERM 0; sleep 2; kill -KILL 0";
/// How much of the end of its stderr is kept.
const STDERR_BYTES: usize = 1500;
/// How long the rest of its output, and its exit status, may take once it has begun to end.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Dropping it ends the process.
pub(super) struct Process {
    /// As in "the MCP server `files`".
    pub server: String,
    pub secrets: Revealed,
    input: mpsc::UnboundedSender<String>,
    state: Arc<Mutex<State>>,
    _watchdog: PipeWriter,
}

#[derive(Default)]
struct State {
    waiting: HashMap<u64, oneshot::Sender<Value>>,
    stderr: Vec<u8>,
    /// How it ended, as in "ended with exit status: 1".
    ending: Option<String>,
}

impl Process {
    pub fn start(
        mut command: Command,
        server: String,
        secrets: Revealed,
        reply_limit: usize,
    ) -> io::Result<Self> {
        let (watchdog, _watchdog) = start_watchdog()?;
        let group = watchdog.id().cast_signed();
        drop(reap(watchdog)?);
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1).process_group(group);
        let exit = reap(command.spawn()?)?;
        let (input, lines) = mpsc::unbounded_channel();
        let state = Arc::<Mutex<State>>::default();
        tokio::spawn(write(Sender::from_owned_fd(stdin.1.into())?, lines));
        let reader = Reader { state: state.clone(), input: input.downgrade(), reply_limit };
        let stdout = Receiver::from_owned_fd(stdout.0.into())?;
        tokio::spawn(reader.run(stdout, Receiver::from_owned_fd(stderr.0.into())?, exit));
        Ok(Self { server, secrets, input, state, _watchdog })
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().ending.is_some()
    }

    /// If the process has ended, the next request says so.
    pub fn send(&self, message: &Value) {
        drop(self.input.send(format!("{message}\n")));
    }

    pub async fn request(&self, id: u32, request: &Value) -> Result<Value, Failure> {
        let (sender, response) = oneshot::channel();
        self.state.lock().expect(id, sender);
        self.send(request);
        response.await.map_err(|_| {
            let ending = self.state.lock().ending.clone();
            self.failure(ending.as_deref().unwrap_or("gave no response"))
        })
    }

    /// With the end of its stderr, which usually has the cause.
    pub fn failure(&self, what: &str) -> Failure {
        let state = self.state.lock();
        let stderr = String::from_utf8_lossy(&state.stderr);
        // A word that was cut could be the end of a secret, which would not be recognized.
        let is_cut = state.stderr.len() == STDERR_BYTES;
        let stderr = stderr.trim_start_matches(|c: char| is_cut && !c.is_whitespace());
        Failure::retryable(match stderr.trim() {
            "" => format!("{} {what}", self.server),
            said => format!("{} {what}; its stderr ends: {said}", self.server),
        })
    }
}

impl State {
    /// Once the process has ended, `sender` is dropped at once.
    fn expect(&mut self, id: u32, sender: oneshot::Sender<Value>) {
        self.waiting.retain(|_, sender| !sender.is_closed());
        if self.ending.is_none() {
            self.waiting.insert(id.into(), sender);
        }
    }
}

fn start_watchdog() -> io::Result<(Child, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG]).env_clear().envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
    shell.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok((shell.spawn()?, writer))
}

fn reap(mut child: Child) -> io::Result<oneshot::Receiver<ExitStatus>> {
    let (sender, exit) = oneshot::channel();
    std::thread::Builder::new().spawn(move || child.wait().map(|status| sender.send(status)))?;
    Ok(exit)
}

/// A task of its own, so that a call which is cut off never leaves half a line.
async fn write(mut stdin: Sender, mut lines: mpsc::UnboundedReceiver<String>) -> io::Result<()> {
    while let Some(line) = lines.recv().await {
        stdin.write_all(line.as_bytes()).await?;
    }
    Ok(())
}

struct Reader {
    state: Arc<Mutex<State>>,
    input: mpsc::WeakUnboundedSender<String>,
    reply_limit: usize,
}

impl Reader {
    async fn run(self, stdout: Receiver, stderr: Receiver, exit: oneshot::Receiver<ExitStatus>) {
        let (stderr, exit) = (tokio::spawn(keep_end(stderr, self.state.clone())), exit.shared());
        // Its own children may keep its output open.
        let read = tokio::select! {
            read = self.read(stdout) => read,
            () = exit.clone().then(|_| sleep(LAST_WORDS)) => Ok(()),
        };
        let ending = match read {
            Err(why) => why,
            Ok(()) => {
                drop(timeout(LAST_WORDS, stderr).await);
                match timeout(LAST_WORDS, exit).await {
                    Ok(Ok(status)) => format!("ended with {status}"),
                    _ => "closed its output".to_owned(),
                }
            }
        };
        let mut state = self.state.lock();
        state.ending = Some(ending);
        state.waiting.clear();
    }

    async fn read(&self, stdout: Receiver) -> Result<(), String> {
        let (mut stdout, limit) = (BufReader::new(stdout), self.reply_limit);
        loop {
            let mut line = Vec::new();
            match (&mut stdout).take(limit as u64 + 1).read_until(b'\n', &mut line).await {
                Ok(0) | Err(_) => return Ok(()),
                Ok(length) if length > limit => {
                    return Err(format!("wrote a message over the limit of {limit} bytes"));
                }
                Ok(_) => check_value_count("wrote a message that", &line, limit)?,
            }
            // Servers do print banners and log lines here, though they should not.
            self.take(parse(&String::from_utf8_lossy(&line)).unwrap_or_default());
        }
    }

    fn take(&self, message: Value) {
        if let Some((response, input)) = rpc::response_to(&message).zip(self.input.upgrade()) {
            drop(input.send(format!("{response}\n")));
        } else if let Some(id) = message["id"].as_u64().filter(|_| rpc::is_response(&message))
            && let Some(caller) = self.state.lock().waiting.remove(&id)
        {
            drop(caller.send(message));
        }
    }
}

/// Reads all of it, since a full pipe would block the server.
async fn keep_end(mut stderr: Receiver, state: Arc<Mutex<State>>) {
    let mut chunk = vec![0; 8192];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let kept = &mut state.lock().stderr;
        kept.extend_from_slice(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(STDERR_BYTES));
    }
}
