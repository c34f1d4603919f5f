//! Traces, metrics and logs. All are read off the events of each commit, so a span covers a
//! whole task however many processes took part in it, and a repeated message counts nothing twice.

mod content;
mod exporter;
mod happening;
mod logs;
mod otlp;
mod prometheus;
mod spans;
mod totals;

use std::sync::Arc;

use convoke_engine::Namespace;
use convoke_engine::{Event, Run};
use convoke_plan::Plan;
use convoke_runtime::ports::{Observer, Secrets};

use self::exporter::Exporter;
use self::happening::Happening;
use self::prometheus::Prometheus;
use self::totals::Totals;

/// Where metrics go.
pub enum Metrics {
    /// They are kept for `/metrics`.
    Prometheus,
    /// They are written to stdout at each flush, for the stack of this name.
    CloudWatch(String),
}

pub struct Telemetry {
    exporter: Option<Exporter>,
    prometheus: Option<Prometheus>,
    totals: Option<Totals>,
    logs_runs: bool,
}

impl Telemetry {
    /// Reads OpenTelemetry's own variables. With `logs_runs`, each start and end is logged.
    pub fn from_env(
        metrics: Metrics,
        logs_runs: bool,
        client: reqwest::Client,
        secrets: Arc<dyn Secrets>,
    ) -> Result<Arc<Self>, String> {
        let (prometheus, totals) = match metrics {
            Metrics::Prometheus => (Some(Prometheus::default()), None),
            Metrics::CloudWatch(stack) => (None, Some(Totals::new(stack))),
        };
        let exporter = Exporter::from_env(client, secrets)?;
        Ok(Arc::new(Self { exporter, prometheus, totals, logs_runs }))
    }

    /// Sends what has gathered. A receiver that is down costs a few seconds, twice a minute.
    pub async fn flush(&self) {
        self.totals.iter().for_each(Totals::write);
        if let Some(exporter) = &self.exporter {
            exporter.flush().await;
        }
    }

    /// For a process that lives on. It ends at once if there is nothing to export to.
    pub async fn keep_flushing(self: Arc<Self>) {
        while let Some(exporter) = &self.exporter {
            exporter.batch_is_due().await;
            exporter.flush().await;
        }
    }
}

impl Observer for Telemetry {
    fn committed(&self, run: &Run, plan: &Plan, events: &[Event]) {
        let exporter = self.exporter.as_ref().zip(run.start.trace.filter(|it| it.is_sampled));
        for happening in events.iter().filter_map(|event| Happening::of(run, event)) {
            self.prometheus.iter().for_each(|metrics| metrics.count(run, happening));
            self.totals.iter().for_each(|totals| totals.count(happening));
            if self.logs_runs {
                logs::log(run, happening);
            }
            if let Some((exporter, trace)) = exporter
                && let Some(span) = spans::of(run, plan, trace, happening, exporter.takes_content)
            {
                exporter.add(span);
            }
        }
    }

    fn traces(&self) -> bool {
        self.exporter.is_some()
    }

    fn metrics(&self, namespace: &Namespace, calls: usize, most_calls: usize) -> Option<String> {
        self.prometheus.as_ref()?.render(namespace, calls, most_calls)
    }
}
