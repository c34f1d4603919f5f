use serde_json::{Value, json};

use crate::*;

const DIALECTS: [Dialect; 2] = [Dialect::V03, Dialect::V1];

fn decode(method: &str, params: Value, version: Option<&str>) -> (Responder, Result<Call, Error>) {
    let body = json!({"jsonrpc": "2.0", "id": "r1", "method": method, "params": params});
    decode_request(body.to_string().as_bytes(), version)
}

fn message_with_every_part() -> Message {
    let file = |content| Part {
        filename: Some("a.txt".into()),
        media_type: Some("text/plain".into()),
        ..Part::from(content)
    };
    let parts = vec![
        Part::text(""),
        Part::data(json!({"most": u64::MAX, "least": i64::MIN, "rate": 0.25})),
        Part { metadata: Some(json!({"k": 1})), ..Part::data(json!([1, 2])) },
        Part::data(Value::Null),
        file(Content::Raw("aGk=".into())),
        file(Content::Url("https://files.test/a.txt".into())),
    ];
    Message {
        context_id: Some("c1".into()),
        task_id: Some("t1".into()),
        reference_task_ids: vec!["t0".into()],
        metadata: Some(json!({"trace": "x"})),
        ..Message::new("m1", Role::User, parts)
    }
}

#[test]
fn a_server_reads_exactly_what_a_client_wrote() {
    let calls = [
        Call::Send { message: message_with_every_part(), blocking: false, history_length: Some(0) },
        Call::Send { message: message_with_every_part(), blocking: true, history_length: None },
        Call::Get { id: "t1".into(), history_length: Some(3) },
        Call::Cancel { id: "t1".into() },
    ];
    for dialect in DIALECTS {
        for call in &calls {
            let body = call.to_request(dialect, None).to_string();
            let (responder, read) = decode_request(body.as_bytes(), Some(dialect.version()));
            assert_eq!((responder.dialect, read.as_ref()), (dialect, Ok(call)));
        }
    }
}

#[test]
fn a_send_is_spelt_as_each_specification_spells_it() {
    let message = Message::new("m1", Role::User, vec![Part::text("hi")]);
    let call = Call::Send { message, blocking: false, history_length: None };
    assert_eq!(
        call.to_request(Dialect::V03, Some("blue"))["params"],
        json!({"configuration": {"blocking": false}, "message": {
            "kind": "message", "messageId": "m1", "role": "user",
            "parts": [{"kind": "text", "text": "hi"}]}})
    );
    assert_eq!(
        call.to_request(Dialect::V1, Some("blue"))["params"],
        json!({"tenant": "blue", "configuration": {"returnImmediately": true},
            "message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "hi"}]}})
    );
}

#[test]
fn snake_case_names_and_numeric_enums_are_understood() {
    let message = json!({"message_id": "m1", "task_id": "t1", "role": 1, "parts": [{"text": "a"}]});
    let params = json!({"message": message, "configuration": {"history_length": 2.0}});
    let (responder, call) = decode("SendMessage", params, None);
    let message = Message::new("m1", Role::User, vec![Part::text("a")]);
    let message = Message { task_id: Some("t1".into()), ..message };
    assert_eq!(call, Ok(Call::Send { message, blocking: true, history_length: Some(2) }));
    assert_eq!(responder, Responder { dialect: Dialect::V1, id: json!("r1") });
}

#[test]
fn each_bad_request_gets_its_own_code() {
    for (body, code) in [
        ("{", -32700),
        ("[]", -32600),
        (r#"{"jsonrpc":"1.0","id":1,"method":"tasks/get"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"tasks/get"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1}"#, -32600),
    ] {
        assert_eq!(decode_request(body.as_bytes(), None).1.unwrap_err().code.0, code, "{body}");
    }
    let with = |parts| json!({"messageId": "m", "role": "user", "parts": parts});
    let push = json!({"pushNotificationConfig": {"url": "https://hook.test"}});
    for (method, params, code) in [
        ("tasks/guess", json!({}), -32601),
        ("tasks/get", json!([]), -32602),
        ("GetTask", json!({"id": "t", "historyLength": -1}), -32602),
        ("tasks/send", json!({}), -32602),
        ("message/send", json!({"message": with(json!([]))}), -32602),
        ("message/send", json!({"message": with(json!([{"kind": "text"}]))}), -32602),
        ("message/send", json!({"message": {"role": "user", "parts": [{"text": "a"}]}}), -32602),
        (
            "message/send",
            json!({"message": with(json!([{"text": "a"}])), "configuration": push}),
            -32003,
        ),
        ("message/stream", json!({}), -32004),
        ("ListTasks", json!({}), -32004),
        ("GetTaskPushNotificationConfig", json!({}), -32003),
        ("agent/getAuthenticatedExtendedCard", json!({}), -32007),
    ] {
        assert_eq!(decode(method, params, None).1.unwrap_err().code.0, code, "{method}");
    }
}

#[test]
fn an_unknown_version_is_refused_with_the_reason_that_1_0_defines() {
    let (responder, call) = decode("GetTask", json!({"id": "t"}), Some("2.0"));
    let answer = responder.error(&call.unwrap_err());
    assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!("r1"), &json!(-32009)));
    assert_eq!(answer["error"]["data"][0]["reason"], "VERSION_NOT_SUPPORTED");
}

#[test]
fn a_client_reads_exactly_what_a_server_wrote() {
    let message = message_with_every_part();
    for dialect in DIALECTS {
        let responder = Responder { dialect, id: json!(1) };
        let read = |answer: Value| read_reply(&answer.to_string()).unwrap();
        for state in State::ALL {
            let parts = message.parts.clone();
            let task = Task {
                id: "t1".into(),
                status: Status { state, message: Some(message.clone()), timestamp: None },
                artifacts: vec![Artifact { id: "a".into(), parts, ..Artifact::default() }],
                history: vec![message.clone()],
                ..Task::default()
            };
            let reply = Reply::Task(task.clone());
            assert_eq!(read(responder.sent(&reply)), Ok(reply.clone()));
            assert_eq!(read(responder.task(&task)), Ok(reply));
        }
        let direct = Reply::Message(message.clone());
        assert_eq!(read(responder.sent(&direct)), Ok(direct));
        let error = Error::new(Code::TASK_NOT_FOUND, "gone");
        assert_eq!(read(responder.error(&error)), Err(error));
    }
}
