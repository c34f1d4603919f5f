use serde_json::{Value, json};

use super::template::Run;
use crate::{Resolved, SecretSite, Template, fill_secrets};

const KEY: &str = "${workflow.secrets.KEY}";

fn run() -> Run {
    Run(json!({"workflow": {"input": {
        "echo": KEY, "path": "workflow.secrets.KEY", "name": "KEY", "variable": "env.SITE",
    }}}))
}

fn filled(Resolved { mut value, secrets, .. }: Resolved) -> Value {
    let stored: Vec<SecretSite> = serde_json::from_value(json!(secrets)).unwrap();
    fill_secrets(&mut value, &stored, &|name| match name {
        "KEY" => Some("hunter2".to_owned()),
        "DB" => Some(r#"{"port": 5432}"#.to_owned()),
        _ => None,
    });
    value
}

#[test]
fn a_secret_stays_as_written_until_it_is_filled() {
    let template = json!({
        "headers": [{"0": "é ${workflow.secrets.KEY}:${workflow['secrets'].DB.port}"}],
        "port": "${workflow.secrets.DB.port}",
        "missing": ["${workflow.secrets.NO}", "<${workflow.secrets.NO}>"],
    });
    let resolved = Template::parse(&template).resolve(&run());
    assert_eq!(resolved.value, template);
    assert_eq!(
        (resolved.secrets[1].name(), resolved.secrets[1].top_key()),
        ("DB", Some("headers"))
    );
    assert_eq!(
        filled(resolved),
        json!({"headers": [{"0": "é hunter2:5432"}], "port": 5432, "missing": [null, "<>"]})
    );
}

#[test]
fn the_same_text_from_data_or_an_escape_is_never_filled() {
    let template =
        json!(["${workflow.input.echo}", format!("${{workflow.input.echo}} {KEY} ${KEY}")]);
    let value = filled(Template::parse(&template).resolve(&run()));
    assert_eq!(value, json!([KEY, format!("{KEY} hunter2 {KEY}")]));
}

#[test]
fn inner_references_reach_neither_secrets_nor_variables() {
    for (text, is_refused) in [
        ("${${workflow.input.path}}", false),
        ("${workflow.${workflow.input.variable}}", false),
        ("${workflow.secrets.${workflow.input.name}}", true),
        ("${workflow['secrets']['${workflow.input.name}']}", true),
        ("${workflow.input.${workflow.secrets.KEY}}", true),
        ("${workflow.secrets}", true),
        ("${workflow.secrets.*}", true),
    ] {
        let template = Template::parse(&json!(text));
        let outer = template.references().remove(0);
        assert_eq!(
            (outer.is_secret, outer.malformed.is_some()),
            (is_refused, is_refused),
            "{text}"
        );
        assert_eq!(filled(template.resolve(&run())), json!(null), "{text}");
    }
}

#[test]
fn data_used_as_a_template_reads_the_run_but_no_settings() {
    let settings = json!([KEY, "a ${workflow.env.SITE}", "${workflow.env.${workflow.input.name}}"]);
    let template = Template::parse_data(&json!([settings, "${workflow.input.name}"]));
    assert_eq!(filled(template.resolve(&run())), json!([settings, "KEY"]));
}

#[test]
fn a_site_whose_text_is_gone_is_skipped() {
    let resolved = Template::parse(&json!({"a": format!("x{KEY}")})).resolve(&run());
    for changed in
        [json!({"a": "é"}), json!({"a": ""}), json!({"a": KEY}), json!({"a": 1}), json!([])]
    {
        assert_eq!(filled(Resolved { value: changed.clone(), ..resolved.clone() }), changed);
    }
}
