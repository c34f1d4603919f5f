//! Reading and erasing a caller's threads.

use std::sync::Arc;

use convoke_engine::{Run, RunId, ThreadName, TurnRecord};
use convoke_plan::Plan;
use convoke_runtime::runs::{Reach, Runs};
use convoke_runtime::stores::Thread;
use convoke_runtime::views::{Sight, a2a, message_text, turn_record};
use convoke_runtime::{Error, Identity, Runtime, Scope};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::erasure::{AT_ONCE, unless_gone};
use super::{Controls, Erasures};

/// Whose thread is meant, if not the caller's own. That needs the scope admin.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    /// The actor.
    caller: Option<String>,
    /// That actor's, if it has one.
    organization: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Thread")]
pub struct ThreadView {
    messages: Vec<ThreadMessage>,
}

#[derive(Serialize, JsonSchema)]
struct ThreadMessage {
    /// `user` or `assistant`.
    role: Value,
    content: Value,
    /// The id of its turn's run.
    run: String,
}

pub struct Threads {
    caller: Arc<Identity>,
    runs: Runs,
    controls: Controls,
    erasures: Erasures,
}

impl Threads {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        let (runs, controls) = (runtime.runs(&caller.namespace), Controls::new(runtime, caller));
        Self {
            caller: Arc::clone(caller),
            runs,
            controls,
            erasures: Erasures::new(runtime, caller),
        }
    }

    /// With the turns that are open, as far as they have come.
    pub async fn read(&self, flow: &str, name: &str, owner: Owner) -> Result<ThreadView, Error> {
        let thread = self.find(flow, name, owner).await?;
        let (line, mut messages) = (thread.line(), Vec::new());
        for (run, record) in thread.turns() {
            if line.iter().all(|(open, _)| *open != run) {
                messages.extend(messages_of(run, record));
            }
        }
        for (run, _) in line {
            let so_far = |run: &Run, plan: &Plan| {
                let asked = a2a::question(run, Sight::Answer).map(|question| ThreadMessage {
                    role: "assistant".into(),
                    content: message_text(&question).into(),
                    run: run.id.to_string(),
                });
                Vec::from_iter(messages_of(run.id, &turn_record(run, plan)).chain(asked))
            };
            messages.extend(self.runs.find(run, so_far).await?.unwrap_or_default());
        }
        Ok(ThreadView { messages })
    }

    /// Erases its runs, all that they waited for, and their forks. The thread goes with the last of them.
    pub async fn erase(&self, flow: &str, name: &str, owner: Owner) -> Result<(), Error> {
        let thread = self.find(flow, name, owner).await?;
        // The last first, so that none begins when the one before it ends.
        for (run, _) in thread.line().into_iter().rev() {
            match self.controls.terminate(run, Some("its thread was erased".to_owned())).await {
                Err(error) if !error.is_refusal() => return Err(error),
                _ => {}
            }
        }
        let reach = Reach { forks: true, ..Reach::AWAITED };
        for group in thread.runs().chunks(AT_ONCE) {
            let all = join_all(group.iter().map(|&run| self.erasures.erase_tree(run, reach, true)));
            all.await.into_iter().try_for_each(|erased| unless_gone(erased).map(drop))?;
        }
        Ok(())
    }

    async fn find(
        &self,
        flow: &str,
        name: &str,
        Owner { caller, organization }: Owner,
    ) -> Result<Thread, Error> {
        let owner = match caller {
            None if organization.is_some() => {
                return Err(Error::Invalid("`organization` needs `caller`".to_owned()));
            }
            None => self.caller.stored_name(),
            Some(_) if !self.caller.may(Scope::Admin) => {
                return Err(Error::Forbidden(
                    "another caller's thread needs the scope admin".to_owned(),
                ));
            }
            Some(actor) => {
                Identity { organization, ..Identity::new(&actor, self.caller.namespace.clone()) }
                    .stored_name()
            }
        };
        let id = ThreadName { owner, name: name.to_owned() }.id(&self.caller.namespace, flow);
        let thread = self.runs.threads().read(id).await?;
        if thread.runs().is_empty() {
            return Err(Error::NotFound(format!(
                "this caller has no thread \"{name:.256}\" with \"{flow:.256}\""
            )));
        }
        Ok(thread)
    }
}

fn messages_of(run: RunId, record: &TurnRecord) -> impl Iterator<Item = ThreadMessage> {
    record.conversation().map(move |message| ThreadMessage {
        role: message["role"].clone(),
        content: message["content"].clone(),
        run: run.to_string(),
    })
}
