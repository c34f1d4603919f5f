use crate::reads_history;

#[test]
fn a_condition_on_the_count_or_the_item_needs_no_history() {
    for source in [
        "if ($.loop['iteration'] < $.limit) { true; } else { false; }",
        "$.loop.iteration < 3 && $.loop_body.done !== true",
        r#"$["loop"] ?. loopItem.size > $.loop?.["loopIndex"]"#,
        "true",
    ] {
        assert!(!reads_history(source, "loop"), "{source}");
    }
}

#[test]
fn any_other_way_to_the_loop_counts_as_reading_it() {
    for source in [
        "$.loop['1'].body.ok",
        "$.loop[$.loop.iteration]",
        "$.loop.iterations",
        "Object.keys($.loop).length < 5",
        "const {loop} = $; loop[1]",
        "$['lo' + 'op'][1]",
        "$['l\\oop'][1]",
        "$./**/loop[1]",
        "$.valueOf().loop[1]",
        "\\u0024.loop[1]",
        "this[String.fromCharCode(36)].loop[1]",
    ] {
        assert!(reads_history(source, "loop"), "{source}");
    }
}
