//! The list of tools.

use std::sync::Arc;

use convoke_service::definitions::{self, ANSWER_RUN, GET_RUN};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetRun {
    pub run_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AnswerRun {
    pub run_id: String,
    pub question_id: String,
    /// The user's answer.
    pub answer: String,
}

pub(super) fn of_workflow(tool: &definitions::Tool) -> Tool {
    let name = &tool.plan.name;
    let about =
        tool.plan.description.clone().unwrap_or_else(|| format!("Runs the workflow {name}."));
    let mut listed = Tool::new(name.clone(), about, tool.input_schema());
    listed.output_schema = tool.output_schema().cloned().map(Arc::new);
    listed
}

/// For clients that have no tasks, or cannot put a question to their user.
pub(super) fn own() -> [Tool; 2] {
    let tool = |name, about| Tool::new(name, about, JsonObject::new());
    let get = "Waits for a run that another of these tools left unfinished, and gives its result.";
    let answer = "Answers a question that a run has asked, and gives the run's result.";
    [
        tool(GET_RUN, get)
            .with_input_schema::<GetRun>()
            .annotate(ToolAnnotations::new().read_only(true)),
        tool(ANSWER_RUN, answer).with_input_schema::<AnswerRun>(),
    ]
}
