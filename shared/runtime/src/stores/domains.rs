//! Which queue a worker's task goes to, by the run's `taskToDomain` and by who is polling.

use std::num::NonZeroUsize;
use std::sync::Arc;

use convoke_engine::Namespace;
use convoke_engine::{Millis, Run, TaskNo};
use lru::LruCache;
use parking_lot::Mutex;

use crate::base::{Error, decode, encode, hash};
use crate::ports::Documents;

const ACTIVE_FOR: Millis = 10_000;
const NOTED_EVERY: Millis = 3_000;
const REMEMBERED_QUEUES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);

pub fn queue_name(namespace: &Namespace, task_name: &str, domain: Option<&str>) -> String {
    let domain = domain.map(|domain| format!("{domain}:")).unwrap_or_default();
    namespace.qualify(&format!("{domain}{task_name}"))
}

/// The queues that a task may go to.
pub(crate) struct Route {
    /// Each of these queues is used only if it has been polled lately.
    preferred: Vec<String>,
    last: String,
}

impl Route {
    pub fn of(run: &Run, task: TaskNo) -> Self {
        let (name, domains) = (&run.tasks[task].spec.name, &run.start.task_to_domain);
        let listed = domains.get(name).or(domains.get("*")).map_or("", String::as_str);
        let queue = |domain: &str| {
            let is_none = domain.is_empty() || domain.eq_ignore_ascii_case("NO_DOMAIN");
            queue_name(run.namespace(), name, Some(domain).filter(|_| !is_none))
        };
        let mut preferred: Vec<String> = listed.split(',').map(str::trim).map(queue).collect();
        let last = preferred.pop().unwrap_or_default();
        Self { preferred, last }
    }

    pub fn queues(self) -> impl Iterator<Item = String> {
        self.preferred.into_iter().chain([self.last])
    }
}

pub(super) struct Domains {
    documents: Arc<dyn Documents>,
    /// When this process last noted a poll of each queue.
    noted: Mutex<LruCache<String, Millis>>,
}

impl Domains {
    pub fn new(documents: Arc<dyn Documents>) -> Self {
        Self { documents, noted: Mutex::new(LruCache::new(REMEMBERED_QUEUES)) }
    }

    pub async fn choose(&self, route: &Route, now: Millis) -> Result<String, Error> {
        for queue in &route.preferred {
            if self.is_active(queue, now).await? {
                return Ok(queue.clone());
            }
        }
        Ok(route.last.clone())
    }

    pub async fn forget_if_idle(&self, queue: &str, now: Millis) -> Result<(), Error> {
        if !self.is_active(queue, now).await? {
            self.documents.delete(&key(queue)).await?;
        }
        Ok(())
    }

    async fn is_active(&self, queue: &str, now: Millis) -> Result<bool, Error> {
        let Some(poll) = self.documents.get(&key(queue)).await? else { return Ok(false) };
        Ok(decode::<Millis>("a queue's last poll", &poll.body)? + ACTIVE_FOR >= now)
    }

    pub async fn note_poll(&self, queue: &str, now: Millis) -> Result<(), Error> {
        if self.noted.lock().get(queue).is_some_and(|&at| now < at + NOTED_EVERY) {
            return Ok(());
        }
        let version = self.documents.get(&key(queue)).await?.map_or(0, |poll| poll.version);
        // A conflict means that another poll has just been noted, which is as good.
        let _ = self.documents.put(&key(queue), version, encode(&now)?).await?;
        self.noted.lock().put(queue.to_owned(), now);
        Ok(())
    }
}

fn key(queue: &str) -> String {
    format!("polled/{}", hash(queue.as_bytes()))
}
