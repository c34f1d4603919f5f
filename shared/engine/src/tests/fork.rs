//! What a fork keeps of its original, and what it does afresh.

use super::*;

impl Story {
    pub(super) fn fork_at(&self, reference: &str) -> Story {
        self.fork_as(reference, self.plan.source.clone(), (*self.run.start.input).clone())
    }

    fn fork_as(&self, reference: &str, definition: Value, input: Value) -> Story {
        let definition = with(definition, json!({ "name": "story" }));
        let (plan, _) = Plan::check(&definition, &Arc::default(), &self.limits).unwrap();
        let run = Run::new(RunId::derive(&["fork", &self.run.id.to_string()]));
        let inheritance = self.run.start.inheritance.clone().for_fork(run.id, 0);
        let start = Start { input: input.into(), inheritance, ..self.run.start.clone() };
        let kept = self.run.kept_results(&self.plan, self.number(reference), &[]);
        let (limits, replayed) = (self.limits.clone(), run.clone());
        let mut fork = Story {
            serving_since: 0,
            plan,
            limits,
            replayed,
            run,
            now: self.now,
            effects: Vec::new(),
        };
        assert!(fork.decide(|decision| decision.start_with(start, kept)));
        fork
    }

    fn reused(&self) -> Vec<String> {
        let reused = self.run.tasks.iter().filter(|task| task.is_reused());
        reused.map(|task| self.run.full_reference(task)).collect()
    }
}

fn reading(reference: &str, inputs: Value) -> Value {
    with(simple(reference), json!({ "inputParameters": inputs }))
}

#[test]
fn earlier_results_are_kept_and_later_steps_see_the_new_input() {
    let inputs = json!({ "earlier": "${a.output.n}", "given": "${workflow.input.x}" });
    let set =
        task("set", "SET_VARIABLE", json!({ "inputParameters": { "v": "${workflow.input.x}" } }));
    let definition = json!({ "tasks": [simple("a"), set, reading("b", inputs), simple("c")] });
    let mut story = Story::new(definition.clone(), json!({ "x": 1 }), Limits::default());
    for step in ["a", "b", "c"] {
        story.complete(step, json!({ "n": 7 }));
    }
    let fork = story.fork_as("b", definition, json!({ "x": 2 }));
    assert_eq!((fork.reused(), fork.open()), (vec!["a".into(), "set".into()], vec!["b".into()]));
    assert_eq!(*fork.task("b").spec.input, json!({ "earlier": 7, "given": 2 }));
    assert_eq!(*fork.run.variables, json!({ "v": 1 }));
    assert_eq!(fork.run.calls.len(), 1);
}

#[test]
fn a_branch_beside_the_step_is_kept_whenever_it_ran() {
    let branches = json!([[simple("a1"), simple("a2")], [simple("b1"), simple("b2")]]);
    let [split, join] = fork(branches, &["a2", "b2"]);
    let mut story = Story::of([split, join, simple("last")]);
    for step in ["a1", "a2", "b1", "b2", "last"] {
        story.complete(step, json!({ "from": step }));
    }
    let mut fork = story.fork_at("a1");
    assert_eq!(fork.reused(), ["fork", "b1", "b2"]);
    fork.complete("a1", json!({}));
    fork.complete("a2", json!({ "from": "the fork" }));
    assert_eq!(fork.open(), ["last"]);
    assert_eq!(
        *fork.task("join").output,
        json!({ "a2": { "from": "the fork" }, "b2": { "from": "b2" } })
    );
    assert_eq!(story.fork_at("join").open(), ["last"]);
    assert_eq!(story.fork_at("fork").open(), ["a1", "b1", "join"]);
}

#[test]
fn a_branch_that_waited_for_the_step_is_not_kept_past_that() {
    let wait = task("wait", "JOIN", json!({ "joinOn": ["a"] }));
    let [split, join] =
        fork(json!([[simple("a")], [simple("b1"), wait, simple("b2")]]), &["a", "b2"]);
    let mut story = Story::of([split, join]);
    for step in ["b1", "a", "b2"] {
        story.complete(step, json!({}));
    }
    let mut fork = story.fork_at("a");
    fork.complete("a", json!({}));
    assert_eq!(fork.open(), ["join", "b2"]);
}

#[test]
fn what_failed_or_was_cut_off_beside_it_is_done_again() {
    let [split, join] =
        fork(json!([[simple("a")], [simple("b")], [simple("c")]]), &["a", "b", "c"]);
    let mut story = Story::of([split, join]);
    story.complete("c", json!({}));
    story.fail("a");
    assert_eq!(story.fork_at("b").open(), ["a", "b", "join"]);
}

