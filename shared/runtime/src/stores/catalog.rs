//! Definitions by hash, and releases: immutable sets of definitions and TaskDefs.
//!
//! A registration writes a new release and then moves one pointer, so it is all or nothing. A run
//! pins the release that it started in, so later edits do not touch it.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::Arc;

use convoke_engine::Namespace;
use convoke_engine::{Millis, Start};
use convoke_plan::{Plan, TaskDefs};
use lru::LruCache;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Clock, Error, Identity, decode, encode, hash};
use crate::ports::{Documents, Written};

const MOST_CONFLICTS: usize = 50;
const CACHED_RELEASES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(31);
const CACHED_PLANS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(511);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// Empty for the release that holds nothing, before the first registration.
    #[serde(skip)]
    pub hash: String,
    pub workflows: BTreeMap<String, BTreeMap<u32, Entry>>,
    pub task_defs: Arc<TaskDefs>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub hash: String,
    pub created: Millis,
    pub updated: Millis,
    pub is_served: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tool: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_undo: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_stream: bool,
}

/// One change of a namespace's current release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Release")]
pub struct Record {
    /// From 1.
    pub number: u64,
    /// The hash of its definitions, which is a run's `context.release`.
    pub release: String,
    pub at: Millis,
    pub by: String,
    /// The number of the release that a rollback went back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u64>,
}

impl Release {
    /// The hashes of the release's definitions.
    pub fn definitions(&self) -> impl Iterator<Item = &str> {
        self.workflows.values().flat_map(BTreeMap::values).map(|entry| entry.hash.as_str())
    }

    /// The highest version, unless one is given.
    pub fn entry(&self, name: &str, version: Option<u32>) -> Result<&Entry, Error> {
        let missing =
            |what| Error::NotFound(format!("{what} is not registered: register it first"));
        let versions =
            self.workflows.get(name).ok_or_else(|| missing(format!("the workflow \"{name}\"")))?;
        let entry = version.map_or(versions.values().next_back(), |version| versions.get(&version));
        entry.ok_or_else(|| {
            missing(format!("version {} of the workflow \"{name}\"", version.unwrap_or(1)))
        })
    }
}

pub struct Catalog {
    documents: Arc<dyn Documents>,
    releases: Mutex<LruCache<String, Arc<Release>>>,
    /// By definition and release.
    plans: Mutex<LruCache<(String, String), Arc<Plan>>>,
    turn: tokio::sync::Mutex<()>,
    clock: Clock,
}

impl Catalog {
    pub(crate) fn new(documents: Arc<dyn Documents>, clock: Clock) -> Self {
        let (releases, plans) = (LruCache::new(CACHED_RELEASES), LruCache::new(CACHED_PLANS));
        Self { documents, releases: releases.into(), plans: plans.into(), turn: ().into(), clock }
    }

    /// Number 0 before the first registration.
    pub async fn current_record(&self, namespace: &Namespace) -> Result<Record, Error> {
        Ok(self.read_record(&format!("releases/{namespace}")).await?.unwrap_or_default())
    }

    pub async fn record(
        &self,
        namespace: &Namespace,
        number: u64,
    ) -> Result<Option<Record>, Error> {
        match self.current_record(namespace).await? {
            current if current.number == number && number > 0 => Ok(Some(current)),
            _ => self.read_record(&format!("releases/{namespace}/{number}")).await,
        }
    }

    async fn read_record(&self, key: &str) -> Result<Option<Record>, Error> {
        self.documents.get(key).await?.map(|it| decode("a release's record", &it.body)).transpose()
    }

    pub async fn release(&self, hash: &str) -> Result<Arc<Release>, Error> {
        if hash.is_empty() {
            return Ok(Arc::default());
        }
        if let Some(release) = self.releases.lock().get(hash) {
            return Ok(Arc::clone(release));
        }
        let release = Arc::new(Release { hash: hash.to_owned(), ..self.fetch(hash).await? });
        self.releases.lock().put(hash.to_owned(), Arc::clone(&release));
        Ok(release)
    }

    pub async fn plan(&self, definition: &str, release: &str) -> Result<Arc<Plan>, Error> {
        if let Some(plan) = self.cached_plan(definition, release) {
            return Ok(plan);
        }
        self.compile(definition, release, &self.fetch(definition).await?).await
    }

    async fn compile(
        &self,
        definition: &str,
        release: &str,
        source: &Value,
    ) -> Result<Arc<Plan>, Error> {
        let plan = Plan::load(source, &self.release(release).await?.task_defs)
            .map_err(|why| Error::unreadable("a stored definition", why))?;
        Ok(self.remember(definition, release, plan))
    }

