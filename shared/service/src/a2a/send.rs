//! Messages, which start runs and answer their questions.

use convoke_a2a::{Code, Error, Message, PushConfig};
use convoke_engine::{Decision, Run, RunId, ThreadName};
use convoke_runtime::StartRequest;
use convoke_runtime::base::check_label;
use convoke_runtime::launch::{Launched, Lineage};
use convoke_runtime::runs::{Answer, Purpose, record_message};
use convoke_runtime::stores::Asker;
use convoke_runtime::views::a2a;
use serde_json::Value;
use uuid::Uuid;

use super::exchange::Exchange;
use super::input::input;

impl Exchange {
    /// Gives the task once the message is durable.
    pub async fn send(&self, message: Message, push: Option<PushConfig>) -> Result<RunId, Error> {
        match message.task_id.clone() {
            Some(id) => self.follow_up(&id, message, push, None).await,
            None => self.begin_or_answer(message, push).await,
        }
    }

    /// As a follow-up, but for this question alone.
    pub async fn answer_question(
        &self,
        task: &str,
        question: &str,
        message: Message,
    ) -> Result<RunId, Error> {
        self.follow_up(task, message, None, Some(question)).await
    }

    /// Whether a message with this id has started a task.
    pub async fn has_task_for(&self, message_id: &str) -> Result<bool, Error> {
        Ok(self.runs.find(self.task_id(message_id), |_, _| ()).await?.is_some())
    }

    fn task_id(&self, key: &str) -> RunId {
        RunId::derive(&["message", &self.client(), &self.agent.plan.name, key])
    }

    /// In a thread that waits on a question, the message answers that.
    async fn begin_or_answer(
        &self,
        mut message: Message,
        push: Option<PushConfig>,
    ) -> Result<RunId, Error> {
        let (key, plan) = (self.key(&message), &self.agent.plan);
        let id = self.task_id(&key);
        if let Some(name) = message.context_id.clone().filter(|_| plan.has_memory()) {
            check_label("contextId", &name)?;
            let thread =
                ThreadName { owner: self.client(), name }.id(&self.identity.namespace, &plan.name);
            if let Some(Asker { run, question }) = self.runs.route(thread, id).await?
                && self
                    .try_to_answer(run, &message, &key, push.clone(), Some(&question))
                    .await?
                    .is_ok()
            {
                return Ok(run);
            }
        }
        message.context_id.get_or_insert_with(|| id.to_string());
        self.start(id, message, push).await
    }

    async fn start(
        &self,
        id: RunId,
        message: Message,
        push: Option<PushConfig>,
    ) -> Result<RunId, Error> {
        let (client, watcher) = (self.client(), self.peer.watcher);
        let request = StartRequest {
            name: self.agent.plan.name.clone(),
            workflow_def: self.agent.built_in.clone(),
            correlation_id: message.context_id.clone(),
            thread: message.context_id.clone().filter(|_| self.agent.plan.has_memory()),
            input: input(&self.agent, &message)?.into(),
            traceparent: self.peer.traceparent.clone(),
            ..StartRequest::default()
        };
        let lineage = match watcher {
            Some(watcher) => {
                self.runs
                    .read(watcher.run, |run, plan| Lineage::under(run, plan, watcher.task))
                    .await?
            }
            None => Lineage::default(),
        };
        let launch =
            self.launcher.prepare(&request, Lineage { client: Some(client), ..lineage }).await?;
        let subscriber = self.subscriber(id, push).await?;
        let begin = |decision: &mut Decision| {
            record_message(decision, message.clone());
            subscribe_once(decision, subscriber.as_deref());
        };
        let launched = self.launcher.launch_with(id, &launch, false, watcher, begin).await?;
        if matches!(launched, Launched::Earlier { .. }) {
            let erased = || {
                let why =
                    "a message with this id came before, and its run was erased: give it a new id";
                Error::new(Code::INVALID_PARAMS, why)
            };
            self.runs
                .find(id, |run, _| check_repeat(run, &message))
                .await?
                .ok_or_else(erased)??;
        }
        if subscriber.is_some() {
            // A repeated message may bring a configuration that the first lacked.
            let add = |decision: &mut Decision| {
                subscribe_once(decision, subscriber.as_deref());
                Ok(())
            };
            self.runs.transact(id, Purpose::Command, add).await?;
        }
        Ok(id)
    }

    async fn follow_up(
        &self,
        id: &str,
        mut message: Message,
        push: Option<PushConfig>,
        question: Option<&str>,
    ) -> Result<RunId, Error> {
        let (id, context_id) = self.read_own(id, |run, _| (run.id, a2a::context_id(run))).await?;
        if *message.context_id.get_or_insert_with(|| context_id.clone()) != context_id {
            let why =
                format!("task {id} has the contextId \"{context_id}\": send that one, or none");
            return Err(Error::new(Code::INVALID_PARAMS, why));
        }
        let answered =
            self.try_to_answer(id, &message, &self.key(&message), push, question).await?;
        answered.map(|()| id).map_err(|why| {
            let cure = "to begin another task, send its contextId and no taskId";
            Error::new(Code::UNSUPPORTED_OPERATION, format!("task {id} {why}: {cure}"))
        })
    }

    /// The inner error says why the task took no answer.
    async fn try_to_answer(
        &self,
        id: RunId,
        message: &Message,
        key: &str,
        push: Option<PushConfig>,
        question: Option<&str>,
    ) -> Result<Result<(), &'static str>, Error> {
        if self.deduplicates() {
            self.runs.find(id, |run, _| check_repeat(run, message)).await?.transpose()?;
        }
        let output = Value::from(input(&self.agent, message)?);
        let subscriber = self.subscriber(id, push).await?;
        let answer = Answer { key, output, message, question, sight: self.sight() };
        let give = |decision: &mut Decision| {
            let given = answer.give(decision)?;
            if given.is_ok() {
                self.peer.watcher.into_iter().for_each(|watcher| decision.watch(watcher));
                subscribe_once(decision, subscriber.as_deref());
            }
            Ok(given)
        };
        Ok(self.runs.transact(id, Purpose::Command, give).await?)
    }

    /// Stores the configuration first, so that it is there when the run's first notice is due.
    async fn subscriber(
        &self,
        run: RunId,
        push: Option<PushConfig>,
    ) -> Result<Option<String>, Error> {
        let Some(config) = push else { return Ok(None) };
        Ok(Some(self.store_push(run, config).await?.id))
    }

    /// The key by which messages are deduplicated.
    fn key(&self, message: &Message) -> String {
        if self.deduplicates() { message.id.clone() } else { Uuid::new_v4().to_string() }
    }

    /// The deployment's own retries depend on it.
    fn deduplicates(&self) -> bool {
        self.agent.deduplicates || self.peer.is_own
    }
}

/// Taking other content for a repeat would give its sender the answer to another question.
fn check_repeat(run: &Run, message: &Message) -> Result<(), Error> {
    let contents = |it: &Message| Vec::from_iter(it.parts.iter().map(|part| part.content.clone()));
    let known = run.messages.iter().filter(|(_, it)| it["messageId"] == message.id);
    let mut known = known.filter_map(|(_, it)| Message::read(it).ok());
    if known.any(|known| contents(&known) != contents(message)) {
        let why =
            "this messageId came before with other content: give each message an id of its own";
        return Err(Error::new(Code::INVALID_PARAMS, why));
    }
    Ok(())
}

fn subscribe_once(decision: &mut Decision, subscriber: Option<&str>) {
    if let Some(new) = subscriber.filter(|&id| decision.run().subscribers().all(|old| old != id)) {
        decision.subscribe(new);
    }
}
