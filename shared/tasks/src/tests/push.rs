//! Asking an agent to push. What a push then does is tested with the route that takes it.

use convoke_a2a::push_token;
use convoke_calls::Follow;

use super::agent::send;
use super::*;
use crate::OwnServer;

const BASE: &str = "https://convoke.test/prod";

async fn follow(agent: &Mock, more: Value) -> Follow {
    let own = OwnServer {
        urls: vec![BASE.into()],
        a2a_path: "/a2a".into(),
        token: Some("own-token".into()),
    };
    let open = configured("network.allow_private = true").unwrap();
    let calls = calls(Settings { own: Some(own), ..open }, &[]);
    match calls.call(send(agent, with(json!({"pushNotification": true}), more))).await {
        Outcome::Working { follow, .. } => follow,
        other => panic!("not working: {other:?}"),
    }
}

async fn agent(version: &str, capabilities: Value) -> Mock {
    let card = json!({"url": "SELF", "protocolVersion": version, "capabilities": capabilities});
    Mock::with_card(card, [Reply::result(remote_task("working"))]).await
}

fn asked_to_push(agent: &Mock) -> Vec<bool> {
    agent.calls().iter().map(|seen| seen.body.to_string().contains("/api/push/")).collect()
}

#[tokio::test]
async fn the_send_gives_the_tasks_inbox_and_its_token_in_both_places() {
    for (version, key, scheme) in [
        ("0.3", "pushNotificationConfig", json!({"schemes": ["Bearer"]})),
        ("1.0", "taskPushNotificationConfig", json!({"scheme": "Bearer"})),
    ] {
        let agent = agent(version, json!({"pushNotifications": true})).await;
        assert_eq!(follow(&agent, json!({})).await, Follow::Push);
        let task = send(&agent, json!({})).task.to_string();
        let token = push_token("own-token", &task);
        let expected = json!({"id": "convoke", "url": format!("{BASE}/api/push/{task}"), "token": token,
            "authentication": with(scheme, json!({"credentials": token}))});
        assert_eq!(agent.last().body["params"]["configuration"][key], expected);
    }
}

#[tokio::test]
async fn polls_keep_their_pace_unless_the_agent_is_known_to_push() {
    let cannot = agent("0.3", json!({})).await;
    let streams = agent("0.3", json!({"pushNotifications": true, "streaming": true})).await;
    let silent = Mock::agent([Reply::result(remote_task("working"))]).await;
    let card = json!({"url": "SELF", "capabilities": {"pushNotifications": true}});
    let refuses =
        Mock::with_card(card, [Reply::error(-32003), Reply::result(remote_task("working"))]).await;
    for (agent, asked) in
        [(cannot, &[false][..]), (streams, &[false]), (silent, &[true]), (refuses, &[true, false])]
    {
        let streaming = json!({"streaming": asked == [false]});
        assert_eq!(follow(&agent, streaming).await, Follow::Poll);
        assert_eq!(asked_to_push(&agent), asked);
    }
}
