//! The `convoke` command.

mod agent;
mod args;
mod backup;
mod connections;
mod export_file;
mod graph;
mod init;
mod mcp;
mod offline;
mod process;
mod progress;
mod project;
mod remote;
mod replay;
mod replayed;
mod run;
mod say;
mod self_token;
mod serve;
mod server;
mod settings;
mod stop;
mod trial;
mod validate;
mod watch_files;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use serde_json::json;

use args::{Command, Invocation};
use remote::controls::{Control, ControlArgs, Detail};
use remote::{
    Remote, RemoteArgs, approvals, chat, cost, erase, export, import, keys, list, releases, show,
    start, upkeep, watch,
};
use stop::Stop;

/// Most of the work is building and dropping JSON, and the system's allocator took a fifth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// With the default of 1,000, what one wide fan-out has freed is still held at the peak of the next.
const FREED_MEMORY_KEPT_MS: std::ffi::c_long = 10;

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, FREED_MEMORY_KEPT_MS);
    let Invocation { json, command } = Invocation::parse();
    say::use_json(json);
    carry_out(command).map_or_else(Stop::report, |()| ExitCode::SUCCESS)
}

#[rustfmt::skip]
fn carry_out(command: Command) -> Result<(), Stop> {
    match command {
        Command::Init(it) => init::init(&it),
        Command::Run(it) => run::run(&it),
        Command::Serve(it) => serve::serve(&it),
        Command::Mcp(it) => mcp::mcp(&it),
        Command::Validate(it) => validate::validate(&it),
        Command::Graph(it) => graph::graph(&it),
        Command::Replay(it) => replay::replay(&it),
        Command::Test(it) => trial::test(&it),
        Command::Rehearse(it) => trial::rehearse(&it),
        Command::Agent(it) => agent::agent(&it),
        Command::Start(it) => on(&it.remote, async |at| start::start(at, &it).await),
        Command::Chat(it) => on(&it.remote, async |at| chat::chat(at, &it).await),
        Command::List(it) => on(&it.remote, async |at| list::list(at, &it).await),
        Command::Show(it) => on(&it.remote, async |at| show::show(at, it.run).await),
        Command::Watch(it) => on(&it.remote, async |at| watch::watch(at, it.run).await),
        Command::Events(it) => on(&it.of.remote, async |at| show::events(at, &it).await),
        Command::Evidence(it) => on(&it.remote, async |at| show::evidence(at, it.run).await),
        Command::Cost(it) => on(&it.remote, async |at| cost::cost(at, &it).await),
        Command::Pause(it) => steer(Control::PAUSE, &it, None),
        Command::Resume(it) => steer(Control::RESUME, &it, None),
        Command::Cancel(it) => steer(Control::CANCEL, &it.control, it.reason.as_deref()),
        Command::Kill(it) => steer(Control::KILL, &it.control, it.reason.as_deref()),
        Command::Erase(it) => on(&it.remote, async |at| erase::erase(at, &it).await),
        Command::Retry(it) => on(&it.control.remote, async |at| it.retry(at).await),
        Command::Fork(it) => on(&it.remote, async |at| start::fork(at, &it).await),
        Command::Approve(it) => on(&it.remote, async |at| approvals::answer(at, &it, true).await),
        Command::Deny(it) => on(&it.remote, async |at| approvals::answer(at, &it, false).await),
        Command::Apply(it) => on(&it.remote, async |at| releases::apply(at, &it).await),
        Command::Rollback(it) => on(&it.remote, async |at| releases::roll_back(at, &it).await),
        Command::Keys(it) => on(&it.remote, async |at| keys::keys(at, &it).await),
        Command::Audit(it) => on(&it.remote, async |at| keys::audit(at, &it).await),
        Command::Doctor(it) => on(&it.remote, async |at| upkeep::doctor(at, &it).await),
        Command::Redrive(it) => on(&it, upkeep::redrive),
        Command::Backup(it) => backup::backup(&it),
        Command::Export(it) => on(&it.remote, async |at| export::export(at, &it).await),
        Command::Import(it) => on(&it.remote, async |at| import::import(at, &it).await),
        Command::Completions { shell } => completions(shell),
    }
}

fn steer(control: Control, args: &ControlArgs, reason: Option<&str>) -> Result<(), Stop> {
    on(&args.remote, async |at| control.apply(at, args, Detail::Reason(reason)).await)
}

fn completions(shell: Shell) -> Result<(), Stop> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Invocation::command(), "convoke", &mut script);
    let script = String::from_utf8_lossy(&script);
    say::report(json!({ "script": script }), script.trim_end())
}

fn on(
    server: &RemoteArgs,
    command: impl AsyncFnOnce(&Remote) -> Result<(), Stop>,
) -> Result<(), Stop> {
    process::block_on(command(&Remote::new(server)?))
}
