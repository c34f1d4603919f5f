//! Plays a tree to its end. Whenever it only waits, its approvals are answered or the clock is put on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use convoke_engine::{
    Account, AccountId, Answer, Approver, Decision, Hold, Inheritance, Intent, Millis, Namespace,
    Run, RunId, TaskId, TaskNo,
};
use convoke_plan::{Budget, Plan};
use convoke_runtime::base::Clock;
use convoke_runtime::launch::{Launcher, Lineage};
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::{Error, Identity, Runtime, StartRequest};

use super::name_of;

const LOOK_EVERY: Duration = Duration::from_millis(3);
/// Time enough for any flow, and too little for one that starts its own successor for ever.
const MOST_JUMPS: usize = 10_000;

/// What an approver does.
pub enum Reply {
    Answer(Answer),
    /// The approval is left to expire.
    Nothing,
}

pub struct Played {
    /// The root, and then all under it.
    pub runs: Vec<Run>,
    /// Why the root could not come to its end.
    pub stuck: Option<String>,
}

/// A run, as far as it matters to whether its tree only waits.
#[derive(PartialEq)]
struct Glance {
    id: RunId,
    changed: (Millis, usize),
    has_ended: bool,
    is_busy: bool,
    awaited: Vec<RunId>,
    approvals: Vec<TaskNo>,
    deadline: Option<Millis>,
}

impl Glance {
    fn of(run: &Run, _: &Plan) -> Self {
        let only_waits = |intent: &Intent| {
            matches!(intent, Intent::Poll { .. } | Intent::UndoChild | Intent::Deliver { .. })
        };
        let open = || run.open_tasks().map(|(_, task)| task);
        let asks = run.open_tasks().filter(|(_, task)| matches!(task.hold, Hold::Approval(_)));
        Self {
            id: run.id,
            changed: (run.updated, run.tasks.len()),
            has_ended: run.status.is_final(),
            is_busy: run.can_move() || !run.calls.values().all(|call| only_waits(&call.intent)),
            awaited: open().filter_map(|it| it.followed_run().or(run.child_to_undo(it))).collect(),
            approvals: asks.map(|(number, _)| number).collect(),
            deadline: run.next_deadline(),
        }
    }
}

pub struct Trials {
    runs: Runs,
    launcher: Launcher,
    clock: Clock,
}

impl Trials {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            runs: runtime.runs(&caller.namespace),
            launcher: runtime.launcher(caller),
            clock: runtime.clock(),
        }
    }

    /// Starts a run with the id, input and context of a recorded one, which may spend `usd` in all.
    pub async fn start_as(&self, recorded: &Run, usd: Option<f64>) -> Result<RunId, Error> {
        let (start, mut context) = (&recorded.start, recorded.start.inheritance.context.clone());
        context.namespace = Namespace::default();
        let id = AccountId::Inherited { fork: recorded.id, number: 0 };
        let limit =
            usd.map(|usd| Account { id, budget: Budget { usd: Some(usd), ..Budget::default() } });
        let inheritance =
            Inheritance { context, accounts: Vec::from_iter(limit), ..Inheritance::default() };
        let request = StartRequest {
            name: start.name.clone(),
            input: start.input.clone(),
            correlation_id: start.correlation_id.clone(),
            ..StartRequest::default()
        };
        let lineage = Lineage { inheritance: Some(inheritance), ..Lineage::default() };
        let mut launch = self.launcher.prepare(&request, lineage).await?;
        launch.start.thread = recorded.link_for_copy();
        self.launcher.launch(recorded.id, &launch, true, None).await.map(|_| recorded.id)
    }

    /// `ahead` is how far the server's clock is ahead.
    pub async fn play(
        &self,
        root: RunId,
        ahead: &AtomicU64,
        approver: impl Fn(&Run, &Plan, TaskNo) -> Result<Reply, String>,
    ) -> Result<Played, Error> {
        let mut stuck = Some(format!("it had not ended after {MOST_JUMPS} waits"));
        for _ in 0..MOST_JUMPS {
            let tree = self.settled(root).await?;
            if tree.first().is_none_or(|root| root.has_ended) {
                stuck = None;
                break;
            }
            if let Err(why) = self.move_on(&tree, ahead, &approver).await? {
                stuck = Some(why);
                break;
            }
        }
        Ok(Played { runs: self.runs.walk(root, false, |run, _| run.clone()).await?, stuck })
    }

    /// Waits until nothing is on its way in the tree. Its runs are read one by one, so twice.
    async fn settled(&self, root: RunId) -> Result<Vec<Glance>, Error> {
        let mut before = Vec::new();
        loop {
            let tree = self.runs.walk(root, false, Glance::of).await?;
            let has_ended = |id: &RunId| tree.iter().any(|run| run.id == *id && run.has_ended);
            if tree.iter().any(|run| run.is_busy || run.awaited.iter().any(has_ended)) {
                tokio::time::sleep(LOOK_EVERY).await;
            } else if tree == before {
                return Ok(tree);
            }
            before = tree;
        }
    }

    async fn move_on(
        &self,
        tree: &[Glance],
        ahead: &AtomicU64,
        approver: &impl Fn(&Run, &Plan, TaskNo) -> Result<Reply, String>,
    ) -> Result<Result<(), String>, Error> {
        for (run, task) in
            tree.iter().flat_map(|run| run.approvals.iter().map(|&task| (run.id, task)))
        {
            let digest =
                |run: &Run, plan: &Plan| run.pending_approval(plan, task).map(|it| it.digest);
            match self
                .runs
                .read(run, |run, plan| (approver(run, plan, task), digest(run, plan)))
                .await?
            {
                (Err(why), _) => return Ok(Err(why)),
                (Ok(Reply::Nothing), _) => {}
                (Ok(Reply::Answer(answer)), digest) => {
                    return self.answer(TaskId { run, task }, Answer { digest, ..answer }).await;
                }
            }
        }
        let Some((due, run)) = tree.iter().filter_map(|run| Some((run.deadline?, run.id))).min()
        else {
            return self.name_waiting(tree).await.map(Err);
        };
        ahead.fetch_add(due.saturating_sub(self.clock.now()), Relaxed);
        self.runs.transact(run, Purpose::Command, |_| Ok(Ok(()))).await
    }

    async fn answer(&self, id: TaskId, answer: Answer) -> Result<Result<(), String>, Error> {
        let approver = Approver { actor: "approver", groups: &[], may_approve_anything: true };
        let give = |decision: &mut Decision| {
            Ok(decision.answer_approval(id.task, &approver, &answer).map_err(|why| why.to_string()))
        };
        self.runs.transact(id.run, Purpose::Command, give).await
    }

    async fn name_waiting(&self, tree: &[Glance]) -> Result<String, Error> {
        let last_open =
            |run: &Run, _: &Plan| run.open_tasks().last().map(|(_, task)| name_of(run, task));
        let name = match tree.iter().rfind(|run| !run.has_ended) {
            Some(run) => self.runs.read(run.id, last_open).await?,
            None => None,
        };
        Ok(format!(
            "\"{}\" would wait for ever: give it a stub, an answer or a time limit",
            name.unwrap_or_default()
        ))
    }
}
