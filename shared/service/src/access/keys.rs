//! Named keys. Only their hashes are stored, all in one document.

use std::sync::Arc;

use convoke_engine::Millis;
use convoke_engine::Namespace;
use convoke_runtime::base::{Clock, check_label, decode, hash};
use convoke_runtime::ports::Documents;
use convoke_runtime::stores::Ledger;
use convoke_runtime::{Error, Identity, Runtime, Scope, Settings};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const DOCUMENT: &str = "keys";
const PREFIX: &str = "cvk_";
const MOST_KEYS: usize = 1_000;
const MOST_GROUPS: usize = 50;
/// How long another process may go on taking a key that was revoked.
const TRUSTED_FOR: Millis = 5_000;

/// What a key is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Who holds it. Keys with one actor are one caller.
    pub actor: String,
    pub scopes: Vec<Scope>,
    /// By default, that of whoever makes the key.
    #[schemars(with = "Option<String>")]
    pub namespace: Option<Namespace>,
    pub organization: Option<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    /// The most requests in a minute, in place of CONVOKE_RATE_LIMIT. 0 is no limit.
    pub rate: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub id: String,
    pub created: Millis,
    pub grant: Grant,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    key: Key,
    /// The hashes of the key and of its token. Both are random, so a slow hash would add nothing.
    hashes: [String; 2],
}

pub fn is_named_key(credential: &str) -> bool {
    credential.starts_with(PREFIX)
}

/// A token with the same access as the key, for as long as the key is valid. It keeps the key
/// itself out of replies.
pub fn token_for(key: &str) -> String {
    let prefix = if is_named_key(key) { PREFIX } else { "" };
    format!("{prefix}{}", hash(format!("convoke token\n{key}").as_bytes()))
}

/// Finds who holds a key. Each process has one, which caches the keys and when it read them.
pub struct KeyRing {
    documents: Arc<dyn Documents>,
    settings: Arc<Settings>,
    clock: Clock,
    cached: Mutex<(Millis, Arc<Vec<Stored>>)>,
}

impl KeyRing {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self {
            documents: runtime.documents(),
            settings: runtime.settings(),
            clock: runtime.clock(),
            cached: Mutex::default(),
        }
    }

    /// Who holds this named key, or its token.
    pub async fn identify(&self, credential: &str) -> Result<Option<Identity>, Error> {
        let wanted = hash(credential.as_bytes());
        let find = |all: &[Stored]| {
            all.iter().find(|it| it.hashes.contains(&wanted)).map(|it| it.key.clone())
        };
        let (read_at, cached) = self.cached.lock().clone();
        let key = match find(&cached).filter(|_| self.clock.now().abs_diff(read_at) < TRUSTED_FOR) {
            None => find(&self.read_keys().await?),
            found => found,
        };
        Ok(key.map(|Key { id, grant, .. }| Identity {
            organization: grant.organization,
            groups: grant.groups,
            scopes: grant.scopes,
            credential: Some(id),
            rate: grant.rate.or(Some(self.settings.rate_limit)),
            ..Identity::new(&grant.actor, grant.namespace.unwrap_or_default())
        }))
    }

    async fn read_keys(&self) -> Result<Arc<Vec<Stored>>, Error> {
        let (now, document) = (self.clock.now(), self.documents.get(DOCUMENT).await?);
        let all = Arc::new(document.map_or(Ok(Vec::new()), |it| decode("the keys", &it.body))?);
        *self.cached.lock() = (now, Arc::clone(&all));
        Ok(all)
    }
}

/// The keys that a caller manages.
pub struct Keys {
    caller: Arc<Identity>,
    ledger: Arc<Ledger>,
    clock: Clock,
    ring: Arc<KeyRing>,
}

impl Keys {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>, ring: Arc<KeyRing>) -> Self {
        Self { caller: Arc::clone(caller), ledger: runtime.ledger(), clock: runtime.clock(), ring }
    }

    /// Also gives the key's text, which is never shown again.
    pub async fn create(&self, mut grant: Grant) -> Result<(Key, String), Error> {
        let namespace = grant.namespace.get_or_insert_with(|| self.caller.namespace.clone());
        if !self.manages(namespace) {
            let why =
                format!("a key of the namespace {} makes keys only there", self.caller.namespace);
            return Err(Error::Forbidden(why));
        }
        check(&grant)?;
        let id: String = Uuid::new_v4().simple().to_string().chars().take(12).collect();
        let text = format!("{PREFIX}{id}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let hashes = [&text, &token_for(&text)].map(|secret| hash(secret.as_bytes()));
        let stored = Stored { key: Key { id, created: self.clock.now(), grant }, hashes };
        let add = |all: &mut Vec<Stored>| {
            if all.len() < MOST_KEYS && !all.contains(&stored) {
                all.push(stored.clone());
            }
            all.contains(&stored)
        };
        if !self.ledger.revise(DOCUMENT, add).await? {
            return Err(Error::Conflict(format!(
                "there is a limit of {MOST_KEYS} keys: revoke one first"
            )));
        }
        Ok((stored.key, text))
    }

    pub async fn list(&self) -> Result<Vec<Key>, Error> {
        let all = self.ring.read_keys().await?;
        Ok(all.iter().filter(|it| self.manages_key(it)).map(|it| it.key.clone()).collect())
    }

    pub async fn revoke(&self, id: &str) -> Result<(), Error> {
        if self.list().await?.iter().all(|key| key.id != id) {
            return Err(Error::NotFound(format!(
                "there is no key \"{id:.12}\": give the id that the list shows"
            )));
        }
        self.ledger
            .revise(DOCUMENT, |all: &mut Vec<Stored>| all.retain(|it| it.key.id != id))
            .await?;
        *self.ring.cached.lock() = Default::default();
        Ok(())
    }

    fn manages(&self, namespace: &Namespace) -> bool {
        self.caller.is_operator || self.caller.namespace == *namespace
    }

    fn manages_key(&self, stored: &Stored) -> bool {
        self.manages(&stored.key.grant.namespace.clone().unwrap_or_default())
    }
}

fn check(grant: &Grant) -> Result<(), Error> {
    let mut labels = grant.groups.iter().chain(&grant.organization).chain([&grant.actor]);
    labels.try_for_each(|label| check_label("an actor, organization or group", label))?;
    let why = match grant.actor.trim() {
        "" => "`actor` is empty: say who holds the key".to_owned(),
        taken @ ("api" | "self") => {
            format!("the actor \"{taken}\" is the deployment's own: choose another")
        }
        named if named.contains(':') => {
            "an actor with a colon is an identity provider's: remove the colon".to_owned()
        }
        _ if grant.scopes.is_empty() => "`scopes` is empty: give at least one".to_owned(),
        _ if grant.groups.len().max(grant.scopes.len()) > MOST_GROUPS => {
            format!("a key has a limit of {MOST_GROUPS} groups")
        }
        _ => return Ok(()),
    };
    Err(Error::Invalid(why))
}
