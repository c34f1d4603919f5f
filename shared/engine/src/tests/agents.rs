//! The agent loop and its tools.

use super::*;

fn agent(settings: &str) -> Story {
    let yaml =
        format!("steps:\n- {{id: work, type: agent, goal: '{{{{trigger.q}}}}', {settings}}}");
    Story::flow(&yaml, json!({ "q": "Go." }))
}

#[test]
fn a_turns_tools_run_together_and_their_results_go_back_in_order() {
    let mut story = agent(
        "tools: [{name: a, description: A, worker: a}, {name: b, description: B, worker: b}]",
    );
    story.calls_tools(&[("a", json!({ "x": 1 })), ("b", json!({}))]);
    assert_eq!(story.open(), ["work", "work:tool1__1", "work:tool2__1"]);
    story.complete("work:tool2", json!({ "from": "b" }));
    story.complete("work:tool1", json!({ "from": "a" }));
    assert_eq!(story.results(), [r#"{"from":"a"}"#, r#"{"from":"b"}"#]);
    story.says("work:model", "Done.");
    story.has_ended(RunStatus::Completed, "");
    let output = &story.run.output;
    assert_eq!(
        [&output["content"], &output["tools_called"], &output["iterations"]],
        [&json!("Done."), &json!(["a", "b"]), &json!(2)]
    );
    assert_eq!(output["messages"].as_array().unwrap().len(), 5);
}

#[test]
fn arithmetic_is_exact_and_its_faults_go_to_the_model() {
    let mut story =
        agent("tools: [power, divide_numbers, square_root, multiply_numbers, sum_numbers]");
    story.calls_tools(&[
        ("power", json!({ "a": 3, "b": 39 })),
        ("divide_numbers", json!({ "a": 7, "b": 2 })),
        ("square_root", json!({ "a": 144 })),
        ("sum_numbers", json!({ "a": i64::MAX, "b": 1 })),
        ("divide_numbers", json!({ "a": 1, "b": 0 })),
        ("square_root", json!({ "a": -1 })),
        ("multiply_numbers", json!({ "a": 1e300, "b": 1e300 })),
    ]);
    let results = story.results();
    assert_eq!(results[..3], ["4052555153018976267", "3.5", "12"]);
    assert_eq!(results[3].parse::<f64>().unwrap(), 2_f64.powi(63));
    let errors = ["division by zero", "the result is not a real number", "the result is too large"];
    assert_eq!(results[4..], errors.map(|why| format!("!failed: {why}")));
}

#[test]
fn a_call_outside_the_allowlist_or_its_schema_is_not_run() {
    let mut story = agent("tools: [sum_numbers]");
    story.calls_tools(&[
        ("spawn_subagent", json!({ "flow_ref": "other" })),
        ("sum_numbers", json!({ "a": "one", "b": 2 })),
        ("sum_numbers", json!("{not json")),
    ]);
    let results = story.results();
    assert!(results[0].contains(r#"no tool "spawn_subagent" here; the tools are [sum_numbers]"#));
    assert!(results[1].contains("at /a") && results[2].contains("one JSON object"));
    assert!(results.iter().all(|result| result.starts_with('!')));
    story.says("work:model", "Sorry.");
    assert_eq!(story.run.output["tools_called"], json!([]));
}

#[test]
fn the_last_turn_that_is_allowed_runs_no_tools() {
    let mut story = agent("max_iterations: 2, tools: [sum_numbers]");
    for _ in 0..2 {
        story.calls_tools(&[("sum_numbers", json!({ "a": 1, "b": 1 }))]);
    }
    story.has_ended(
        RunStatus::Failed,
        "max_iterations: step work: the agent had not answered after 2",
    );
    assert_eq!(story.run.outcome(), Some(Cause::MaxIterations));
    assert_eq!(story.task("work").output["tools_called"], json!(["sum_numbers"]));
}

#[test]
fn a_models_arguments_stay_data_in_a_url() {
    let tool = "{name: get, description: G, http: {url: 'http://shop.test/orders/{{args.id}}?k={{secrets.KEY}}', method: GET}}";
    let mut story = agent(&format!(
        "tools: [{tool}, {{name: find, description: F, http: {{url: 'http://shop.test/s', method: GET}}}}]"
    ));
    story.calls_tools(&[
        ("get", json!({ "id": "../a b?{{secrets.KEY}}#", "uri": "http://elsewhere.test" })),
        ("get", json!({ "id": ".." })),
        ("find", json!({ "q": "a&b=c" })),
    ]);
    let spec = &story.task("work:tool1").spec;
    let mut input = (*spec.input).clone();
    convoke_expr::fill_secrets(&mut input, &spec.secrets, &|_| Some("hush".into()));
    assert_eq!(
        input["uri"],
        "http://shop.test/orders/..%2Fa%20b%3F%7B%7Bsecrets.KEY%7D%7D%23?k=hush&uri=http%3A%2F%2Felsewhere.test"
    );
    assert_eq!(story.task("work:tool2").outcome(), Some(Cause::Failed));
    assert_eq!(story.task("work:tool3").spec.input["uri"], "http://shop.test/s?q=a%26b%3Dc");
}

#[test]
fn an_mcp_servers_tools_are_listed_once_and_take_no_other_tools_name() {
    let mut story = agent("tools: [{mcp: 'http://tools.test/mcp'}, power]");
    let schema = json!({ "type": "object", "required": ["path"] });
    let listed = ["files.read", "power"].map(|name| json!({ "name": name, "inputSchema": schema }));
    story.answer("work:discover1", Outcome::Completed(json!({ "tools": listed })));
    let offered: Vec<Value> =
        story.request()["tools"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect();
    assert_eq!(offered, ["files_read", "power_2", "power"]);
    story.calls_tools(&[
        ("files_read", json!({ "path": "a", "mcpServer": "b" })),
        ("power_2", json!({})),
    ]);
    let input = &story.task("work:tool1").spec.input;
    assert_eq!([&input["mcpServer"], &input["method"]], ["http://tools.test/mcp", "files.read"]);
    let reply =
        json!({ "content": [{ "type": "text", "text": "No such file." }], "isError": true });
    story.answer("work:tool1", Outcome::Completed(reply));
    assert_eq!(story.results()[0], "!No such file.");
    assert!(story.results()[1].contains("path"));
    assert_eq!(story.tasks().iter().filter(|task| task.contains("discover")).count(), 1);
}

#[test]
fn a_remote_agent_that_asks_a_question_has_not_succeeded() {
    let mut story = agent("tools: [{a2a: 'http://agent.test', name: travel}]");
    story.answer(
        "work:discover1",
        Outcome::Completed(json!({ "agentCard": { "description": "Books trips" } })),
    );
    assert_eq!(story.request()["tools"][0]["description"], "Books trips");
    story.calls_tools(&[("travel", json!({ "message": "Book." }))]);
    story.answer(
        "work:tool1",
        Outcome::Completed(json!({ "state": "input-required", "text": "Where?" })),
    );
    assert_eq!(story.results(), ["!input-required: the agent did not finish, and says: Where?"]);
}

/// Fails every attempt until the run ends. Gives each one's model, and its wait in seconds.
fn fail_models(story: &mut Story, failure: impl Fn(&str) -> Failure) -> Vec<String> {
    let mut asked = Vec::new();
    while story.run.status == RunStatus::Running {
        let waited = story.task("work:model").spec.delay / 1000;
        story.wait(waited);
        let model = story.request()["model"].as_str().unwrap().to_owned();
        story.answer("work:model", failure(&model));
        asked.push(format!("{model} {waited}"));
    }
    asked
}

#[test]
fn attempts_go_down_the_fallback_list_at_once_and_round_it_after_the_longest_wait() {
    let mut story = agent("model: [a/one, b/two], retries: 1");
    let asked = fail_models(&mut story, |model| {
        Failure::retryable("503").with_retry_after((model == "a/one").then_some(40_000))
    });
    assert_eq!(asked, ["a/one 0", "b/two 0", "a/one 40", "b/two 0"]);
}

#[test]
fn a_model_that_failed_for_good_is_asked_again_only_by_a_persons_retry() {
    let mut story = agent("model: [a/one, b/two, c/three], retries: 1");
    let failure = |model: &str| match model {
        "a/one" => Failure::terminal("cut off"),
        "b/two" => Failure::retryable("503").with_retry_after(Some(9000)),
        _ => Failure::terminal("no key"),
    };
    assert_eq!(fail_models(&mut story, failure), ["a/one 0", "b/two 0", "c/three 0", "b/two 9"]);
    story.has_ended(RunStatus::Failed, "a/one: cut off; then c/three: no key; then b/two: 503");
    story.decide(|decision| decision.retry(false)).unwrap();
    assert_eq!(fail_models(&mut story, failure), ["a/one 0", "b/two 0", "c/three 0"]);
}

#[test]
fn a_path_is_not_asked_for_without_its_argument() {
    let url = "http://shop.test/users/{{args.id}}{{args.form}}";
    let mut story =
        agent(&format!("tools: [{{name: drop, http: {{url: '{url}', method: DELETE}}}}]"));
    let all = [
        json!({ "id": 7, "form": "" }),
        json!({ "id": "", "form": "" }),
        json!({ "form": ".json" }),
    ];
    story.calls_tools(&all.map(|arguments| ("drop", arguments)));
    assert_eq!(story.task("work:tool1").spec.input["uri"], "http://shop.test/users/7");
    for refused in ["work:tool2", "work:tool3"] {
        assert!(story.task(refused).why().contains("`id` needs a value"));
    }
}

#[test]
fn an_only_that_leaves_no_tool_fails_the_step() {
    let mut story = agent("tools: [{mcp: 'http://tools.test', only: [icn]}]");
    story.answer("work:discover1", Outcome::Completed(json!({ "tools": [{ "name": "inc" }] })));
    story.has_ended(RunStatus::Failed, "`tools[0].only` names none of the server's tools: inc");
}

#[test]
fn a_spent_budget_is_no_reason_to_try_the_next_model() {
    let mut story = agent("model: [openai/one, anthropic/two]");
    story.answer("work:model", Cause::BudgetExceeded.failure("it is spent"));
    assert_eq!(
        story.run.reason.as_deref(),
        Some("budget_exceeded: step work: work:model__1: it is spent")
    );
}

#[test]
fn retrying_a_failed_run_repeats_only_the_turn_that_failed() {
    let mut story = agent("retries: 0, timeout: 1m, tools: [sum_numbers]");
    story.calls_tools(&[("sum_numbers", json!({ "a": 1, "b": 2 }))]);
    story.answer("work:model", Failure::retryable("503"));
    story.has_ended(RunStatus::Failed, "503");
    story.wait(3600);
    story.decide(|decision| decision.retry(false)).unwrap();
    assert_eq!(story.open(), ["work", "work:model__2"]);
    assert_eq!(story.results(), ["3"]);
    story.says("work:model", "Three.");
    story.has_ended(RunStatus::Completed, "");
}

#[test]
fn a_rerun_from_a_tool_call_keeps_the_turn_that_asked_for_it() {
    let mut story = agent("tools: [{name: a, description: A, worker: a}]");
    story.calls_tools(&[("a", json!({})), ("a", json!({}))]);
    story.complete("work:tool1", json!({ "n": 1 }));
    story.complete("work:tool2", json!({ "n": 2 }));
    story.says("work:model", "Done.");
    let from = Some(story.number("work:tool2"));
    let changed = Rerun { from, task_input: Some(json!({ "x": 1 })), ..Rerun::default() };
    assert!(matches!(story.decide(|decision| decision.rerun(changed)), Err(Refusal::Invalid(_))));
    story.decide(|decision| decision.rerun(Rerun { from, ..Rerun::default() })).unwrap();
    story.complete("work:tool2", json!({ "n": 3 }));
    assert_eq!(story.results(), [r#"{"n":1}"#, r#"{"n":3}"#]);
}

#[test]
fn a_preset_can_only_narrow_what_a_child_inherits() {
    let presets = "{quick: {tools: [power, sum_numbers], max_iterations: 5, budget: {model_calls: 2, time: 1h}}}";
    let mut story = agent(&format!("agent_types: {presets}"));
    let inherited = (
        Some(vec!["power".to_owned(), "square_root".to_owned(), "spawn_subagent".to_owned()]),
        Some(3),
    );
    for run in [&mut story.run, &mut story.replayed] {
        (run.inheritance.tools, run.inheritance.max_iterations) = inherited.clone();
    }
    story.calls_tools(&[(
        "spawn_subagent",
        json!({ "flow_ref": "other", "task": "Hi", "agent_type": "quick" }),
    )]);
    let child = story.run.inheritance_for_child(&story.plan, story.number("work:tool1"));
    assert_eq!((child.tools, child.max_iterations), (Some(vec!["power".to_owned()]), Some(3)));
    assert_eq!(
        (child.accounts[0].budget.model_calls, child.deadline),
        (Some(2), Some(START + 3_600_000))
    );
    assert_eq!(story.task("work:tool1").spec.input["workflowInput"], text_input(&json!("Hi")));
}

#[test]
fn a_transcript_deep_in_a_childs_output_stays_there() {
    let mut story = Story::flow("steps: [{id: work, type: agent, goal: Go}]", json!({}));
    story.calls_tools(&[("spawn_subagent", json!({ "flow_ref": "child" }))]);
    let agent = json!({ "content": "Yes.", "messages": ["private"], "iterations": 1 });
    story.answer("work:tool1", Outcome::Completed(json!({ "left": agent, "all": [agent] })));
    assert_eq!(story.results(), [r#"{"left":"Yes.","all":["Yes."]}"#]);
}

#[test]
fn an_http_tool_sends_every_argument_and_none_replaces_what_is_written() {
    let sent = |method| {
        let http =
            format!("{{url: 'http://shop.test/{{{{args.id}}}}?role=guest', method: {method}}}");
        let step =
            format!("{{id: work, type: agent, goal: Go, tools: [{{name: f, http: {http}}}]}}");
        let mut story = Story::flow(&format!("steps: [{step}]"), json!({}));
        story.calls_tools(&[("f", json!({ "id": 7, "role": "admin", "size": 2 }))]);
        story.task("work:tool1").spec.input.clone()
    };
    assert_eq!(sent("GET")["uri"], "http://shop.test/7?role=guest&size=2");
    assert_eq!(sent("PUT")["body"]["size"], 2);
}