#[test]
fn a_switch_and_a_loop_go_as_they_went_whatever_the_new_input() {
    let more = json!({
        "loopCondition": "$.loop.iteration < $.n", "loopOver": [simple("body")],
        "inputParameters": { "n": "${workflow.input.n}" },
    });
    let cases = json!({ "left": [task("loop", "DO_WHILE", more)], "right": [simple("other")] });
    let tasks = [switch("way", json!("${workflow.input.way}"), cases), simple("last")];
    let definition = json!({ "tasks": tasks });
    let mut story =
        Story::new(definition.clone(), json!({ "way": "left", "n": 3 }), Limits::default());
    for step in ["body", "body", "body", "last"] {
        story.complete(step, json!({}));
    }
    let fork = story.fork_as("last", definition.clone(), json!({ "way": "right", "n": 9 }));
    assert_eq!(fork.reused(), ["way", "body__1", "body__2", "body__3"]);
    assert_eq!(fork.open(), ["last"]);
    let mut fork = story.fork_as("body__2", definition, json!({ "n": 1 }));
    assert_eq!(fork.open(), ["loop", "body__2"]);
    fork.complete("body", json!({}));
    assert_eq!(fork.open(), ["last"]);
}

#[test]
fn of_a_dynamic_fork_only_the_one_task_is_done_again() {
    let inputs =
        json!({ "forkTaskName": "each", "forkTaskInputs": [{ "n": 0 }, { "n": 1 }, { "n": 2 }] });
    let split = task("fork", "FORK_JOIN_DYNAMIC", json!({ "inputParameters": inputs }));
    let mut story = Story::of([split, task("join", "JOIN", json!({}))]);
    let forked: Vec<String> = story.open().into_iter().filter(|step| step != "join").collect();
    forked.iter().for_each(|step| story.complete(step, json!({})));
    assert_eq!(story.fork_at(&forked[1]).open(), [&forked[1], "join"]);
}

#[test]
fn an_agent_goes_on_from_one_tool_call_with_its_conversation() {
    let tools = "[{name: a, description: A, worker: a}, {name: b, description: B, worker: b}]";
    let yaml = format!(
        "steps:\n- {{id: work, type: agent, goal: Go., tools: {tools}}}\n- {{id: after, type: llm_call, prompt: Sum up.}}"
    );
    let mut story = Story::flow(&yaml, json!({}));
    story.calls_tools(&[("a", json!({})), ("b", json!({}))]);
    story.complete("work:tool1", json!({ "try": 1 }));
    story.complete("work:tool2", json!({ "kept": true }));
    story.says("work:model", "Done.");
    let mut fork = story.fork_at("work:tool1__1");
    assert_eq!(fork.reused(), ["work:model__1", "work:tool2__1"]);
    fork.complete("work:tool1", json!({ "try": 2 }));
    assert_eq!(fork.results(), [r#"{"try":2}"#, r#"{"kept":true}"#]);
    let fork = story.fork_at("after");
    assert_eq!(fork.tasks(), ["work COMPLETED", "after IN_PROGRESS"]);
    assert_eq!(fork.task("work").output["content"], "Done.");
}

#[test]
fn a_flows_other_branch_is_kept_and_an_approval_is_asked_again() {
    let yaml = "steps:
- {id: ask, type: approval, prompt: Go on?, allow_self: true}
- id: both
  type: parallel
  branches:
    z: [{id: z1, type: llm_call, prompt: One.}, {id: z2, type: llm_call, prompt: Two.}]
    a: [{id: a1, type: llm_call, prompt: Three.}, {id: a2, type: llm_call, prompt: Four.}]";
    let approve = |story: &mut Story| {
        let task = story.number("ask");
        let digest = Some(story.run.pending_approval(&story.plan, task).unwrap().digest);
        let who = Approver { actor: "starter", groups: &[], may_approve_anything: false };
        let answer = Answer { approves: true, digest, ..Answer::default() };
        story.decide(|decision| decision.answer_approval(task, &who, &answer)).unwrap();
    };
    let mut story = Story::flow(yaml, json!({}));
    approve(&mut story);
    ["z1", "z2", "a1", "a2"].iter().for_each(|step| story.says(step, step));
    let mut fork = story.fork_at("z1");
    assert_eq!(fork.open(), ["ask"]);
    approve(&mut fork);
    assert_eq!(fork.reused(), ["a1", "a2"]);
    fork.says("z1", "again");
    assert_eq!(fork.open(), ["both", "z2"]);
}

#[test]
fn a_fixed_key_is_another_in_each_fork_and_in_the_runs_under_it() {
    let inputs =
        json!({ "agentUrl": "https://a.example", "text": "Hi", "idempotencyKey": "fixed" });
    let story = Story::of([task("ask", "AGENT", json!({ "inputParameters": inputs }))]);
    let fork = story.fork_at("ask");
    let ids = [&story, &fork, &fork.fork_at("ask")].map(|it| it.run.message_id(it.task("ask")));
    assert!(ids[0] == "fixed" && ids[1] != ids[0] && ids[2] != ids[1], "{ids:?}");
    assert_eq!(fork.run.inheritance_for_child(&fork.plan, 0).fork, Some(fork.run.id));
}

#[test]
fn a_restart_of_a_fork_keeps_nothing() {
    let mut story = Story::of([simple("a"), simple("b")]);
    story.complete("a", json!({}));
    let mut fork = story.fork_at("b");
    fork.fail("b");
    let start = fork.run.start.clone();
    fork.decide(|decision| decision.restart(start)).unwrap();
    assert_eq!(fork.open(), ["a"]);
}
