//! Trees of agents, three levels deep, in bad weather.

use convoke_runtime::config::DailyCaps;

use super::simulator::for_each_seed;
use super::weather::{STORM, Weather};
use super::*;

/// An agent whose model first calls the tool `act` and spawns `child` so many times, then answers.
fn agent(name: &str, settings: &str, child: &str, width: usize) -> Value {
    let spawn =
        json!({ "name": "spawn_subagent", "arguments": { "flow_ref": child, "task": "Go." } });
    let calls = [vec![json!({ "name": "act", "arguments": {} })], vec![spawn; width]].concat();
    let step = json!({
        "id": "work", "type": "agent", "goal": "Go.", "model": "openai/gpt-4o-mini",
        "system_prompt": serde_json::to_string_pretty(&calls).unwrap(),
        "tools": ["spawn_subagent", { "name": "act", "description": "Acts", "http": "http://act.test" }],
    });
    convoke_plan::flow_definition(name, &format!("{settings}\nsteps: [{step}]")).unwrap()
}

fn tree(settings: &str, width: usize) -> [Value; 3] {
    [
        agent("main", settings, "middle", width),
        agent("middle", "", "leaf", 2),
        agent("leaf", "", "", 0),
    ]
}

async fn model_calls(world: &World, id: RunId) -> u64 {
    let made = world.memory.state().outside.model_calls;
    assert_eq!(world.session().trees().usage(id).await.unwrap().tree["model_calls"], made);
    made
}

#[test]
fn every_turn_is_made_and_counted_once_whatever_befalls_the_messages() {
    for_each_seed(100, async |seed| {
        let hooks = "hooks: [{before: spawn, http: 'http://hook.test'}, {after: model_call, when: .output, then: allow}]";
        let mut world =
            World::new(seed, &tree(&format!("budget: {{tokens: 100000}}\n{hooks}"), 2)).await;
        let id = world.start("main", "key").await;
        world.weather = Weather { faults: 0.0, ..STORM };
        world.finish().await;
        assert_eq!(statuses(&world).await, [RunStatus::Completed; 7]);
        assert_eq!(model_calls(&world, id).await, 14);
        let evidence = world.session().trees().evidence(id).await.unwrap();
        assert_eq!(evidence.iter().filter(|it| it["type"] == "subagent_spawn").count(), 6);
    });
}

#[test]
fn racing_children_make_exactly_the_calls_that_the_budget_allows() {
    for_each_seed(100, async |seed| {
        let allowed = seed % 20 + 1;
        let mut world =
            World::new(seed, &tree(&format!("budget: {{model_calls: {allowed}}}"), 5)).await;
        let id = world.start("main", "key").await;
        world.weather = Weather { faults: 0.0, ..STORM };
        world.finish().await;
        assert_eq!(world.run(id).await.outcome(), Some(Cause::BudgetExceeded));
        assert_eq!(model_calls(&world, id).await, allowed);
    });
}

#[tokio::test(start_paused = true)]
async fn a_namespaces_cap_covers_all_its_runs_and_is_new_each_day() {
    let mut world = World::new(1, &tree("", 0)).await;
    world.configure(|settings| {
        // A call costs about $0.0006, so the third reaches this.
        let cap = DailyCaps { daily_usd: Some(0.0014), ..DailyCaps::default() };
        settings.config.namespaces.insert(Namespace::default(), cap);
    });
    let mut outcomes = Vec::new();
    for (key, wait) in [("a", 0), ("b", 0), ("c", 24 * HOUR)] {
        world.idle(wait).await;
        let id = world.start("leaf", key).await;
        world.play(HOUR).await;
        outcomes.push(world.run(id).await.outcome());
    }
    assert_eq!(outcomes, [None, Some(Cause::BudgetExceeded), None]);
}

#[tokio::test(start_paused = true)]
async fn a_money_budget_refuses_a_model_with_no_price() {
    let flow = |name, settings: &str| {
        let yaml = format!(
            "{settings}\nsteps: [{{id: ask, type: llm_call, prompt: Hi, model: openai/unheard-of}}]"
        );
        convoke_plan::flow_definition(name, &yaml).unwrap()
    };
    let parent = "budget: {usd: 1}\nsteps: [{id: child, type: subflow, flow_ref: plain}]";
    let parent = convoke_plan::flow_definition("parent", parent).unwrap();
    let mut world =
        World::new(1, &[flow("capped", "budget: {usd: 1}"), flow("plain", ""), parent]).await;
    let request = StartRequest { name: "capped".into(), ..StartRequest::default() };
    let refusal = world.session().starts().start(&request).await.unwrap_err().to_string();
    assert!(refusal.contains(r#"add [prices."openai/unheard-of"]"#), "{refusal}");
    let id = world.start("parent", "key").await;
    world.play(YEAR).await;
    assert!(world.run(id).await.reason.unwrap().contains("has no price"));
    assert_eq!(model_calls(&world, id).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_detached_run_keeps_the_context_and_hooks_of_the_run_that_started_it() {
    let request = json!({ "name": "child", "context": { "workspace": "other" } });
    let mut parent = workflow(
        "parent",
        "START_WORKFLOW",
        json!({ "inputParameters": { "startWorkflow": request } }),
    );
    parent["metadata"] = json!({ "hooks": [{ "before": "task", "then": "deny" }] });
    let mut world = World::new(1, &[parent, workflow("child", "SIMPLE", json!({}))]).await;
    let request =
        StartRequest::read(json!({ "name": "parent", "context": { "workspace": "ours" } }));
    world.session().starts().start(&request.unwrap()).await.unwrap();
    world.play(HOUR).await;
    let child = world.runs().await.into_iter().find(|run| run.start.name == "child").unwrap();
    assert_eq!(
        (child.outcome(), &child.context()["workspace"]),
        (Some(Cause::Denied), &json!("ours"))
    );
}
