//! Feeds any text to the parsers that are Convoke's own. None may panic or hang.

#[path = "../../shared/api/src/rest/search_query.rs"]
mod search_query;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use convoke_a2a::{Dialect, ForeignCard, Message, Operation, PushConfig, Reply, Request};
use convoke_expr::{Scope, Template, fill_secrets};
use convoke_runtime::{Limits, check_task_def, flow_definition};
use convoke_service::definitions::check_definition;
use serde_json::{Value, json};

pub type Target = fn(&str);

pub const TARGETS: [(&str, Target); 5] = [
    ("references", references),
    ("templates", templates),
    ("definitions", definitions),
    ("queries", queries),
    ("a2a", a2a),
];

/// Every field of every root is this.
static DATA: LazyLock<Value> = LazyLock::new(
    || json!({"a": [{"n": 1, "s": "é"}, {"n": -2.5, "l": [[], null]}], "b": {"a": "a[0]", "n": 9e99}}),
);

struct Everything;

impl Scope for Everything {
    fn field(&self, _: &str, _: &str) -> Option<Cow<'_, Value>> {
        Some(Cow::Borrowed(&DATA))
    }

    fn whole(&self, _: &str) -> Option<Value> {
        Some(DATA.clone())
    }

    fn env(&self, _: &str) -> Option<&str> {
        Some("[1]")
    }

    fn largest_result(&self) -> usize {
        1 << 20
    }
}

fn references(path: &str) {
    templates(&format!("${{t.output{path}}}"));
}

fn templates(text: &str) {
    for parse in [Template::parse, Template::parse_data, Template::parse_flow] {
        let template = parse(&json!({ "key": [text] }));
        template.references();
        let mut resolved = template.resolve(&Everything);
        fill_secrets(&mut resolved.value, &resolved.secrets, &|_| Some(r#"{"a": "é"}"#.to_owned()));
    }
}

fn definitions(text: &str) {
    let written = serde_json::from_str(text).ok().or_else(|| flow_definition("flow", text).ok());
    let Some(written) = written else { return };
    drop(check_task_def(&written));
    drop(
        check_definition(&written, &Arc::default(), &Limits::default())
            .map_err(|it| it.to_string()),
    );
}

fn queries(text: &str) {
    drop((
        search_query::terms(text),
        search_query::order(Some(text)),
        search_query::free_text(text),
    ));
}

fn a2a(text: &str) {
    for version in [None, Some("1.0")] {
        if let (responder, Err(error)) = convoke_a2a::decode_request(text.as_bytes(), version) {
            responder.error(&error);
        }
    }
    let reply = convoke_a2a::read_reply(text).and_then(Result::ok);
    let written: Value = serde_json::from_str(text).unwrap_or_default();
    for dialect in [Dialect::V03, Dialect::V1] {
        match &reply {
            Some(Reply::Task(task)) => {
                drop(convoke_a2a::read_reply(&task.to_json(dialect).to_string()))
            }
            Some(Reply::Message(message)) => drop(Message::read(&message.to_json(dialect))),
            None => {}
        }
        drop(PushConfig::read(&written["params"], dialect).map(|config| config.to_json(dialect)));
        drop(Request::read(Operation::List, dialect, &written["params"]));
    }
    let mut assembly = convoke_a2a::Assembly::default();
    text.lines().for_each(|event| drop(assembly.add(event)));
    drop(ForeignCard::read(written).map(|card| (card.interfaces(), card.into_v03())));
}

#[test]
fn every_target_takes_its_seeds_and_each_cut_of_them() -> std::io::Result<()> {
    for (name, target) in TARGETS {
        let seeds = std::fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR")))?;
        let texts: Vec<String> =
            seeds.map(|seed| std::fs::read_to_string(seed?.path())).collect::<Result<_, _>>()?;
        assert!(!texts.is_empty(), "{name} has no seeds");
        for text in &texts {
            text.char_indices()
                .step_by(text.len() / 50 + 1)
                .for_each(|(end, _)| target(&text[..end]));
            target(text);
        }
    }
    Ok(())
}
