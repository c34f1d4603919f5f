//! Switches, forks, joins, loops and data.

use super::*;

#[test]
fn references_keep_their_type_and_data_is_never_expanded() {
    let input = json!({ "n": 2, "note": "${workflow.env.REGION}" });
    let inputs = json!({
        "n": "${workflow.input.n}", "text": "${workflow.input} in ${workflow.env.REGION}",
        "id": "${CPEWF_TASK_ID}", "missing": "${workflow.input.none}",
    });
    let definition = json!({ "tasks": [with(simple("a"), json!({ "inputParameters": inputs }))] });
    let story = Story::new(definition, input, Limits::default());
    let expected = json!({
        "n": 2, "text": r#"{"n":2,"note":"${workflow.env.REGION}"} in north"#,
        "id": story.run.task_id(0).to_string(), "missing": null,
    });
    assert_eq!(*story.task("a").spec.input, expected);
}

#[test]
fn a_switch_completes_before_its_case_and_the_next_task_follows_the_case() {
    let cases = json!({ "true": [simple("yes")], "false": [simple("no")] });
    let mut story = Story::of([switch("route", json!(true), cases), simple("after")]);
    assert_eq!(story.tasks(), ["route COMPLETED", "yes SCHEDULED"]);
    story.complete("yes", json!({}));
    story.complete("after", json!({ "last": true }));
    story.has_ended(RunStatus::Completed, "");
    assert_eq!(*story.run.output, json!({ "last": true }));
}

#[test]
fn a_matched_empty_case_runs_nothing_in_a_switch_but_the_default_in_a_decision() {
    let fields = json!({ "defaultCase": [simple("other")], "caseValueParam": "on" });
    let route = with(switch("route", json!("x"), json!({ "x": [] })), fields);
    assert_eq!(Story::of([route.clone()]).tasks(), ["route COMPLETED"]);
    assert_eq!(Story::of([with(route, json!({ "type": "DECISION" }))]).open(), ["other"]);
}

#[test]
fn a_join_waits_for_what_it_lists_and_the_run_for_every_branch() {
    let [fork, join] = fork(json!([[simple("a")], [simple("unlisted")]]), &["a"]);
    let mut story = Story::of([fork, join, task("after", "NOOP", json!({}))]);
    story.complete("a", json!({ "x": 1 }));
    assert_eq!(*story.task("join").output, json!({ "a": { "x": 1 } }));
    assert_eq!((story.open(), story.run.status), (vec!["unlisted".to_owned()], RunStatus::Running));
    story.complete("unlisted", json!({}));
    story.has_ended(RunStatus::Completed, "");
}

#[test]
fn a_join_waits_for_the_case_of_a_switch_and_drops_a_case_not_taken() {
    let inner = switch("inner", json!("in"), json!({ "in": [simple("deep")] }));
    let route = switch(
        "route",
        json!("go"),
        json!({ "go": [simple("first"), inner], "stay": [simple("never")] }),
    );
    let mut story = Story::of(fork(json!([[simple("before"), route]]), &["never", "route"]));
    for reference in ["before", "first", "deep"] {
        assert!(story.task("join").is_open());
        story.complete(reference, json!({}));
    }
    story.has_ended(RunStatus::Completed, "");
}

#[test]
fn a_join_that_waits_for_a_later_task_fails_instead_of_hanging() {
    let [fork, join] = fork(json!([[simple("a")]]), &["a", "after"]);
    let mut story = Story::of([fork, join, simple("after")]);
    story.complete("a", json!({}));
    story.has_ended(RunStatus::Failed, "waits for \"after\"");
}

#[test]
fn a_join_on_a_task_in_a_loop_waits_for_the_last_pass() {
    let mut story = Story::of(fork(json!([[times("loop", 2, json!([simple("a")]))]]), &["a"]));
    story.complete("a", json!({ "n": 1 }));
    assert!(story.task("join").is_open());
    story.complete("a", json!({ "n": 2 }));
    assert_eq!(*story.task("join").output, json!({ "a__2": { "n": 2 } }));
}

#[test]
fn an_exclusive_join_takes_the_first_that_ran_or_names_those_that_did_not() {
    let route =
        |on: &str| switch("route", json!(on), json!({ "a": [simple("a")], "b": [simple("b")] }));
    let join = task("join", "EXCLUSIVE_JOIN", json!({ "joinOn": ["a", "b"] }));
    let mut story = Story::of([route("b"), join.clone()]);
    story.complete("b", json!({ "from": "b" }));
    assert_eq!(*story.run.output, json!({ "from": "b" }));
    Story::of([route("c"), join]).has_ended(RunStatus::Failed, "none of [a, b] ran");
}

