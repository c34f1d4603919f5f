//! An approval that waits for its answer.

use convoke_engine::{Millis, Run, TaskId, TaskNo};
use convoke_plan::Plan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::Error;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Approval")]
pub struct ApprovalView {
    pub task_id: String,
    pub run_id: String,
    pub workflow: String,
    pub reference: String,
    pub prompt: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    pub args: Value,
    /// The result, if a hook asks after the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub approvers: Vec<String>,
    /// The keys of `args` that a yes may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub editable: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Millis>,
    /// Send this with the answer. It fits only this question about these arguments.
    pub digest: String,
}

impl ApprovalView {
    pub fn task(&self) -> Result<TaskId, Error> {
        self.task_id
            .parse()
            .map_err(|_| Error::Invalid(format!("\"{}\" is no task's id", self.task_id)))
    }

    pub fn of(run: &Run, plan: &Plan, task: TaskNo) -> Option<Self> {
        let pending = run.pending_approval(plan, task)?;
        Some(Self {
            task_id: run.task_id(task).to_string(),
            run_id: run.id.to_string(),
            workflow: run.start.name.clone(),
            reference: run.full_reference(&run.tasks[task]),
            prompt: pending.prompt,
            tool: pending.tool,
            args: pending.args,
            output: pending.output.cloned(),
            approvers: pending.terms.approvers.clone(),
            editable: pending.terms.editable.clone(),
            expires_at: pending.expires,
            digest: pending.digest,
        })
    }
}
