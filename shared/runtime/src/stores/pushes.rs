//! A2A push configurations. They hold callers' tokens, so they are documents, and a run's log has
//! only their ids.

use std::sync::Arc;

use convoke_a2a::{Dialect, PushConfig};
use convoke_engine::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, decode, encode};
use crate::ports::{Documents, Written};
use crate::views::Sight;

const MOST_CONFIGS: usize = 10;
const MOST_CONFLICTS: usize = 50;
const WHAT: &str = "a push configuration";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    id: String,
    version: String,
    /// In A2A 1.0's format.
    config: Value,
    public_only: bool,
    /// Its caller may read the run.
    #[serde(default)]
    sees_all: bool,
}

impl Stored {
    fn config(&self) -> Result<PushConfig, Error> {
        let dialect = Dialect::from_version(&self.version).unwrap_or(Dialect::V1);
        PushConfig::read(&self.config, dialect).map_err(|why| Error::unreadable(WHAT, why))
    }
}

#[derive(Clone)]
pub struct PushConfigs {
    documents: Arc<dyn Documents>,
}

impl PushConfigs {
    pub(crate) fn new(documents: Arc<dyn Documents>) -> Self {
        Self { documents }
    }

    pub async fn list(&self, run: RunId) -> Result<Vec<PushConfig>, Error> {
        self.stored(run).await?.1.iter().map(Stored::config).collect()
    }

    /// Gives the configuration, whether its pushes may go only to a public address, and what they show.
    pub(crate) async fn get(
        &self,
        run: RunId,
        id: &str,
    ) -> Result<Option<(PushConfig, bool, Sight)>, Error> {
        let (_, all) = self.stored(run).await?;
        let found = all.iter().find(|stored| stored.id == id);
        let sight = |stored: &Stored| if stored.sees_all { Sight::Whole } else { Sight::Answer };
        found.map(|it| Ok((it.config()?, it.public_only, sight(it)))).transpose()
    }

    /// Adds a configuration, or replaces the one with its id.
    pub async fn put(
        &self,
        run: RunId,
        config: &PushConfig,
        public_only: bool,
        sight: Sight,
    ) -> Result<(), Error> {
        let stored = Stored {
            id: config.id.clone(),
            version: config.dialect.version().to_owned(),
            config: config.to_json(Dialect::V1),
            public_only,
            sees_all: sight == Sight::Whole,
        };
        let put = |all: &mut Vec<Stored>| match all.iter_mut().find(|old| old.id == stored.id) {
            Some(old) => *old = stored.clone(),
            None => all.push(stored.clone()),
        };
        self.change(run, put).await
    }

    pub async fn delete(&self, run: RunId, id: &str) -> Result<(), Error> {
        self.change(run, |all| all.retain(|stored| stored.id != id)).await
    }

    pub(crate) async fn clear(&self, run: RunId) -> Result<(), Error> {
        Ok(self.documents.delete(&key(run)).await?)
    }

    /// Gives the version of the run's document, and the configurations in it.
    async fn stored(&self, run: RunId) -> Result<(u64, Vec<Stored>), Error> {
        match self.documents.get(&key(run)).await? {
            Some(document) => Ok((document.version, decode(WHAT, &document.body)?)),
            None => Ok((0, Vec::new())),
        }
    }

    async fn change(&self, run: RunId, change: impl Fn(&mut Vec<Stored>)) -> Result<(), Error> {
        for _ in 0..MOST_CONFLICTS {
            let (version, before) = self.stored(run).await?;
            let mut all = before.clone();
            change(&mut all);
            if all.len() > MOST_CONFIGS {
                let why = format!("a task has a limit of {MOST_CONFIGS} push configurations");
                return Err(Error::Invalid(format!("{why}: delete one first")));
            }
            if all == before
                || self.documents.put(&key(run), version, encode(&all)?).await? == Written::Done
            {
                return Ok(());
            }
        }
        let why = format!("the push configurations of task {run} have too many writers; try again");
        Err(Error::Unavailable(why))
    }
}

fn key(run: RunId) -> String {
    format!("push/{run}")
}
