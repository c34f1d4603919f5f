//! Which tasks share an MCP session, and when it is ended.

use super::*;

fn call(reference: &str, more: Value) -> Value {
    let input = with(json!({ "mcpServer": "http://tools.test", "method": "it" }), more);
    task(reference, "CALL_MCP_TOOL", json!({ "inputParameters": input }))
}

fn used(story: &Story, reference: &str) -> McpUse {
    story.run.mcp_use(story.number(reference)).unwrap()
}

fn endings(story: &Story) -> usize {
    story.run.calls.values().filter(|it| matches!(it.intent, Intent::EndMcpSession { .. })).count()
}

fn done() -> Outcome {
    Outcome::Completed(json!({ "tools": [{ "name": "it" }] }))
}

#[test]
fn a_runs_tasks_share_a_session_for_each_credential_until_the_run_ends() {
    let keyed = |key: &str| json!({ "headers": { "X-Key": key } });
    let tasks = [
        call("a", keyed("${workflow.secrets.ONE}")),
        call("b", json!({ "headers": { "x-key": "${workflow.secrets.ONE}" }, "n": 1 })),
        call("c", keyed("${workflow.secrets.TWO}")),
        call("d", keyed("${workflow.input.text}")),
    ];
    let input = json!({ "text": "${workflow.secrets.ONE}" });
    let mut story = Story::new(json!({ "tasks": tasks }), input, Limits::default());
    let uses = ["a", "b", "c", "d"].map(|reference| {
        let used = used(&story, reference);
        assert_eq!(endings(&story), 0);
        story.answer(reference, done());
        used
    });
    assert_eq!(uses.each_ref().map(|it| it.key == uses[0].key), [true, true, false, false]);
    assert_eq!(uses.each_ref().map(|it| it.follows_calls), [false, true, false, false]);
    assert!(endings(&story) == 3 && !story.run.is_over());
}

#[test]
fn each_agent_has_its_own_session_which_ends_with_its_step() {
    let step =
        |id| format!("{{id: {id}, type: agent, goal: Go., tools: [{{mcp: 'http://a.test'}}]}}");
    let mut story = Story::flow(&format!("steps: [{}, {}]", step("work"), step("more")), json!({}));
    story.answer("work:discover1", done());
    for follows_calls in [false, true] {
        story.calls_tools(&[("it", json!({}))]);
        let tool = used(&story, "work:tool1");
        assert_eq!(
            (tool.key, tool.follows_calls),
            (used(&story, "work:discover1").key, follows_calls)
        );
        story.answer("work:tool1", done());
    }
    assert_eq!(endings(&story), 0);
    story.says("work:model", "Done.");
    assert_eq!(endings(&story), 1);
    assert_ne!(used(&story, "more:discover1").key, used(&story, "work:discover1").key);
}

#[test]
fn a_cancel_lets_the_call_finish_before_its_session_ends_and_a_kill_does_not() {
    let mut story = Story::of([call("a", json!({}))]);
    let ((number, _), task) = (story.call("a"), story.number("a"));
    story.decide(|decision| decision.cancel(None)).unwrap();
    assert!(endings(&story) == 0 && !story.run.cancels_mcp_call(task));
    story.decide(|decision| decision.kill(None)).unwrap();
    assert!(story.run.cancels_mcp_call(task) && !story.run.is_settled());
    story.decide(|decision| decision.outcome(number, done()));
    assert_eq!(endings(&story), 1);
}

#[test]
fn the_timeout_of_the_tool_or_of_its_agent_cancels_the_call() {
    for (of_step, of_tool) in [("1h", "5s"), ("5s", "1h")] {
        let tools = format!("[{{mcp: 'http://a.test', timeout: {of_tool}}}]");
        let yaml = format!(
            "steps: [{{id: work, type: agent, goal: Go., timeout: {of_step}, tools: {tools}}}]"
        );
        let mut story = Story::flow(&yaml, json!({}));
        story.answer("work:discover1", done());
        story.calls_tools(&[("it", json!({}))]);
        let task = story.number("work:tool1");
        assert!(!story.run.cancels_mcp_call(task));
        story.wait(5);
        assert!(story.run.cancels_mcp_call(task));
    }
}
