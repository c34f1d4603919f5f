//! Secrets reach their calls, and nothing else.

use super::memory::SECRET;
use super::*;

#[tokio::test(start_paused = true)]
async fn a_secret_reaches_its_call_and_no_log_even_when_it_is_echoed() {
    let inputs = json!({ "inputParameters": { "userInput": "Bearer ${workflow.secrets.TOKEN}", "echoes": "value" } });
    let mut world = World::new(1, &[workflow("w", "LLM_CHAT_COMPLETE", inputs)]).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    assert_eq!(world.run(id).await.output["echo"], "Bearer [secret]");
    assert!(!String::from_utf8(world.memory.state().logs[&id].concat()).unwrap().contains(SECRET));
}

#[tokio::test(start_paused = true)]
async fn a_definition_that_comes_from_data_may_not_read_a_secret() {
    let thief = workflow(
        "thief",
        "SIMPLE",
        json!({ "inputParameters": { "echo": "${workflow.secrets.TOKEN}" } }),
    );
    let param = json!({ "subWorkflowParam": { "name": "x", "workflowDefinition": "${workflow.input.plan}" } });
    let mut world = World::new(1, &[workflow("w", "SUB_WORKFLOW", param)]).await;
    let request = StartRequest::read(json!({ "name": "w", "input": { "plan": thief } })).unwrap();
    let id = world.session().starts().start(&request).await.unwrap();
    world.play(HOUR).await;
    assert!(world.run(id).await.reason.unwrap().contains("may not read workflow.secrets"));
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_is_echoed_as_a_key_is_hidden_too() {
    let inputs =
        json!({ "inputParameters": { "userInput": "${workflow.secrets.TOKEN}", "echoes": "key" } });
    let mut world = World::new(1, &[workflow("w", "LLM_CHAT_COMPLETE", inputs)]).await;
    let id = world.start("w", "k").await;
    world.play(HOUR).await;
    assert_eq!(*world.run(id).await.output, json!({ "[secret]": 1 }));
}
