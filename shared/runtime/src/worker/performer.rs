//! Routes work that is safe to repeat to the type that does it.

use std::sync::Arc;

use convoke_engine::Namespace;
use convoke_engine::{Failure, Outcome};

use super::job::{Internal, Work};
use super::local::LocalCalls;
use super::notices::Notifier;
use super::outside::{Outside, within_limits};
use super::presence::Presence;
use super::push::Pusher;
use crate::base::Error;
use crate::config::Settings;
use crate::limits::Permits;

pub(crate) struct Performer {
    permits: Permits,
    outside: Outside,
    settings: Arc<Settings>,
    local: LocalCalls,
    pusher: Pusher,
    notifier: Notifier,
    presence: Presence,
}

impl Performer {
    pub fn new(
        permits: Permits,
        outside: Outside,
        settings: Arc<Settings>,
        local: LocalCalls,
        pusher: Pusher,
        notifier: Notifier,
        presence: Presence,
    ) -> Self {
        Self { permits, outside, settings, local, pusher, notifier, presence }
    }

    pub(super) async fn carry_out(&self, work: Work) -> Result<Outcome, Error> {
        match work {
            Work::Outside(call) => {
                Ok(self.outside.make(&self.outside.prepare(call).await?).await.outcome)
            }
            Work::Within(namespace, internal) => {
                match Box::pin(self.within(&namespace, &internal)).await {
                    Ok(outcome) => Ok(within_limits(outcome, &self.settings)),
                    Err(error) if error.is_refusal() => {
                        Ok(Failure::terminal(error.to_string()).confirmed().into())
                    }
                    Err(error) => Err(error),
                }
            }
            Work::Nothing => Ok(Outcome::Unchanged),
        }
    }

    async fn within(&self, namespace: &Namespace, work: &Internal) -> Result<Outcome, Error> {
        let children = || self.local.children(namespace);
        match work {
            Internal::Child(job) => children().run_child(job).await,
            Internal::LocalAgent(job) => self.local.agents(namespace).run_local_agent(job).await,
            Internal::Detached(job) => children().start_detached(job).await,
            Internal::Compensate { id, request, lineage } => {
                children().compensate(*id, request, lineage).await
            }
            Internal::Steer { child, parent, order, call } => {
                children().steer(*child, *parent, *order, *call).await
            }
            Internal::Push { run, subscriber } => {
                self.pusher.push(namespace, *run, subscriber).await
            }
            Internal::Notify(notice) => Ok(self.notifier.notify(namespace, notice).await),
            Internal::Release { name, holder } => {
                self.permits.release(name, *holder).await.map(|()| Outcome::Unchanged)
            }
            &Internal::UndoChild { child, asker, repeats } => {
                children().undo(child, asker, repeats).await
            }
            Internal::UpdateThread(run) => {
                self.local.conversations(namespace).update_thread(*run).await
            }
            Internal::RaiseQuestion { to, version, question } => {
                self.local.conversations(namespace).raise_question(*to, *version, question).await
            }
            Internal::PassAnswer { to, answer } => {
                self.local.conversations(namespace).pass_answer(*to, answer).await
            }
            Internal::FindWorker(queues) => self.presence.find_worker(namespace, queues).await,
            Internal::ReopenParent(child) => children().reopen_parents(*child).await,
        }
    }
}
