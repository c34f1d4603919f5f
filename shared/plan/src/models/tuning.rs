//! The settings of a call, and how they are fitted to what a model takes.

use super::Model;
use super::family::{Sampling, Thinking};

/// The output limit, where a step sets none and the model does not think.
const USUAL_OUTPUT: u64 = 8192;
/// Anthropic refuses a lower budget for thinking.
const LEAST_BUDGET: u64 = 1024;

/// How much a model thinks.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Effort {
    #[strum(serialize = "none")]
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    fn budget(self) -> Option<u64> {
        match self {
            Self::Off => None,
            Self::Minimal => Some(LEAST_BUDGET),
            Self::Low => Some(2048),
            Self::Medium => Some(8192),
            Self::High => Some(16_384),
            Self::Xhigh | Self::Max => Some(32_768),
        }
    }

    fn of_budget(tokens: u64) -> Self {
        let is_enough = |effort: &Self| effort.budget() >= Some(tokens);
        [Self::Low, Self::Medium].into_iter().find(is_enough).unwrap_or(Self::High)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u64>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub effort: Option<Effort>,
    /// A budget for thinking, which counts towards `max_tokens`.
    pub thinking_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    Temperature,
    TopP,
    TopK,
    FrequencyPenalty,
    PresencePenalty,
    Effort,
    ThinkingTokens,
}

/// The settings that do not reach a model as they were written, each with what becomes of it.
pub(super) type Changes = Vec<(Setting, String)>;

impl Tuning {
    /// The most tokens of output, for an API that must be told.
    pub fn limit(&self) -> u64 {
        self.max_tokens.unwrap_or(USUAL_OUTPUT)
    }

    /// Whether the reply may take so long that a gateway would give up on a silent connection.
    pub fn is_long(&self) -> bool {
        self.limit() > USUAL_OUTPUT
    }

    /// For a tuning that has been fitted. A budget for thinking shrinks with the limit, or goes.
    pub fn lower_limit(&mut self, tokens: u64) {
        self.max_tokens = Some(tokens);
        let thinking = self.thinking_tokens.filter(|_| tokens > LEAST_BUDGET);
        self.thinking_tokens = thinking.map(|budget| within(budget, tokens));
    }

    /// What can be sent to `model`. `max_tokens` stays unset only if nothing is known of its limit.
    pub fn fitted(self, model: Model) -> Self {
        self.fit(model).0
    }

    pub(super) fn fit(mut self, model: Model) -> (Self, Changes) {
        let (family, asked_tokens) = (model.family, self.thinking_tokens);
        let mut changes = Changes::new();
        self.fit_thinking(model, &mut changes);
        let thinks = self.effort.map_or(family.thinks_unasked, |effort| effort != Effort::Off);
        self.fit_sampling(model, thinks, &mut changes);

        let beside_thinking = USUAL_OUTPUT.saturating_add(self.thinking_tokens.unwrap_or(0));
        let usual = match family.thinking {
            Thinking::ByBudget => beside_thinking,
            _ if thinks => family.thinking_output.max(asked_tokens.unwrap_or(0)),
            _ => USUAL_OUTPUT,
        };
        let most = model.listing.and_then(|it| it.most_output);
        let is_known = most.is_some() || thinks || family.needs_cache_marks;
        self.max_tokens = self.max_tokens.or(is_known.then(|| usual.min(most.unwrap_or(usual))));
        let limit = self.limit();
        self.thinking_tokens = self.thinking_tokens.map(|tokens| within(tokens, limit));
        (self, changes)
    }

    fn fit_thinking(&mut self, Model { family, .. }: Model, changes: &mut Changes) {
        let (effort, tokens) = (self.effort.take(), self.thinking_tokens.take());
        let Some(asked) = effort.or(tokens.map(Effort::of_budget)) else { return };
        let setting = if effort.is_some() { Setting::Effort } else { Setting::ThinkingTokens };
        let mut note = |setting, what: &str| changes.push((setting, what.to_owned()));
        match family.thinking {
            Thinking::Fixed if asked == Effort::Off && !family.thinks_unasked => {}
            Thinking::Fixed => note(setting, "cannot be told how much to think, so it is left out"),
            Thinking::Unknown => {
                self.effort = effort;
                if tokens.is_some() {
                    note(Setting::ThinkingTokens, "is not known to take it, so it is left out");
                }
            }
            Thinking::ByBudget if asked == Effort::Off => {}
            Thinking::ByBudget if self.max_tokens.is_some_and(|most| most <= LEAST_BUDGET) => {
                note(setting, "cannot think within so low an output limit, so it is left out");
            }
            Thinking::ByBudget => {
                (self.effort, self.thinking_tokens) = (Some(asked), tokens.or(asked.budget()));
            }
            Thinking::ByEffort | Thinking::Adaptive => {
                let at_least = family.efforts.iter().find(|effort| **effort >= asked);
                self.effort = at_least.or(family.efforts.last()).copied();
                if let Some(sent) = self.effort.filter(|&sent| Some(sent) != effort) {
                    let what = format!("does not take it, and gets the effort {}", sent.as_str());
                    note(setting, &what);
                }
            }
        }
    }

    fn fit_sampling(&mut self, Model { family, .. }: Model, thinks: bool, changes: &mut Changes) {
        let (takes_any, when) = match family.sampling {
            Sampling::Always => (true, ""),
            Sampling::UnlessThinking if thinks => (false, " while it thinks"),
            Sampling::UnlessThinking => (true, ""),
            Sampling::Never => (false, ""),
        };
        let takes_top_p = family.takes_top_p_with_temperature || self.temperature.is_none();
        let mut keeps = |setting, is_taken: bool, when: &str| {
            let left_out = || (setting, format!("does not take it{when}, so it is left out"));
            changes.extend((!is_taken || !takes_any).then(left_out));
            is_taken && takes_any
        };
        self.temperature = self.temperature.filter(|_| keeps(Setting::Temperature, true, when));
        let beside = if takes_any { " beside a temperature" } else { when };
        self.top_p = self.top_p.filter(|_| keeps(Setting::TopP, takes_top_p, beside));
        self.top_k = self.top_k.filter(|_| keeps(Setting::TopK, family.takes_top_k, when));
        for (setting, penalty) in [
            (Setting::FrequencyPenalty, &mut self.frequency_penalty),
            (Setting::PresencePenalty, &mut self.presence_penalty),
        ] {
            *penalty = penalty.filter(|_| keeps(setting, family.takes_penalties, ""));
        }
        let most = family.most_temperature;
        if self.temperature.is_some_and(|temperature| temperature > most) {
            self.temperature = Some(most);
            changes.push((Setting::Temperature, format!("takes at most {most}, and gets that")));
        }
    }
}

/// A budget for thinking that leaves room for the answer.
fn within(budget: u64, limit: u64) -> u64 {
    if budget < limit { budget } else { limit / 4 * 3 }.max(LEAST_BUDGET)
}
