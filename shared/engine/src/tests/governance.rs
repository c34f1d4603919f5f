//! Hooks and approvals.

use super::*;

fn governed(hooks: &str) -> Story {
    let tool = "{name: refund, description: R, worker: refund, retries: 1, timeout: 1m}";
    let yaml =
        format!("hooks: [{hooks}]\nsteps: [{{id: work, type: agent, goal: Go., tools: [{tool}]}}]");
    Story::flow(&yaml, json!({}))
}

const ASK: &str =
    "{before: tool_call, when: '.args.amount > 100', then: ask, approvers: [finance], expires: 2d}";

impl Story {
    fn digest(&self, reference: &str) -> String {
        self.run.pending_approval(&self.plan, self.number(reference)).unwrap().digest
    }

    fn approve_as(
        &mut self,
        actor: &str,
        group: &str,
        reference: &str,
        digest: &str,
    ) -> Result<(), Refusal> {
        let approver = Approver { actor, groups: &[group.to_owned()], may_approve_anything: false };
        let answer = Answer {
            approves: true,
            digest: Some(digest.to_owned()),
            comment: Some("Fine.".into()),
            ..Answer::default()
        };
        let task = self.number(reference);
        self.decide(|decision| decision.answer_approval(task, &approver, &answer))
    }

    fn approve(&mut self, reference: &str) {
        self.approve_as("reviewer", "finance", reference, &self.digest(reference)).unwrap();
    }

    fn refunds(&mut self, amounts: &[u32]) {
        self.calls_tools(
            &amounts
                .iter()
                .map(|amount| ("refund", json!({ "amount": amount })))
                .collect::<Vec<_>>(),
        );
    }
}

#[test]
fn an_approval_is_for_one_call_and_its_arguments() {
    let mut story = governed(ASK);
    story.refunds(&[50, 500, 900]);
    assert_eq!(story.call("work:tool1").1, Intent::Offer);
    let digest = story.digest("work:tool2");
    assert!(matches!(
        story.approve_as("reviewer", "finance", "work:tool3", &digest),
        Err(Refusal::Conflict(_))
    ));
    for _ in 0..2 {
        story.approve_as("reviewer", "finance", "work:tool2", &digest).unwrap();
    }
    assert_eq!(story.call("work:tool2").1, Intent::Offer);
    assert!(matches!(story.task("work:tool3").hold, Hold::Approval(_)));
}

#[test]
fn only_a_named_approver_who_did_not_start_the_run_can_approve() {
    let mut story = governed(ASK);
    story.refunds(&[500]);
    let (digest, task) = (story.digest("work:tool1"), story.number("work:tool1"));
    for (actor, group) in [("reviewer", "sales"), ("starter", "finance")] {
        assert!(matches!(
            story.approve_as(actor, group, "work:tool1", &digest),
            Err(Refusal::Forbidden(_))
        ));
    }
    let update = Update::new(TaskStatus::Completed, json!({}));
    assert!(matches!(
        story.decide(|decision| decision.update(task, update)),
        Err(Refusal::Forbidden(_))
    ));
    story
        .decide(|decision| decision.reply("follow-up", json!({ "approved": true }), true))
        .unwrap();
    assert_eq!(story.digest("work:tool1"), digest);
}

#[test]
fn an_approval_expires_as_a_denial_even_if_its_timer_is_late() {
    let mut story = governed(ASK);
    story.refunds(&[500]);
    let digest = story.digest("work:tool1");
    story.now += 48 * 3_600_000;
    assert!(story.approve_as("reviewer", "finance", "work:tool1", &digest).is_err());
    assert_eq!(story.results(), ["!denied: nobody approved it in time"]);
}

