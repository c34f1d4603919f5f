//! Tries a workflow with made-up results. It runs in memory on a clock of its own, so it makes no
//! outside call, waits out no retry and stores no run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Decision, Hold, Intent, Millis, Outcome, Run, TaskNo, TaskStatus, Update};
use convoke_runtime::base::Clock;
use convoke_runtime::launch::{Launch, Launcher, Lineage, or_default, read_request};
use convoke_runtime::runs::Decider;
use convoke_runtime::views::child_outcome;
use convoke_runtime::{Error, Identity, RunView, Runtime, StartRequest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TestRequest {
    #[serde(flatten)]
    start: StartRequest,
    /// That of `start`, which cannot be read through `flatten`.
    #[serde(deserialize_with = "or_default")]
    input: Map<String, Value>,
    /// For each task reference, the results of its attempts in order.
    #[serde(deserialize_with = "or_default")]
    task_ref_to_mock_output: BTreeMap<String, VecDeque<Mock>>,
    /// For a SUB_WORKFLOW task's reference, the test of its child.
    #[serde(deserialize_with = "or_default")]
    sub_workflow_test_request: BTreeMap<String, TestRequest>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Mock {
    /// COMPLETED if it is absent.
    #[schemars(with = "Option<String>")]
    status: Option<TaskStatus>,
    #[serde(deserialize_with = "or_default")]
    output: Map<String, Value>,
    /// In milliseconds, as is `queueWaitTime`.
    execution_time: Option<u32>,
    queue_wait_time: Option<u32>,
}

impl TestRequest {
    pub fn read(written: Value) -> Result<Self, Error> {
        read_request("the test request", written)
    }
}

struct DryRun<'a> {
    runner: &'a DryRuns,
    launch: Launch,
    run: Run,
    now: Millis,
    deadline: Instant,
}

pub struct DryRuns {
    launcher: Launcher,
    decider: Decider,
    clock: Clock,
}

impl DryRuns {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            launcher: runtime.launcher(caller),
            decider: runtime.decider(),
            clock: runtime.clock(),
        }
    }

    /// Gives the run as it stands when it ends, or when no open task has a mock.
    pub async fn play(&self, test: TestRequest) -> Result<RunView, Error> {
        let done = DryRun::play(self, test, 0, Instant::now() + LONGEST).await?;
        Ok(RunView::of(&done.run, &done.launch.plan, true))
    }
}

impl<'a> DryRun<'a> {
    async fn play(
        runner: &'a DryRuns,
        mut test: TestRequest,
        depth: u32,
        deadline: Instant,
    ) -> Result<Self, Error> {
        let (launch, _) = runner
            .launcher
            .prepare_alone(
                &StartRequest { input: test.input.clone().into(), ..test.start.clone() },
                Lineage { depth, ..Lineage::default() },
            )
            .await?;
        let (run, start) = (Run::new(uuid::Uuid::now_v7().into()), launch.start.clone());
        let mut this = Self { runner, launch, run, now: runner.clock.now(), deadline };
        this.decide(0, |decision| _ = decision.start(start)).await?;
        while !this.run.status.is_final() && this.feed_one(&mut test, depth).await? {}
        Ok(this)
    }

    /// Advances the clock, applies a change, and moves the run on until it waits.
    async fn decide(
        &mut self,
        after: Millis,
        change: impl FnOnce(&mut Decision),
    ) -> Result<(), Error> {
        self.now += after;
        let (decider, mut change) = (&self.runner.decider, Some(change));
        while change.is_some() || self.run.can_move() {
            if Instant::now() > self.deadline {
                let why = format!(
                    "the test is over the limit of {} s: give it less to do",
                    LONGEST.as_secs()
                );
                return Err(Error::Invalid(why));
            }
            let cx = decider.context(&self.launch.plan, self.now, 0);
            let mut decision = Decision::new(&mut self.run, cx);
            change.take().into_iter().for_each(|change| change(&mut decision));
            decider.advance(&mut decision).await;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Moves the first open task that can be moved. False if there is none.
    async fn feed_one(&mut self, test: &mut TestRequest, depth: u32) -> Result<bool, Error> {
        let open: Vec<TaskNo> = self.run.open_tasks().map(|(number, _)| number).collect();
        let mut next_start = None;
        for number in open {
            let task = &self.run.tasks[number];
            let (reference, plain) = (self.run.full_reference(task), &task.spec.reference);
            let call = if let Hold::Call(call) = task.hold { Some(call) } else { None };
            let step =
                call.and_then(|call| self.run.calls.get(&call)).map(|call| call.intent.clone());
            match (task.hold, call, step) {
                (Hold::Nothing | Hold::Members, ..) => continue,
                (Hold::Alarm(at), ..) if task.status == TaskStatus::Scheduled => {
                    next_start = Some(next_start.map_or(at, |other| at.min(other)));
                    continue;
                }
                (_, Some(call), Some(Intent::Admit)) => {
                    self.decide(0, |decision| {
                        decision.outcome(call, Outcome::Completed(Value::Null))
                    })
                    .await?;
                    return Ok(true);
                }
                _ => {}
            }
            let mocks = &mut test.task_ref_to_mock_output;
            let key = if mocks.contains_key(&reference) { &reference } else { plain };
            if let Some(mock) = mocks.get_mut(key).and_then(VecDeque::pop_front) {
                return self.feed(number, call, mock).await.map(|()| true);
            }
            if let Some((mut child, call)) =
                test.sub_workflow_test_request.get(plain).cloned().zip(call)
            {
                let input = &task.spec.input;
                child.input = input["workflowInput"].as_object().cloned().unwrap_or_default();
                if child.start.name.is_empty() {
                    child.start.name =
                        input["subWorkflowName"].as_str().unwrap_or_default().to_owned();
                }
                let child =
                    Box::pin(Self::play(self.runner, child, depth + 1, self.deadline)).await?.run;
                if child.status.is_final() {
                    let outcome = child_outcome(&child, self.run.task_id(number));
                    return self
                        .decide(0, |decision| decision.outcome(call, outcome))
                        .await
                        .map(|()| true);
                }
            }
        }
        let Some(at) = next_start else { return Ok(false) };
        self.decide(at.saturating_sub(self.now), |_| ()).await.map(|()| true)
    }

    async fn feed(&mut self, task: TaskNo, call: Option<u64>, mock: Mock) -> Result<(), Error> {
        let poll = |decision: &mut Decision| {
            _ = call.and_then(|call| decision.hand_out(call, None, None, &Default::default()))
        };
        self.decide(mock.queue_wait_time.unwrap_or(0).into(), poll).await?;
        self.decide(mock.execution_time.unwrap_or(0).into(), |_| ()).await?;
        let update = Update::new(mock.status.unwrap_or(TaskStatus::Completed), mock.output.into());
        let mut updated = Ok(());
        self.decide(0, |decision| updated = decision.update(task, update)).await?;
        Ok(updated?)
    }
}
