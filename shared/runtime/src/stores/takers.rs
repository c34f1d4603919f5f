//! The task that a worker last took from each queue. A busy worker does not poll, so only that tells
//! it from one that is gone.

use std::num::NonZeroUsize;
use std::sync::Arc;

use convoke_engine::{Millis, RunId, TaskId};
use lru::LruCache;
use parking_lot::Mutex;

use crate::base::{Error, decode, encode, hash};
use crate::ports::Documents;

const NOTED_EVERY: Millis = 3_000;
const REMEMBERED_QUEUES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);

pub(super) struct Takers {
    documents: Arc<dyn Documents>,
    /// When this process last noted each queue.
    noted: Mutex<LruCache<String, Millis>>,
}

impl Takers {
    pub fn new(documents: Arc<dyn Documents>) -> Self {
        Self { documents, noted: Mutex::new(LruCache::new(REMEMBERED_QUEUES)) }
    }

    /// Other tasks than tool calls may come by the thousand, and only some are noted.
    pub async fn note(
        &self,
        queue: &str,
        task: TaskId,
        is_tool_call: bool,
        now: Millis,
    ) -> Result<(), Error> {
        if !is_tool_call && self.noted.lock().get(queue).is_some_and(|&at| now < at + NOTED_EVERY) {
            return Ok(());
        }
        self.noted.lock().put(queue.to_owned(), now);
        let version = self.documents.get(&key(queue)).await?.map_or(0, |it| it.version);
        // A conflict means that another task has just been noted, which is as good.
        let _ = self.documents.put(&key(queue), version, encode(&task)?).await?;
        Ok(())
    }

    pub async fn forget(&self, queue: &str, run: RunId) -> Result<(), Error> {
        if self.last(queue).await?.is_some_and(|task| task.run == run) {
            self.documents.delete(&key(queue)).await?;
        }
        Ok(())
    }

    pub async fn last(&self, queue: &str) -> Result<Option<TaskId>, Error> {
        self.documents
            .get(&key(queue))
            .await?
            .map(|it| decode("a queue's last task", &it.body))
            .transpose()
    }
}

fn key(queue: &str) -> String {
    format!("taken/{}", hash(queue.as_bytes()))
}
