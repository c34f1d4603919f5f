//! A remote agent's answer, for a model that called it as a tool.

use serde_json::Value;

use crate::ToolOutput;
use crate::json::{as_text, items};
use crate::tool_output::File;

/// Whether the remote task in this output waits for another message.
pub fn is_question(output: &Value) -> bool {
    matches!(output["state"].as_str(), Some("input-required" | "auth-required"))
}

/// Its text, then its data and files. Data that was checked against a schema stands alone, and a
/// question is an error.
pub fn tool_output(output: &Value) -> ToolOutput {
    let checked = output.get("data");
    let mut shown = ToolOutput::default();
    shown.lines.extend(checked.or(output.get("text")).filter(|it| !it.is_null()).map(as_text));
    for part in parts(output) {
        let file = &part["file"];
        let source =
            file["bytes"].as_str().map(File::Base64).or(file["uri"].as_str().map(File::Url));
        if let Some(source) = source {
            shown.add_file(source, file["mimeType"].as_str(), file["name"].as_str());
        }
        shown.lines.extend(part.get("data").filter(|_| checked.is_none()).map(as_text));
    }
    if is_question(output) { question(output, shown) } else { shown }
}

/// Those of its artifacts, and of its closing message.
pub(super) fn parts(output: &Value) -> impl Iterator<Item = &Value> {
    let artifacts = items(&output["artifacts"]);
    let last = items(&output["task"]["history"]).last();
    let last = last.filter(|message| message["role"] == "agent" && artifacts.is_empty());
    let closing = output.get("agentMessage").or(last);
    artifacts.iter().chain(closing).flat_map(|holder| items(&holder["parts"]))
}

fn question(output: &Value, ToolOutput { mut lines, files, .. }: ToolOutput) -> ToolOutput {
    // With a draft among the artifacts, the output's text is the draft.
    let said = lines.join("\n");
    let asked = items(&output["agentMessage"]["parts"]).iter().filter_map(|it| it["text"].as_str());
    lines.extend(asked.filter(|text| !said.contains(text)).map(str::to_owned));
    if output.get("taskId").is_some() {
        lines.push("[your next call of this tool answers it]".to_owned());
    }
    let (state, said) = (as_text(&output["state"]), lines.join("\n"));
    let lines = vec![format!("{state}: the agent did not finish, and says: {said}")];
    ToolOutput { lines, files, is_error: true }
}
