//! Messages, which start runs and answer their questions.

use convoke_a2a::{Code, Dialect, Error, Message, PushConfig};
use convoke_engine::{Decision, Refusal, Run, RunId};
use convoke_runtime::StartRequest;
use convoke_runtime::launch::{Launched, Lineage};
use convoke_runtime::runs::Purpose;
use convoke_runtime::views::a2a;
use serde_json::Value;
use uuid::Uuid;

use super::exchange::Exchange;
use super::input::input;

impl Exchange {
    /// Gives the task once the message is durable.
    pub async fn send(&self, message: Message, push: Option<PushConfig>) -> Result<RunId, Error> {
        match message.task_id.clone() {
            Some(id) => self.follow_up(&id, message, push).await,
            None => self.start(message, push).await,
        }
    }

    async fn start(&self, message: Message, push: Option<PushConfig>) -> Result<RunId, Error> {
        let (client, watcher) = (self.client(), self.peer.watcher);
        let request = StartRequest {
            name: self.agent.plan.name.clone(),
            correlation_id: message.context_id.clone(),
            input: input(&self.agent, &message)?,
            traceparent: self.peer.traceparent.clone(),
            ..StartRequest::default()
        };
        let id = RunId::derive(&["message", &client, &request.name, &self.key(&message)]);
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
            record(decision, message.clone());
            subscribe_once(decision, subscriber.as_deref());
        };
        let launched = self.launcher.launch_with(id, &launch, false, watcher, begin).await?;
        if matches!(launched, Launched::Earlier { .. }) {
            self.runs.find(id, |run, _| check_repeat(run, &message)).await?.transpose()?;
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
    ) -> Result<RunId, Error> {
        let look = |run: &Run, _: &_| {
            let repeat = if self.deduplicates() { check_repeat(run, &message) } else { Ok(()) };
            repeat.map(|()| (run.id, a2a::context_id(run)))
        };
        let (id, context_id) = self.read_own(id, look).await??;
        if *message.context_id.get_or_insert_with(|| context_id.clone()) != context_id {
            let why =
                format!("task {id} has the contextId \"{context_id}\": send that one, or none");
            return Err(Error::new(Code::INVALID_PARAMS, why));
        }
        let (output, key) = (Value::from(input(&self.agent, &message)?), self.key(&message));
        let subscriber = self.subscriber(id, push).await?;
        let answer = |decision: &mut Decision| {
            let asker = |decision: &Decision| decision.run().asking().next().map(|(task, _)| task);
            let (asked, question) = (asker(decision), a2a::question(decision.run()));
            decision.reply(&key, output.clone()).map_err(|refusal| match refusal {
                Refusal::Conflict(_) if decision.run().status.is_final() => {
                    Refusal::Conflict(format!(
                        "task {id} has ended: to begin another, send its contextId and no taskId"
                    ))
                }
                other => other,
            })?;
            if let Some(question) = question.filter(|_| asker(decision) != asked) {
                record(decision, question);
                record(decision, message.clone());
            }
            self.peer.watcher.into_iter().for_each(|watcher| decision.watch(watcher));
            subscribe_once(decision, subscriber.as_deref());
            Ok(())
        };
        self.runs.transact(id, Purpose::Command, answer).await?;
        Ok(id)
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
        let why = format!(
            "the messageId \"{}\" came before with other content: give each message an id of its own",
            message.id
        );
        return Err(Error::new(Code::INVALID_PARAMS, why));
    }
    Ok(())
}

fn record(decision: &mut Decision, message: Message) {
    let written = a2a::within(decision.run(), message).to_json(Dialect::V1);
    decision.record_message(written.into());
}

fn subscribe_once(decision: &mut Decision, subscriber: Option<&str>) {
    if let Some(new) = subscriber.filter(|&id| decision.run().subscribers().all(|old| old != id)) {
        decision.subscribe(new);
    }
}
