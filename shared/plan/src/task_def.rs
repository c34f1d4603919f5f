//! TaskDefs, and the policy that a task gets from one or from having none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::fields::{Fields, Notes};
use crate::limits::check_definition_depth;
use crate::{Form, Kind, Millis, Problem, Problems, Retries, Schema};

/// Registered TaskDefs by name, as they were written.
pub type TaskDefs = BTreeMap<String, Value>;

const DEFAULT_RESPONSE_TIMEOUT: Millis = 3_600_000;
const QUICK_RETRY: Millis = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backoff {
    Fixed,
    Linear,
    Exponential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnTimeout {
    EndRun,
    Retry,
    Ignore,
}

/// What to do about a call that was sent, when nobody knows whether it took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnDoubt {
    Repeat,
    Ask,
    Fail,
}

/// A task's timeouts. A timeout that would do nothing on expiry is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeouts {
    /// From the attempt's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Millis>,
    /// Until a worker first polls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll: Option<Millis>,
    /// From the last heartbeat or update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<Millis>,
    /// Across attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<Millis>,
    /// From a fan-out's start, until it makes do with what it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub starts: u32,
    pub window: Millis,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub retries: u32,
    /// No number of retries was written, so a busy provider is waited out.
    pub is_patient: bool,
    pub on_doubt: OnDoubt,
    backoff: Backoff,
    delay: Millis,
    scale: u32,
    longest_delay: Option<Millis>,
    pub jitter: Millis,
    pub timeouts: Timeouts,
    /// No retry is scheduled this long after the first attempt, whatever `on_timeout` says.
    pub retry_window: Option<Millis>,
    pub on_timeout: OnTimeout,
    /// How many tasks of this name may be in progress at once, across runs.
    pub concurrency: Option<u32>,
    pub rate: Option<Rate>,
    pub input_template: Map<String, Value>,
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
}

impl Policy {
    /// The wait before retry number `retry`, counted from 1, without jitter.
    pub fn delay_before(&self, retry: u32) -> Millis {
        let factor = match self.backoff {
            Backoff::Fixed => 1,
            Backoff::Linear => Millis::from(self.scale) * Millis::from(retry),
            Backoff::Exponential => Millis::saturating_pow(2, retry.saturating_sub(1)),
        };
        // The outer cap keeps sums of times far from overflow.
        let longest = self.longest_delay.unwrap_or(Millis::from(u32::MAX) * 1000);
        self.delay.saturating_mul(factor).min(longest)
    }

    pub fn is_limited(&self) -> bool {
        self.concurrency.is_some() || self.rate.is_some()
    }

    /// Drops what has no meaning for this kind of task.
    pub(crate) fn fitted(mut self, kind: &Kind, async_complete: bool) -> Self {
        if kind.task_kind().is_structure() {
            self.retries = 0;
        }
        let gives_signs_of_life = matches!(kind.task_kind().form(), Form::Polled | Form::Request);
        if async_complete || !gives_signs_of_life {
            self.timeouts.response = None;
        }
        if !matches!(kind, Kind::Simple) {
            self.timeouts.poll = None;
        }
        self
    }

    /// Applies a flow's `retries` and `timeout`.
    pub(crate) fn adjust(&mut self, retries: Option<u32>, timeout: Option<Millis>, kind: &Kind) {
        if let Some(retries) = retries.filter(|_| !kind.task_kind().is_structure()) {
            (self.retries, self.backoff, self.delay) = (retries, Backoff::Linear, QUICK_RETRY);
            self.is_patient = false;
        }
        if timeout.is_some() {
            self.timeouts.attempt = timeout;
            self.timeouts.poll = timeout.filter(|_| matches!(kind, Kind::Simple));
            self.timeouts.response = self
                .timeouts
                .response
                .filter(|_| self.timeouts.response != Some(DEFAULT_RESPONSE_TIMEOUT));
            self.on_timeout = OnTimeout::Retry;
        }
    }

    pub(crate) fn keep_run_on_timeout(&mut self) {
        if self.on_timeout == OnTimeout::EndRun {
            self.on_timeout = OnTimeout::Retry;
        }
    }

