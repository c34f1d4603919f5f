use serde_json::{Value, json};

use super::run;
use crate::Language::{FunctionBody, Script};
use crate::{Fault, check_syntax};

fn script(source: &str) -> Result<Value, Fault> {
    run(Script, source, json!({"n": 2, "list": ["a", "b"], "text": "😀!"}))
}

#[test]
fn a_script_gives_its_completion_value() {
    for (source, expected) in [
        ("if ($.n < 3) { true; } else { false; }", json!(true)),
        ("function f() { return $.n + 10; } f();", json!(12)),
        ("total = $.n; total // sloppy mode", json!(2)),
        ("const {n} = $; `${n ?? 0}!`", json!("2!")),
        ("[4 / 2, 1 / 4, -0, 2 ** 40, 5n]", json!([2, 0.25, 0, 1_u64 << 40, 5])),
        ("var nothing;", json!(null)),
        ("({a: undefined, b: [undefined, NaN]})", json!({"a": null, "b": [null, null]})),
        ("new Date(0)", json!("1970-01-01T00:00:00.000Z")),
        ("$.text.substring(0, 1)", json!("\u{fffd}")),
        ("console.log('unseen'); 1", json!(1)),
    ] {
        assert_eq!(script(source), Ok(expected), "{source}");
    }
}

#[test]
fn a_function_body_gives_what_it_returns() {
    assert_eq!(run(FunctionBody, "return $ + 1 // done", json!(1)), Ok(json!(2)));
    assert_eq!(run(FunctionBody, "$ + 1", json!(1)), Ok(json!(null)));
}

#[test]
fn arrays_answer_java_calls_without_showing_them() {
    let calls = "[$.list.get(1), $.list.size(), $.list.isEmpty(), $.list.contains('a')]";
    assert_eq!(script(calls), Ok(json!(["b", 2, false, true])));
    let keys = "const keys = []; for (const key in $.list) keys.push(key); keys";
    assert_eq!(script(keys), Ok(json!(["0", "1"])));
}

#[test]
fn a_script_sees_neither_earlier_scripts_nor_the_host() {
    script("globalThis.left = 1; Object.prototype.over = 1").unwrap();
    let seen = "[typeof left, typeof $.over, typeof std, typeof os, typeof require, typeof fetch]";
    assert_eq!(script(seen), Ok(json!(vec!["undefined"; 6])));
}

#[test]
fn an_error_gives_its_message_and_line() {
    let error = |text: &str| Err(Fault::Error(text.to_owned()));
    assert_eq!(script("1;\nnope()"), error("ReferenceError: nope is not defined (line 2)"));
    assert_eq!(script("throw 'plain'"), error("plain"));
    assert_eq!(script("throw null"), error("null"));
    assert_eq!(script("const a = []; a.push(a); a"), error("TypeError: circular reference"));
}

#[test]
fn endless_recursion_and_deep_results_are_limits() {
    for (source, limit) in [
        ("function f() { return 1 + f(); } f()", "stack limit of 8 MiB"),
        ("let a = []; for (let i = 0; i < 200; i++) a = [a]; a", "100 levels"),
    ] {
        let outcome = script(source);
        assert!(matches!(&outcome, Err(Fault::Limit(why)) if why.contains(limit)), "{outcome:?}");
    }
}

#[test]
fn a_syntax_check_runs_nothing() {
    assert_eq!(check_syntax(Script, "for (;;) {}"), Ok(()));
    assert_eq!(check_syntax(FunctionBody, "}); for (;;) {} (function () {"), Ok(()));
    assert_eq!(check_syntax(FunctionBody, "return 1"), Ok(()));
    assert!(check_syntax(Script, "return 1").unwrap_err().starts_with("SyntaxError"));
    assert!(check_syntax(Script, "1;\nif (").unwrap_err().ends_with("(line 2)"));
}

#[test]
fn a_syntax_check_survives_deep_source() {
    for open in ["(", "[", "{", "!", "a=>", "`${", "if(a)"] {
        assert!(check_syntax(Script, &open.repeat(25_000)).is_err(), "{open}");
    }
}
