//! The SDK repeats a write whose reply was lost, and the repeat meets the first try.

use convoke_runtime::contract::index::{everything, summary};
use convoke_runtime::contract::{Dice, run};
use convoke_runtime::ports::Written::Done;
use convoke_runtime::ports::{Backend, Claim, Offer, PortResult, Summary};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::sandbox::{Sandbox, config, localstack};
use crate::Aws;

/// Does `write` through a proxy that loses the reply to its `UpdateItem`, after doing `meanwhile`.
async fn losing_the_reply<T>(
    sandbox: &Sandbox,
    write: impl AsyncFnOnce(Backend) -> PortResult<T>,
    meanwhile: impl Future<Output = ()>,
) -> PortResult<T> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let aws = Aws::new(&config(listener.local_addr().unwrap()).await, &sandbox.names, usize::MAX);
    let accept = async || listener.accept().await.unwrap().0;
    let mut lost = false;
    let proxy = async {
        let mut relays = JoinSet::new();
        loop {
            tokio::select! {
                client = accept() => drop(relays.spawn(relay_until_an_update_is_answered(client))),
                Some(Ok(true)) = relays.join_next() => break,
            }
        }
        meanwhile.await;
        lost = true;
        loop {
            let (mut client, mut server) = (accept().await, connect().await);
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    };
    let result = tokio::select! {
        result = write(aws.backend()) => result,
        never = proxy => never,
    };
    assert!(lost, "no reply was lost");
    result
}

async fn connect() -> TcpStream {
    TcpStream::connect(localstack()).await.unwrap()
}

/// False if the connection closes first.
async fn relay_until_an_update_is_answered(mut client: TcpStream) -> bool {
    let (mut server, mut updating) = (connect().await, false);
    loop {
        let (mut request, mut reply) = (Vec::with_capacity(65_536), Vec::new());
        tokio::select! {
            read = client.read_buf(&mut request) => if read.unwrap() == 0 { return false },
            read = server.read_buf(&mut reply) => if updating || read.unwrap() == 0 { return updating },
        }
        updating |= String::from_utf8_lossy(&request).contains(".UpdateItem");
        server.write_all(&request).await.unwrap();
        client.write_all(&reply).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_repeated_append_is_done_and_keeps_its_object() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let body = Dice(1).noise(100_000);
    let append = async |flaky: Backend| flaky.log.append(run(1), 0, body.clone(), None).await;
    assert_eq!(losing_the_reply(&sandbox, append, async {}).await?, Done);
    assert!(sandbox.aws.backend().log.read(run(1), 0).await? == [body]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_repeated_put_is_done_even_if_others_have_written_since() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let documents = sandbox.aws.backend().documents;
    let put = async |flaky: Backend| flaky.documents.put("key", 0, "ours".into()).await;
    let others = async {
        for version in 1..4 {
            assert_eq!(documents.put("key", version, "theirs".into()).await.unwrap(), Done);
        }
    };
    assert_eq!(losing_the_reply(&sandbox, put, others).await?, Done);
    assert_eq!(documents.get("key").await?.unwrap().body, b"theirs");
    Ok(())
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_repeated_take_keeps_its_lease_or_its_offer() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let take = async |flaky: Backend| flaky.claims.take("call", "ann", 0, 100).await;
    assert_eq!(losing_the_reply(&sandbox, take, async {}).await?, Claim::Taken);

    let offers = vec![Offer { queue: "mail".into(), since: 1, run: run(1), call: 1 }];
    sandbox.aws.backend().board.post(offers.clone()).await?;
    let take = async |flaky: Backend| flaky.board.take("mail", 1, 0, 100).await;
    assert_eq!(losing_the_reply(&sandbox, take, async {}).await?, offers);
    Ok(())
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_repeated_summary_keeps_its_object() -> PortResult<()> {
    let sandbox = Sandbox::new().await;
    let large_summary = Summary { input: Dice(1).letters(100_000), ..summary(1) };
    let put = async |flaky: Backend| flaky.index.put(large_summary.clone()).await;
    losing_the_reply(&sandbox, put, async {}).await?;
    assert!(sandbox.aws.backend().index.search(&everything()).await?.runs == [large_summary]);
    Ok(())
}
