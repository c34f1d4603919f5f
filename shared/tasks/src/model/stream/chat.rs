//! The chunks of Chat Completions.

use convoke_calls::json::{items, object};
use serde_json::{Value, json};

use super::{Assembler, Assembly, Fields, append, merge};
use crate::model::chat::{THINK, split_thinking, text_of};

pub(super) const ASSEMBLER: Assembler = Assembler { add, finish };
const TEXTS: [&str; 3] = ["reasoning_content", "reasoning", "refusal"];
const DETAILS: &str = "reasoning_details";

fn add(assembly: &mut Assembly, chunk: &Value) {
    let (choice, delta) = (&chunk["choices"][0], &chunk["choices"][0]["delta"]);
    let reason = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty());
    let about = [
        ("id", chunk["id"].clone()),
        ("usage", chunk["usage"].clone()),
        ("finish_reason", reason.into()),
    ];
    merge(&mut assembly.body, &object(about));
    assembly.is_complete |= reason.is_some();
    for key in TEXTS {
        append(&mut assembly.body, key, &delta[key]);
        assembly.has_output |= delta[key].as_str().is_some_and(|text| !text.is_empty());
    }
    add_text(assembly, &text_of(&delta["content"]));
    items(&delta[DETAILS]).iter().for_each(|detail| add_detail(&mut assembly.body, detail));
    items(&delta["tool_calls"]).iter().for_each(|call| add_call(assembly, call));
}

/// What a local model thinks before its answer is not said.
fn add_text(assembly: &mut Assembly, piece: &str) {
    fn answer(body: &Fields) -> &str {
        let text = body.get("content").and_then(Value::as_str).unwrap_or_default().trim_start();
        match text {
            _ if THINK.starts_with(text) => "",
            _ if text.starts_with(THINK) => split_thinking(text).1,
            _ => text,
        }
    }
    if !piece.is_empty() {
        let said = answer(&assembly.body).len();
        append(&mut assembly.body, "content", &piece.into());
        assembly.text += answer(&assembly.body).get(said..).unwrap_or_default();
        assembly.has_output = true;
    }
}

/// OpenRouter sends each block of reasoning in pieces, and wants it back whole.
fn add_detail(body: &mut Fields, piece: &Value) {
    let Some(all) = body.entry(DETAILS).or_insert(json!([])).as_array_mut() else { return };
    let key =
        ["text", "summary"].into_iter().find(|key| piece["type"] == format!("reasoning.{key}"));
    let is_same = |last: &&mut Value| ["type", "index"].iter().all(|key| last[key] == piece[key]);
    match key.zip(all.last_mut().filter(is_same).and_then(Value::as_object_mut)) {
        Some((key, last)) => {
            append(last, key, &piece[key]);
            merge(last, &object([("signature", piece["signature"].clone())]));
        }
        None => all.push(piece.clone()),
    }
}

/// Some servers give no index, or the same to every call, so a new id begins a call too.
fn add_call(assembly: &mut Assembly, piece: &Value) {
    let id = piece["id"].as_str().filter(|id| !id.is_empty());
    let name = piece["function"]["name"].as_str().filter(|name| !name.is_empty());
    let index = piece.get("index").filter(|index| !index.is_null());
    let is_same = |call: &Fields| match (id, index) {
        (Some(id), _) => call.get("index") == index && call.get("id").is_none_or(|it| it == id),
        (None, Some(_)) => call.get("index") == index,
        (None, None) => name.is_none(),
    };
    let known = assembly.items.iter().rfind(|(_, call)| is_same(call)).map(|(&place, _)| place);
    let call = assembly.item(&known.unwrap_or(assembly.items.len() as u64).into());
    let arguments = &piece["function"]["arguments"];
    append(call, "arguments", arguments);
    let whole = [
        ("id", id.into()),
        ("name", name.into()),
        ("index", piece["index"].clone()),
        ("extra_content", piece["extra_content"].clone()),
        ("arguments", arguments.is_object().then(|| arguments.clone()).into()),
    ];
    merge(call, &object(whole));
}

fn finish(Assembly { body, items, .. }: Assembly) -> Value {
    let call = |call: Fields| {
        let call = Value::from(call);
        let function = json!({ "name": call["name"], "arguments": call["arguments"] });
        object([
            ("id", call["id"].clone()),
            ("function", function),
            ("extra_content", call["extra_content"].clone()),
        ])
    };
    let mut message = Value::from(body);
    message["tool_calls"] = items.into_values().map(call).collect();
    let [id, usage, reason] = ["id", "usage", "finish_reason"].map(|key| message[key].take());
    json!({ "id": id, "usage": usage, "choices": [{ "finish_reason": reason, "message": message }] })
}
