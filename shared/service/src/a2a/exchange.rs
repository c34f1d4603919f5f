//! One caller's dealings with one agent. It sees only the tasks that it started there.

use std::sync::Arc;
use std::time::Duration;

use convoke_a2a::{Code, Error, Event, Task};
use convoke_engine::{Decision, Run, RunId, RunStatus, TaskId};
use convoke_plan::Plan;
use convoke_runtime::feed::{Detail, Feed, Feeds};
use convoke_runtime::launch::Launcher;
use convoke_runtime::runs::Runs;
use convoke_runtime::stores::PushConfigs;
use convoke_runtime::views::{Sight, a2a};
use convoke_runtime::{Identity, Runtime, Scope, Settings};
use serde_json::json;

use crate::definitions::Agent;

/// What the transport knows of the other side, besides its identity.
#[derive(Default)]
pub struct Peer {
    /// Whether the caller is a task of this deployment.
    pub is_own: bool,
    /// The calling task. The run that it starts is its child, and sends it a hint when it ends or
    /// asks for input.
    pub watcher: Option<TaskId>,
    /// Its pushes may go to loopback and private addresses.
    pub is_local: bool,
    pub traceparent: Option<String>,
}

pub struct Exchange {
    pub(super) runs: Runs,
    feeds: Feeds,
    pub(super) launcher: Launcher,
    pub(super) pushes: PushConfigs,
    pub(super) settings: Arc<Settings>,
    pub(super) identity: Arc<Identity>,
    pub agent: Agent,
    pub(super) peer: Peer,
}

impl Exchange {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>, agent: Agent, peer: Peer) -> Self {
        Self {
            runs: runtime.runs(&caller.namespace),
            feeds: runtime.feeds(&caller.namespace),
            launcher: runtime.launcher(caller),
            pushes: runtime.pushes(),
            settings: runtime.settings(),
            identity: Arc::clone(caller),
            agent,
            peer,
        }
    }

    /// Whose its tasks are. All of a namespace's own delegations are one caller.
    pub(super) fn client(&self) -> String {
        match self.peer.is_own {
            true => json!([self.identity.namespace]).to_string(),
            false => self.identity.stored_name(),
        }
    }

    pub(super) fn sight(&self) -> Sight {
        if self.peer.is_own || self.identity.may(Scope::Read) {
            Sight::Whole
        } else {
            Sight::Answer
        }
    }

    /// For one of the caller's tasks. Only a caller who may read the run gets its work.
    pub fn feed(&self, id: RunId, wanted: Detail) -> Feed {
        let allowed = if self.sight() == Sight::Whole { Detail::Work } else { Detail::Text };
        self.feeds.follow(id, self.sight(), wanted.min(allowed))
    }

    /// A task that one of the deployment's own delegations started belongs to no key, so any caller
    /// with the `read` scope may get it.
    fn may_get(&self, client: &str) -> bool {
        let who = &*self.identity;
        client == self.client()
            || who.may(Scope::Read) && json!([who.namespace]).to_string().eq(client)
    }

    pub async fn get(&self, id: &str, history_length: Option<usize>) -> Result<Task, Error> {
        let task = |run: &Run, _: &Plan| self.task(run, history_length);
        self.read_if(id, |client| self.may_get(client), task).await
    }

    /// Waits until the task ends or asks for input, or the time is up.
    pub async fn settle(
        &self,
        id: RunId,
        longest: Duration,
    ) -> Result<bool, convoke_runtime::Error> {
        self.runs.wait(id, longest, |run| a2a::state(run).has_stopped()).await
    }

    /// The answer to a send. With `may_be_plain`, a plain message may stand in for the task.
    pub async fn answer(
        &self,
        id: RunId,
        may_be_plain: bool,
        history_length: Option<usize>,
    ) -> Result<Event, Error> {
        let answer = |run: &Run, _: &Plan| match a2a::plain_message(run) {
            Some(message) if may_be_plain => Event::Message(message),
            _ => Event::Task(self.task(run, history_length)),
        };
        Ok(self.runs.read(id, answer).await?)
    }

    pub async fn cancel(&self, id: &str) -> Result<Task, Error> {
        let too_late =
            || Error::new(Code::TASK_NOT_CANCELABLE, format!("task {id} has already ended"));
        let open = self.read_own(id, |run, _| (!run.status.is_final()).then_some(run.id)).await?;
        let reason = Some("an A2A client cancelled it".to_owned());
        let terminate = |decision: &mut Decision| decision.terminate(reason.clone());
        match self.runs.command(open.ok_or_else(too_late)?, terminate).await {
            // It may have ended by itself in the meantime.
            Ok(()) | Err(convoke_runtime::Error::Conflict(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let canceled = |run: &Run, _: &Plan| {
            (run.status == RunStatus::Terminated).then(|| self.task(run, None))
        };
        self.read_own(id, canceled).await?.ok_or_else(too_late)
    }

    /// A delegation keeps the task in its output, so it gets the history only on request.
    pub(super) fn task(&self, run: &Run, history_length: Option<usize>) -> Task {
        let task = a2a::task(run, self.sight(), history_length.or(self.peer.is_own.then_some(0)));
        // A2A has one state for every failure, but a parent run needs the cause.
        let outcome = run.outcome().filter(|_| self.peer.is_own);
        let cause = |outcome| json!({ "outcome": outcome, "spentBudget": run.spent_budget() });
        Task { metadata: outcome.map(cause), ..task }
    }

    /// Looks at one of the caller's tasks. Any other run is not found.
    pub(super) async fn read_own<T>(
        &self,
        id: &str,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        self.read_if(id, |client| client == self.client(), look).await
    }

    async fn read_if<T>(
        &self,
        id: &str,
        is_allowed: impl FnOnce(&str) -> bool,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        let missing =
            || Error::new(Code::TASK_NOT_FOUND, format!("this agent has no task \"{id}\""));
        let if_theirs = |run: &Run, plan: &Plan| {
            let is_theirs = run.start.client.as_deref().is_some_and(is_allowed);
            (is_theirs && run.start.name == self.agent.plan.name).then(|| look(run, plan))
        };
        let found = self.runs.find(id.parse().map_err(|_| missing())?, if_theirs).await?;
        found.flatten().ok_or_else(missing)
    }
}
