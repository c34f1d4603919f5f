use super::*;

fn http(server: &Mock, method: &str, more: Value) -> Request {
    let inner = with(json!({"uri": server.url, "method": method, "readTimeOut": "60000"}), more);
    request(CallKind::Http, json!({"http_request": inner}))
}

#[tokio::test]
async fn a_post_carries_json_and_an_idempotency_key() {
    let server = Mock::replying([Reply::new(201, json!(42)).header("x-job-id", "j1")]).await;
    let output = completed(perform(http(&server, "post", json!({"body": {"n": 1}}))).await);
    let response = &output["response"];
    assert_eq!((&response["statusCode"], &response["body"]), (&json!(201), &json!(42)));
    assert_eq!(response["headers"]["X-Job-Id"], json!(["j1"]));
    let seen = server.last();
    assert_eq!((&seen.body, seen.header("idempotency-key")), (&json!({"n": 1}), Some("once-1")));

    perform(http(&server, "PUT", json!({"headers": {"Idempotency-Key": "mine"}}))).await;
    assert_eq!(server.last().header("idempotency-key"), Some("mine"));
    perform(http(&server, "GET", json!({"accept": ["text/csv", "text/plain"]}))).await;
    assert_eq!(server.last().header("idempotency-key"), None);
    assert_eq!(server.last().header("accept"), Some("text/csv, text/plain"));
}

#[tokio::test]
async fn a_forms_values_stay_text() {
    let server = Mock::replying([Reply::ok(json!(""))]).await;
    let body = json!({"q": "a&b=c", "n": [1, null, 2], "blank": "", "none": null});
    let form = json!({"contentType": "application/x-www-form-urlencoded", "body": body});
    let output = completed(perform(http(&server, "POST", form)).await);
    assert_eq!(server.last().body, "q=a%26b%3Dc&n=1&n=2&blank=");
    assert_eq!(output["response"].get("body"), Some(&Value::Null));
}

#[tokio::test]
async fn an_error_keeps_its_response_and_its_reason_keeps_no_credential() {
    let refusal = Reply::new(403, json!(format!("{KEY} is revoked"))).header("retry-after", "1.5");
    let server = Mock::replying([refusal]).await;
    let uri = format!("{}/hooks/secret-path", server.url);
    let more = json!({"uri": uri, "headers": {"Authorization": format!("Bearer {KEY}")}});
    let failure = retryable(perform(http(&server, "GET", more)).await, "[hidden] is revoked");
    assert!(!failure.reason.contains("secret-path"));
    assert_eq!(failure.retry_after, Some(1500));
    assert_eq!(failure.output.unwrap()["response"]["statusCode"], 403);
}

#[test]
fn retry_after_may_be_a_date_and_is_bounded() {
    let delay = |text| crate::net::delay(text, "2030-01-01T00:00:00Z".parse().unwrap());
    assert_eq!(delay("Tue, 01 Jan 2030 00:00:07 GMT"), Some(7000));
    assert_eq!(delay("1e30"), Some(86_400_000));
    assert_eq!(["Mon, 31 Dec 2029 00:00:00 GMT", "-1", "NaN", "soon"].map(delay), [None; 4]);
}

#[tokio::test]
async fn a_redirect_takes_headers_and_body_only_within_the_origin() {
    let other = Mock::replying([Reply::ok(json!("there"))]).await;
    let away = other.url.clone();
    let server = Mock::answering(move |_, seen| {
        Reply::new(307, json!(""))
            .header("location", if seen.path == "/" { "/next" } else { &away })
    })
    .await;
    let keyed = json!({"headers": {"X-Key": KEY}});
    let output = completed(perform(http(&server, "GET", keyed)).await);
    assert_eq!(output["response"]["body"], "there");
    assert_eq!((server.last().header("x-key"), other.last().header("x-key")), (Some(KEY), None));

    retryable(perform(http(&server, "POST", json!({"body": KEY}))).await, "307");
    assert_eq!(other.seen().len(), 1);
}

#[tokio::test]
async fn a_redirect_loop_ends() {
    let server = Mock::replying([Reply::new(302, json!("")).header("location", "/")]).await;
    retryable(perform(http(&server, "GET", json!({}))).await, "302");
    assert_eq!(server.seen().len(), 6);
}

#[tokio::test]
async fn a_silent_server_and_a_dropped_connection_are_open_to_retry() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}/?key={KEY}", listener.local_addr().unwrap());
    let get =
        |more| perform(request(CallKind::Http, with(json!({"uri": uri, "method": "GET"}), more)));
    let hang_up = async { drop(listener.accept().await) };
    let (outcome, ()) = tokio::join!(get(json!({"readTimeOut": 0})), hang_up);
    assert!(!retryable(outcome, "no reply from").reason.contains(KEY));
    retryable(get(json!({"readTimeOut": 10, "connectionTimeOut": 10})).await, "readTimeOut");
}

#[tokio::test]
async fn a_reply_is_read_in_its_charset_and_a_file_is_kept_whole() {
    for (media_type, bytes, body, is_base64) in [
        ("text/html; Charset=\"ISO-8859-1\"", &b"Caf\xe9"[..], json!("Café"), false),
        ("text/plain;charset=shift_jis", b"\x93\xfa\x96\x7b", json!("日本"), false),
        ("text/plain; charset=unheard-of", "é".as_bytes(), json!("é"), false),
        ("application/json", b"\xef\xbb\xbf{\"n\": 1}", json!({"n": 1}), false),
        ("application/json; charset=utf-8", b"\xff\xfe[\x001\x00]\x00", json!([1]), false),
        ("application/json", br#"["cut \ud83d"]"#, json!(["cut \u{fffd}"]), false),
        ("application/pdf", b"%PDF", json!("JVBERg=="), true),
        ("application/zip", b"PK\x00\xff", json!("UEsA/w=="), true),
        ("image/png", b"", json!(null), false),
    ] {
        let server = Mock::replying([Reply::bytes(200, media_type, bytes)]).await;
        let response = &completed(perform(http(&server, "GET", json!({}))).await)["response"];
        let read = (&response["body"], response["bodyEncoding"] == "base64");
        assert_eq!(read, (&body, is_base64), "{media_type}");
    }
}

#[tokio::test]
async fn a_post_with_no_body_says_so_and_the_get_that_it_is_sent_on_to_does_not() {
    let moved = Reply::new(303, json!("")).header("location", "/done");
    for body in [json!(null), json!("")] {
        let server = Mock::replying([moved.clone(), Reply::ok(json!({}))]).await;
        completed(perform(http(&server, "POST", json!({"body": body}))).await);
        let seen = server.seen();
        assert_eq!([0, 1].map(|n| seen[n].header("content-length")), [Some("0"), None]);
    }
}

#[tokio::test]
async fn no_call_is_sent_on_a_connection_that_its_server_may_be_closing() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}", listener.local_addr().unwrap());
    // It answers one request on each connection, and hangs up just as a second comes.
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut asked = [0; 4096];
                let _ = socket.read(&mut asked).await;
                let _ = socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
                let _ = socket.read(&mut asked).await;
            });
        }
    });
    let calls = calls(Settings::default(), &[]);
    let get = || calls.call(request(CallKind::Http, json!({"uri": uri, "method": "GET"})));
    completed(get().await);
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    completed(get().await);
}
