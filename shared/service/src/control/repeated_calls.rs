//! What a fork would pay for again.

use std::collections::BTreeMap;

use convoke_engine::{Run, TaskNo};
use convoke_plan::Plan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A call or a child that a fork makes again, if it goes the way that its original went.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepeatedCall {
    pub reference: String,
    pub task_type: String,
    /// The tool, the model or the workflow.
    pub calls: Option<String>,
    /// What it cost the original, without its child.
    pub usd: f64,
    /// Whether it is made again only if an earlier result, or an approver's edit, differs.
    pub if_changed: bool,
    /// Whether the fork's definition has no such step, so that it is made again if it was renamed.
    pub if_renamed: bool,
    /// Whether the original's call has no result, and may have taken effect all the same.
    pub in_doubt: bool,
}

impl RepeatedCall {
    /// What else there is to know, to follow the call's name.
    pub fn condition(&self) -> &'static str {
        match self {
            Self { if_renamed: true, .. } => {
                ", if its step was renamed: the current definition has no such step"
            }
            Self { in_doubt: true, .. } => ", which may have taken effect already",
            Self { if_changed: true, .. } => ", if what comes before it changes",
            _ => "",
        }
    }
}

/// One of the runs on the way from a fork's root to its first step.
pub(super) struct Level<'a> {
    pub target: TaskNo,
    /// The references from the root to this run, each with a slash after it.
    pub above: &'a str,
    /// The steps below `target`. A child that goes on from one of them is no repeat.
    pub within: &'a [String],
    /// The definition that the fork has for this run, if that is not the run's own.
    pub newer: Option<&'a Plan>,
}

impl Level<'_> {
    /// The calls before the target, and those from it on.
    pub fn calls(&self, run: &Run, plan: &Plan) -> (Vec<RepeatedCall>, Vec<RepeatedCall>) {
        let target = run.tasks[self.target].first_attempt;
        let kept = run.kept_results(plan, self.target, self.within);
        let fitting = self.newer.map(|newer| run.results_that_fit(plan, newer, &kept));
        let under_own = BTreeMap::from_iter(run.made_again(plan, &kept));
        let describe = |number: TaskNo, is_kept: bool| {
            let (task, if_changed) = (&run.tasks[number], under_own.get(&number).copied());
            RepeatedCall {
                reference: format!("{}{}", self.above, run.full_reference(task)),
                task_type: task.type_name().to_owned(),
                calls: (run.tool_call(task).map(|call| call.name).or_else(|| task.model()))
                    .or_else(|| task.child_name().map(str::to_owned)),
                usd: task.usage.unwrap_or_default().usd(),
                if_changed: if_changed == Some(true),
                if_renamed: !is_kept && if_changed != Some(false),
                in_doubt: !is_kept && run.may_have_acted(plan, number),
            }
        };
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (number, is_kept) in run.made_again(plan, fitting.as_ref().unwrap_or(&kept)) {
            let first = run.tasks[number].first_attempt;
            if first < target {
                before.push(describe(number, is_kept));
            } else if first > target || self.within.is_empty() {
                after.push(describe(number, is_kept));
            }
        }
        (before, after)
    }
}