#[test]
fn nested_loops_get_a_suffix_for_each_level() {
    let noop = |reference| task(reference, "NOOP", json!({}));
    let story =
        Story::of([times("outer", 2, json!([times("inner", 2, json!([noop("a")])), noop("b")]))]);
    let references: Vec<String> =
        story.tasks().iter().map(|line| line.replace(" COMPLETED", "")).collect();
    let expected = "outer inner__1 a__1__1 a__1__2 b__1 inner__2 a__2__1 a__2__2 b__2";
    assert_eq!(references.join(" "), expected);
}

#[test]
fn a_pass_ends_only_when_its_unjoined_branches_have() {
    let body = fork(json!([[simple("a")], [simple("unlisted")]]), &["a"]);
    let mut story = Story::of([times("loop", 2, json!(body))]);
    story.complete("a", json!({}));
    assert_eq!(story.open(), ["loop", "unlisted__1"]);
    story.complete("unlisted", json!({}));
    assert_eq!(story.open(), ["loop", "a__2", "unlisted__2", "join__2"]);
}

#[test]
fn a_loop_over_a_list_keeps_only_its_last_passes_when_asked() {
    let inputs = json!({ "item": "${loop.output.loopItem}", "queryExpression": ".item" });
    let body = [task("echo", "JSON_JQ_TRANSFORM", json!({ "inputParameters": inputs }))];
    let fields = json!({ "items": "${workflow.input.list}", "inputParameters": { "keepLastN": 1 }, "loopOver": body });
    let definition = json!({ "tasks": [task("loop", "DO_WHILE", fields)] });
    let over = |list| Story::new(definition.clone(), json!({ "list": list }), Limits::default());
    let story = over(json!(["a", "b", "c"]));
    assert_eq!(story.tasks(), ["loop COMPLETED", "echo__3 COMPLETED"]);
    let last = json!({ "echo": { "result": "c", "resultList": ["c"] } });
    assert_eq!(
        *story.task("loop").output,
        json!({ "iteration": 3, "loopItem": "c", "loopIndex": 2, "3": last })
    );
    assert_eq!(*over(json!([])).task("loop").output, json!({ "iteration": 0 }));
    over(json!("abc")).has_ended(RunStatus::Failed, "did not resolve to a list");
}

#[test]
fn a_condition_sees_body_outputs_and_earlier_passes() {
    let fields =
        json!({ "loopCondition": "$.a.n < $.loop['1'].a.n + 2", "loopOver": [simple("a")] });
    let mut story = Story::of([task("loop", "DO_WHILE", fields)]);
    (5..8).for_each(|n| story.complete("a", json!({ "n": n })));
    story.has_ended(RunStatus::Completed, "");
}

#[test]
fn each_form_of_dynamic_fork_joins_what_it_made() {
    let listed =
        json!({ "name": "t", "taskReferenceName": "x", "inputParameters": { "kept": 1, "n": 0 } });
    let named = json!({ "taskName": "t", "referenceName": "x", "input": { "n": 7 } });
    let forms = [
        (
            json!({ "inputParameters": { "forkTaskName": "t", "forkTaskInputs": [7] } }),
            "_t_0",
            json!({ "input": 7, "__index": 0 }),
        ),
        (
            json!({
                "dynamicForkTasksParam": "tasks", "dynamicForkTasksInputParamName": "inputs",
                "inputParameters": { "tasks": [listed], "inputs": { "x": { "n": 7 } } },
            }),
            "x",
            json!({ "kept": 1, "n": 7 }),
        ),
        (
            json!({ "dynamicForkJoinTasksParam": "all", "inputParameters": { "all": { "dynamicTasks": [named] } } }),
            "x",
            json!({ "n": 7 }),
        ),
    ];
    for (fields, reference, input) in forms {
        let mut story =
            Story::of([task("fork", "FORK_JOIN_DYNAMIC", fields), task("join", "JOIN", json!({}))]);
        assert_eq!(*story.task(reference).spec.input, input);
        story.complete(reference, json!({ "done": true }));
        assert_eq!(*story.task("join").output, json!({ reference: { "done": true } }));
    }
}

