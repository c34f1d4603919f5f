//! One caller's access. All that it hands out acts as that caller, and sees only its namespace.

use std::sync::Arc;

use convoke_runtime::launch::Launcher;
use convoke_runtime::{Budget, Error, Identity, RunId, Runtime};

use crate::a2a::{Exchange, Peer};
use crate::access::{AuditLog, KeyRing, Keys};
use crate::control::{
    Approvals, Attention, Controls, DryRuns, Erasures, Forks, Starts, Threads, ToolCalls,
};
use crate::definitions::{Agent, Agents, Definitions, Releases};
use crate::inspect::{Costs, Inbox, Reader, Trees, Waits};
use crate::transfer::{Exports, Freezer, Imports};
use crate::trial::Trials;
use crate::work::{Polling, Tasks};

#[derive(Clone)]
pub(crate) struct SessionFactory {
    runtime: Runtime,
    keys: Arc<KeyRing>,
}

impl SessionFactory {
    pub fn new(runtime: Runtime, keys: Arc<KeyRing>) -> Self {
        Self { runtime, keys }
    }

    pub fn open(&self, caller: Identity) -> Session {
        Session { runtime: self.runtime.clone(), keys: self.keys.clone(), caller: Arc::new(caller) }
    }
}

#[derive(Clone)]
pub struct Session {
    runtime: Runtime,
    keys: Arc<KeyRing>,
    caller: Arc<Identity>,
}

impl Session {
    pub fn caller(&self) -> &Arc<Identity> {
        &self.caller
    }

    pub fn definitions(&self) -> Definitions {
        Definitions::new(&self.runtime, &self.caller)
    }

    pub fn releases(&self) -> Releases {
        Releases::new(&self.runtime, &self.caller)
    }

    pub fn agents(&self) -> Agents {
        Agents::new(&self.runtime, &self.caller)
    }

    pub fn starts(&self) -> Starts {
        Starts::new(&self.runtime, &self.caller)
    }

    pub fn controls(&self) -> Controls {
        Controls::new(&self.runtime, &self.caller)
    }

    pub fn erasures(&self) -> Erasures {
        Erasures::new(&self.runtime, &self.caller)
    }

    pub fn threads(&self) -> Threads {
        Threads::new(&self.runtime, &self.caller)
    }

    pub fn tool_calls(&self) -> ToolCalls {
        ToolCalls::new(&self.runtime, &self.caller)
    }

    pub fn forks(&self) -> Forks {
        Forks::new(&self.runtime, &self.caller)
    }

    pub fn dry_runs(&self) -> DryRuns {
        DryRuns::new(&self.runtime, &self.caller)
    }

    pub fn trials(&self) -> Trials {
        Trials::new(&self.runtime, &self.caller)
    }

    pub fn approvals(&self) -> Approvals {
        Approvals::new(&self.runtime, &self.caller)
    }

    pub fn attention(&self) -> Attention {
        Attention::new(&self.runtime, &self.caller)
    }

    pub fn polling(&self) -> Polling {
        Polling::new(&self.runtime, &self.caller)
    }

    pub fn tasks(&self) -> Tasks {
        Tasks::new(&self.runtime, &self.caller)
    }

    pub fn reader(&self) -> Reader {
        Reader::new(&self.runtime, &self.caller)
    }

    pub fn trees(&self) -> Trees {
        Trees::new(&self.runtime, &self.caller)
    }

    pub fn costs(&self) -> Costs {
        Costs::new(&self.runtime, &self.caller)
    }

    /// Retries a run under higher limits, for the budgets above the call where its failure began.
    pub async fn raise_budget(&self, id: RunId, to: Budget) -> Result<(), Error> {
        let spender = self.trees().trail(id).await?.last().map_or(id, |blame| blame.run);
        self.controls().raise_budget(id, spender, to).await
    }

    pub fn waits(&self) -> Waits {
        Waits::new(&self.runtime, &self.caller)
    }

    pub fn inbox(&self) -> Inbox {
        Inbox::new(&self.runtime, &self.caller)
    }

    pub fn exports(&self) -> Exports {
        Exports::new(&self.runtime, &self.caller)
    }

    pub fn imports(&self) -> Imports {
        Imports::new(&self.runtime, &self.caller)
    }

    pub fn freezer(&self) -> Freezer {
        Freezer::new(&self.runtime, &self.caller)
    }

    pub fn audit(&self) -> AuditLog {
        AuditLog::new(&self.runtime, &self.caller)
    }

    pub fn keys(&self) -> Keys {
        Keys::new(&self.runtime, &self.caller, self.keys.clone())
    }

    pub fn exchange(&self, agent: Agent, peer: Peer) -> Exchange {
        Exchange::new(&self.runtime, &self.caller, agent, peer)
    }

    /// The namespace's metrics, if this process keeps any.
    pub fn metrics(&self) -> Option<String> {
        let (namespace, shares) = (&self.caller.namespace, self.runtime.shares());
        self.runtime.observer()?.metrics(namespace, shares.in_flight(namespace), shares.most())
    }

    pub(crate) fn launcher(&self) -> Launcher {
        self.runtime.launcher(&self.caller)
    }
}
