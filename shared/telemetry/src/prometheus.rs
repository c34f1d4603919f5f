//! Metrics for a scraper, kept apart by namespace as runs are.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU64;

use convoke_engine::Namespace;
use convoke_engine::{Millis, Run};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Happening;

/// Names can come from data, and each is a series for as long as the server runs.
const MOST_NAMES: usize = 1_000;

type Labels<const N: usize> = [(&'static str, String); N];
type Durations = Family<Labels<1>, Histogram, fn() -> Histogram>;

#[derive(Default)]
pub(crate) struct Prometheus(Mutex<HashMap<Namespace, Series>>);

struct Series {
    registry: Registry,
    names: HashSet<String>,
    runs_started: Family<Labels<1>, Counter>,
    runs_ended: Family<Labels<2>, Counter>,
    run_durations: Durations,
    tasks_ended: Family<Labels<2>, Counter>,
    task_durations: Durations,
    tokens: Family<Labels<2>, Counter>,
    cost: Family<Labels<1>, Counter<f64, AtomicU64>>,
    calls: Gauge,
    most_calls: Gauge,
}

impl Prometheus {
    pub fn count(&self, run: &Run, happening: Happening) {
        let mut all = self.0.lock();
        match all.get_mut(run.namespace()) {
            Some(series) => series.count(run, happening),
            None => all.entry(run.namespace().to_owned()).or_default().count(run, happening),
        }
    }

    pub fn render(&self, namespace: &Namespace, calls: usize, most_calls: usize) -> Option<String> {
        let (mut all, mut text) = (self.0.lock(), String::new());
        let series = all.entry(namespace.to_owned()).or_default();
        series.calls.set(calls as i64);
        series.most_calls.set(most_calls as i64);
        let registry = &series.registry;
        prometheus_client::encoding::text::encode(&mut text, registry).ok().map(|()| text)
    }
}

impl Default for Series {
    fn default() -> Self {
        // From 10 ms to 12 hours.
        let durations = || {
            Durations::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 4.0, 12)))
        };
        let mut it = Self {
            registry: Registry::with_prefix("convoke"),
            names: HashSet::new(),
            runs_started: Family::default(),
            runs_ended: Family::default(),
            run_durations: durations(),
            tasks_ended: Family::default(),
            task_durations: durations(),
            tokens: Family::default(),
            cost: Family::default(),
            calls: Gauge::default(),
            most_calls: Gauge::default(),
        };
        let registry = &mut it.registry;
        registry.register("runs_started", "Runs that started", it.runs_started.clone());
        registry.register("runs_ended", "Runs that ended", it.runs_ended.clone());
        registry.register("run_duration_seconds", "From start to end", it.run_durations.clone());
        registry.register("tasks_ended", "Attempts that ended", it.tasks_ended.clone());
        registry.register("task_duration_seconds", "Of each attempt", it.task_durations.clone());
        registry.register("tokens", "Tokens of model calls", it.tokens.clone());
        registry.register("cost_usd", "What calls cost, in US dollars", it.cost.clone());
        registry.register("calls_in_flight", "Outside calls that are under way", it.calls.clone());
        registry.register(
            "calls_limit",
            "The most that the server makes at once",
            it.most_calls.clone(),
        );
        it
    }
}

impl Series {
    fn count(&mut self, run: &Run, happening: Happening) {
        let seconds = |from: Millis| run.updated.saturating_sub(from) as f64 / 1000.0;
        match happening {
            Happening::RunStarted => {
                let workflow = self.label("workflow", &run.start.name);
                self.runs_started.get_or_create(&[workflow]).inc();
            }
            Happening::RunEnded(status) => {
                let workflow = [self.label("workflow", &run.start.name)];
                self.run_durations.get_or_create(&workflow).observe(seconds(run.created));
                let [workflow] = workflow;
                self.runs_ended
                    .get_or_create(&[workflow, ("status", status.as_str().into())])
                    .inc();
            }
            Happening::TaskEnded(task, status) => {
                let task = &run.tasks[task];
                let kind = [self.label("type", task.type_name())];
                if let Some(started) = task.started {
                    self.task_durations.get_or_create(&kind).observe(seconds(started));
                }
                let [kind] = kind;
                self.tasks_ended.get_or_create(&[kind, ("status", status.as_str().into())]).inc();
            }
            Happening::Spent(task, usage) => {
                let workflow = self.label("workflow", &run.start.name);
                self.cost.get_or_create(&[workflow]).inc_by(usage.usd());
                let Some(model) = run.tasks[task].model() else { return };
                let model = self.label("model", &model);
                for (kind, count) in
                    [("input", usage.input_tokens), ("output", usage.output_tokens)]
                {
                    self.tokens
                        .get_or_create(&[model.clone(), ("type", kind.into())])
                        .inc_by(count);
                }
            }
        }
    }

    fn label(&mut self, key: &'static str, name: &str) -> (&'static str, String) {
        let is_known = self.names.contains(name)
            || self.names.len() < MOST_NAMES && self.names.insert(name.to_owned());
        (key, if is_known { name } else { "(others)" }.to_owned())
    }
}
