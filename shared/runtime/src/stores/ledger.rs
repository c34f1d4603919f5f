//! Changes to small documents that many processes write, by compare and swap.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::{Error, decode, encode};
use crate::ports::{Documents, Written};

const MOST_CONFLICTS: u32 = 50;
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
const LANES: usize = 64;

pub struct Ledger {
    documents: Arc<dyn Documents>,
    /// Writers in one process take turns, where they would otherwise conflict.
    turns: [tokio::sync::Mutex<()>; LANES],
}

impl Ledger {
    pub(crate) fn new(documents: Arc<dyn Documents>) -> Self {
        Self { documents, turns: std::array::from_fn(|_| ().into()) }
    }

    /// Applies `change` to the document at `key`. After a conflict, `change` runs again.
    pub async fn revise<D: Clone + Default + PartialEq + Serialize + DeserializeOwned, T>(
        &self,
        key: &str,
        change: impl Fn(&mut D) -> T,
    ) -> Result<T, Error> {
        let _turn = self.turns[key.bytes().map(usize::from).sum::<usize>() % LANES].lock().await;
        for conflicts in 0..MOST_CONFLICTS {
            // Writers in other processes would otherwise all try again at the same moment.
            if conflicts > 0 {
                let longest = (FIRST_BACKOFF * conflicts * conflicts).min(LONGEST_BACKOFF);
                tokio::time::sleep(longest.mul_f64(fastrand::f64())).await;
            }
            let (version, before) = match self.documents.get(key).await? {
                Some(stored) => (stored.version, decode("the ledger", &stored.body)?),
                None => (0, D::default()),
            };
            let mut after = before.clone();
            let result = change(&mut after);
            if after == before
                || self.documents.put(key, version, encode(&after)?).await? == Written::Done
            {
                return Ok(result);
            }
        }
        Err(Error::Unavailable(
            "too many tasks want one permit, budget or MCP session at once".to_owned(),
        ))
    }
}
