//! Starting a run for each tick. A schedule's cursor moves only after the run is durable.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::Millis;
use convoke_runtime::base::Clock;
use convoke_runtime::config::Schedule;
use convoke_runtime::stores::Ledger;
use convoke_runtime::{Error, Runtime, Settings};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::firing::Firing;
use crate::session::SessionFactory;

const KEY: &str = "schedules";
/// The sweeper function has 55 s.
const TIME_IN_A_PASS: Duration = Duration::from_secs(30);
/// A sleep does not count the time for which a laptop is shut.
const LONGEST_SLEEP: Millis = 30_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Cursor {
    timing: String,
    /// Every tick up to this time has been dealt with.
    through: Millis,
}

type Cursors = BTreeMap<String, Cursor>;

pub struct Schedules {
    ledger: Arc<Ledger>,
    settings: Arc<Settings>,
    clock: Clock,
    sessions: SessionFactory,
}

impl Schedules {
    pub(crate) fn new(runtime: &Runtime, sessions: SessionFactory) -> Self {
        Self {
            ledger: runtime.ledger(),
            settings: runtime.settings(),
            clock: runtime.clock(),
            sessions,
        }
    }

    /// Starts the runs of the ticks that are due. Any number of processes may call it at once.
    pub async fn fire_due(&self) -> Result<(), Error> {
        let (schedules, now) = (&self.settings.config.schedules, self.clock.now());
        // A new or retimed schedule begins now, and one that has gone is forgotten.
        let align = |cursors: &mut Cursors| {
            cursors
                .retain(|name, at| schedules.get(name).is_some_and(|it| it.timing() == at.timing));
            for (name, schedule) in schedules {
                let new = Cursor { timing: schedule.timing(), through: now };
                cursors.entry(name.clone()).or_insert(new);
            }
            cursors.values().map(|cursor| cursor.through).collect::<Vec<_>>()
        };
        let through = self.ledger.revise(KEY, align).await?;
        let deadline = Instant::now() + TIME_IN_A_PASS;
        let firings = schedules.iter().zip(through).map(async |((name, schedule), through)| {
            if let Err(error) = self.fire(name, schedule, through, deadline).await {
                tracing::error!(schedule = name, %error, "a tick started no run, and is tried again");
            }
        });
        futures_util::future::join_all(firings).await;
        Ok(())
    }

    async fn fire(
        &self,
        name: &str,
        schedule: &Schedule,
        through: Millis,
        deadline: Instant,
    ) -> Result<(), Error> {
        let now = self.clock.now();
        let (due, passes_over) = schedule.due(through, now);
        if passes_over {
            tracing::warn!(schedule = name, "more ticks were missed than `catch_up` allows");
        }
        if due.is_empty() && passes_over {
            return self.move_cursor(name, now).await;
        }
        for tick in due.into_iter().take_while(|_| Instant::now() < deadline) {
            let (event, input) = (schedule.label(tick), schedule.input.clone());
            Firing::prepare(&self.sessions, schedule.trigger(name), &event, input)
                .await?
                .launch()
                .await?;
            self.move_cursor(name, tick).await?;
        }
        Ok(())
    }

    async fn move_cursor(&self, name: &str, to: Millis) -> Result<(), Error> {
        let advance = |cursors: &mut Cursors| {
            cursors.get_mut(name).into_iter().for_each(|at| at.through = at.through.max(to));
        };
        self.ledger.revise(KEY, advance).await
    }

    /// For a process that stays up: fires each tick on time, for as long as one is to come.
    pub async fn keep_firing(self) {
        loop {
            let began = self.clock.now();
            if let Err(error) = self.fire_due().await {
                tracing::error!(%error, "the schedules could not be read, and are tried again");
            }
            let schedules = self.settings.config.schedules.values();
            let Some(next) = schedules.filter_map(|it| it.next_after(began)).min() else { return };
            sleep(Duration::from_millis(next.saturating_sub(self.clock.now()).min(LONGEST_SLEEP)))
                .await;
        }
    }
}
