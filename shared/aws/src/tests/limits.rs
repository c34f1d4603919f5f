//! What goes to S3 and leaves it again, and which queue a message takes.

use convoke_runtime::contract::index::summary;
use convoke_runtime::contract::{Dice, run};
use convoke_runtime::ports::Written::{Conflict, Done};
use convoke_runtime::ports::{Backend, Claim, Envelope, PortResult, Summary};
use convoke_runtime::{Dispatch, Message, Outcome, Pool, Signal};

use super::sandbox::Sandbox;
use crate::bodies::TRANSIENT;

const LARGE: usize = 100_000;

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn an_object_goes_when_nothing_refers_to_it() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let Backend { log, documents, index, .. } = sandbox.aws.backend();
    let large = || Dice(1).noise(LARGE);
    let large_summary = |seq| Summary { seq, input: Dice(1).letters(LARGE), ..summary(1) };
    for seq in 0..2 {
        assert_eq!(log.append(run(1), seq, large(), None).await?, Done);
        assert_eq!(log.append(run(1), seq, large(), None).await?, Conflict);
        assert_eq!(documents.put("key", seq, large()).await?, Done);
        assert_eq!(documents.put("key", seq, large()).await?, Conflict);
        index.put(large_summary(seq + 1)).await?;
        index.put(large_summary(seq)).await?;
    }
    assert_eq!(sandbox.objects().await.len(), 4);

    log.erase(run(1), 2).await?;
    assert_eq!(documents.put("key", 2, vec![0; LARGE]).await?, Done);
    index.remove(run(1)).await?;
    assert_eq!(sandbox.objects().await, [""; 0]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn large_outcomes_and_messages_go_where_the_bucket_expires_them() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let Backend { claims, queues, .. } = sandbox.aws.backend();
    assert_eq!(claims.take("call", "ann", 0, 100).await?, Claim::Taken);
    assert_eq!(claims.record("call", "ann", Dice(1).noise(LARGE)).await?, Done);
    let outcome = Outcome::Completed(Dice(1).letters(LARGE).into());
    let message =
        Message::Signal { run: run(1), signal: Signal::Outcome { call: 1, outcome, spent: None } };
    queues.send(vec![Envelope { message, delay: 0 }]).await?;

    let objects = sandbox.objects().await;
    assert!(
        objects.len() == 2 && objects.iter().all(|key| key.starts_with(TRANSIENT)),
        "{objects:?}"
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn each_kind_of_message_takes_its_own_queue() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let names = &sandbox.names;
    let signal = |number: u8| Message::Signal { run: run(number), signal: Signal::Resend };
    let dispatch = |pool| Message::Dispatch(Dispatch { run: run(3), call: 1, tries: 0, pool });
    let routes = [
        (signal(1), 0, &names.results_queue, Some(run(1).to_string())),
        (signal(2), 1, &names.timers_queue, None),
        (dispatch(Pool::Light), 0, &names.calls_queue, None),
        (dispatch(Pool::Quick), 0, &names.quick_queue, None),
        (dispatch(Pool::Heavy), 0, &names.heavy_queue, None),
    ];
    let envelopes = routes.clone().map(|(message, delay, ..)| Envelope { message, delay });
    sandbox.aws.backend().queues.send(envelopes.into()).await?;

    for (message, _, queue, group) in routes {
        let [record] = &sandbox.await_batch(queue).await[..] else { panic!("several in {queue}") };
        assert_eq!(sandbox.aws.sqs.decode(record.body.as_ref().unwrap()).await?, message);
        assert_eq!(record.attributes.get("MessageGroupId"), group.as_ref());
    }
    Ok(())
}
