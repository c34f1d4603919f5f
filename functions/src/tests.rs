//! The end-to-end tests in tests/localstack cover the rest.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use convoke_runtime::ports::{PortError, PortResult, Secrets};
use secrecy::{ExposeSecret, SecretString};

use crate::gateway::without_stage;
use crate::renewed::{API_KEY, Renewed};

#[derive(Clone, Copy)]
enum Stored {
    Key(&'static str),
    Nothing,
    Unreachable,
}

struct Store(Mutex<Stored>);

#[async_trait]
impl Secrets for Store {
    async fn get(&self, _: &str) -> PortResult<Option<SecretString>> {
        match *self.0.lock().unwrap() {
            Stored::Key(key) => Ok(Some(key.into())),
            Stored::Nothing => Ok(None),
            Stored::Unreachable => Err(PortError::new("reading", "no answer")),
        }
    }

    fn cure(&self, _: &str) -> String {
        "create it".to_owned()
    }
}

/// What one invocation sees after each change to the store.
async fn seen_after(changes: &[Stored]) -> Vec<String> {
    let store = Arc::new(Store(Mutex::new(Stored::Nothing)));
    let renewed = Renewed::new(store.clone(), [API_KEY]);
    let (mut seen, mut builds) = (Vec::new(), 0);
    for &change in changes {
        *store.0.lock().unwrap() = change;
        let built = renewed.get(|[key]| {
            builds += 1;
            Ok(format!("build {builds} with {}", key.expose_secret()))
        });
        seen.push(built.await.unwrap_or_else(|error| error.to_string()));
    }
    seen
}

#[tokio::test]
async fn only_a_rotated_key_builds_anew() {
    let seen = seen_after(&[Stored::Key("old"), Stored::Key("old"), Stored::Key("new")]).await;
    assert_eq!(seen, ["build 1 with old", "build 1 with old", "build 2 with new"]);
}

#[tokio::test]
async fn an_outage_keeps_the_last_key_but_never_one_that_was_deleted() {
    use Stored::{Key, Nothing, Unreachable};

    let seen = seen_after(&[Unreachable, Key("old"), Unreachable, Nothing, Unreachable]).await;
    let (down, missing) = ("reading: no answer", "CONVOKE_API_KEY is missing or empty: create it");
    assert_eq!(seen, [down, "build 1 with old", "build 1 with old", missing, down]);
}

#[test]
fn routes_see_neither_the_stage_nor_a_custom_domains_base_path() {
    let routed = |route: &str, path: &str, parameters: &str| {
        let event = format!(
            r#"{{"httpMethod": "GET", "path": "{path}", "pathParameters": {parameters},
                "headers": {{"Host": "agents.example"}},
                "multiValueQueryStringParameters": {{"query": ["a=b&c"]}},
                "requestContext": {{"stage": "v1", "httpMethod": "GET", "resourcePath": "{route}"}}}}"#
        );
        without_stage(lambda_http::request::from_str(&event).unwrap()).unwrap().uri().to_string()
    };
    assert_eq!(routed("/", "/", "null"), "/?query=a%3Db%26c");
    assert_eq!(
        routed("/api/{id}/stream", "/base/api/7/stream", r#"{"id": "7"}"#),
        "/api/7/stream?query=a%3Db%26c"
    );
    for path in ["/api/a%20b", "/base/api/a%20b"] {
        assert_eq!(
            routed("/{proxy+}", path, r#"{"proxy": "api/a%20b"}"#),
            "/api/a%20b?query=a%3Db%26c"
        );
    }
}
