//! The calls that stay inside this deployment: those that start, steer and follow other runs.

use std::sync::Arc;

use super::children::Children;
use super::conversations::Conversations;
use super::local_agent::LocalAgents;
use crate::config::Settings;
use crate::launch::Launcher;
use crate::runs::Runs;
use crate::stores::Catalog;
use convoke_engine::Namespace;

/// Makes the launcher with which a namespace's runs start others.
pub(crate) type LauncherFor = Box<dyn Fn(&Namespace) -> Launcher + Send + Sync>;

pub(crate) struct LocalCalls {
    runs: Runs,
    catalog: Arc<Catalog>,
    settings: Arc<Settings>,
    launcher_for: LauncherFor,
}

impl LocalCalls {
    pub fn new(
        runs: Runs,
        catalog: Arc<Catalog>,
        settings: Arc<Settings>,
        launcher_for: LauncherFor,
    ) -> Self {
        Self { runs, catalog, settings, launcher_for }
    }

    pub(super) fn children(&self, namespace: &Namespace) -> Children {
        Children::new(
            self.runs.within(namespace),
            (self.launcher_for)(namespace),
            self.settings.clone(),
        )
    }

    pub(super) fn conversations(&self, namespace: &Namespace) -> Conversations {
        Conversations(self.runs.within(namespace))
    }

    pub(super) fn agents(&self, namespace: &Namespace) -> LocalAgents {
        LocalAgents::new(
            self.runs.within(namespace),
            (self.launcher_for)(namespace),
            self.catalog.clone(),
        )
    }
}
