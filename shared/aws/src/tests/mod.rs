mod consume;
mod contention;
mod format;
mod limits;
mod lost_replies;
mod sandbox;
mod search;
mod secrets;

use std::time::Duration;

use convoke_runtime::contract;
use convoke_runtime::ports::{Backend, PortResult};
use secrecy::ExposeSecret;

use crate::aws::Names;
use crate::requests::in_batches;
use crate::secrets::{ABSENCE_TTL, VALUE_TTL};
use sandbox::Sandbox;

/// No timer fires during `work`, however slow the machine is, unless `work` advances the clock.
async fn with_clock_stopped<T>(work: impl Future<Output = T>) -> T {
    // Tokio skips a paused clock ahead when it is idle, but not while a blocking task runs. The
    // time limit ends a test that would otherwise hang.
    let (_running, ended) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || ended.recv_timeout(Duration::from_secs(120)));
    tokio::time::pause();
    let result = work.await;
    tokio::time::resume();
    result
}

async fn with_backend(check: impl AsyncFnOnce(&Backend) -> PortResult<()>) {
    check(&Sandbox::new().await.aws.backend()).await.unwrap();
}

convoke_runtime::storage_contract!(
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs LocalStack: run tests/run.sh localstack"]
    with_backend
);

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn the_queues_keep_the_contract() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let Names { results_queue, timers_queue, heavy_queue, .. } = &sandbox.names;
    let receive = async || {
        let mut messages = Vec::new();
        for queue in [results_queue, timers_queue, heavy_queue] {
            for record in sandbox.receive(queue).await {
                sandbox.acknowledge(queue, &record).await;
                messages.push(sandbox.aws.sqs.decode(&record.body.unwrap()).await.unwrap());
            }
        }
        messages
    };
    let queues = sandbox.aws.backend().queues;
    contract::queues::every_message_arrives_unchanged_and_none_early(&*queues, receive).await
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_secret_and_its_absence_are_remembered_briefly() {
    let sandbox = Sandbox::new().await;
    let (secrets, manager) =
        (sandbox.aws.backend().secrets, aws_sdk_secretsmanager::Client::new(&sandbox.config));
    let id = format!("{}/TOKEN", sandbox.names.secrets_prefix);
    let after = async |time: Duration, name| {
        tokio::time::advance(time).await;
        secrets.get(name).await.unwrap().map(|secret| secret.expose_secret().to_owned())
    };
    assert!(secrets.cure("TOKEN").contains(&id));
    with_clock_stopped(async {
        assert_eq!(after(Duration::ZERO, "no such n\u{e4}me").await, None);
        assert_eq!(after(Duration::ZERO, "TOKEN").await, None);

        manager.create_secret().name(&id).secret_string("old").send().await.unwrap();
        assert_eq!(after(Duration::ZERO, "TOKEN").await, None);
        assert_eq!(after(ABSENCE_TTL, "TOKEN").await.as_deref(), Some("old"));

        manager.put_secret_value().secret_id(&id).secret_string("new").send().await.unwrap();
        assert_eq!(after(ABSENCE_TTL, "TOKEN").await.as_deref(), Some("old"));
        assert_eq!(after(VALUE_TTL, "TOKEN").await.as_deref(), Some("new"));
    })
    .await;
}

#[test]
fn a_missing_or_empty_variable_is_named() {
    for value in [None, Some("")] {
        let variable = |name: &str| if name == "CONVOKE_BUCKET" { value } else { Some("set") };
        let error = Names::read(|name| variable(name).map(String::from)).err().unwrap();
        assert!(error.to_string().starts_with("CONVOKE_BUCKET is not set"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_entries_that_a_batch_left_undone_are_sent_again() {
    let batches = std::sync::Mutex::new(Vec::new());
    let first_of_several_fails = |batch: Vec<u8>| {
        batches.lock().unwrap().push(batch.clone());
        async move { Ok(batch[..usize::from(batch.len() > 1)].to_vec()) }
    };
    in_batches("sending", vec![1, 2, 3, 4, 5], 2, first_of_several_fails).await.unwrap();
    assert_eq!(*batches.lock().unwrap(), [&[1, 2][..], &[3, 4], &[5], &[1, 3], &[1]]);

    let all_fail = in_batches("sending", vec![1, 2, 3], 2, |batch| async { Ok(batch) }).await;
    assert_eq!(all_fail.unwrap_err().to_string(), "sending: AWS kept refusing 3 entries");
}
