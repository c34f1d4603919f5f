//! The replies of Secrets Manager, as its service model gives them.

use std::time::Duration;

use convoke_runtime::ports::{PortResult, Secrets};
use futures_util::FutureExt;
use futures_util::future::{join, try_join_all};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::sandbox::config;
use super::with_clock_stopped;
use crate::secrets::{LONGEST_REFRESH, SecretsManager, VALUE_TTL};

async fn mock() -> (TcpListener, SecretsManager) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let secrets = SecretsManager::new(&config(listener.local_addr().unwrap()).await, "stack");
    (listener, secrets)
}

/// The next request's connection, and the id of the secret that it asks for.
async fn next_request(listener: &TcpListener) -> (TcpStream, String) {
    let (mut client, mut request) = (listener.accept().await.unwrap().0, Vec::new());
    while !request.ends_with(b"}") {
        assert!(client.read_buf(&mut request).await.unwrap() > 0);
    }
    let request = String::from_utf8(request).unwrap();
    let body: Value = serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap();
    (client, body["SecretId"].as_str().unwrap().to_owned())
}

async fn reply(mut client: TcpStream, status: u16, body: Value) {
    let body = body.to_string();
    let head =
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", body.len());
    client.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
}

async fn get(secrets: &SecretsManager, name: &str) -> PortResult<Option<String>> {
    Ok(secrets.get(name).await?.map(|secret| secret.expose_secret().to_owned()))
}

async fn read_from(status: u16, body: Value) -> PortResult<Option<String>> {
    let (listener, secrets) = mock().await;
    let serve = async { reply(next_request(&listener).await.0, status, body).await };
    tokio::join!(get(&secrets, "KEY"), serve).0
}

#[tokio::test]
async fn callers_of_one_secret_share_a_fetch_which_holds_up_no_other_secret() {
    let (listener, secrets) = mock().await;
    let serve = async {
        // Neither is answered until both have come.
        let requests = [next_request(&listener).await, next_request(&listener).await];
        assert_ne!(requests[0].1, requests[1].1);
        for (client, id) in requests {
            reply(client, 200, json!({"SecretString": id})).await;
        }
    };
    let gets = try_join_all(["A", "A", "B"].map(|name| get(&secrets, name)));
    let (found, ()) = with_clock_stopped(join(gets, serve)).await;
    assert_eq!(found.unwrap(), ["stack/A", "stack/A", "stack/B"].map(|id| Some(id.to_owned())));
}

#[tokio::test]
async fn a_secret_that_is_scheduled_for_deletion_is_gone_and_no_outage() {
    let refusal = |kind| read_from(400, json!({"__type": kind, "Message": "No."}));
    assert_eq!(refusal("InvalidRequestException").await.unwrap(), None);
    let error = refusal("DecryptionFailure").await.unwrap_err().to_string();
    assert!(error.contains("stack/KEY") && error.contains("DecryptionFailure"), "{error}");
}

#[tokio::test]
async fn a_secret_that_was_stored_as_binary_is_read_as_text() {
    let found = read_from(200, json!({"SecretBinary": "a2V5"})).await.unwrap();
    assert_eq!(found.as_deref(), Some("key"));
}

#[tokio::test]
async fn while_the_service_hangs_the_last_value_serves_and_is_not_asked_for_at_each_use() {
    let (listener, secrets) = mock().await;
    let serve =
        async { reply(next_request(&listener).await.0, 200, json!({"SecretString": "old"})).await };
    with_clock_stopped(async {
        join(get(&secrets, "KEY"), serve).await.0.unwrap();
        tokio::time::advance(VALUE_TTL).await;
        let hang = async {
            let unanswered = next_request(&listener).await;
            tokio::time::advance(LONGEST_REFRESH + Duration::from_millis(1)).await;
            unanswered
        };
        let (found, _unanswered) = join(get(&secrets, "KEY"), hang).await;
        assert_eq!(found.unwrap().as_deref(), Some("old"));
        assert_eq!(get(&secrets, "KEY").now_or_never().unwrap().unwrap().as_deref(), Some("old"));
    })
    .await;
}
