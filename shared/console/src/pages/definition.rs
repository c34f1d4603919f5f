//! One definition: its graph, its text, and the form that starts it.

use convoke_api::gate::Answer;
use convoke_runtime::{Plan, Scope, flow_text};
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::graph;
use crate::parts::data::{self, EXCERPT};
use crate::parts::frame::Page;
use crate::parts::words::{clip, short};
use crate::parts::{forms, object_form};
use crate::visit::Visit;

const MOST_VERSIONS: usize = 20;

pub(super) async fn page(visit: &Visit, name: &str) -> Answer<Page> {
    let plan =
        visit.session.definitions().registered_plan(name, visit.query.number("version")?).await?;
    let versions = visit.session.definitions().versions().await?.remove(name).unwrap_or_default();
    let source = flow_text(&plan.source).map_or_else(|| plan.source.clone(), Value::from);
    let is_served = plan.is_served_over_ag_ui || visit.session.agents().agent(name).await.is_ok();
    let body = html! {
        header.title {
            h1 { (short(name)) } span.tag { (kind(&plan)) }
            @for other in versions.iter().rev().take(MOST_VERSIONS).filter(|it| it.version != plan.version) {
                a href=(visit.vary(&[("version", &other.version.to_string())])) { "version " (other.version) }
            }
            a.button.end href=(visit.url("/", &[("workflow", name)])) { "Its runs" }
            @if is_served && visit.may(Scope::A2a) {
                a.button href=(visit.url("/chat", &[("flow", name)])) { "Chat" }
            }
        }
        @if let Some(description) = &plan.description { p.muted { (clip(description, 2_000)) } }
        @if visit.query.get("part").is_some() { (data::paged(visit, &source)?) } @else {
            div.beside {
                (graph::draw(&graph::outline(&plan), &[]))
                div.stack {
                    section.card {
                        h2 { "Start a run" }
                        @if visit.may(Scope::Run) { (start_form(visit, &plan)) }
                        @else { p.muted { "Starting needs the scope run." } }
                    }
                    section.card.source { h2 { "As written" } (data::block(&source, EXCERPT, &visit.vary(&[("part", "source")]))) }
                }
            }
        }
    };
    Ok(Page::still(name, body))
}

pub(super) fn kind(plan: &Plan) -> String {
    if plan.is_flow { "flow".to_owned() } else { format!("version {}", plan.version) }
}

fn start_form(visit: &Visit, plan: &Plan) -> Markup {
    let (schema, keys) =
        (plan.input_schema.as_ref().map_or(&Value::Null, |it| it.source()), plan.input_keys());
    let text = json!({ "type": "string" });
    let mut fields = object_form::fields(schema, keys.iter().chain(plan.input_template.keys()));
    for field in &mut fields {
        field.fallback = plan.input_template.get(field.key);
        // What a caller says to a flow comes under these keys.
        let is_message = plan.is_flow && ["message", "query"].contains(&field.key);
        if field.schema.is_null() && (is_message || field.fallback.is_some_and(Value::is_string)) {
            field.schema = &text;
        }
    }
    html! {
        form method="post" action=(visit.action("/runs")) autocomplete="off" {
            (forms::hidden("name", &plan.name))
            (forms::hidden("version", &plan.version.to_string()))
            (forms::once())
            (forms::hidden("back", &visit.here(&[])))
            @if fields.is_empty() { (forms::lines("Input, as a JSON object", "input", "")) }
            @else { (object_form::show(&fields, "input")) }
            (forms::line("Correlation id, if you want one", "correlation", ""))
            div.buttons { button.primary { "Start" } }
        }
    }
}
