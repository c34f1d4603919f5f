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

    /// An agent says that its task has changed. That only prompts a poll, so it needs no caller.
    pub async fn prompt(&self, task: TaskId) -> Result<(), Error> {
        Ok(self.queues.send(vec![Signal::Prompt { task: task.task }.to(task.run)]).await?)
    }
}
