//! Warnings of a model that is ending, and of a setting that a model cannot be sent.

use std::collections::HashSet;

use serde_json::Value;

use super::tuning::{Setting, Tuning};
use super::{Model, ModelUse};
use crate::fields::Notes;
use crate::problem::join;
use crate::{CallKind, Kind, Plan, Problem};

pub(crate) fn warn_of_models(plan: &Plan, warnings: &Notes) {
    let mut ending = HashSet::new();
    for ModelUse { models, node, .. } in plan.model_uses(&[]) {
        let is_step = matches!(node.kind, Kind::Call(CallKind::Model));
        let inputs = match (is_step, plan.is_flow) {
            (true, _) => node.place.clone(),
            (false, true) => join(&node.place, "input"),
            (false, false) => join(&node.place, "inputParameters"),
        };
        let warn = |key, message| warnings.add(Problem::new(join(&inputs, key), message));
        for model in models {
            let (_, changes) =
                written(&node.source["inputParameters"], is_step).fit(Model::named(&model));
            for (setting, what) in changes {
                warn(key(setting, is_step), format!("{model} {what}"));
            }
            if let Some(message) = Model::end_warning(&model).filter(|_| ending.insert(model)) {
                warn("model", message);
            }
        }
    }
}

fn key(setting: Setting, is_step: bool) -> &'static str {
    match setting {
        Setting::Temperature => "temperature",
        Setting::TopP => "topP",
        Setting::TopK => "topK",
        Setting::FrequencyPenalty => "frequencyPenalty",
        Setting::PresencePenalty => "presencePenalty",
        Setting::Effort if is_step => "effort",
        Setting::Effort => "reasoningEffort",
        Setting::ThinkingTokens => "thinkingTokenLimit",
    }
}

/// The settings that are written outright. Conductor's SDKs write 0 for one that is unset, so 0
/// counts only for `temperature` and `topP`.
fn written(input: &Value, is_step: bool) -> Tuning {
    let number = |key: &str| input[key].as_f64().or_else(|| input[key].as_str()?.parse().ok());
    let set = |setting| number(key(setting, is_step));
    let positive = |number: Option<f64>| number.map(|it| it as u64).filter(|it| *it > 0);
    Tuning {
        max_tokens: positive(number(if is_step { "max_tokens" } else { "maxTokens" })),
        temperature: set(Setting::Temperature),
        top_p: set(Setting::TopP),
        top_k: positive(set(Setting::TopK)),
        frequency_penalty: set(Setting::FrequencyPenalty).filter(|it| *it != 0.0),
        presence_penalty: set(Setting::PresencePenalty).filter(|it| *it != 0.0),
        effort: input[key(Setting::Effort, is_step)].as_str().and_then(|it| it.parse().ok()),
        thinking_tokens: positive(set(Setting::ThinkingTokens)),
    }
}
