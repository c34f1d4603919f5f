//! Does a job once, with whichever type does work of its kind.

use std::sync::Arc;

use convoke_engine::{Failure, Outcome};

use super::job::{Job, Work};
use super::local::LocalCalls;
use super::notices::Notifier;
use super::outside::Outside;
use super::push::Pusher;
use crate::base::Error;
use crate::config::Settings;
use crate::limits::Permits;
use crate::ports::Request;
use crate::stores::SecretStore;

pub(crate) struct Performer {
    permits: Permits,
    secrets: SecretStore,
    outside: Outside,
    settings: Arc<Settings>,
    local: LocalCalls,
    pusher: Pusher,
    notifier: Notifier,
}

impl Performer {
    pub fn new(
        permits: Permits,
        secrets: SecretStore,
        outside: Outside,
        settings: Arc<Settings>,
        local: LocalCalls,
        pusher: Pusher,
        notifier: Notifier,
    ) -> Self {
        Self { permits, secrets, outside, settings, local, pusher, notifier }
    }

    /// Does the job once. All but outside calls that perform or send are safe to repeat.
    pub(super) async fn carry_out(&self, job: &Job) -> Result<Outcome, Error> {
        let done = match &job.work {
            Work::Outside { request, secrets } => {
                let mut request = Request::clone(request);
                let revealed =
                    self.secrets.reveal(&job.namespace, &mut request.input, secrets).await?;
                let mut outcome = self.outside.call(&job.namespace, request).await;
                revealed.hide_in(&mut outcome);
                Ok(outcome)
            }
            // Boxed, so that each of a wide fork's outside calls stays small.
            other => Box::pin(self.work_here(&job.namespace, other)).await,
        };
        match done {
            Ok(outcome) => Ok(self.within_limits(outcome)),
            Err(error) if error.is_refusal() => {
                Ok(Failure::terminal(error.to_string()).confirmed().into())
            }
            Err(error) => Err(error),
        }
    }

    async fn work_here(&self, namespace: &str, work: &Work) -> Result<Outcome, Error> {
        let children = || self.local.children(namespace);
        match work {
            Work::Child(job) => children().run_child(job).await,
            Work::LocalAgent(job) => self.local.agents(namespace).run_local_agent(job).await,
            Work::Detached(job) => children().start_detached(job).await,
            Work::Compensate { id, request, lineage } => {
                children().compensate(*id, request, lineage).await
            }
            Work::Steer { child, parent, order, call } => {
                children().steer(*child, *parent, *order, *call).await
            }
            Work::Push { run, subscriber } => self.pusher.push(namespace, *run, subscriber).await,
            Work::Notify(notice) => Ok(self.notifier.notify(namespace, notice).await),
            Work::Release { name, holder } => {
                self.permits.release(name, *holder).await.map(|()| Outcome::Unchanged)
            }
            Work::Nothing | Work::Outside { .. } => Ok(Outcome::Unchanged),
            Work::ReopenParent(child) => children().reopen_parents(*child).await,
            Work::Impossible(why) => Err(Error::Invalid(why.clone())),
        }
    }

    /// An outcome that is too deep could be written to a queue but not read from it.
    fn within_limits(&self, outcome: Outcome) -> Outcome {
        let output = match &outcome {
            Outcome::Completed(output) | Outcome::Working { output, .. } => Some(output),
            Outcome::Failed(failure) => failure.output.as_ref(),
            Outcome::Unchanged => None,
        };
        match output.map(|output| self.settings.limits.check_payload("the task's output", output)) {
            Some(Err(why)) => Failure::terminal(why).into(),
            _ => outcome,
        }
    }
}
