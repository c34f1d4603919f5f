//! A run's forks, and the guard that keeps a stale page from doing the run's work once more.

use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Error, Run, RunId};
use maud::{Markup, html};

use super::forms;
use super::words::tail;
use crate::visit::Visit;

const MOST_LINKED: usize = 10;

pub(crate) struct Forks(Vec<RunId>);

impl Forks {
    pub async fn of(visit: &Visit, id: RunId) -> Answer<Self> {
        Ok(Self(visit.session.reader().forks(id).await?))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn links(&self, visit: &Visit) -> Markup {
        html! {
            @for (place, fork) in self.0.iter().take(MOST_LINKED).enumerate() {
                @if place > 0 { ", " }
                a href=(visit.run_url(*fork)) { "run " (tail(*fork)) }
            }
            @if self.0.len() > MOST_LINKED { " and " (self.0.len() - MOST_LINKED) " more" }
        }
    }

    /// For a form that does the run's remaining work: a warning, and what the page has seen.
    pub fn guard(&self, visit: &Visit, run: &Run) -> Markup {
        html! {
            @if !self.is_empty() {
                p.refusal { "It has been forked as " (self.links(visit)) ", which may have done this work already." }
            }
            (forms::hidden("seen", &self.state(run)))
        }
    }

    /// Refuses a form whose page was made before the run was last retried or forked, or ended.
    pub async fn check_form(visit: &Visit) -> Answer<()> {
        let Some(seen) = visit.form.get("seen") else { return Ok(()) };
        let (id, why) = (
            visit.run()?,
            "the run has been retried or forked, or has ended, since \
                                        this page was loaded: reload it",
        );
        let forks = Self::of(visit, id).await?;
        match visit.session.reader().read(id, |run, _| forks.state(run) == seen).await? {
            true => Ok(()),
            false => Err(Fault::from(Error::Conflict(why.to_owned()))),
        }
    }

    fn state(&self, run: &Run) -> String {
        format!("{}-{}-{}", run.reopenings, run.status.is_final(), self.0.len())
    }
}
