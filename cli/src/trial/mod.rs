//! `convoke test` and `convoke rehearse`, which play each run on a private server of its own.

mod junit;
mod rehearse;
mod test;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use convoke_runtime::base::Clock;
use convoke_runtime::{Error, Plan, Run, RunId, Settings, TaskNo};
use convoke_service::Session;
use convoke_service::trial::{Played, Reply};
use convoke_tasks::{Confinement, ModelScript};

pub use self::rehearse::{RehearseArgs, rehearse};
pub use self::test::{TestArgs, test};
use crate::offline::Isolation;
use crate::process::{Interrupts, block_on};
use crate::project::Project;
use crate::server::{Options, Server, temporary_data_dir};
use crate::stop::Stop;

/// The inner error says why the run could not start.
fn play(
    project: &Project,
    settings: Settings,
    replies: Option<ModelScript>,
    start: impl AsyncFnOnce(&Session) -> Result<RunId, Error>,
    approver: impl Fn(&Run, &Plan, TaskNo) -> Result<Reply, String>,
) -> Result<Result<Played, String>, Stop> {
    let (data_dir, ahead) = (temporary_data_dir()?, Arc::<AtomicU64>::default());
    let isolation = Isolation { replies, confinement: Confinement::OwnAgents };
    let options = Options {
        clock: Clock::ahead(ahead.clone()),
        ..Options::private(&data_dir, isolation, settings)
    };
    block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let server = Server::start(options, project).await?;
        let root = match start(&server.session).await {
            Err(refusal) if refusal.is_refusal() => return Ok(Err(refusal.to_string())),
            started => started?,
        };
        let trials = server.session.trials();
        tokio::select! {
            played = trials.play(root, &ahead, approver) => Ok(Ok(played?)),
            () = interrupts.next() => Err(Stop::Interrupted),
        }
    })
}
