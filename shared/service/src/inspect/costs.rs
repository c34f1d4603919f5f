//! What a namespace's runs have cost, summed from the totals that are kept as they go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_engine::{DAY, Usage};
use convoke_runtime::base::Clock;
use convoke_runtime::ports::Cost;
use convoke_runtime::runs::Runs;
use convoke_runtime::{Budget, Error, Identity, Runtime, Settings};
use jiff::civil::{Date, date};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

const EPOCH: Date = date(1970, 1, 1);

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Costs")]
pub struct CostsView {
    /// Has the fields of a run's usage, as each group's `usage` does.
    pub total: Value,
    /// The dearest first, or by day if that is the first thing that they are grouped by.
    pub groups: Vec<GroupView>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CostGroup")]
pub struct GroupView {
    /// Its value for each name in `by`, or null for the calls that have none.
    pub by: Map<String, Value>,
    pub usage: Value,
}

/// The last days' totals, by one dimension.
pub struct Spending {
    /// Oldest first, in UTC. Each has its usage by value, where `None` is for calls that have none.
    pub days: Vec<(Date, BTreeMap<Option<String>, Usage>)>,
    pub daily_cap: Option<Budget>,
}

fn date_of(day: u64) -> Date {
    EPOCH.saturating_add(std::time::Duration::from_millis(day.saturating_mul(DAY)))
}

#[derive(PartialEq)]
enum Dimension<'a> {
    Day,
    Workflow,
    Model,
    Label(&'a str),
}

impl Dimension<'_> {
    fn of(&self, Cost { day, group, .. }: &Cost) -> Option<String> {
        match self {
            Self::Day => Some(date_of(*day).to_string()),
            Self::Workflow => Some(group.workflow.clone()),
            Self::Model => group.model.clone(),
            Self::Label(key) => group.labels.get(*key).cloned(),
        }
    }
}

pub struct Costs {
    runs: Runs,
    settings: Arc<Settings>,
    daily_cap: Option<Budget>,
    clock: Clock,
}

impl Costs {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            runs: runtime.runs(&caller.namespace),
            settings: runtime.settings(),
            daily_cap: runtime.budgets().daily_cap(&caller.namespace),
            clock: runtime.clock(),
        }
    }

    /// Both dates are included.
    pub async fn sum(
        &self,
        since: Option<&str>,
        until: Option<&str>,
        by: &[&str],
    ) -> Result<CostsView, Error> {
        let days = day("since", since)?.unwrap_or(0)..=day("until", until)?.unwrap_or(u64::MAX);
        if days.is_empty() {
            return Err(Error::Invalid("`until` is before `since`: swap them".to_owned()));
        }
        let dimensions = by.iter().map(|it| self.dimension(it)).collect::<Result<Vec<_>, _>>()?;
        let (mut total, mut sums) = (Usage::default(), BTreeMap::<Vec<_>, Usage>::new());
        for cost in self.runs.totals(days).await? {
            let sum = sums.entry(dimensions.iter().map(|it| it.of(&cost)).collect()).or_default();
            (*sum, total) = (sum.plus(cost.usage), total.plus(cost.usage));
        }
        let mut sums = Vec::from_iter(sums.into_iter().filter(|_| !by.is_empty()));
        if dimensions.first() != Some(&Dimension::Day) {
            sums.sort_by_key(|(_, usage)| Reverse((usage.nanos, usage.tokens())));
        }
        let group = |(values, usage): (Vec<Option<String>>, Usage)| GroupView {
            by: by
                .iter()
                .map(|it| (*it).to_owned())
                .zip(values.into_iter().map(Value::from))
                .collect(),
            usage: usage.to_json(),
        };
        Ok(CostsView { total: total.to_json(), groups: sums.into_iter().map(group).collect() })
    }

    /// Today is the last of the `days`.
    pub async fn spending(&self, days: u64, by: &str) -> Result<Spending, Error> {
        let (dimension, today) = (self.dimension(by)?, self.clock.now() / DAY);
        let span = (today + 1).saturating_sub(days)..=today;
        let mut sums = BTreeMap::from_iter(span.clone().map(|day| (day, BTreeMap::new())));
        for cost in self.runs.totals(span).await? {
            let sum: &mut Usage =
                sums.entry(cost.day).or_default().entry(dimension.of(&cost)).or_default();
            *sum = sum.plus(cost.usage);
        }
        let days = sums.into_iter().map(|(day, groups)| (date_of(day), groups)).collect();
        Ok(Spending { days, daily_cap: self.daily_cap })
    }

    fn dimension<'a>(&self, name: &'a str) -> Result<Dimension<'a>, Error> {
        let is_kept = |key| self.settings.config.cost.labels.iter().any(|it| it == key);
        match (name, name.strip_prefix("context.")) {
            ("day", _) => Ok(Dimension::Day),
            ("workflow", _) => Ok(Dimension::Workflow),
            ("model", _) => Ok(Dimension::Model),
            (_, Some(key)) if is_kept(key) => Ok(Dimension::Label(key)),
            (_, Some(key)) => Err(Error::Invalid(format!(
                "no totals are kept for {name:.80}: add \"{key:.80}\" to `labels` under [cost] in \
                 convoke.toml, and they are for runs that start from then on"
            ))),
            (_, None) => Err(Error::Invalid(format!(
                "costs cannot be grouped by \"{name:.80}\": use day, workflow, model or context.KEY"
            ))),
        }
    }
}

/// Days since the Unix epoch. A time of day is refused, since the totals could not honour it.
fn day(name: &str, written: Option<&str>) -> Result<Option<u64>, Error> {
    let Some(written) = written else { return Ok(None) };
    let date = Date::strptime("%Y-%m-%d", written.trim()).ok().filter(|it| *it >= EPOCH);
    let date = date.ok_or_else(|| {
        Error::Invalid(format!(
            "`{name}` must be a UTC date such as 2026-12-01, not \"{written:.40}\""
        ))
    })?;
    Ok(Some(date.duration_since(EPOCH).as_millis() as u64 / DAY))
}
