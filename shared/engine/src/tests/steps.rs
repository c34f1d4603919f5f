//! A flow's other steps.

use super::*;

const PARALLEL: &str = "
steps:
- id: both
  type: parallel
  timeout: 1m
  on_error: sorry
  branches:
    left:
    - {id: a, type: task, task_type: SIMPLE, retries: 0}
    - {id: b, type: llm_call, prompt: 'Sum up {{steps.a.output.n}}'}
    right:
    - {id: c, type: task, task_type: SIMPLE, retries: 0}
- {id: done, type: return, output: '{{steps.both.output}}'}
- {id: sorry, type: return, output: {why: '{{steps.both.outcome}}'}}
";

#[test]
fn a_parallel_step_gives_the_last_output_of_each_branch() {
    let mut story = Story::flow(PARALLEL, json!({}));
    assert_eq!(story.open(), ["both", "a", "c"]);
    story.complete("c", json!({ "n": 2 }));
    story.complete("a", json!({ "n": 1 }));
    let request = story.run.model_request(&story.plan, story.task("b")).to_json();
    assert_eq!(
        [&request["model"], &request["messages"][0]["content"]],
        ["openai/usual", "Sum up 1"]
    );
    story.says("b", "One.");
    assert_eq!(
        [&story.run.output["left"]["content"], &story.run.output["right"]["n"]],
        [&json!("One."), &json!(2)]
    );
}

#[test]
fn a_flow_that_is_cancelled_in_a_parallel_step_has_no_output() {
    let mut story = Story::flow(PARALLEL, json!({}));
    story.decide(|decision| decision.cancel(None)).unwrap();
    story.has_ended(RunStatus::Terminated, "");
    assert_eq!(*story.run.output, json!({}));
}

#[test]
fn a_failed_branch_stops_the_others_and_goes_to_on_error() {
    let mut story = Story::flow(PARALLEL, json!({}));
    story.fail("a");
    assert_eq!(story.task("c").status, TaskStatus::Canceled);
    story.has_ended(RunStatus::Completed, "");
    assert_eq!(*story.run.output, json!({ "why": "failed" }));
}

#[test]
fn a_steps_timeout_goes_to_on_error_by_name() {
    let mut story = Story::flow(PARALLEL, json!({}));
    story.wait(60);
    assert_eq!(*story.run.output, json!({ "why": "timed_out" }));
}

#[test]
fn a_switch_goes_to_its_case_or_its_default() {
    let yaml = "
steps:
- {id: route, type: switch, value: '{{trigger.n}}', cases: {'1': one}, default: other}
- {id: one, type: return, output: {is: one}}
- {id: other, type: return, output: {is: other}}
";
    let outputs = [json!(1), json!(2), Value::Null]
        .map(|n| Story::flow(yaml, json!({ "n": n })).run.output["is"].clone());
    assert_eq!(outputs, ["one", "other", "other"]);
}

#[test]
fn a_childs_control_outcome_becomes_its_parents() {
    let mut story =
        Story::flow("steps: [{id: child, type: subflow, flow_ref: other, retries: 2}]", json!({}));
    story.answer("child", Cause::DepthExceeded.failure("too deep").confirmed());
    assert_eq!((story.run.outcome(), story.run.tasks.len()), (Some(Cause::DepthExceeded), 1));
}

#[test]
fn a_budgets_time_ends_the_run() {
    let mut story = Story::flow(
        "budget: {time: 10m}\nsteps: [{id: a, type: task, task_type: HUMAN}]",
        json!({}),
    );
    story.wait(599);
    assert_eq!(story.run.status, RunStatus::Running);
    story.wait(1);
    story.has_ended(RunStatus::Failed, "budget_exceeded");
}

#[test]
fn a_child_follows_only_the_latest_order_of_its_parent() {
    let mut story = Story::of([simple("a")]);
    story.decide(|decision| decision.obey(Order::Resume, 5));
    story.decide(|decision| decision.obey(Order::Pause, 4));
    assert_eq!(story.run.status, RunStatus::Running);
    story.decide(|decision| decision.obey(Order::Pause, 6));
    assert_eq!(story.run.status, RunStatus::Paused);
}

#[test]
fn a_pause_reaches_a_child_that_was_still_being_started() {
    let mut story = Story::flow("steps: [{id: child, type: subflow, flow_ref: other}]", json!({}));
    story.decide(|decision| decision.pause()).unwrap();
    let remote = RunId::derive(&["child"]).to_string();
    story.answer("child", Outcome::Working { remote, output: json!({}), follow: Follow::Notice });
    let steps: Vec<&Intent> = story.run.calls.values().map(|call| &call.intent).collect();
    assert_eq!(steps, [&Intent::Steer { task: 0, order: Order::Pause }]);
}
