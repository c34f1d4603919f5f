//! The command line. Each command's own options are beside its code.

use clap::{Parser, Subcommand};
use clap_complete::Shell;

use crate::agent::AgentCommand;
use crate::backup::BackupArgs;
use crate::graph::GraphArgs;
use crate::init::InitArgs;
use crate::mcp::McpArgs;
use crate::remote::RemoteArgs;
use crate::remote::approvals::AnswerArgs;
use crate::remote::chat::ChatArgs;
use crate::remote::controls::{ControlArgs, EndArgs, RetryArgs};
use crate::remote::cost::CostArgs;
use crate::remote::erase::EraseArgs;
use crate::remote::export::ExportArgs;
use crate::remote::import::ImportArgs;
use crate::remote::keys::{AuditArgs, KeysArgs};
use crate::remote::list::ListArgs;
use crate::remote::releases::{ApplyArgs, RollbackArgs};
use crate::remote::show::{EventsArgs, OneRun};
use crate::remote::start::{ForkArgs, StartArgs};
use crate::remote::upkeep::DoctorArgs;
use crate::replay::ReplayArgs;
use crate::run::RunArgs;
use crate::serve::ServeArgs;
use crate::trial::{RehearseArgs, TestArgs};
use crate::validate::ValidateArgs;

const RUN_STATUS: &str = "Exit status: 0 if the run completed; 1 if it failed, timed out or was \
    terminated;\n2 for bad usage or a bad definition; 130 if interrupted.";

/// A durable orchestrator for AI agents.
#[derive(Parser)]
#[command(
    name = "convoke",
    version,
    after_help = "Try: convoke init demo && convoke run demo --offline"
)]
pub struct Invocation {
    /// Print the result as JSON, on one line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small project that runs as it is
    Init(InitArgs),
    /// Run one workflow to its end, and print its output as JSON
    #[command(after_help = RUN_STATUS)]
    Run(RunArgs),
    /// Serve the console, Conductor's API, A2A and MCP, keeping runs in a data directory
    #[command(
        after_help = "Set CONVOKE_API_KEY to require a key. Any bind but loopback needs one."
    )]
    Serve(ServeArgs),
    /// Serve flows as tools to an MCP client, on standard input and output
    Mcp(McpArgs),
    /// Check definitions without running them
    #[command(after_help = "Exit status: 0 if all are valid, with or without warnings; else 2.")]
    Validate(ValidateArgs),
    /// Print a workflow as a Mermaid flowchart
    Graph(GraphArgs),
    /// Run exported runs again under edited definitions, with no outside call
    #[command(after_help = "Exit status: 0 if none diverges; 1 if one does; 2 for a bad file.")]
    Replay(ReplayArgs),
    /// Run the cases in *.test.yaml files, with no outside call
    #[command(
        after_help = "Exit status: 0 if every case passes; 1 if one fails; 2 for a bad file."
    )]
    Test(TestArgs),
    /// Try edited definitions on exported runs, paying only for the model calls that differ
    #[command(
        after_help = "Exit status: 0 if no output or outside call changes; 1 if one does, or a run stops; 2 for a bad file."
    )]
    Rehearse(RehearseArgs),
    /// Try an A2A agent before delegating to it
    #[command(subcommand)]
    Agent(AgentCommand),

    /// Start a run on a server, and print its id
    Start(StartArgs),
    /// Talk to a flow that a server serves, a line to a turn
    #[command(after_help = "Exit status: 0 if every turn had an answer; 1 if one failed.")]
    Chat(ChatArgs),
    /// List a server's runs
    List(ListArgs),
    /// Show a run and its steps as they stand
    Show(OneRun),
    /// Follow a run to its end, and print its output as JSON
    #[command(after_help = RUN_STATUS)]
    Watch(OneRun),
    /// Print a run's raw events
    Events(EventsArgs),
    /// List the model calls, tool calls, verdicts and children of a run's tree
    Evidence(OneRun),
    /// Show the tokens and cost of a run and its tree, or of all runs
    Cost(CostArgs),
    /// Have runs begin nothing new
    Pause(ControlArgs),
    /// Have paused runs go on
    Resume(ControlArgs),
    /// End runs and all under them; calls in flight finish
    Cancel(EndArgs),
    /// End runs and all under them, and cut off calls in flight
    Kill(EndArgs),
    /// Erase runs for good, with all that they started
    Erase(EraseArgs),
    /// Give the failed steps of ended runs another attempt
    #[command(
        after_help = "Filters choose no child, and no TERMINATED run unless they name that status.\n\
        A run that has been forked is still chosen, and would make its calls again."
    )]
    Retry(RetryArgs),
    /// Start a new run from a step of an old one, with the results before that step
    Fork(ForkArgs),
    /// Say yes to an approval that waits
    Approve(AnswerArgs),
    /// Say no to an approval that waits
    Deny(AnswerArgs),

    /// Show how files differ from a server's definitions, and make them its next release
    Apply(ApplyArgs),
    /// Make an earlier release current again
    Rollback(RollbackArgs),
    /// Make, list and revoke a server's keys
    Keys(KeysArgs),
    /// Show who registered, controlled or approved what
    Audit(AuditArgs),
    /// Check a server's keys, sweeper, queues, triggers and models
    #[command(after_help = "Exit status: 0 if no check fails; 1 if one does; 2 for a wrong key.")]
    Doctor(DoctorArgs),
    /// Have a stack's dead letters delivered again
    Redrive(RemoteArgs),
    /// Copy a data directory as of one moment, whether or not a server is using it
    Backup(BackupArgs),
    /// Write trees of runs from a server to a file
    Export(ExportArgs),
    /// Give a server the runs in an export file
    Import(ImportArgs),
    /// Print the script with which a shell completes these commands
    Completions { shell: Shell },
}
