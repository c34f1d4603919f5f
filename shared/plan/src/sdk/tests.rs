use serde_json::{Value, json};

use super::*;
use crate::Limits;

fn agent(more: Value) -> Value {
    let mut config = json!({ "name": "helper", "model": "openai/gpt-6-luna" });
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config
}

fn check(config: Value) -> Result<Plan, Problems> {
    let checked =
        Plan::check(&definition(config, "conductor"), &Arc::default(), &Limits::default());
    checked.map(|(plan, _)| plan)
}

fn places(Problems(problems): Problems) -> Vec<String> {
    problems.into_iter().map(|it| it.place).collect()
}

#[test]
fn whatever_is_not_carried_out_is_refused_at_its_place() {
    let child = agent(json!({ "name": "child", "termination": { "type": "max_message" } }));
    let tool = |more: Value| {
        let mut tool = json!({ "name": "it" });
        tool.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({ "tools": [tool] })
    };
    for (more, place) in [
        (json!({ "guardrails": [{}] }), "guardrails"),
        (json!({ "aKeyOfNextYear": true }), "aKeyOfNextYear"),
        (json!({ "instructions": { "type": "prompt_template" } }), "instructions"),
        (json!({ "outputType": { "className": "Report" } }), "outputType"),
        (json!({ "strategy": "swarm" }), "strategy"),
        (json!({ "agents": [child] }), "agents[0].termination"),
        (
            json!({ "strategy": "parallel", "agents": [agent(json!({}))], "tools": [{ "name": "it" }] }),
            "tools",
        ),
        (json!({ "metadata": { "budget": { "dollars": 1 } } }), "metadata.budget.dollars"),
        (tool(json!({ "toolType": "rag_search" })), "tools[0].toolType"),
        (tool(json!({ "maxCalls": 1 })), "tools[0].maxCalls"),
        (tool(json!({ "config": { "credentials": ["KEY"] } })), "tools[0].config.credentials"),
        (
            tool(
                json!({ "toolType": "http", "config": { "url": "https://example.com", "headers": { "Key": "${KEY}" } } }),
            ),
            "tools[0].config.headers.Key",
        ),
    ] {
        let refused = check(agent(more)).err().unwrap_or_else(|| panic!("{place} was taken"));
        assert_eq!(places(refused), [format!("agentConfig.{place}")]);
    }
}

#[test]
fn keys_that_ask_for_nothing_are_taken() {
    let usual =
        json!({ "external": false, "guardrails": [], "stopWhen": null, "timeoutSeconds": 0 });
    assert_eq!(check(agent(usual)).unwrap().timeout, None);
}

#[test]
fn instructions_are_text_and_no_template() {
    let plan = check(agent(json!({ "instructions": "Say {{secrets.KEY}} or ${KEY}." }))).unwrap();
    let references = plan.nodes[0].input.references();
    assert!(references.into_iter().all(|it| it.text.trim().starts_with("trigger.")));
}

#[test]
fn the_workers_are_those_of_every_level() {
    let inner = agent(json!({ "name": "inner", "tools": [{ "name": "deep", "stateful": true }] }));
    let http =
        json!({ "name": "web", "toolType": "http", "config": { "url": "https://example.com" } });
    let config = agent(json!({ "tools": [{ "name": "own" }, http], "agents": [inner] }));
    let workers = Workers::of(&definition(config, "conductor"));
    assert_eq!(Vec::from_iter(&workers.queues), ["deep", "own"]);
    assert_eq!(json!(workers.task_to_domain("mine")), json!({ "deep": "mine" }));
}

#[test]
fn the_oldest_messages_go_first_but_no_system_message_and_no_lone_result_stays() {
    let messages = json!([
        { "role": "system", "message": "Be brief." },
        { "role": "tool_call", "tool_calls": [{ "name": "look", "taskReferenceName": "c", "input": {} }] },
        { "role": "tool", "message": "Seen.", "toolCallId": "c" },
        { "role": "assistant", "message": "Hello." },
    ]);
    let config = agent(json!({ "memory": { "messages": messages, "maxMessages": 3 } }));
    let flow = flow_of(&definition(config, "conductor")).unwrap();
    let kept = json!([{ "role": "system", "content": "Be brief." }, { "role": "assistant", "content": "Hello." }]);
    assert_eq!(flow["steps"][0]["messages"], kept);
}

#[test]
fn an_openai_agent_is_read_in_either_languages_spelling_and_the_rest_is_refused() {
    for (settings, tokens) in [("model_settings", "max_tokens"), ("modelSettings", "maxTokens")] {
        let raw = json!({ "_type": "Agent", "name": "Front desk", "model": "gpt-6-luna", settings: { tokens: 50 } });
        let config = from_openai(&raw).unwrap();
        assert_eq!(
            json!([config["name"], config["model"], config["maxTokens"]]),
            json!(["Front_desk", "openai/gpt-6-luna", 50])
        );
    }
    let raw = json!({
        "_type": "Agent", "name": "it", "input_guardrails": [{}], "model_settings": { "top_p": 0.5 },
        "tools": [{ "_type": "WebSearchTool" }], "handoffs": [{ "_type": "Handoff" }],
    });
    let refused = ["tools[0]", "handoffs[0]", "input_guardrails", "model_settings.top_p"];
    assert_eq!(places(from_openai(&raw).unwrap_err()), refused.map(|it| format!("rawConfig.{it}")));
}
