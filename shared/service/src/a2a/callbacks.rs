//! Pushes from the agents that tasks delegate to.

use std::sync::Arc;

use convoke_engine::TaskId;
use convoke_runtime::ports::Queues;
use convoke_runtime::{Error, Runtime, Signal};

pub struct Callbacks {
    queues: Arc<dyn Queues>,
}

impl Callbacks {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self { queues: runtime.queues() }
    }

    /// An agent says that its task has changed. That only brings a poll forward, so it needs no caller.
    pub async fn hint(&self, task: TaskId) -> Result<(), Error> {
        Ok(self.queues.send(vec![Signal::Hint { task: task.task }.to(task.run)]).await?)
    }
}