fn forking(items: Value, limits: Limits) -> Story {
    let fields = json!({ "inputParameters": { "forkTaskName": "t", "forkTaskInputs": "${workflow.input.items}" } });
    let tasks = [task("fork", "FORK_JOIN_DYNAMIC", fields), task("join", "JOIN", json!({}))];
    Story::new(json!({ "tasks": tasks }), json!({ "items": items, "n": 1 }), limits)
}

#[test]
fn forked_data_may_read_the_run_but_no_secret_or_server_variable() {
    let item = json!({ "n": "${workflow.input.n}", "s": "${workflow.secrets.S}", "e": "${workflow.env.REGION}" });
    let story = forking(json!([item]), Limits::default());
    let spec = &story.task("_t_0").spec;
    assert_eq!(*spec.input, with(item, json!({ "n": 1, "__index": 0 })));
    assert!(spec.secrets.is_empty());
}

#[test]
fn each_limit_is_named_when_it_ends_a_run() {
    let limits = Limits {
        fork_width: 2,
        loop_passes: 3,
        payload_bytes: 500,
        variables_bytes: 20,
        ..Limits::default()
    };
    let of = |tasks: Value| Story::new(json!({ "tasks": [tasks] }), json!({}), limits.clone());
    forking(json!([1, 2, 3]), limits.clone())
        .has_ended(RunStatus::Failed, "CONVOKE_MAX_FORK_WIDTH");
    of(times("loop", 9, json!([task("a", "NOOP", json!({}))])))
        .has_ended(RunStatus::Failed, "CONVOKE_MAX_LOOP_PASSES");
    let set =
        of(task("set", "SET_VARIABLE", json!({ "inputParameters": { "x": "y".repeat(30) } })));
    set.has_ended(RunStatus::Failed, "CONVOKE_MAX_VARIABLES_BYTES");
    assert_eq!(*set.run.variables, json!({}));

    let mut story = of(simple("a"));
    story.complete("a", json!({ "x": "y".repeat(600) }));
    story.has_ended(RunStatus::Failed, "CONVOKE_MAX_PAYLOAD_BYTES");
    let mut story = Story::of([simple("a")]);
    story.complete("a", (0..120).fold(json!({}), |inner, _| json!({ "a": inner })));
    story.has_ended(RunStatus::Failed, "100 levels of nesting");
    let tight = Limits { history_bytes: 2000, ..Limits::default() };
    forking(json!(vec!["y".repeat(100); 6]), tight)
        .has_ended(RunStatus::Failed, "CONVOKE_MAX_HISTORY_BYTES");
}

#[test]
fn a_dynamic_task_becomes_what_its_input_names() {
    let dynamic = |name: Value| {
        let inputs = json!({ "run": name, "queryExpression": "1 + 1" });
        Story::of([
            task(
                "d",
                "DYNAMIC",
                json!({ "dynamicTaskNameParam": "run", "inputParameters": inputs }),
            ),
            simple("after"),
        ])
    };
    assert_eq!(dynamic(json!("ship")).task("d").type_name(), "ship");
    let story = dynamic(json!("JSON_JQ_TRANSFORM"));
    assert_eq!(
        (&story.task("d").output["result"], story.open()),
        (&json!(2), vec!["after".to_owned()])
    );
    dynamic(Value::Null).has_ended(RunStatus::Failed, "`run` must name the task");
}

#[test]
fn terminate_ends_the_whole_run_from_any_depth_with_its_own_output() {
    let inputs = json!({ "terminationStatus": "FAILED", "terminationReason": "no stock", "workflowOutput": 7 });
    let stop = task("stop", "TERMINATE", json!({ "inputParameters": inputs }));
    let story = Story::of([times("loop", 5, json!(fork(json!([[simple("a")], [stop]]), &[])))]);
    story.has_ended(RunStatus::Failed, "no stock");
    assert_eq!(*story.run.output, json!({ "output": 7 }));
    assert_eq!(
        (story.task("stop").status, story.task("a").status),
        (TaskStatus::Completed, TaskStatus::Canceled)
    );
    assert!(story.run.is_over());
}

#[test]
fn a_long_loop_spends_its_fuel_and_asks_to_go_on() {
    let fields = json!({ "inputParameters": { "items": vec![0; 3000] }, "loopOver": [task("a", "NOOP", json!({}))] });
    let mut story = Story::of([task("loop", "DO_WHILE", fields)]);
    assert!(story.effects.contains(&Effect::Continue));
    story.wait(0);
    story.has_ended(RunStatus::Completed, "");
}

