use std::sync::Arc;

use convoke_plan::{Plan, flow_definition};
use serde_json::{Value, json};

use super::mermaid::mermaid;

fn task(kind: &str, reference: &str, mut fields: Value) -> Value {
    (fields["type"], fields["name"]) = (kind.into(), reference.into());
    fields["taskReferenceName"] = reference.into();
    fields
}

fn noop(reference: &str) -> Value {
    task("NOOP", reference, json!({}))
}

fn chart(written: &Value) -> Vec<String> {
    let plan = Plan::load(written, &Arc::default()).unwrap();
    mermaid(&plan).lines().skip(1).map(|line| line.trim().to_owned()).collect()
}

fn arrows(written: &Value) -> Vec<String> {
    chart(written).into_iter().filter(|line| !line.contains("<br>")).collect()
}

#[test]
fn cases_and_loops_lead_to_what_follows_them() {
    let cases = json!({
        "evaluatorType": "value-param",
        "expression": "it",
        "decisionCases": { "yes": [noop("act")], "no": [] },
    });
    let body = json!({ "loopCondition": "false", "loopOver": [task("SWITCH", "choose", cases)] });
    let written = json!({ "name": "w", "tasks": [task("DO_WHILE", "repeat", body), noop("last")] });
    let expected = [
        "n0 --> n1",
        "n1 -->|\"yes\"| n2",
        "n1 -.->|\"again\"| n0",
        "n1 -->|\"no, otherwise\"| n3",
        "n2 -.->|\"again\"| n0",
        "n2 --> n3",
    ];
    assert_eq!(arrows(&written), expected);
}

#[test]
fn a_wide_fork_is_one_shape() {
    let branches: Vec<_> = (0..1000).map(|index| [noop(&format!("b{index}"))]).collect();
    let tasks = [
        task("FORK_JOIN", "fan", json!({ "forkTasks": branches })),
        task("JOIN", "all", json!({})),
    ];
    let expected = [
        "n0[\"fan<br>fork\"]",
        "n1[\"all<br>join\"]",
        "n2[[\"1000 branches<br>in parallel\"]]",
        "n0 --> n2",
        "n2 --> n1",
    ];
    assert_eq!(chart(&json!({ "name": "w", "tasks": tasks })), expected);
}

#[test]
fn an_agent_has_its_tools_and_its_handler() {
    let flow = "steps:
      - {id: desk, type: agent, goal: Go, tools: [spawn_subagent], on_error: sorry}
      - {id: done, type: return}
      - {id: sorry, type: return}";
    let expected = ["n0 --> n1", "n0 -.->|\"on error\"| n2", "n0 -.- n3"];
    assert_eq!(arrows(&flow_definition("desk", flow).unwrap()), expected);
}

#[test]
fn a_label_cannot_end_its_quotes_or_be_markup() {
    let written = json!({ "name": "w", "tasks": [noop("a_b\"]; <i>`_x_`#")] });
    let expected = "n0[\"a_b#34;#93;#59; #60;i#62;#96;#95;x#95;#96;#35;<br>noop\"]";
    assert_eq!(chart(&written), [expected]);
}
