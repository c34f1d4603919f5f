//! The expressions in random definitions, answered without jq or JavaScript, which would take most
//! of a seed's time.

use convoke_expr::{Job, Language};
use serde_json::{Value, json};

pub const ADD_TWO: &str = ".n + 2";
pub const PARITY: &str = "($.n || 0) % 2";
pub const IS_ACT: &str = r#".tool == "act""#;
pub const YES: &str = "1 < 2";
pub const NO: &str = "2 < 1";

pub fn fewer_passes_than(reference: &str, passes: u8) -> String {
    format!("$.{reference}.iteration < {passes}")
}

pub fn known_answer(job: &Job) -> Option<Value> {
    let n = job.input["n"].as_u64().unwrap_or(0);
    match job.source.as_str() {
        ADD_TWO => Some(json!([n + 2])),
        PARITY => Some(json!(n % 2)),
        IS_ACT => Some(json!([job.input["tool"] == "act"])),
        YES => Some(json!([true])),
        NO => Some(json!([false])),
        other => {
            let (reference, passes) = other.strip_prefix("$.")?.split_once(".iteration < ")?;
            Some(json!(job.input[reference]["iteration"].as_u64()? < passes.parse().ok()?))
        }
    }
}

#[test]
fn the_known_answers_are_those_of_jq_and_javascript() {
    let (jq, script, looping) = (Language::Jq, Language::Script, fewer_passes_than("t1", 2));
    let sources = [
        (ADD_TWO, &jq),
        (IS_ACT, &jq),
        (YES, &jq),
        (NO, &jq),
        (PARITY, &script),
        (&looping, &script),
    ];
    for (source, language) in sources {
        for (n, tool, iteration) in [(json!(3), json!("act"), 1), (Value::Null, Value::Null, 2)] {
            let input = json!({ "n": n, "tool": tool, "t1": { "iteration": iteration } });
            let job = Job { language: language.clone(), source: source.to_owned(), input };
            assert_eq!(known_answer(&job), convoke_expr::evaluate(&job).ok(), "{job:?}");
        }
    }
}
