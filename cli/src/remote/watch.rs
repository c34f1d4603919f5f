//! `convoke watch`.

use std::collections::HashSet;
use std::time::Duration;

use convoke_runtime::{ApprovalView, Run, RunId, RunStatus};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::mirror::Mirror;
use super::{Remote, approvals};
use crate::progress::{Runs, Screen, Tree, line};
use crate::say::{self, printable};
use crate::stop::Stop;

/// A server that is being restarted is waited for this long.
const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_FOR_APPROVALS: Duration = Duration::from_secs(3);

/// Looks come further apart as a wait goes on, since on AWS each is paid for.
pub fn pause(since: Instant) -> Duration {
    (since.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(2))
}

pub async fn watch(server: &Remote, id: RunId) -> Result<(), Stop> {
    let mut mirror = Mirror::of(server);
    say::aside(mirror.look(id, |run, _| line::title(run)).await?);
    let (screen, mut tree, mut told) = (Screen::new(), Tree::new(id), HashSet::new());
    let [began, mut answered, mut asked] = [Instant::now(); 3];
    loop {
        match tree.frame(&mut mirror).await {
            Err(Stop::Failed(_)) if answered.elapsed() < PATIENCE => {}
            frame => {
                let frame = frame?;
                let is_over = frame.is_over;
                screen.show(frame);
                answered = Instant::now();
                if is_over {
                    break;
                }
            }
        }
        if asked.elapsed() > LOOK_FOR_APPROVALS {
            let waiting: Vec<ApprovalView> =
                approvals::waiting(server, id).await.unwrap_or_default();
            for approval in waiting.iter().filter(|it| told.insert(it.digest.clone())) {
                screen.above(|| say::aside(approvals::describe_with_command(approval)));
            }
            let question = mirror.look(id, |run, _| run.question()).await.unwrap_or_default();
            if let Some((_, question)) =
                question.filter(|(_, it)| !it.message.is_null() && told.insert(it.id.to_string()))
            {
                let asks = printable(&question.message.to_string());
                screen.above(|| {
                    say::aside(format_args!(
                        "It asks {asks:.200}: answer in the console's inbox, or in its thread"
                    ))
                });
            }
            asked = Instant::now();
        }
        sleep(pause(began)).await;
    }
    drop(screen);
    mirror.look(id, |run, _| report(run)).await?
}

fn report(run: &Run) -> Result<(), Stop> {
    let Run { id, status, output, reason, .. } = run;
    say::aside(line::verdict(run));
    let all = json!({ "workflowId": id, "status": status, "output": output, "reasonForIncompletion": reason });
    say::report(all, format_args!("{output:#}"))?;
    match status {
        RunStatus::Completed => Ok(()),
        _ => Err(Stop::Failed(printable(reason.as_deref().unwrap_or(status.as_str())))),
    }
}
