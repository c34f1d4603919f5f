use super::model::{anthropic, ask, chat, openai, says};
use super::*;

fn with_tool(provider: &str) -> Request {
    chat(json!({"llmProvider": provider, "tools": [{"name": "maps.find", "type": "HTTP"}]}))
}

/// Two calls, of which only the first gave a result.
fn after_two_calls(provider: &str) -> Request {
    let call = |id| {
        let inputs = json!({"q": "Oslo", "method": "maps.find"});
        json!({"taskReferenceName": id, "name": "maps.find", "inputParameters": inputs})
    };
    let history = vec![
        json!({"role": "tool_call", "toolCalls": [call("c1"), call("c2")]}),
        json!({"role": "tool", "toolCalls": [with(call("c1"), json!({"output": {"km": 3}}))]}),
    ];
    Request { history, ..with_tool(provider) }
}

#[tokio::test]
async fn a_call_on_either_wire_comes_back_under_the_tools_own_name() {
    let arguments = json!({"near": "[1, 2]", "zip": "0150"});
    let function = json!({"name": "maps_find", "arguments": arguments.to_string()});
    let block = json!({"type": "tool_use", "id": "c1", "name": "maps_find", "input": arguments});
    for (provider, reply) in [
        ("openai", openai(json!({"tool_calls": [{"id": "c1", "function": function}]}), "stop")),
        ("anthropic", anthropic(json!([block]), "tool_use")),
    ] {
        let (outcome, model) = ask(with_tool(provider), reply).await;
        assert!(model.last().body["tools"].to_string().contains("\"maps_find\""));
        let output = completed(outcome);
        assert_eq!(
            (&output["result"], &output["finishReason"]),
            (&json!([]), &json!("TOOL_CALLS"))
        );
        assert_eq!(
            output["toolCalls"],
            json!([{"taskReferenceName": "c1", "name": "maps.find", "type": "HTTP",
                "inputParameters": {"near": [1, 2], "zip": "0150", "method": "maps.find"}}])
        );
    }
}

#[tokio::test]
async fn a_broken_or_cut_off_call_is_not_passed_on() {
    for (arguments, finish, reason) in
        [("{", "tool_calls", "arguments"), ("{}", "length", "cut off")]
    {
        let call = json!({"id": "c1", "function": {"name": "maps_find", "arguments": arguments}});
        let (outcome, _) =
            ask(with_tool("openai"), openai(json!({"tool_calls": [call]}), finish)).await;
        assert_eq!(retryable(outcome, reason).output.unwrap().get("toolCalls"), None);
    }
}

#[tokio::test]
async fn every_call_in_the_history_is_answered_in_the_next_turn() {
    let (_, model) = ask(after_two_calls("openai"), says("Near.")).await;
    let sent = &model.last().body["messages"];
    assert_eq!(
        sent[1]["tool_calls"][0]["function"],
        json!({"name": "maps_find", "arguments": r#"{"q":"Oslo"}"#})
    );
    assert_eq!(sent[2], json!({"role": "tool", "tool_call_id": "c1", "content": r#"{"km":3}"#}));
    assert_eq!((&sent[3]["tool_call_id"], &sent[4]["role"]), (&json!("c2"), &json!("user")));

    let (_, model) = ask(after_two_calls("anthropic"), anthropic(json!([]), "end_turn")).await;
    let results = &model.last().body["messages"][2]["content"];
    assert_eq!((&results[0]["is_error"], &results[1]["is_error"]), (&json!(false), &json!(true)));
}

#[tokio::test]
async fn a_trailing_assistant_turn_is_absorbed_and_history_is_no_template() {
    let history =
        ["Draft ${n}.", "Draft two."].map(|it| json!({"role": "assistant", "message": it}));
    let task = Request { history: history.into(), ..chat(json!({"promptVariables": {"n": 1}})) };
    let (_, model) = ask(task, says("Draft three.")).await;
    assert_eq!(
        model.last().body["messages"].as_array().unwrap()[1..],
        [
            json!({"role": "assistant", "content": "Draft ${n}."}),
            json!({"role": "user", "content": "Your last reply was:\n\nDraft two.\n\nContinue from here."}),
        ]
    );
}
