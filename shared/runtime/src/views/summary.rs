//! What the index keeps of a run.

use std::collections::BTreeSet;
use std::io::Cursor;

use convoke_engine::{Run, Usage};
use serde::Serialize;

use super::a2a;
use super::asks::Asks;
use super::conductor::failed;
use crate::ports::{Cost, CostGroup, Summary};

/// The most characters of an input, output or reason that a summary keeps.
const SUMMARY_TEXT: usize = 256;

pub(crate) fn summary(run: &Run, seq: u64) -> Summary {
    const MOST_REFERENCES: usize = 20;
    let clip = |text: &str| text.chars().take(SUMMARY_TEXT).collect::<String>();
    let failed: BTreeSet<String> = failed(run).map(|task| run.full_reference(task)).collect();
    let client = run.start.client.as_ref();
    let labels = run.inheritance.context.as_labels();
    let cost = |((day, model), usage): (&(u64, Option<String>), &Usage)| {
        let kept = run.start.cost_labels.iter().filter_map(|key| labels.get_key_value(key));
        let group = CostGroup {
            workflow: run.start.name.clone(),
            model: model.clone(),
            labels: kept.map(|(key, value)| (key.clone(), value.clone())).collect(),
        };
        Cost { day: *day, group, usage: *usage }
    };
    Summary {
        run: run.id,
        seq,
        namespace: run.namespace().to_string(),
        name: run.start.name.clone(),
        version: run.start.version,
        status: run.status,
        correlation_id: run.start.correlation_id.clone(),
        parent: run.start.parent.map(|parent| parent.run),
        priority: run.start.priority,
        started: run.created,
        updated: run.updated,
        ended: run.ended.unwrap_or(0),
        input: clip(&json_prefix(&run.start.input)),
        output: clip(&json_prefix(&run.output)),
        reason: run.reason.as_deref().map(clip),
        failed_refs: failed.into_iter().take(MOST_REFERENCES).collect(),
        client: client.cloned(),
        state: client.map(|_| a2a::state(run).name().to_owned()),
        changed: client.map_or(0, |_| a2a::changed(run)),
        asks: Asks::of(run).map(str::to_owned),
        costs: run.spending.iter().map(cost).collect(),
        labels,
        origin: run.start.origin.filter(|_| !run.start.is_successor).map(|task| task.run),
        outcome: run.outcome(),
    }
}

/// Enough of the value as JSON, without writing the rest.
fn json_prefix(value: &impl Serialize) -> String {
    let mut room = [0; 4 * SUMMARY_TEXT];
    let mut written = Cursor::new(&mut room[..]);
    // It fails once the room is full.
    let _ = serde_json::to_writer(&mut written, value);
    let length = written.position() as usize;
    String::from_utf8_lossy(&room[..length]).into_owned()
}