    /// What a TaskDef that says nothing gives.
    fn standard() -> Self {
        Self {
            retries: 3,
            is_patient: false,
            on_doubt: OnDoubt::Repeat,
            backoff: Backoff::Fixed,
            delay: 60_000,
            scale: 1,
            longest_delay: None,
            jitter: 0,
            timeouts: Timeouts { response: Some(DEFAULT_RESPONSE_TIMEOUT), ..Timeouts::default() },
            retry_window: None,
            on_timeout: OnTimeout::EndRun,
            concurrency: None,
            rate: None,
            input_template: Map::new(),
            input_schema: None,
            output_schema: None,
        }
    }

    pub(crate) fn without_task_def(kind: &Kind, is_from_data: bool) -> Self {
        let untimed = Self { timeouts: Timeouts::default(), is_patient: true, ..Self::standard() };
        match if is_from_data { Retries::Never } else { kind.task_kind().traits().retries } {
            Retries::Never => Self { retries: 0, ..untimed },
            Retries::Quick => Self { backoff: Backoff::Linear, delay: QUICK_RETRY, ..untimed },
            Retries::Standard => Self::standard(),
        }
    }

    pub(crate) fn read(def: &Fields) -> Self {
        let standard = Self::standard();
        let backoffs = [
            ("FIXED", Backoff::Fixed),
            ("LINEAR_BACKOFF", Backoff::Linear),
            ("EXPONENTIAL_BACKOFF", Backoff::Exponential),
        ];
        let policies = [
            ("TIME_OUT_WF", OnTimeout::EndRun),
            ("RETRY", OnTimeout::Retry),
            ("ALERT_ONLY", OnTimeout::Ignore),
        ];
        let on_timeout = def.choice("timeoutPolicy", &policies).unwrap_or(standard.on_timeout);
        let acted_on = |span: Option<Millis>| span.filter(|_| on_timeout != OnTimeout::Ignore);
        let total = def.seconds("totalTimeoutSeconds");
        let is_enforced = def.flag("enforceSchema").unwrap_or(false);
        let window = def.seconds("rateLimitFrequencyInSeconds").unwrap_or(1000);
        Self {
            retries: def.number("retryCount").unwrap_or(standard.retries),
            is_patient: false,
            on_doubt: standard.on_doubt,
            backoff: def.choice("retryLogic", &backoffs).unwrap_or(standard.backoff),
            delay: def
                .number("retryDelaySeconds")
                .map_or(standard.delay, |s| Millis::from(s) * 1000),
            scale: def.positive("backoffScaleFactor").unwrap_or(standard.scale),
            longest_delay: def.seconds("maxRetryDelaySeconds"),
            jitter: def.number("backoffJitterMs").unwrap_or(0).into(),
            timeouts: Timeouts {
                attempt: acted_on(def.seconds("timeoutSeconds")),
                poll: acted_on(def.seconds("pollTimeoutSeconds")),
                response: def.seconds("responseTimeoutSeconds").or(standard.timeouts.response),
                total: acted_on(total),
                deadline: None,
            },
            retry_window: total,
            on_timeout,
            concurrency: def.positive("concurrentExecLimit"),
            rate: def.positive("rateLimitPerFrequency").map(|starts| Rate { starts, window }),
            input_template: def.map("inputTemplate"),
            input_schema: is_enforced.then(|| def.schema("inputSchema")).flatten(),
            output_schema: is_enforced.then(|| def.schema("outputSchema")).flatten(),
        }
    }
}

/// Checks a TaskDef that is about to be registered, and gives its name.
pub fn check_task_def(written: &Value) -> Result<String, Problems> {
    check_definition_depth(written)?;
    let notes = Notes::default();
    let name = Fields::of(written, String::new(), "a TaskDef", &notes).map(|def| {
        let timeouts = Policy::read(&def).timeouts;
        let is_explicit = !def.get("responseTimeoutSeconds").is_null();
        if is_explicit && timeouts.attempt.is_some() && timeouts.response > timeouts.attempt {
            let cure = "is over timeoutSeconds, so it could never expire: lower it";
            notes.add(Problem::new("responseTimeoutSeconds", cure));
        }
        def.name("name", "the name of the tasks that it applies to")
    });
    Problems::or(notes.into_vec(), name.unwrap_or_default())
}
