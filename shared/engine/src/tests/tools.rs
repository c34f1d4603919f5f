//! What MCP, HTTP and A2A tools are sent, and what a model gets back from them.

use std::time::Duration;

use convoke_calls::Call;

use super::*;

fn agent(tools: &str) -> Story {
    Story::flow(
        &format!("steps:\n- {{id: work, type: agent, goal: Go., tools: [{tools}]}}"),
        json!({}),
    )
}

fn with_mcp_tool(schema: Value) -> Story {
    let mut story = agent("{mcp: 'http://tools.test/mcp'}");
    let tools = json!([{ "name": "it", "inputSchema": schema }]);
    story.answer("work:discover1", Outcome::Completed(json!({ "tools": tools })));
    story
}

/// The text and the files that the model gets for this output of the tool `it`.
fn shown(mut story: Story, output: Value) -> (String, Vec<Value>) {
    story.calls_tools(&[("it", json!({ "message": "Go." }))]);
    story.answer("work:tool1", Outcome::Completed(output));
    let (run, plan, task) = (&story.run, &story.plan, story.task("work:tool1"));
    (
        run.tool_output(plan, task).text().unwrap_or_else(|why| format!("!{why}")),
        run.tool_output(plan, task).files,
    )
}

const REMOTE: &str = "{a2a: 'http://agent.test', name: it, description: It}";

#[test]
fn no_published_schema_makes_a_tool_uncallable_and_those_that_apply_still_refuse() {
    let of_n = |n: Value| json!({ "type": "object", "properties": { "n": n } });
    let draft = |n: u8| json!({ "$schema": format!("http://json-schema.org/draft-0{n}/schema#") });
    let flagged = of_n(json!({ "type": "integer", "minimum": 0, "exclusiveMinimum": true }));
    let defined = json!({ "definitions": { "N": { "type": "integer" } } });
    for (schema, good, bad) in [
        (flagged.clone(), json!(1), Some(json!(0))),
        (with(flagged.clone(), draft(4)), json!(1), Some(json!(0))),
        (with(flagged, draft(7)), json!(1), Some(json!(0))),
        (with(of_n(json!({ "$ref": "#/definitions/N" })), defined), json!(1), Some(json!("1"))),
        (of_n(json!({ "$ref": "#" })), json!({ "n": {} }), Some(json!({ "n": 1 }))),
        (of_n(json!({ "type": "string", "nullable": true })), json!(null), Some(json!(1))),
        (
            with(of_n(json!({ "type": "integer" })), json!({ "data": 7 })),
            json!(1),
            Some(json!("1")),
        ),
        (with(of_n(json!({ "format": "date-time" })), draft(7)), json!("2030-01-01 10:00"), None),
        (of_n(json!({ "items": [{ "type": "integer" }] })), json!([1]), None),
        (of_n(json!({ "$ref": "#/$defs/Lost" })), json!(1), None),
        (of_n(json!({ "$ref": "https://schemas.test/n.json" })), json!(1), None),
        (of_n(json!({ "type": "int", "required": true, "pattern": "(" })), json!(1), None),
        (json!({ "$schema": "https://schemas.test/dialect" }), json!(1), None),
        (json!({ "$ref": "#" }), json!(1), None),
        (json!({ "type": "string" }), json!(1), None),
        (json!(null), json!(1), None),
    ] {
        for (n, is_run) in [(good, true)].into_iter().chain(bad.map(|bad| (bad, false))) {
            let mut story = with_mcp_tool(schema.clone());
            story.calls_tools(&[("it", json!({ "n": n }))]);
            assert_eq!(story.task("work:tool1").is_open(), is_run, "{n} in {schema}");
        }
    }
}

#[test]
fn structured_content_is_shown_unless_the_text_repeats_it() {
    for (texts, structured, expected) in [
        (vec!["2 found."], json!({ "n": [1, 2] }), "2 found.\n{\"n\":[1,2]}"),
        (vec![], json!({ "n": 1 }), "{\"n\":1}"),
        (vec!["{ \"n\": 1 }"], json!({ "n": 1 }), "{ \"n\": 1 }"),
        (vec!["7"], json!({ "result": "7" }), "7"),
        (vec!["a", "2"], json!({ "result": ["a", 2] }), "a\n2"),
        (vec![], json!({ "result": [] }), "{\"result\":[]}"),
    ] {
        let content: Value = texts.iter().map(|it| json!({ "type": "text", "text": it })).collect();
        let output = json!({ "content": content, "structuredContent": structured });
        assert_eq!(shown(with_mcp_tool(json!({})), output).0, expected);
    }
}

#[test]
fn images_and_pdfs_are_files_and_no_bytes_are_in_the_text() {
    let pdf = json!({ "uri": "file:///a/b.pdf", "mimeType": "application/pdf", "blob": "UERG" });
    let content = json!([
        { "type": "image", "mimeType": "image/png", "data": "UE5H" },
        { "type": "resource", "resource": pdf },
        { "type": "audio", "mimeType": "audio/wav", "data": "V0FW" },
    ]);
    let (text, files) = shown(with_mcp_tool(json!({})), json!({ "content": content }));
    let png = json!({ "raw": "UE5H", "mediaType": "image/png" });
    let pdf = json!({ "raw": "UERG", "mediaType": "application/pdf", "filename": "b.pdf" });
    assert_eq!(files, [png.clone(), pdf]);
    let lines = [
        "[a file: image/png]",
        "[a file: b.pdf, application/pdf]",
        "[a file cannot be shown: audio/wav]",
    ];
    assert_eq!(text, lines.join("\n"));

    let headers = json!({ "Content-Type": ["image/png"] });
    let response = json!({ "headers": headers, "body": "UE5H", "bodyEncoding": "base64" });
    let fetched =
        shown(agent("{name: it, http: 'http://shop.test'}"), json!({ "response": response }));
    assert_eq!(fetched, (lines[0].to_owned(), vec![png.clone()]));

    let parts = json!([{ "file": { "bytes": "UE5H", "mimeType": "image/png" } }]);
    assert_eq!(shown(agent(REMOTE), json!({ "artifacts": [{ "parts": parts }] })).1, [png]);
}