#[test]
fn waiting_for_an_approval_uses_none_of_a_timeout_and_a_retry_needs_no_second_one() {
    let mut story = governed(ASK);
    story.refunds(&[500]);
    story.wait(3600);
    story.approve("work:tool1");
    story.fail("work:tool1");
    story.wait(30);
    story.complete("work:tool1", json!({ "ok": true }));
    assert_eq!(story.results(), [r#"{"ok":true}"#]);
}

#[test]
fn a_hook_that_fails_in_any_way_denies() {
    let replies = [
        Outcome::from(Failure::retryable("503")),
        Outcome::Completed(json!({ "body": "ok" })),
        Outcome::Completed(json!({ "body": { "decision": "deny", "reason": "Too much." } })),
    ];
    for reply in replies {
        let mut story = governed("{before: tool_call, http: 'http://policy.test'}");
        story.refunds(&[1]);
        story.answer("work:tool1", reply);
        assert!(story.results()[0].starts_with("!denied: hook 1 stopped the call: "));
    }
    let mut story = governed("{before: model_call, when: '.args | tonumber', then: allow}");
    story.has_ended(RunStatus::Failed, "its `when` failed");
    story.wait(60);
    assert!(story.run.calls.is_empty() && story.run.outcome() == Some(Cause::Denied));
}

#[test]
fn a_hook_that_allows_does_not_overrule_a_later_one() {
    let mut story = governed(
        "{before: tool_call, then: allow}, {before: tool_call, then: deny, reason: Closed.}",
    );
    story.refunds(&[1]);
    assert_eq!(story.results(), ["!denied: hook 2 stopped the call: Closed."]);
}

#[test]
fn a_result_that_a_hook_withholds_is_never_seen_or_fetched_again() {
    let mut story = governed(
        "{after: tool_call, when: .output.card, then: deny}, {after: tool_call, then: ask}",
    );
    story.refunds(&[1, 2]);
    story.complete("work:tool1", json!({ "card": "4111" }));
    story.complete("work:tool2", json!({ "ok": true }));
    story.wait(7200);
    story.approve("work:tool2");
    assert_eq!(story.results(), ["!denied: hook 1 stopped its result", r#"{"ok":true}"#]);
    assert!(
        story.run.tasks.iter().all(|task| task.retry_count == 0 && task.output["card"].is_null())
    );
}

#[test]
fn an_approval_step_cannot_be_skipped_or_reused_for_other_input() {
    let yaml = "
steps:
- {id: first, type: task, task_type: SIMPLE}
- {id: check, type: approval, prompt: 'Pay {{trigger.amount}}?'}
- {id: pay, type: task, task_type: SIMPLE, retries: 0, input: {amount: '{{trigger.amount}}'}}
";
    let mut story = Story::flow(yaml, json!({ "amount": 5 }));
    assert!(matches!(
        story.decide(|decision| decision.skip("check", None)),
        Err(Refusal::Forbidden(_))
    ));
    story.complete("first", json!({}));
    story.approve("check");
    assert_eq!(*story.task("check").output, json!({ "by": "reviewer", "comment": "Fine." }));
    story.fail("pay");
    let mut rerun = |reference, task_input| {
        let rerun = Rerun { from: Some(story.number(reference)), task_input, ..Rerun::default() };
        story.decide(|decision| decision.rerun(rerun))
    };
    assert!(matches!(rerun("pay", None), Err(Refusal::Conflict(_))));
    assert!(matches!(
        rerun("check", Some(json!({ "prompt": "Pay 1?" }))),
        Err(Refusal::Invalid(_))
    ));
    rerun("check", None).unwrap();
    assert_eq!(story.open(), ["check"]);
}

#[test]
fn a_spawn_hook_stops_a_call_to_the_deployments_own_agent() {
    let ask = |url| {
        let step = format!(
            "{{id: a, type: task, task_type: AGENT, input: {{agentUrl: '{url}', text: Hi}}}}"
        );
        Story::flow(&format!("hooks: [{{before: spawn, then: deny}}]\nsteps: [{step}]"), json!({}))
    };
    ask("/a2a/child").has_ended(RunStatus::Failed, "denied");
    assert_eq!(ask("http://other.test").call("a").1, Intent::Send);
}

#[test]
fn no_update_speaks_for_a_model() {
    let mut story = governed(ASK);
    let (turn, update) =
        (story.number("work:model"), Update::new(TaskStatus::Completed, json!({})));
    assert!(matches!(story.decide(|it| it.update(turn, update)), Err(Refusal::Invalid(_))));
}

#[test]
fn a_conductor_definition_takes_hooks_under_its_metadata() {
    let metadata =
        json!({ "hooks": [{ "before": "task", "when": ".reference == \"b\"", "then": "deny" }] });
    let definition = json!({ "metadata": metadata, "tasks": [simple("a"), simple("b")] });
    let mut story = Story::new(definition, json!({}), Limits::default());
    story.complete("a", json!({}));
    story.has_ended(RunStatus::Failed, "denied");
    assert_eq!(story.run.outcome(), Some(Cause::Denied));
}

#[test]
fn the_evidence_tells_who_allowed_what() {
    let mut story = governed(ASK);
    let (call, _) = story.call("work:model");
    let calls = json!([{ "id": "c0", "name": "refund", "arguments": { "amount": 500 } }]);
    let reply = Outcome::Completed(json!({ "content": "", "tool_calls": calls }));
    let usage = Some(Usage { model_calls: 1, ..Usage::default() });
    story.decide(|decision| decision.outcome_at_cost(call, reply, usage));
    story.approve("work:tool1");
    story.complete("work:tool1", json!({}));
    let evidence = story.run.evidence(&story.plan);
    let kinds: Vec<&Value> = evidence.iter().map(|artifact| &artifact["type"]).collect();
    assert_eq!(kinds, ["model_call", "hook_verdict", "approval", "tool_call", "model_call"]);
    assert_eq!(
        [&evidence[2]["by"], &evidence[2]["args"]],
        [&json!("reviewer"), &json!({ "amount": 500 })]
    );
}
