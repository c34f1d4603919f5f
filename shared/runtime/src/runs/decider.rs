//! What a decision needs from this process: its settings, and answers to its expressions.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Context, Decision, Millis};
use convoke_expr::Fault;
use convoke_plan::Plan;
use tokio::time::Instant;

use crate::config::Settings;
use crate::ports::Evaluator;

/// A transaction evaluates expressions for this long, then commits and leaves the rest to the next.
const EVALUATION_FUEL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Decider {
    settings: Arc<Settings>,
    evaluator: Arc<dyn Evaluator>,
}

impl Decider {
    pub(crate) fn new(settings: Arc<Settings>, evaluator: Arc<dyn Evaluator>) -> Self {
        Self { settings, evaluator }
    }

    pub fn context<'a>(&'a self, plan: &'a Plan, now: Millis, history_bytes: usize) -> Context<'a> {
        let Settings { limits, env, models, stand_in, .. } = &*self.settings;
        let (serving_since, stand_in) = (self.settings.serving_since, stand_in.as_deref());
        Context { plan, limits, env, models, now, serving_since, history_bytes, stand_in }
    }

    /// Moves the run on until it waits, or the fuel is used up.
    pub async fn advance(&self, decision: &mut Decision<'_>) {
        self.advance_or_leave(decision, false).await;
    }

    /// For a run that is stored, and so can be left to the orchestrator.
    pub(super) async fn advance_stored(&self, decision: &mut Decision<'_>) {
        self.advance_or_leave(decision, self.settings.small.is_some()).await;
    }

    async fn advance_or_leave(&self, decision: &mut Decision<'_>, leaves_heavy: bool) {
        let started = Instant::now();
        while let Some(wanted) = decision.advance() {
            let answer = self.evaluator.evaluate(wanted.job).await;
            if leaves_heavy && matches!(answer, Err(Fault::Limit(_))) {
                return;
            }
            decision.answer(wanted.task, answer);
            if started.elapsed() >= EVALUATION_FUEL {
                // Advance as far as possible without evaluating another expression.
                decision.advance();
                return;
            }
        }
    }
}
