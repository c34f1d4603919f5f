use std::process::Command;

use serde_json::{Value, json};

use crate::{Fault, Language, check_syntax};

fn jq(source: &str, input: Value) -> Result<Value, Fault> {
    super::run(Language::Jq, source, input)
}

/// All the results from the `jq` on PATH, or `None` if the program fails there.
fn real_jq(program: &str, input: &str) -> Option<Value> {
    let output = Command::new("jq")
        .args(["--null-input", "--compact-output", &format!("[{input} | ({program}\n)]")])
        .output()
        .expect("this test compares with the real jq: install it (`apt-get install jq`)");
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn everyday_programs_give_what_real_jq_gives() {
    let lines = include_str!("everyday.jq.txt").lines();
    let (mut input, mut programs, mut differences) = ("null", 0, Vec::new());
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(next) = line.strip_prefix("< ") {
            input = next;
            continue;
        }
        programs += 1;
        let program = line.trim_start_matches("! ");
        // Compared as text, so that the order of keys and the form of numbers count.
        let theirs = real_jq(program, input).map(|results| results.to_string());
        let ours = jq(program, input.parse().unwrap()).map(|results| results.to_string());
        if theirs.is_none() != line.starts_with('!') || theirs.as_ref() != ours.as_ref().ok() {
            differences.push(format!("{line}\n    jq: {theirs:?}\n  ours: {ours:?}"));
        }
    }
    assert!(programs >= 150, "only {programs} programs were read");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn where_versions_of_jq_disagree_the_more_useful_answer_is_given() {
    for (program, expected) in [
        ("[1, 2, 3, 4] | (.[] | select(. > 1)) |= empty", json!([[1]])),
        ("{a: {b: 1, c: 2}} | pick(.a.b)", json!([{"a": {"b": 1}}])),
        ("1 | if . > 1 then 0 end", json!([1])),
        (r#"null | ltrimstr("a"), ("a" | rtrimstr(1))"#, json!([null, "a"])),
        ("{a: .b // 1}", json!([{"a": 1}])),
        ("[limit(0; 1, 2)]", json!([[]])),
        (r#"" a " | trim, ("xax" | trimstr("x")), (-1 | abs)"#, json!(["a", "a", 1])),
        (r#""éa" | index("a"), reverse"#, json!([1, "aé"])),
        (r#"[{k: "a", v: 1}, {key: 2, value: 3}] | from_entries"#, json!([{"a": 1, "2": 3}])),
    ] {
        assert_eq!(jq(program, Value::Null), Ok(expected), "{program}");
    }
}

#[test]
fn integers_beyond_a_float_pass_through_exactly() {
    let input = json!([9_007_199_254_740_993_i64, i64::MIN, u64::MAX]);
    assert_eq!(jq(".[]", input.clone()), Ok(input.clone()));
    assert_eq!(jq("tojson | fromjson[]", input.clone()), Ok(input.clone()));
    assert_eq!(jq(".[0] + 2 | tostring", input), Ok(json!(["9007199254740995"])));
}

#[test]
fn a_program_cannot_reach_the_environment_other_input_or_files() {
    for program in ["env", "$ENV", "halt", "halt(0)", "halt_error", "input", "inputs"] {
        let error = check_syntax(Language::Jq, program).unwrap_err();
        assert!(error.ends_with("is not defined"), "{program}: {error}");
    }
    assert!(check_syntax(Language::Jq, r#"include "lib"; ."#).is_err());
    assert_eq!(jq(r#"debug | debug("x") | stderr"#, json!(1)), Ok(json!([1])));
}

#[test]
fn errors_name_the_place_and_stay_short() {
    assert_eq!(
        check_syntax(Language::Jq, ".a |\n  {b: .c .}").unwrap_err(),
        "syntax error at line 2, column 11: expected key at `}`"
    );
    let failure = |program| jq(program, json!("x".repeat(100_000))).unwrap_err().to_string();
    assert_eq!(failure(".a"), r#"Cannot index string with "a""#);
    assert_eq!(failure("error({a: 1})"), r#"{"a":1}"#);
    assert!(failure(".[]").len() < 100);
    assert_eq!(failure("error").len(), 2000);
}

#[test]
fn a_syntax_check_runs_nothing_and_survives_the_deepest_programs() {
    assert_eq!(check_syntax(Language::Jq, "def f: f; f"), Ok(()));
    let nestings = [
        ("-", ""),
        ("(", ")"),
        ("[", "]"),
        ("[", ""),
        ("{a:", "}"),
        (".|", ""),
        ("1+", ""),
        ("1%", ""),
        ("try ", ""),
        (".a=", ""),
        (".[", "]"),
        (". as $x|", ""),
        ("def f:", ";."),
        ("\"\\(", ")\""),
    ];
    for (open, close) in nestings {
        let check = |depth| {
            check_syntax(Language::Jq, &format!("{}.{}", open.repeat(depth), close.repeat(depth)))
        };
        // Each depth is just within the limit for some nesting. Only a crash is wrong.
        for depth in [1_999, 2_499, 3_333, 4_999, 9_999] {
            assert_ne!(check(depth), Err("the evaluator crashed".to_owned()), "{open}");
        }
        assert!(check(10_001).unwrap_err().contains("at most 10000 tokens"), "{open}");
        assert!(check(200_000).unwrap_err().contains("at most 128 KiB"), "{open}");
    }
}

#[test]
fn a_result_too_deep_to_store_is_a_limit() {
    let nest = |depth| jq("reduce range(.) as $_ (0; [.])", json!(depth));
    assert!(nest(99).is_ok());
    for depth in [100, 1000] {
        assert!(matches!(nest(depth), Err(Fault::Limit(why)) if why.contains("100 levels")));
    }
}

#[test]
fn a_program_gives_the_same_on_the_parts_that_it_is_found_to_read() {
    use serde_json::{Value, json};

    let whole = json!({ "a": { "b": 1, "c": [1, 2] }, "k": "b", "n": 3 });
    for (source, reads) in [
        (".a.b + .n % 2", "a.b n"),
        (".a | .b", "a"),
        (".a[.k], .a.c[0]", "a k a.c"),
        (r#"{n, x: "\(.k)", (.k): true}"#, "n k k"),
        (".n as $n | [.a.c[] | . * $n]", "n a.c"),
        ("reduce .a.c[] as $x (.n; . + $x)", "n a.c"),
        ("if .k then [range(.n)] else null end", "k n"),
        (r#"try .a.b catch ., .["k"]?"#, "a.b k"),
        ("if .n < 0 then 1 end", ""),
        ("keys", ""),
        (".n = 4", ""),
        (". as {$n} | $n", ""),
        ("def f: .n; f", ""),
    ] {
        let found = crate::jq_reads(source).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.join("."))).join(" "), reads);
        let mut part = json!({});
        for keys in found {
            *keys.iter().fold(&mut part, |it, key| &mut it[key]) =
                keys.iter().fold(&whole, |it, key| &it[key]).clone();
        }
        let run = |input: Value| {
            crate::evaluate(&crate::Job {
                language: crate::Language::Jq,
                source: source.into(),
                input,
            })
        };
        assert_eq!(run(part).unwrap(), run(whole.clone()).unwrap(), "{source}");
    }
}