#[test]
fn a_chat_in_a_loop_is_told_its_earlier_answers_and_its_tools_results() {
    let call = json!({ "taskReferenceName": "tool", "name": "look", "inputParameters": {} });
    let mut story = Story::of([times(
        "loop",
        3,
        json!([task("chat", "LLM_CHAT_COMPLETE", json!({})), simple("tool")]),
    )]);
    for output in [json!({ "result": { "n": 1 } }), json!({ "result": [], "toolCalls": [call] })] {
        story.answer("chat", Outcome::Completed(output));
        story.complete("tool", json!({ "seen": true }));
    }
    let expected = [
        json!({ "role": "assistant", "message": r#"{"n":1}"# }),
        json!({ "role": "tool_call", "toolCalls": [call] }),
        json!({ "role": "tool", "toolCalls": [with(call.clone(), json!({ "output": { "seen": true } }))] }),
    ];
    assert_eq!(story.run.chat_history(story.task("chat")).later, expected);
}

#[test]
fn many_references_to_a_large_value_are_refused_before_they_fill_the_memory() {
    let inputs =
        json!({ "inputParameters": { "copies": vec!["${workflow.input.blob}"; 100_000] } });
    let definition = json!({ "tasks": [with(simple("a"), inputs)] });
    let story = Story::new(definition, json!({ "blob": "x".repeat(10 << 20) }), Limits::default());
    story.has_ended(RunStatus::Failed, "CONVOKE_MAX_PAYLOAD_BYTES");
}

#[test]
fn a_loop_over_the_input_items_also_calls_its_element_item() {
    let body = [with(simple("a"), json!({ "inputParameters": { "x": "${loop.output.item}" } }))];
    let fields = json!({ "inputParameters": { "items": [7] }, "loopOver": body });
    assert_eq!(Story::of([task("loop", "DO_WHILE", fields)]).task("a").spec.input["x"], 7);
}

#[test]
fn two_forks_that_make_the_same_reference_fail_even_if_they_are_optional() {
    let branch = |name: &str| {
        let inputs =
            json!({ "all": { "dynamicTasks": [{ "taskName": "t", "referenceName": "x" }] } });
        let fields = json!({ "dynamicForkJoinTasksParam": "all", "inputParameters": inputs, "optional": true });
        [task(name, "FORK_JOIN_DYNAMIC", fields), task(&format!("{name}_join"), "JOIN", json!({}))]
    };
    let story = Story::of(fork(json!([branch("left"), branch("right")]), &[]));
    story.has_ended(RunStatus::Failed, "reuses the reference \"x\"");
}

#[test]
fn a_join_takes_a_member_that_ran_only_in_an_earlier_pass() {
    let route = switch("route", json!("${loop.output.iteration}"), json!({ "1": [simple("a")] }));
    let mut story = Story::of(fork(json!([[times("loop", 2, json!([route]))]]), &["a"]));
    story.complete("a", json!({ "n": 1 }));
    assert_eq!(*story.task("join").output, json!({ "a__1": { "n": 1 } }));
}

#[test]
fn a_response_header_is_found_in_any_case() {
    let inputs =
        json!({ "tag": "${a.output.response.headers.ETag[0]}", "other": "${a.output.Response}" });
    let mut story =
        Story::of([simple("a"), with(simple("b"), json!({ "inputParameters": inputs }))]);
    story.complete("a", json!({ "response": { "headers": { "Etag": ["v1"] } } }));
    assert_eq!(*story.task("b").spec.input, json!({ "tag": "v1", "other": null }));
}

#[test]
fn tool_calls_that_share_an_id_each_get_their_own_result() {
    let body = json!([task("chat", "LLM_CHAT_COMPLETE", json!({})), simple("call_0")]);
    let mut story = Story::of([times("loop", 3, body)]);
    for n in [11, 22] {
        story.answer(
            "chat",
            Outcome::Completed(json!({ "toolCalls": [{ "taskReferenceName": "call_0" }] })),
        );
        story.complete("call_0", json!({ "n": n }));
    }
    let turns = story.run.chat_history(story.task("chat")).later;
    assert_eq!([1, 3].map(|turn| &turns[turn]["toolCalls"][0]["output"]["n"]), [11, 22]);
}
