//! The end-to-end tests in tests/localstack cover the rest.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use convoke_runtime::ports::{Document, Documents, PortResult, Secrets, Written};
use secrecy::{ExposeSecret, SecretString};

use crate::gateway::without_stage;
use crate::renewed::{API_KEY, CONFIG, Renewed};

#[derive(Default)]
struct Store {
    secrets: Mutex<HashMap<&'static str, &'static str>>,
    document: Mutex<Option<Document>>,
}

#[async_trait]
impl Secrets for Store {
    async fn get(&self, name: &str) -> PortResult<Option<SecretString>> {
        Ok(self.secrets.lock().unwrap().get(name).filter(|it| !it.is_empty()).map(|&it| it.into()))
    }

    fn cure(&self, _: &str) -> String {
        "create it".to_owned()
    }
}

#[async_trait]
impl Documents for Store {
    async fn get(&self, _: &str) -> PortResult<Option<Document>> {
        Ok(self.document.lock().unwrap().clone())
    }

    async fn put(&self, _: &str, expected: u64, body: Vec<u8>) -> PortResult<Written> {
        *self.document.lock().unwrap() = Some(Document { version: expected + 1, body });
        Ok(Written::Done)
    }

    async fn delete(&self, _: &str) -> PortResult<()> {
        self.document.lock().unwrap().take();
        Ok(())
    }
}

/// What one function sees after each change to the key and the configuration.
async fn seen_after(store: &Arc<Store>, changes: &[(&'static str, &'static str)]) -> Vec<String> {
    let renewed = Renewed::new(store.clone(), store.clone(), [API_KEY]);
    let (mut seen, builds) = (Vec::new(), Mutex::new(1..));
    for &(key, config) in changes {
        *store.secrets.lock().unwrap() = [(API_KEY, key), (CONFIG, config)].into();
        let built = renewed.get(|[key], it| {
            let (build, key) = (builds.lock().unwrap().next().unwrap(), key.expose_secret());
            let stale = if it.fault.is_some() { ", stale" } else { "" };
            Ok(format!("{build}: {key}, {}{stale}", it.config.network.allow_private_pushes))
        });
        seen.push(built.await.unwrap_or_else(|error| error.to_string()));
    }
    seen
}

#[tokio::test]
async fn only_a_rotated_key_builds_anew_and_a_deleted_one_is_not_kept() {
    let seen =
        seen_after(&Arc::default(), &[("old", "#"), ("old", "#"), ("new", "#"), ("", "#")]).await;
    let missing = "CONVOKE_API_KEY is missing or empty: create it";
    assert_eq!(seen, ["1: old, false", "1: old, false", "2: new, false", missing]);
}

#[tokio::test]
async fn an_invalid_configuration_leaves_the_last_valid_one_in_use_even_in_a_new_function() {
    let (store, valid) = (Arc::default(), "network.allow_private_pushes = true");
    let seen = seen_after(&store, &[("k", "["), ("k", "#"), ("k", valid), ("k", "[")]).await;
    assert!(seen[0].starts_with("the secret CONVOKE_CONFIG: "), "{}", seen[0]);
    assert_eq!(seen[1..], ["1: k, false", "2: k, true", "3: k, true, stale"]);
    assert_eq!(
        seen_after(&store, &[("new", "= ="), ("new", "#")]).await,
        ["1: new, true, stale", "2: new, false"]
    );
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
