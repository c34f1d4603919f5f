//! Pushes from an agent that a task has delegated to.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_a2a::{PUSH_TOKEN_HEADER, push_token};
use convoke_calls::agent::Action;
use convoke_calls::{Call, Executor, Reply, Request, TaskId};
use convoke_runtime::{Follow, Limits, Outcome};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::support::*;

struct Sent {
    task: TaskId,
    polled: Option<String>,
}

type Asked = (Sent, oneshot::Sender<Outcome>);

/// Hands each call to the test, which answers it.
struct Relay(mpsc::UnboundedSender<Asked>);

#[async_trait]
impl Executor for Relay {
    async fn call(&self, request: &Request) -> Reply {
        let Call::Agent(call) = &request.call else { panic!("only agents are called here") };
        let polled =
            if let Action::Poll { remote } = &call.action { Some(remote.clone()) } else { None };
        let (reply, replied) = oneshot::channel();
        self.0.send((Sent { task: request.task, polled }, reply)).ok();
        Reply::answered(replied.await.unwrap_or(Outcome::Unchanged))
    }

    fn connection_price(&self, _: &Request) -> Option<f64> {
        None
    }
}

/// A run whose one task would not poll by itself for an hour.
struct Delegation {
    server: Server,
    run: String,
    task: String,
    calls: mpsc::UnboundedReceiver<Asked>,
}

impl Delegation {
    /// Also gives the reply to the send, which is under way.
    async fn begin() -> (Self, oneshot::Sender<Outcome>) {
        let (relay, mut calls) = mpsc::unbounded_channel();
        let server = Server::calling(Arc::new(Relay(relay)), keyless(), Limits::default());
        let input = json!({"agentUrl": "http://localhost/", "text": "Hi.",
            "pushNotification": true, "pushBackstopPollSeconds": 3600});
        let ask = with(task("ask", "AGENT"), json!({"inputParameters": input}));
        server.send("POST /api/metadata/workflow", workflow("asker", &[ask])).await;
        let run = server.start("asker").await;
        let (send, reply) = next(&mut calls).await;
        (Self { server, run, task: send.task.to_string(), calls }, reply)
    }

    async fn push(&self, headers: &[(&str, &str)]) -> Answered {
        let lie = json!({"kind": "task", "id": "t1", "status": {"state": "failed"}}).to_string();
        self.server.raw(&format!("POST /api/push/{}", self.task), headers, lie.into()).await
    }

    async fn push_genuinely(&self) {
        let pushed = self.push(&[(PUSH_TOKEN_HEADER, &push_token(SELF_TOKEN, &self.task))]).await;
        assert!(pushed.status < 300, "{pushed:?}");
    }

    async fn answer_poll(&mut self, outcome: Outcome) {
        let (poll, reply) = next(&mut self.calls).await;
        assert_eq!(poll.polled.as_deref(), Some("t1"));
        reply.send(outcome).unwrap();
    }

    async fn until_recorded(&self) {
        let reader = self.server.session.reader();
        let wait = reader.wait(self.run.parse().unwrap(), PATIENCE, |run| !run.is_busy());
        assert!(wait.await.unwrap());
    }

    async fn finish(&mut self) {
        self.answer_poll(Outcome::Completed(json!({"text": "Done."}))).await;
        assert_eq!(self.server.until(&self.run, "COMPLETED").await["output"]["text"], "Done.");
    }
}

async fn next(calls: &mut mpsc::UnboundedReceiver<Asked>) -> Asked {
    tokio::time::timeout(PATIENCE, calls.recv()).await.unwrap().unwrap()
}

fn working(follow: Follow) -> Outcome {
    Outcome::Working { remote: "t1".into(), output: json!({"taskId": "t1"}), follow }
}

#[tokio::test]
async fn a_push_that_comes_before_the_reply_to_the_send_is_remembered() {
    let (mut delegation, send) = Delegation::begin().await;
    delegation.push_genuinely().await;
    send.send(working(Follow::Push)).unwrap();
    delegation.finish().await;
}

#[tokio::test]
async fn a_repeated_push_costs_a_poll_and_its_body_is_not_believed() {
    let (mut delegation, send) = Delegation::begin().await;
    send.send(working(Follow::Push)).unwrap();
    delegation.until_recorded().await;
    delegation.push_genuinely().await;
    delegation.answer_poll(working(Follow::Poll)).await;
    let bearer = format!("Bearer {}", push_token(SELF_TOKEN, &delegation.task));
    assert!(delegation.push(&[("authorization", &bearer)]).await.status < 300);
    delegation.finish().await;

    let ended = delegation.server.run(&delegation.run).await;
    delegation.push_genuinely().await;
    assert_eq!(delegation.server.run(&delegation.run).await, ended);
}

#[tokio::test]
async fn a_forged_push_is_refused_and_prompts_nothing() {
    let (mut delegation, send) = Delegation::begin().await;
    send.send(working(Follow::Push)).unwrap();
    delegation.until_recorded().await;
    let of_another_task = push_token(SELF_TOKEN, &format!("{}.7", delegation.run));
    let of_another_deployment = push_token("other", &delegation.task);
    delegation.push(&[]).await.refused(401, "push token");
    for token in ["", SELF_TOKEN, &of_another_task, &of_another_deployment] {
        delegation.push(&[(PUSH_TOKEN_HEADER, token)]).await.refused(401, "push token");
    }
    assert!(delegation.calls.is_empty());
    delegation.push_genuinely().await;
    delegation.finish().await;
    assert!(delegation.calls.is_empty());
}
