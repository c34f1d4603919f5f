//! What answers in place of the outside, and how far the remaining calls may go.

use std::sync::Arc;

use clap::Args;
use convoke_runtime::Settings;
use convoke_service::trial::Stubs;
use convoke_tasks::{Confinement, ModelScript};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::project::Project;
use crate::say;
use crate::stop::Stop;

/// An offline.json.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    pub replies: ModelScript,
    pub stubs: Map<String, Value>,
}

#[derive(Default)]
pub struct Isolation {
    pub replies: Option<ModelScript>,
    pub confinement: Confinement,
}

#[derive(Args)]
pub struct OfflineArgs {
    /// Answer calls from offline.json beside the definitions, and let none leave this machine
    #[arg(long, requires = "paths")]
    pub offline: bool,
    /// With --offline, make the calls that have no stub
    #[arg(long, requires = "offline")]
    allow_calls: bool,
}

impl OfflineArgs {
    /// Puts the stubs into `settings`.
    pub fn apply(&self, project: &Project, settings: &mut Settings) -> Result<Isolation, Stop> {
        if !self.offline {
            return Ok(Isolation::default());
        }
        let (file, Script { replies, stubs }) = project.script()?.ok_or_else(|| {
            let sample = r#"{"replies": [{"when": "words of a prompt", "reply": "the answer"}]}"#;
            Stop::Refused(format!(
                "--offline needs offline.json beside the definitions, as in {sample}"
            ))
        })?;
        say::note(format_args!("model answers come from the script {}", file.display()));
        for why in project.unknown_names(stubs.keys()) {
            say::warning(format_args!("{}: under `stubs`, {why}", file.display()));
        }
        settings.stand_in = Some(Arc::new(Stubs::new(stubs, false)));
        let confinement =
            if self.allow_calls { Confinement::None } else { Confinement::ThisMachine };
        Ok(Isolation { replies: Some(replies), confinement })
    }
}
