//! Whether a failed attempt is followed by another, and how soon.

use convoke_calls::{Millis, RunId, TaskNo};
use convoke_plan::{Form, Node};

use crate::decide::Decision;

const LONGEST_RETRY_AFTER: Millis = 24 * 3_600_000;
const FIRST_WAIT_WHEN_BUSY: Millis = 1000;
const LONGEST_WAIT_WHEN_BUSY: Millis = 30_000;

/// Where a task's attempts stand, when the next would be a retry. With fallbacks, a round of all the
/// models counts as one.
pub(crate) struct Round {
    /// How many retries there have been.
    pub retries: u32,
    /// How much longer the other side has asked to be left alone.
    pub retry_after: Millis,
    /// Whether all that could still be asked were only busy.
    pub is_busy: bool,
}

impl Decision<'_> {
    pub(crate) fn retry_delay(&self, number: TaskNo, node: &Node) -> Option<Millis> {
        let (task, policy) = (self.task(number), &node.policy);
        if task.is_reused || !task.has_own_fault() || task.kind().form() == Form::Scope {
            return None;
        }
        let Round { mut retries, retry_after, is_busy } = if task.has_fallbacks() {
            let next = self.fallback(task).filter(|_| task.started.is_some())?;
            let Some(round) = next.after else { return Some(0) };
            round
        } else if task.status.is_retryable() {
            let retry_after = task.retry_after.unwrap_or(0);
            Round { retries: task.retry_count, retry_after, is_busy: task.was_busy }
        } else {
            return None;
        };
        if let Some(terms) = &task.worker_terms {
            return (retries < terms.retries).then_some(terms.delay);
        }
        let asked = retry_after.min(LONGEST_RETRY_AFTER);
        if policy.is_patient && self.cx.limits.patience > 0 {
            if is_busy {
                return self.wait_while_busy(number, asked);
            }
            let counted = self.run.earlier_attempts(task).filter(|it| !it.was_busy).count();
            retries = retries.min(counted as u32);
        }
        let has_time =
            policy.retry_window.is_none_or(|window| self.cx.now < task.activated + window);
        let delay =
            policy.delay_before(retries + 1).max(asked) + self.jitter(number, policy.jitter);
        (retries < policy.retries && has_time).then_some(delay)
    }

    /// The wait grows with the outage, and is spread so that the calls do not all come back at once.
    fn wait_while_busy(&self, number: TaskNo, asked: Millis) -> Option<Millis> {
        let refused = self.run.recent_attempts(self.task(number)).filter(|it| it.was_busy);
        let waited = self.cx.now - refused.last()?.ended?;
        let longest = waited.clamp(FIRST_WAIT_WHEN_BUSY, LONGEST_WAIT_WHEN_BUSY);
        let delay = asked.max(longest / 2) + self.jitter(number, longest / 2);
        (waited.saturating_add(asked) < self.cx.limits.patience).then_some(delay)
    }

    fn jitter(&self, task: TaskNo, most: Millis) -> Millis {
        let [a, b, c, d, ..] = *RunId::derive(&[&self.run.task_id(task).to_string()]).as_bytes();
        Millis::from(u32::from_be_bytes([a, b, c, d])) % (most + 1)
    }
}
