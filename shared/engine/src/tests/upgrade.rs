//! Stored names and the events of commit format 1 keep their meaning.

use convoke_plan::{CallKind, TaskKind};

use super::*;

fn folded(events: Value) -> Run {
    let mut run = Run::new(RunId::derive(&["old"]));
    for event in events.as_array().unwrap() {
        run.fold(&upgrade_format_1(event.clone()).unwrap(), START).unwrap();
    }
    run
}

fn scheduled(reference: &str, name: &str, type_name: &str) -> Value {
    json!({ "scheduled": { "reference": reference, "name": name, "type_name": type_name, "input": {} } })
}

#[test]
fn a_worker_that_is_named_like_a_type_is_known_by_its_offer() {
    let run = folded(json!([
        scheduled("a", "HTTP", "HTTP"),
        scheduled("b", "HTTP", "HTTP"),
        scheduled("c", "resize", "resize"),
        { "called": [0, "perform"] },
        { "called": [1, "offer"] },
    ]));
    let kinds: Vec<_> = run.tasks.iter().map(|task| (task.kind(), task.type_name())).collect();
    let http = TaskKind::Call(CallKind::Http);
    assert_eq!(kinds, [(http, "HTTP"), (TaskKind::Simple, "HTTP"), (TaskKind::Simple, "resize")]);
}

#[test]
fn an_old_rewind_still_reopens_the_worker_that_it_reopened() {
    let run = folded(json!([
        scheduled("a", "TABLE_JOIN", "TABLE_JOIN"),
        scheduled("b", "review", "review"),
        { "ended": { "task": 0, "status": "COMPLETED" } },
        { "rewound": { "from": 1 } },
    ]));
    assert!(run.tasks[0].is_open());
}

#[test]
fn an_old_fork_reuses_a_worker_that_is_named_like_a_type() {
    let kept = json!({ "type_name": "WAIT", "input": {}, "output": {}, "status": "COMPLETED" });
    let run = folded(json!([{ "bequeathed": { "a": kept } }]));
    let fits = |kind, name: &str| {
        run.kept["a"].fits(&crate::state::Scheduled {
            kind,
            name: name.into(),
            ..Default::default()
        })
    };
    assert!(fits(TaskKind::Simple, "WAIT") && fits(TaskKind::Wait, "pause"));
    assert!(!fits(TaskKind::Simple, "pause") && !fits(TaskKind::Human, "WAIT"));
}

#[test]
fn accounts_keep_the_names_that_their_balances_are_stored_under() {
    let id = "019b7400-0000-7000-8000-000000000000";
    let run = id.parse().unwrap();
    for (account, name) in [
        (AccountId::Run(run), format!("run {id}")),
        (AccountId::Task(TaskId { run, task: 3 }), format!("task {id}.3")),
        (AccountId::Inherited { fork: run, number: 2 }, format!("run {id} (inherited budget 2)")),
    ] {
        assert_eq!(json!(account), json!(name));
        assert_eq!(AccountId::try_from(name), Ok(account));
    }
    let daily = AccountId::Daily { namespace: "sales".parse().unwrap(), day: 20_000 };
    assert_eq!(daily.stored_name(), "the namespace sales, on day 20000 of the Unix epoch,");
}

#[test]
fn a_worker_that_an_old_log_takes_for_a_type_meets_its_hooks_and_is_reused_by_a_fork() {
    let tasks = [with(simple("a"), json!({ "name": "JOIN" })), simple("b")];
    let metadata = json!({ "hooks": [{ "before": "task", "then": "ask" }] });
    let mut held =
        Story::new(json!({ "tasks": tasks, "metadata": metadata }), json!({}), Limits::default());
    let mistake = |story: &mut Story| {
        (story.run.tasks[0].spec.kind, story.replayed.tasks[0].spec.kind) =
            (TaskKind::Join, TaskKind::Join);
    };
    mistake(&mut held);
    let update = Update::new(TaskStatus::Completed, json!({}));
    assert!(matches!(
        held.decide(|decision| decision.update(0, update)),
        Err(Refusal::Forbidden(_))
    ));

    let mut story = Story::of(tasks);
    story.complete("a", json!({}));
    let spec = story.task("a").spec.clone();
    mistake(&mut story);
    assert!(story.run.kept_results(&story.plan, 1, &[])["a"].fits(&spec));
}

#[test]
fn an_old_run_and_its_children_keep_their_bare_keys() {
    let run = folded(
        json!([{ "started": { "name": "w", "mandate": { "context": { "namespace": "sales" } } } }]),
    );
    let plan = Story::of([simple("a")]).plan;
    assert_eq!(run.namespace().as_str(), "sales");
    assert!(run.inheritance_for_child(&plan, 0).has_unmarked_keys);
}

#[test]
fn an_old_mcp_call_left_nothing_that_a_new_session_lacks() {
    let run = folded(json!([
        scheduled("a", "add", "CALL_MCP_TOOL"),
        { "called": [0, "perform"] },
        { "ended": { "task": 0, "status": "COMPLETED" } },
        scheduled("b", "view", "CALL_MCP_TOOL"),
    ]));
    assert!(!run.mcp_use(1).unwrap().follows_calls);
}