#[test]
fn the_instructions_are_those_of_the_servers_that_offer_a_tool() {
    let mut story = agent("{mcp: 'http://a.test'}, {mcp: 'http://b.test', only: []}");
    for (task, instructions) in [("work:discover1", "Search first."), ("work:discover2", "No.")] {
        let listed = json!({ "tools": [{ "name": "it" }], "instructions": instructions });
        story.answer(task, Outcome::Completed(listed));
    }
    let agent = story.run.agent_of(&story.plan, story.task("work:model")).unwrap();
    assert_eq!(story.run.tool_instructions(story.number("work"), agent), ["Search first."]);
}

#[test]
fn a_query_leaves_out_nulls_and_repeats_a_key_for_a_list() {
    let args = json!({ "kind": ["a b", null, "{{item}}"], "owner": null, "n": 0, "none": [] });
    for (written, sent) in [
        ("", "?kind=a%20b&kind=%7B%7Bitem%7D%7D&n=0"),
        ("?o={{args.owner}}&k={{ args.kind }}&m={{args.more}}", "?k=a%20b&k=%7B%7Bitem%7D%7D&n=0"),
        ("?kind={{args.owner}}", "?n=0"),
    ] {
        let mut story = agent(&format!(
            "{{name: it, http: {{url: 'http://shop.test/s{written}', method: GET}}}}"
        ));
        story.calls_tools(&[("it", args.clone())]);
        assert_eq!(story.task("work:tool1").spec.input["uri"], format!("http://shop.test/s{sent}"));
    }
}

#[test]
fn an_empty_reply_is_told_by_its_status() {
    let output = json!({ "response": { "statusCode": 204, "body": null } });
    let (text, _) = shown(agent("{name: it, http: 'http://shop.test'}"), output);
    assert_eq!(text, "HTTP 204, with no content");
}

#[test]
fn a_steps_timeout_governs_unless_it_writes_a_read_timeout() {
    for (step, input, expected) in [
        ("timeout: 60s", "", Duration::MAX),
        ("timeout: 60s", "readTimeOut: 500", Duration::from_millis(500)),
        ("retries: 0", "", Duration::from_secs(3)),
    ] {
        let input = format!("{{uri: 'http://shop.test', method: POST, {input}}}");
        let yaml =
            format!("steps: [{{id: it, type: task, task_type: HTTP, {step}, input: {input}}}]");
        let story = Story::flow(&yaml, json!({}));
        let task = story.task("it");
        let call = story.run.draft(&story.plan, task, &Intent::Perform).finish(&task.spec.input);
        let Ok(Call::Http(call)) = call else { panic!("no HTTP call") };
        assert_eq!((call.read_timeout, call.content_type), (expected, None));
    }
}

#[test]
fn a_remote_agents_text_comes_with_all_its_data_and_its_question_with_its_draft() {
    let artifacts = json!([{ "parts": [{ "text": "Two." }, { "data": { "a": 1 } }] }]);
    let message = json!({ "parts": [{ "text": "Which?" }, { "data": { "b": 2 } }] });
    let output = json!({ "text": "Two.", "artifacts": artifacts, "agentMessage": message });
    assert_eq!(shown(agent(REMOTE), output.clone()).0, "Two.\n{\"a\":1}\n{\"b\":2}");
    let (asked, _) = shown(agent(REMOTE), with(output, json!({ "state": "input-required" })));
    assert!(
        asked.starts_with('!') && asked.contains("Two.") && asked.ends_with("Which?"),
        "{asked}"
    );
}

#[test]
fn one_call_answers_a_remote_agents_question_and_all_stay_in_its_context() {
    let mut story = agent(REMOTE);
    let call = ("it", json!({ "message": "Go." }));
    let reply =
        |state| Outcome::Completed(json!({ "state": state, "taskId": "t", "contextId": "c" }));
    let sent = |story: &Story, task| {
        let input = &story.task(task).spec.input;
        json!([input["taskId"], input["contextId"]])
    };
    story.calls_tools(std::slice::from_ref(&call));
    assert_eq!(sent(&story, "work:tool1"), json!([null, null]));
    story.answer("work:tool1", reply("input-required"));

    // An answer that did not arrive leaves the question open.
    story.calls_tools(std::slice::from_ref(&call));
    story.answer("work:tool1", Failure::retryable("503"));
    story.calls_tools(&[call.clone(), call.clone()]);
    assert_eq!(sent(&story, "work:tool1"), json!(["t", "c"]));
    assert_eq!(sent(&story, "work:tool2"), json!([null, "c"]));
    story.answer("work:tool1", reply("completed"));
    story.answer("work:tool2", reply("completed"));

    story.calls_tools(&[call]);
    assert_eq!(sent(&story, "work:tool1"), json!([null, "c"]));
}
