use std::sync::Arc;

use serde_json::{Value, json};

use crate::*;

const SCHEMA_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/flow.schema.json");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

fn check(yaml: &str) -> Result<Plan, Problems> {
    Plan::check(&flow_definition("f", yaml)?, &Arc::default(), &Limits::default()).map(|it| it.0)
}

/// The step `a`, of which `rest` is the third line and on.
fn step(kind: &str, rest: &str) -> String {
    format!("steps:\n- id: a\n  {}\n  type: {kind}\n", rest.replace('\n', "\n  "))
}

#[test]
fn a_refusal_gives_the_line_the_column_and_the_cure() {
    let tool = |written: &str| step("agent", &format!("goal: Go\ntools:\n- {written}"));
    let top = |written: &str| format!("{written}\n{}", step("return", ""));
    let cases = [
        (step("agent", "gaol: Go"), (3, 3), "did you mean \"goal\""),
        (step("agent", "goal: Go\ngoal: Stop"), (4, 3), "goal"),
        (step("agnet", "goal: Go"), (4, 3), "did you mean \"agent\""),
        (step("agent", "tools: []"), (2, 3), "needs `goal`"),
        (step("llm_call", "model: openai/any"), (2, 3), "needs `prompt`"),
        (step("agent", "goal: '{{steps.b.output}}'"), (3, 3), "no step has the id \"b\""),
        (step("agent", "goal: '{{input.text}}'"), (3, 3), "begin with trigger"),
        (step("agent", "goal: 'Use {{trigger.a'"), (3, 3), "never closed"),
        (step("agent", "goal: '{{secrets.KEY}}'"), (3, 3), "{{secrets.KEY}} would be stored"),
        (step("agent", "goal: Go\nmodel: gpt-4o"), (4, 3), "as in openai/gpt-4o"),
        (step("agent", "goal: Go\nmax_iterations: -1"), (4, 3), "a whole number, 0 or more"),
        (step("agent", "goal: Go\ntimeout: soon"), (4, 3), "such as 30s"),
        (step("agent", "goal: Go\nnext: a"), (4, 3), "a cycle (a -> a)"),
        (step("agent", "goal: Go\non_error: b"), (4, 3), "no step has the id"),
        (
            step("return", "output:\n  deep: ['{{args.x}}']"),
            (4, 12),
            "only in the `http` of a tool",
        ),
        (step("task", "task_type: HTTP\ninput: {method: GET}"), (4, 3), "input.uri: is missing"),
        (step("task", "task_type: DO_WHILE"), (3, 3), "run that as a subflow"),
        (
            step("parallel", "branches:\n  x: [{id: b, type: return, on_error: a}]"),
            (4, 31),
            "out of a branch",
        ),
        (
            step("parallel", "branches:\n  x: [{id: a, type: return}]"),
            (4, 10),
            "already the id of steps[0]",
        ),
        (tool("sum_number"), (5, 5), "did you mean \"sum_numbers\""),
        (tool("{name: f, jq: '.a +'}"), (5, 15), "does not compile"),
        (tool("{name: f, jq: ., worker: w}"), (5, 5), "exactly one of"),
        (tool("{name: f, lambda: ''}"), (5, 15), "name or ARN"),
        (step("lambda", "function: my shop"), (3, 3), "name or ARN"),
        (tool("{name: my tool, jq: .}"), (5, 6), "ASCII letters"),
        (tool("{name: power, jq: .}\n- power"), (6, 5), "another tool is named"),
        (top("budget: {usd: 1, calls: 2}"), (1, 18), "unknown key `calls`"),
        (top("hooks: [{before: tool_call}]"), (1, 9), "one of `then` and `http`"),
        (
            top("hooks: [{before: task, http: 'http://h/{{trigger.a}}'}]"),
            (1, 24),
            "no other reference",
        ),
        (step("agent", "goal: '{{trigger.a | upper}}'"), (3, 3), "no filters"),
        (step("approval", "prompt: Go\napprovers: ['{{trigger.who}}']"), (4, 3), "no reference"),
        (tool("{agent: '{{trigger.who}}'}"), (5, 6), "no reference"),
        (top("entry_step: b"), (1, 1), "no step has the id"),
    ];
    for (yaml, at, words) in cases {
        let Problems(problems) = check(&yaml).expect_err(&yaml);
        assert!(
            problems[0].to_string().contains(words) && problems[0].at == Some(at),
            "{yaml}{problems:?}"
        );
    }
    for (yaml, words) in [
        ("```yaml\nsteps: []\n```", "Markdown's fence"),
        ("name:\u{a0}A\nsteps: []", "line 1 has a no-break space"),
        ("steps:\n\t- id: a", "replace the tab"),
        ("# Nothing yet", "the flow is empty"),
    ] {
        assert!(check(yaml).unwrap_err().to_string().contains(words), "{:?}", check(yaml).err());
    }
    let unquoted = check(&step("agent", "goal: {{trigger.message}}")).unwrap_err();
    assert!(
        unquoted.to_string().starts_with("line 3, ")
            && unquoted.to_string().contains("needs quotes"),
        "{unquoted}"
    );
}

