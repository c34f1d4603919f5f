//! A run's open MCP sessions. Their ids are credentials, so they are a document, and not in its log.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::mcp::McpSession;
use convoke_engine::{RunId, TaskNo};
use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::base::Error;
use crate::ports::Documents;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptSession {
    pub session: McpSession,
    /// It replaces one in which tools were called, and lacks whatever they left there.
    pub lacks_state: bool,
    /// How many tasks the run had when the loss was first reported. Calls of later tasks are made.
    pub told_at: Option<TaskNo>,
}

/// By their keys.
type Sessions = BTreeMap<String, KeptSession>;

#[derive(Clone)]
pub(crate) struct McpSessions(Arc<Ledger>);

impl McpSessions {
    pub fn new(documents: Arc<dyn Documents>) -> Self {
        Self(Arc::new(Ledger::new(documents)))
    }

    pub async fn get(&self, run: RunId, key: &str) -> Result<Option<KeptSession>, Error> {
        self.revise(run, |all| all.get(key).cloned()).await
    }

    /// Keeps `new` unless another than `gone` is kept already. Gives the one that is kept.
    pub async fn offer(
        &self,
        run: RunId,
        key: &str,
        new: &KeptSession,
        gone: Option<&McpSession>,
    ) -> Result<KeptSession, Error> {
        let offer = |all: &mut Sessions| {
            let kept = all.entry(key.to_owned()).or_insert_with(|| new.clone());
            if Some(&kept.session) == gone {
                kept.clone_from(new);
            }
            kept.clone()
        };
        self.revise(run, offer).await
    }

    /// Sets `told_at` unless it is set, and gives it.
    pub async fn tell(&self, run: RunId, key: &str, task_count: usize) -> Result<TaskNo, Error> {
        let tell = |kept: &mut KeptSession| *kept.told_at.get_or_insert(task_count);
        self.revise(run, |all| all.get_mut(key).map_or(task_count, tell)).await
    }

    pub async fn forget(&self, run: RunId, key: &str, ended: &McpSession) -> Result<(), Error> {
        self.revise(run, |all| all.retain(|it, kept| it != key || kept.session != *ended)).await
    }

    pub async fn clear(&self, run: RunId) -> Result<(), Error> {
        self.0.delete(&key(run)).await
    }

    async fn revise<T>(&self, run: RunId, change: impl Fn(&mut Sessions) -> T) -> Result<T, Error> {
        self.0.revise(&key(run), change).await
    }
}

fn key(run: RunId) -> String {
    format!("mcp/{run}")
}
