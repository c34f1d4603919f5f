//! One call of an AGENT task: the send, a poll or the cancel, and how the task is followed after it.

use std::time::Duration;

use convoke_a2a::{Call, Message, PushConfig, Reply, State, Task};
use convoke_calls::agent::{AgentCall, AgentReply};
use convoke_calls::{Failure, Follow, Request};
use tokio::time::Instant;

use super::follow_up::shows_old_question;
use super::remote::{Received, Remote};
use super::send::Sending;
use super::stream::{Ending, OpenStreams, Stream};

/// How long a send goes on listening once it has the remote task's id. A quick agent finishes in
/// that time.
const LONGEST_UNRECORDED: Duration = Duration::from_millis(100);
/// How long a poll listens to the stream before it asks for the task, in case the stream has
/// silently died.
const LONGEST_LISTEN: Duration = Duration::from_secs(20);

pub(super) struct Exchange<'a> {
    pub remote: Remote<'a>,
    pub request: &'a Request,
    pub call: &'a AgentCall,
    pub streams: &'a OpenStreams,
    pub is_streamed: bool,
}

impl Exchange<'_> {
    pub async fn send(
        mut self,
        message: Message,
        push: Option<PushConfig>,
    ) -> Result<AgentReply, Failure> {
        let (history_length, is_streamed) = (self.call.history_length, self.is_streamed);
        let mut sending = Sending { message, history_length, push, is_streamed };
        let received = sending.send(&mut self.remote).await?;
        // An agent with no card may have ignored the request to push.
        let will_push = sending.push.is_some() && self.remote.routes.pushes == Some(true);
        let follow = if will_push { Follow::Push } else { Follow::Poll };
        let mut stream = match received {
            Received::Whole(Reply::Message(message)) => return Ok(AgentReply::Message(message)),
            Received::Whole(Reply::Task(task)) => return Ok(self.reply(task, follow)),
            Received::Stream(stream) => stream,
        };
        stream.is_follow_up = sending.message.task_id.is_some();
        stream.is_from_start = !stream.is_follow_up;
        let ending = stream.listen(Instant::now() + LONGEST_UNRECORDED).await;
        if ending == Ending::Stopped
            && let Some(task) = stream.answer()
        {
            return Ok(self.reply(task.with_history_length(history_length), follow));
        }
        // Make no further request here, since its failure would lose the remote task's id.
        let mut task = stream.task();
        if task.status.state.has_stopped() {
            task.status.state = State::Working;
        }
        if ending == Ending::StillOpen && is_streamed {
            self.streams.put(self.request.task, stream);
            return Ok(self.reply(task, Follow::Stream));
        }
        Ok(self.reply(task, Follow::Poll))
    }

    pub async fn poll(mut self, id: &str) -> Result<AgentReply, Failure> {
        let until = Instant::now() + LONGEST_LISTEN.min(self.request.time_left * 2 / 3);
        let mut stream = self.streams.take(self.request.task);
        if stream.is_none() {
            let task = self.remote.get(id, self.call.history_length).await?;
            if !self.is_streamed || task.status.state.has_stopped() {
                return Ok(self.reply(task, Follow::Poll));
            }
            stream = tokio::time::timeout_at(until, self.subscribe(id)).await.ok().flatten();
        }
        if let Some(stream) = &mut stream
            && stream.listen(until).await == Ending::Stopped
            && let Some(task) = stream.answer()
        {
            return Ok(self.reply(task.with_history_length(self.call.history_length), Follow::Poll));
        }
        // Only a poll that took its full time may ask for the next one at once.
        let has_listened = Instant::now() >= until;
        let task = self.remote.get(id, self.call.history_length).await?;
        if let Some(stream) = stream.filter(|_| has_listened && !task.status.state.is_terminal()) {
            self.streams.put(self.request.task, stream);
        }
        Ok(self.reply(task, if has_listened { Follow::Stream } else { Follow::Poll }))
    }

    pub async fn cancel(mut self, id: &str) -> Result<AgentReply, Failure> {
        let task = self.remote.cancel(id, self.call.history_length).await?;
        Ok(self.reply(task, Follow::Poll))
    }

    /// `None` on any refusal, and the task is then polled instead.
    async fn subscribe(&mut self, id: &str) -> Option<Stream> {
        match self.remote.ask(&Call::Subscribe { id: id.to_owned() }).await {
            Ok(Received::Stream(stream)) => Some(stream),
            _ => None,
        }
    }

    fn reply(&self, mut task: Task, follow: Follow) -> AgentReply {
        // This deployment records a follow-up before it answers, so it shows no old question.
        if self.remote.is_own() {
            return AgentReply::OwnTask(task);
        }
        if shows_old_question(&task, self.call, self.request.started) {
            task.status.state = State::Working;
        }
        AgentReply::Task(task, follow)
    }
}