    /// Whether a run that `plan` may wait for, at any depth, may be of a wanted definition.
    pub async fn may_have_child(
        &self,
        plan: &Arc<Plan>,
        release: &Release,
        is_wanted: fn(&Entry) -> bool,
    ) -> Result<bool, Error> {
        if !release.workflows.values().flat_map(BTreeMap::values).any(is_wanted) {
            return Ok(false);
        }
        let (mut pending, mut seen) = (vec![Arc::clone(plan)], HashSet::new());
        while let Some(plan) = pending.pop() {
            let named =
                plan.named_children().chain(plan.spawnable().map(|name| (name.as_str(), None)));
            let entries = Vec::from_iter(
                named.filter_map(|(name, version)| release.entry(name, version).ok()),
            );
            if plan.has_unnamed_children() || entries.iter().copied().any(is_wanted) {
                return Ok(true);
            }
            for entry in entries {
                if seen.insert(&entry.hash) {
                    pending.push(self.plan(&entry.hash, &release.hash).await?);
                }
            }
        }
        Ok(false)
    }

    pub async fn plan_of(&self, start: &Start) -> Result<Arc<Plan>, Error> {
        let Start { definition, release, source, .. } = start;
        if let Some(plan) = self.cached_plan(definition, release) {
            return Ok(plan);
        }
        match source {
            None => self.plan(definition, release).await,
            // An import could otherwise put a plan of its own in a registered one's place.
            Some(source) if hash(&encode(source)?) != *definition => {
                Err(Error::unreadable("a run's definition", "it has been altered"))
            }
            Some(source) => self.compile(definition, release, source).await,
        }
    }

    pub fn cached_plan(&self, definition: &str, release: &str) -> Option<Arc<Plan>> {
        self.plans.lock().get(&(definition.to_owned(), release.to_owned())).cloned()
    }

    pub fn remember(
        &self,
        definition: &str,
        release: &str,
        plan: impl Into<Arc<Plan>>,
    ) -> Arc<Plan> {
        let plan = plan.into();
        self.plans.lock().put((definition.to_owned(), release.to_owned()), Arc::clone(&plan));
        plan
    }

    pub async fn fetch<T: DeserializeOwned>(&self, hash: &str) -> Result<T, Error> {
        let what = format!("the stored definition or release {hash}");
        let stored = self.documents.get(&format!("blob/{hash}")).await?;
        decode(&what, &stored.ok_or_else(|| Error::unreadable(&what, "it is missing"))?.body)
    }

    /// Stores a definition or a release under its hash, which it gives.
    pub async fn store(&self, body: Vec<u8>) -> Result<String, Error> {
        let hash = hash(&body);
        // A conflict means that these same bytes are there already.
        let _ = self.documents.put(&format!("blob/{hash}"), 0, body).await?;
        Ok(hash)
    }

    pub async fn current_release(&self, namespace: &Namespace) -> Result<Arc<Release>, Error> {
        self.release(&self.current_record(namespace).await?.release).await
    }

    /// Applies `change` to the current release, and makes the result current.
    pub async fn amend(
        &self,
        caller: &Identity,
        change: impl Fn(&mut Release) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        for _ in 0..MOST_CONFLICTS {
            let record = self.current_record(&caller.namespace).await?;
            let current = self.release(&record.release).await?;
            let mut next = (*current).clone();
            change(&mut next)?;
            if next == *current || self.make_current(caller, &record, &next, None).await? {
                return Ok(());
            }
        }
        Err(Error::Unavailable("too many registrations at once; try again".to_owned()))
    }

    /// False if another writer has replaced `current` meanwhile.
    pub async fn make_current(
        &self,
        caller: &Identity,
        current: &Record,
        next: &Release,
        restores: Option<u64>,
    ) -> Result<bool, Error> {
        let (documents, pointer) = (&self.documents, format!("releases/{}", caller.namespace));
        if current.number > 0 {
            // A conflict means that another writer has filed this same record.
            let _ = documents
                .put(&format!("{pointer}/{}", current.number), 0, encode(current)?)
                .await?;
        }
        let (release, by) = (self.store(encode(next)?).await?, caller.actor.clone());
        let record =
            Record { number: current.number + 1, release, at: self.clock.now(), by, restores };
        Ok(documents.put(&pointer, current.number, encode(&record)?).await? == Written::Done)
    }
}
