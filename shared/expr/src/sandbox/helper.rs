//! One helper process, as its parent sees it.

use std::io::{self, BufReader, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{serve, wire};
use crate::{Fault, Job, SandboxLimits, limits};

/// A helper keeps its own time. The parent steps in only if it is this much later still.
const GRACE: Duration = Duration::from_secs(2);
/// A job this long may have grown the helper, and only ending it is sure to free that memory.
const LONG_JOB: Duration = Duration::from_millis(250);

pub(super) struct Helper {
    process: Child,
    /// Its standard input and output: a socket, because a pipe has no timeouts.
    channel: BufReader<UnixStream>,
    last_job: Duration,
}

pub(super) enum Death {
    AtLimit(Fault),
    Unexplained(Fault),
}

impl Helper {
    pub(super) fn start(limits: &SandboxLimits, has_own_group: bool) -> Result<Self, Fault> {
        Self::spawn(limits, has_own_group)
            .map_err(|error| Fault::Limit(format!("the evaluator could not start: {error}")))
    }

    fn spawn(limits: &SandboxLimits, has_own_group: bool) -> io::Result<Self> {
        if !serve::is_installed() {
            // The copy would run the whole program again instead of serving.
            return Err(io::Error::other("`main` must call `serve_if_helper` first"));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let timeout = Some(limits.time.saturating_add(GRACE));
        ours.set_read_timeout(timeout)?;
        ours.set_write_timeout(timeout)?;
        // On Linux this link still works after the file has been replaced or removed.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(program);
        // Ctrl-C goes to the terminal's whole group, and must not fail the job in hand.
        if has_own_group {
            command.process_group(0);
        }
        let process = command
            .arg0("convoke-evaluator")
            .env_clear()
            .env(wire::MARKER, serde_json::to_string(limits)?)
            // The command's allocator would reserve 1 GiB at once, which counts against the limit.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::piped())
            .spawn()?;
        Ok(Self { process, channel: BufReader::new(ours), last_job: Duration::ZERO })
    }

    /// The outer error means that the helper is gone or stuck.
    pub(super) fn ask(&mut self, job: &Job, input: &[u8]) -> io::Result<Result<Vec<u8>, Fault>> {
        let started = Instant::now();
        wire::send(self.channel.get_ref(), &(&job.language, &job.source), input)?;
        let (fault, result): (Option<Fault>, _) = wire::receive(&mut self.channel)?;
        self.last_job = started.elapsed();
        Ok(fault.map_or(Ok(result), Err))
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        self.last_job < LONG_JOB
    }

    pub(super) fn cause_of_death(mut self, error: &io::Error, limits: &SandboxLimits) -> Death {
        let status = self.end();
        let last_words = self.process.stderr.take().and_then(|pipe| io::read_to_string(pipe).ok());
        // Rust aborts on both a failed allocation and a full stack; only its message tells which.
        let said = |words| last_words.as_ref().is_some_and(|text| text.contains(words));
        if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
            || status.as_ref().is_ok_and(|status| status.code() == Some(wire::OUT_OF_TIME))
        {
            Death::AtLimit(limits.time_exceeded())
        } else if said("memory allocation of") || said("capacity overflow") {
            Death::AtLimit(limits.memory_exceeded())
        } else if said("overflowed its stack") {
            Death::AtLimit(limits::stack_exceeded(limits.stack_bytes()))
        } else {
            let how = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            Death::Unexplained(Fault::Limit(format!("the evaluator died ({how})")))
        }
    }

    fn end(&mut self) -> io::Result<std::process::ExitStatus> {
        self.process.kill()?;
        self.process.wait()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // Should this fail, the helper still exits when it finds its input closed.
        let _ = self.end();
    }
}
