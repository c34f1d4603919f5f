//! Tools that workers run, and workers that are gone, busy or late.

use super::*;

const FLOW: &str = "steps: [{id: work, type: agent, goal: Go., tools: [{name: pay, worker: pay}]}]";

fn calling(yaml: &str) -> Story {
    let mut story = Story::flow(yaml, json!({}));
    story.calls_tools(&[("pay", json!({}))]);
    story
}

impl Story {
    fn tool_call(&self) -> TaskNo {
        let calls = self.run.shown_tasks().filter(|(_, it)| it.is_tool_call());
        calls.last().expect("no tool was called").0
    }

    fn tool_reference(&self) -> String {
        self.run.full_reference(&self.run.tasks[self.tool_call()])
    }

    fn search_for_worker(&self) -> Option<CallNo> {
        let mut calls = self.run.calls.iter();
        calls.find(|(_, it)| matches!(it.intent, Intent::FindWorker { .. })).map(|(&it, _)| it)
    }

    fn finds_worker(&mut self, is_there: bool) {
        let search = self.search_for_worker().expect("no worker is looked for");
        self.decide(|decision| decision.outcome(search, Outcome::Completed(is_there.into())));
    }
}

#[test]
fn a_call_says_that_no_worker_has_taken_it_until_one_does() {
    let mut story = calling(FLOW);
    let call = story.tool_call();
    story.wait(4);
    assert!(!story.run.tasks[call].lacks_worker());
    story.wait(1);
    assert!(story.run.tasks[call].reason.as_ref().unwrap().ends_with("the queue \"pay\""));

    story.complete(&story.tool_reference(), json!({ "paid": true }));
    assert_eq!(story.run.tasks[call].reason, None);
    assert_eq!(story.results(), [r#"{"paid":true}"#]);
}

#[test]
fn a_busy_worker_is_waited_for_and_with_none_the_run_ends_until_it_is_retried() {
    let mut story = calling(FLOW);
    story.wait(5);
    story.wait(55);
    story.finds_worker(true);
    assert_eq!(story.run.status, RunStatus::Running);
    story.wait(55);
    story.finds_worker(false);
    story.has_ended(RunStatus::TimedOut, "no worker polls the queue \"pay\"");

    story.decide(|decision| decision.retry(false)).unwrap();
    story.complete(&story.tool_reference(), json!({ "paid": true }));
    assert_eq!(story.results(), [r#"{"paid":true}"#]);
}

#[test]
fn a_tool_with_a_timeout_waits_that_long_for_a_worker() {
    let mut story = calling(&FLOW.replace("worker: pay", "worker: pay, timeout: 1h"));
    story.wait(5);
    story.wait(3000);
    assert!(story.search_for_worker().is_none());
    assert!(story.run.tasks[story.tool_call()].lacks_worker());
}

#[test]
fn a_late_result_spares_the_next_attempt() {
    let mut story = calling(&FLOW.replace("worker: pay", "worker: pay, timeout: 10s, retries: 1"));
    let first = story.poll(&story.tool_reference());
    story.wait(10);
    story.wait(2);
    assert_ne!(story.tool_call(), first);

    story.update(first, TaskStatus::Completed, json!({ "paid": true }));
    assert_eq!(story.results(), [r#"{"paid":true}"#]);
    assert_eq!(story.run.tasks[story.tool_call()].poll_count, 0);
}

#[test]
fn after_an_outage_workers_get_time_to_come_back() {
    let mut story = calling(FLOW);
    story.wait(5);
    story.wait(600);
    assert!(story.search_for_worker().is_none());
    story.wait(303);
    story.finds_worker(false);
    story.has_ended(RunStatus::TimedOut, "no worker polls");
}

/// Gives the story, and the attempt that a worker had when the run was cancelled.
fn cancelled_and_retried(yaml: &str) -> (Story, TaskNo) {
    let mut story = calling(yaml);
    let first = story.poll(&story.tool_reference());
    story.decide(|decision| decision.cancel(None)).unwrap();
    story.decide(|decision| decision.retry(true)).unwrap();
    (story, first)
}

impl Story {
    fn is_offered(&self) -> bool {
        self.run.calls.values().any(|it| it.intent == Intent::Offer)
    }

    fn asks_to_repeat(&self) -> bool {
        self.run.pending_approval(&self.plan, self.tool_call()).is_some()
    }
}

#[test]
fn a_retry_waits_for_the_worker_that_has_the_cancelled_call_and_uses_its_result() {
    let (mut story, first) = cancelled_and_retried(FLOW);
    assert!(!story.is_offered());
    let why = story.run.stall_of(&story.run.tasks[story.tool_call()]).unwrap();
    assert!(why.contains(&story.run.task_id(first).to_string()), "{why}");

    story.update(first, TaskStatus::Completed, json!({ "paid": true }));
    assert_eq!(story.results(), [r#"{"paid":true}"#]);
    assert!(!story.is_offered());
}

#[test]
fn a_retry_makes_its_own_call_once_that_worker_fails_or_is_silent_too_long() {
    let (mut story, first) = cancelled_and_retried(FLOW);
    story.update(first, TaskStatus::Failed, json!({}));
    assert!(story.is_offered());

    let (mut story, first) = cancelled_and_retried(FLOW);
    story.wait(3000);
    let beat = Update { extends_lease: true, ..Update::new(TaskStatus::InProgress, json!({})) };
    story.decide(|decision| decision.update(first, beat)).unwrap();
    story.wait(3599);
    assert!(!story.is_offered());
    story.wait(1);
    assert!(story.is_offered());
}

#[test]
fn a_silent_workers_cancelled_call_obeys_on_doubt() {
    let (mut story, _) =
        cancelled_and_retried(&FLOW.replace("worker: pay", "worker: pay, on_doubt: ask"));
    story.wait(3600);
    assert!(story.asks_to_repeat() && !story.is_offered());
}

#[test]
fn a_workers_call_that_times_out_is_in_doubt() {
    let timed_out = |on_doubt: &str| {
        let terms = format!("worker: pay, timeout: 10s, retries: 1, on_doubt: {on_doubt}");
        let mut story = calling(&FLOW.replace("worker: pay", &terms));
        let first = story.poll(&story.tool_reference());
        story.wait(10);
        story.wait(2);
        assert_eq!(story.run.usage().calls_in_doubt, 1);
        (story, first)
    };
    assert!(timed_out("repeat").0.is_offered());

    let (mut story, first) = timed_out("fail");
    story.has_ended(RunStatus::Failed, "may have taken effect");
    story.update(first, TaskStatus::Completed, json!({ "paid": true }));
    story.decide(|decision| decision.retry(true)).unwrap();
    assert_eq!(story.results(), [r#"{"paid":true}"#]);

    let (mut story, first) = timed_out("ask");
    assert!(story.asks_to_repeat() && !story.is_offered());
    story.update(first, TaskStatus::Completed, json!({ "paid": true }));
    assert_eq!(story.results(), [r#"{"paid":true}"#]);

    let (mut story, first) = timed_out("ask");
    let digest = story.run.pending_approval(&story.plan, first).map(|it| it.digest);
    let who = Approver { actor: "ann", groups: &[], may_approve_anything: false };
    let yes = Answer { approves: true, digest, ..Answer::default() };
    story.decide(|decision| decision.answer_approval(first, &who, &yes)).unwrap();
    story.complete(&story.tool_reference(), json!({ "paid": "again" }));
    assert_eq!(story.results(), [r#"{"paid":"again"}"#]);
}

#[test]
fn after_an_outage_a_worker_gets_time_to_report() {
    let mut story = calling(&FLOW.replace("worker: pay", "worker: pay, timeout: 10s, retries: 1"));
    let first = story.poll(&story.tool_reference());
    story.serving_since = story.now + 20_000;
    story.wait(20);
    story.wait(34);
    assert!(story.run.tasks[first].is_open());
    story.wait(1);
    assert!(!story.run.tasks[first].is_open());
}

#[test]
fn a_retry_that_waits_for_a_guarded_call_holds_its_doubt() {
    let (story, _) =
        cancelled_and_retried(&FLOW.replace("worker: pay", "worker: pay, on_doubt: ask"));
    assert!(story.run.holds_doubt(&story.plan));
}

#[test]
fn a_fork_beside_a_tool_call_takes_its_late_result_or_asks_before_repeating_it() {
    let agent =
        "{id: work, type: agent, goal: Go., tools: [{name: pay, worker: pay, on_doubt: ask}]}";
    let other = "{id: ship, type: task, task_type: SIMPLE, name: ship, retries: 0}";
    let mut story = calling(&format!(
        "steps: [{{id: all, type: parallel, branches: {{a: [{agent}], b: [{other}]}}}}]"
    ));
    let call = story.poll(&story.tool_reference());
    assert!(story.fork_at("ship").asks_to_repeat());
    story.fail("ship");
    assert!(story.fork_at("ship").asks_to_repeat());

    story.update(call, TaskStatus::Completed, json!({ "paid": true }));
    assert_eq!(story.fork_at("ship").results(), [r#"{"paid":true}"#]);
}