#[test]
fn a_file_as_people_save_it_compiles_to_the_same_plan() {
    let plain = "budget: {model_calls: 5}\nsteps:\n- id: no\n  type: llm_call\n  prompt: |\n    One\n    two\n";
    let saved = [
        format!("\u{feff}{plain}"),
        plain.replace('\n', "\r\n"),
        format!("# A note\n\n---\n{plain}...\n"),
        plain.replace(": 5", ": \"5\""),
    ];
    let essence =
        |yaml: &str| check(yaml).map(|plan| (plan.rules, plan.nodes[0].source.clone())).unwrap();
    saved.iter().for_each(|yaml| assert_eq!(essence(yaml), essence(plain), "{yaml:?}"));
    assert_eq!(essence(plain).1["taskReferenceName"], "no");
}

#[test]
fn a_path_that_is_seldom_meant_gets_a_warning() {
    let warnings = |steps: &str| {
        let steps = steps.replace("ASK", "type: llm_call, prompt: Hi");
        let flow = flow_definition("f", &format!("steps: [{steps}]")).unwrap();
        let (_, found) = Plan::check(&flow, &Arc::default(), &Limits::default()).unwrap();
        found.iter().map(|it| format!("{} {}\n", it.place, it.message)).collect::<String>()
    };
    let switch = "{id: s, type: switch, value: x, cases: {x: a, y: b}";
    for (steps, words) in [
        ("{id: a, ASK, on_error: b}, {id: b, ASK}", "steps[0] goes on to \"b\" when it succeeds"),
        ("{id: a, type: return}, {id: b, ASK}", "steps[1] never runs"),
        ("{id: a, type: return, output: '{{steps.a.output}}'}", "is always null"),
        ("{id: a, type: llm_call, prompt: '{{steps.b.output}}'}, {id: b, ASK}", "is always null"),
        ("{id: p, type: parallel, branches: {x: [{id: a, type: return}]}}", "ends the whole run"),
        (&format!("{switch}}}, {{id: a, ASK, next: b}}, {{id: b, ASK}}"), "give it a `default`"),
        (&format!("{switch}, default: b}}, {{id: a, ASK}}, {{id: b, ASK}}"), "another case"),
    ] {
        let found = warnings(steps);
        assert!(found.contains(words) && found.lines().count() == 1, "{steps}: {found}");
    }
    assert_eq!(warnings("{id: a, ASK, on_error: b, next: b}, {id: b, ASK}"), "");
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let mut laughs = format!("a0: &a0 {}\n", "x".repeat(1000));
    (1..12)
        .for_each(|n| laughs += &format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    for yaml in
        [laughs, format!("steps: {}", "[".repeat(5000)), format!("# {}", "x".repeat(2 << 20))]
    {
        let refusal = check(&yaml).unwrap_err().to_string();
        assert!(refusal.contains("limit"), "{refusal:.300}");
    }
}

#[test]
fn the_entry_step_comes_first_and_a_step_leads_to_the_one_below() {
    let plan = check(
        "entry_step: b\nsteps: [{id: a, type: return}, {id: b, type: llm_call, prompt: Hi}, {id: c, type: return}]",
    );
    let plan = plan.unwrap();
    assert_eq!((&*plan.nodes[0].reference, plan.nodes[0].next), ("b", plan.find("c")));
}

#[test]
fn a_flow_that_comes_from_data_counts_as_reading_secrets() {
    let child = json!({ "name": "c", "workflowDefinition": flow_definition("c", &step("return", "")).unwrap() });
    let task = json!({ "name": "t", "taskReferenceName": "t", "type": "SUB_WORKFLOW", "subWorkflowParam": child });
    assert!(
        Plan::load(&json!({ "name": "w", "tasks": [task] }), &Arc::default())
            .unwrap()
            .reads_server_settings()
    );
}

#[test]
fn the_published_schema_is_current_takes_the_examples_and_refuses_a_stray_key() {
    let generated = format!("{:#}\n", flow_schema());
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(SCHEMA_FILE, &generated).unwrap();
    }
    let is_current =
        std::fs::read_to_string(SCHEMA_FILE).is_ok_and(|committed| committed == generated);
    assert!(
        is_current,
        "docs/flow.schema.json is out of date: run `UPDATE_GENERATED=1 cargo test`"
    );
    let schema = jsonschema::validator_for(&flow_schema()).unwrap();
    let read = |yaml: &str| -> Value { super::yaml::parse(yaml).unwrap() };
    let folders =
        std::fs::read_dir(EXAMPLES).unwrap().flat_map(|it| it.unwrap().path().read_dir().unwrap());
    let flows: Vec<_> = folders
        .map(|it| it.unwrap().path())
        .filter(|it| {
            it.extension().unwrap() == "yaml" && !it.to_string_lossy().ends_with(".test.yaml")
        })
        .collect();
    assert!(flows.len() >= 6);
    flows
        .iter()
        .for_each(|file| schema.validate(&read(&std::fs::read_to_string(file).unwrap())).unwrap());
    assert!(schema.is_valid(&read(&step("agent", "goal: Go\ntimeout: 30"))));
    assert!(
        !schema.is_valid(&read(&step("agent", "gaol: Go")))
            && !schema.is_valid(&read(&step("agent", "prompt: Go")))
    );
}
