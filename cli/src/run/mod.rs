//! `convoke run`: one run on a private server.

mod hints;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use convoke_runtime::{
    Answer, ApprovalView, Error, FAILURE_RUN, Json, Run, RunId, RunStatus, StartRequest,
};
use tracing::Level;

use self::hints::Hints;
use crate::offline::OfflineArgs;
use crate::process::{Interrupts, block_on};
use crate::progress::{Screen, Tree, line};
use crate::project::{Project, Purpose, object};
use crate::remote::approvals::describe;
use crate::say::{self, count, styled};
use crate::server::{Options, Server, temporary_data_dir};
use crate::stop::Stop;

/// Progress is read this often, however fast the run commits. Its end is seen at once.
const FRAME: Duration = Duration::from_millis(80);
/// How long an interrupted run has to cancel its remote tasks.
const CALLING_OFF: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct RunArgs {
    /// Files of flows, workflow definitions and TaskDefs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The workflow to run [default: the one that no other calls]
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// The run's input, a JSON object [default: input.json beside the definition]
    #[arg(long, value_name = "JSON|@FILE")]
    input: Option<String>,
    /// Labels that every run of the tree can read as {{context.NAME}}, a JSON object
    #[arg(long, value_name = "JSON|@FILE")]
    context: Option<String>,
    #[command(flatten)]
    isolation: OfflineArgs,
}

struct Ending {
    status: RunStatus,
    output: Json,
    reason: Option<String>,
}

pub fn run(args: &RunArgs) -> Result<(), Stop> {
    say::log_from(Level::WARN);
    let mut settings = crate::settings::read(&args.paths)?;
    // Someone is watching, and would rather hear that a provider is down.
    settings.limits.patience = 0;
    let project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let workflow = project.choose(args.workflow.as_deref())?;
    let input = project.input(workflow, args.input.as_deref())?;
    let context = object("--context", args.context.as_deref())?;
    let (name, context) = (workflow.checked.name.clone(), context.unwrap_or_default());
    let request = StartRequest { name, input: input.into(), context, ..Default::default() };
    let isolation = args.isolation.apply(&project, &mut settings)?;
    let data_dir = temporary_data_dir()?;
    block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let options = Options::private(&data_dir, isolation, settings);
        let server = Server::start(options, &project).await?;
        let id = server.session.starts().start(&request).await?;
        let ending = tokio::select! {
            ending = follow_to_end(&server, id) => ending?,
            () = interrupts.next() => return terminate(&server, id, interrupts).await,
        };
        server.close().await;
        say::report(&ending.output, format_args!("{:#}", ending.output))?;
        if ending.status == RunStatus::Completed {
            return Ok(());
        }
        let reason = ending.reason.unwrap_or_else(|| format!("it is {}", ending.status.as_str()));
        if !args.isolation.offline && reason.contains("_API_KEY") && project.script_file().is_some()
        {
            say::note("with --offline, a script answers the model calls and no key is needed");
        }
        Err(Stop::Failed(reason))
    })
}

/// Follows the run, and then its failure workflow, which would otherwise die with the server.
async fn follow_to_end(server: &Server, id: RunId) -> Result<Ending, Stop> {
    let ending = follow(server, id).await?;
    let failure_run = ending.output[FAILURE_RUN].as_str().and_then(|id| id.parse().ok());
    if let Some(id) = failure_run.filter(|_| ending.status != RunStatus::Completed) {
        follow(server, id).await?;
    }
    let mut left = 0;
    for other in hints::open_runs(&server.session).await? {
        left += usize::from(
            server.session.reader().read(other, |run, _| !run.status.is_final()).await?,
        );
    }
    if left > 0 {
        let left = count(left, "other run");
        say::warning(format_args!("{left} will be cut short; `convoke serve` lets them finish"));
    }
    Ok(ending)
}

/// Shows the run's progress until nothing that it set going is still going.
async fn follow(server: &Server, id: RunId) -> Result<Ending, Stop> {
    let session = &server.session;
    let mut tree = Tree::new(id);
    say::aside(session.reader().read(id, |run, _| line::title(run)).await?);
    let (screen, mut hints) = (Screen::new(), Hints::new(server));
    loop {
        let is_over = session.reader().wait(id, FRAME, Run::is_over).await?;
        screen.show(tree.frame(&mut session.reader()).await?);
        if is_over {
            break;
        }
        if !hints.is_time_to_look() {
            continue;
        }
        for approval in hints.approvals(id).await? {
            put_to_user(server, &screen, approval).await?;
        }
        for hint in hints.due().await? {
            screen.above(|| say::note(hint));
        }
    }
    drop(screen);
    let (ending, verdict) =
        session.reader().read(id, |run, _| (ending_of(run), line::verdict(run))).await?;
    say::aside(verdict);
    let usage = session.trees().usage(id).await?.tree;
    if usage["tokens"] != 0 {
        say::aside(styled(line::usage(&usage)).dim());
    }
    Ok(ending)
}

/// Asks at the terminal. Without one, it says how to answer from another.
async fn put_to_user(server: &Server, screen: &Screen, approval: ApprovalView) -> Result<(), Stop> {
    let answer = screen.above(|| {
        say::aside(describe(&approval));
        say::ask("Approve this?")
    });
    let (Some(approves), Ok(task)) = (answer.transpose()?, approval.task_id.parse()) else {
        let command = format!("convoke approve {} --url {}", approval.task_id, server.url);
        screen.above(|| say::note(format_args!("it waits for `{command}`, or `deny`")));
        return Ok(());
    };
    let answer = Answer { approves, digest: Some(approval.digest), ..Answer::default() };
    match server.session.approvals().answer(task, answer).await {
        Err(Error::Conflict(why)) => screen.above(|| say::warning(why)),
        other => other?,
    }
    Ok(())
}

fn ending_of(run: &Run) -> Ending {
    let culprit = run.culprit.and_then(|task| run.tasks.get(task));
    let reason = run.reason.as_deref().map(|reason| line::without_ids(reason, run, culprit));
    Ending { status: run.status, output: run.output.clone(), reason }
}

/// Terminates the run, so that its agents are told to stop and its steps are undone.
async fn terminate(server: &Server, id: RunId, mut interrupts: Interrupts) -> Result<(), Stop> {
    // It is refused only if the run has just ended.
    if server.session.controls().terminate(id, Some("interrupted".to_owned())).await.is_ok() {
        let reader = server.session.reader();
        if reader.read(id, |run, _| run.is_undoing()).await? {
            say::note("undoing the steps that completed; another signal stops at once");
            tokio::select! {
                ending = follow(server, id) => ending?.reason.into_iter().for_each(say::note),
                () = interrupts.next() => {}
            }
        }
        reader.wait(id, CALLING_OFF, Run::is_over).await?;
    }
    Err(Stop::Interrupted)
}
