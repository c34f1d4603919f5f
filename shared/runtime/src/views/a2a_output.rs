//! What a workflow says to its caller: by default, or as its reserved keys choose.

use std::collections::BTreeSet;

use convoke_a2a::{Artifact, Part};
use serde_json::{Map, Value};

const MESSAGE: &str = "_a2a_message";
const ARTIFACTS: &str = "_a2a_artifacts";
/// The id of the usual artifact.
pub const OUTPUT: &str = "workflow-output";

/// What a completed run's output chooses.
pub(super) struct Choice {
    pub message: Option<Vec<Part>>,
    pub artifacts: Option<Vec<Artifact>>,
}

impl Choice {
    pub fn read(output: &Value) -> Result<Self, String> {
        Ok(Self { message: message(&output[MESSAGE])?, artifacts: artifacts(&output[ARTIFACTS])? })
    }

    pub fn is_plain_message(&self) -> bool {
        self.message.is_some() && self.artifacts.is_none()
    }
}

/// The parts that an output, or an asking task's input, chooses to say.
pub(super) fn message(written: &Value) -> Result<Option<Vec<Part>>, String> {
    let parts = match written {
        Value::Null => return Ok(None),
        Value::String(text) => Ok(vec![Part::text(text)]),
        written @ Value::Object(_) => Part::read_list(&written["parts"]),
        _ => Err("it must be text, or an object with `parts`".to_owned()),
    };
    parts.map(Some).map_err(|why| format!("`{MESSAGE}` is malformed: {why}"))
}

fn artifacts(written: &Value) -> Result<Option<Vec<Artifact>>, String> {
    let written = match written {
        Value::Null => return Ok(None),
        Value::Array(written) => written,
        _ => return Err(format!("`{ARTIFACTS}` must be a list of objects with `parts`")),
    };
    let mut ids = BTreeSet::new();
    let read = |(index, written)| {
        let malformed = |why| format!("`{ARTIFACTS}[{index}]` is malformed: {why}");
        let mut artifact = Artifact::read(written).map_err(malformed)?;
        if artifact.id.is_empty() {
            artifact.id = format!("artifact-{index}");
        }
        // In a stream, a second artifact with this id would replace the first.
        if !ids.insert(artifact.id.clone()) {
            return Err(malformed("another artifact has its `artifactId`".to_owned()));
        }
        Ok(artifact)
    };
    written.iter().enumerate().map(read).collect::<Result<_, _>>().map(Some)
}

/// The output as data, followed by a flow's `content` as text.
pub(super) fn whole_output(output: &Value, is_flow: bool) -> Option<Artifact> {
    let content = output["content"].as_str().filter(|_| is_flow).map(Part::text);
    Some(Artifact {
        id: OUTPUT.to_owned(),
        name: Some("output".to_owned()),
        parts: [data(output)?].into_iter().chain(content).collect(),
        ..Artifact::default()
    })
}

pub(super) fn data(value: &Value) -> Option<Part> {
    (!value.as_object().is_some_and(Map::is_empty)).then(|| Part::data(value.clone()))
}
