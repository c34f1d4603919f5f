//! Signatures against those of botocore 1.45.8 for the same request and time, and SQS's errors.

use std::time::UNIX_EPOCH;

use aws_credential_types::Credentials;
use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::config::{BehaviorVersion, Region};
use reqwest::header::HeaderMap;

use super::*;
use crate::aws::Sqs;
use crate::net::Outgoing;
use crate::sigv4::sign_as;

fn credentials() -> Credentials {
    Credentials::new("AKIDEXAMPLE", "secret", Some("session".into()), None, "tests")
}

/// The request is only signed, and never sent.
fn authorization(mut outgoing: Outgoing, service: &str) -> String {
    let now = UNIX_EPOCH + Duration::from_millis(STARTED);
    sign_as(credentials(), &mut outgoing, service, "eu-west-1", now).unwrap();
    assert_eq!(outgoing.headers["x-amz-date"], "20300101T000000Z");
    assert_eq!(outgoing.headers["x-amz-security-token"], "session");
    outgoing.headers["authorization"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_bedrock_model_with_a_colon_and_a_slash_is_signed_as_botocore_signs_it() {
    let mock = Mock::replying([Reply::new(500, json!({}))]).await;
    let model = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.amazon.nova-lite-v1:0";
    turn::ask(&mock, &format!("bedrock/{model}"), json!({})).await;
    let sent = mock.last();
    let url = format!("https://bedrock-runtime.eu-west-1.amazonaws.com{}", sent.path);
    let outgoing = Outgoing::post_json(url.parse().unwrap(), HeaderMap::new(), &sent.body);
    assert_eq!(
        authorization(outgoing, "bedrock"),
        "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20300101/eu-west-1/bedrock/aws4_request, \
         SignedHeaders=accept;content-type;host;x-amz-date;x-amz-security-token, \
         Signature=283f9cece886dbb9c30f6d9901b61507972e3a68c98a08c831ab9b3bd604da56"
    );
}

#[test]
fn an_s3_key_with_a_space_and_two_slashes_is_signed_as_botocore_signs_it() {
    let url = "https://reports.s3.eu-west-1.amazonaws.com/2030//a%20b.json";
    assert_eq!(
        authorization(Outgoing::get(url.parse().unwrap(), HeaderMap::new()), "s3"),
        "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20300101/eu-west-1/s3/aws4_request, \
         SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-security-token, \
         Signature=7234d9a94d60fdcc5d0d87a61eb0ca8467c323d865b3fc1069dd9d6c056c8037"
    );
}

#[tokio::test]
async fn an_event_is_published_again_only_after_an_error_that_the_sdk_would_retry() {
    for (status, code, may_pass) in [
        (400, "KmsThrottled", true),
        (400, "RequestTimeout", true),
        (403, "ExpiredToken", true),
        (400, "QueueDoesNotExist", false),
    ] {
        let mock = Mock::replying([Reply::new(status, json!({"__type": code}))]).await;
        let config = aws_sdk_sqs::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .retry_config(RetryConfig::disabled())
            .endpoint_url(&mock.url)
            .region(Region::new("eu-west-1"))
            .credentials_provider(credentials());
        let sqs = Sqs(aws_sdk_sqs::Client::from_conf(config.build()).into());
        let event = request(CallKind::Event, json!({"sink": "sqs:orders"})).read().unwrap();
        let message = convoke_calls::event::SqsMessage { queue: "orders".into(), body: json!({}) };
        let failure = sqs.send(&message, &event).await.unwrap_err();
        assert_eq!((failure.is_transient(), mock.seen().len()), (may_pass, 1), "{code}");
    }
}
