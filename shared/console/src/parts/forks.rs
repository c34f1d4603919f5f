//! A run's forks, and the guards that keep a stale page from doing the run's work once more.

use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Error, Run, RunId, Scope};
use convoke_service::control::RepeatedCall;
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
        let id = visit.run()?;
        let forks = Self::of(visit, id).await?;
        match visit.session.reader().read(id, |run, _| forks.state(run) == seen).await? {
            true => Ok(()),
            false => Err(stale("the run has been retried or forked, or has ended,")),
        }
    }

    fn state(&self, run: &Run) -> String {
        format!("{}-{}-{}", run.reopenings, run.status.is_final(), self.0.len())
    }
}

/// A step to fork from, with the calls that would be made again under the current definition.
pub(crate) struct Offer {
    pub from: String,
    pub calls: Vec<RepeatedCall>,
}

impl Offer {
    pub async fn of(visit: &Visit, id: RunId, from: Option<String>) -> Answer<Option<Self>> {
        let Some(from) = from.filter(|_| visit.may(Scope::Run)) else { return Ok(None) };
        let calls = visit.session.forks().repeated_calls(id, &from, Some(0)).await?;
        Ok(Some(Self { from, calls }))
    }

    pub fn digest(&self) -> String {
        let listed = self.calls.iter().flat_map(|it| [it.reference.as_str(), it.condition()]);
        RunId::derive(&Vec::from_iter(listed)).to_string()
    }

    /// Refuses a form that listed other calls than the fork would now make.
    pub async fn check_form(visit: &Visit) -> Answer<()> {
        let Some(listed) = visit.form.get("calls") else { return Ok(()) };
        let now = Self::of(visit, visit.run()?, visit.form.text("from")).await?;
        match now.is_none_or(|it| it.digest() == listed) {
            true => Ok(()),
            false => Err(stale("the calls that the fork would make again have changed")),
        }
    }
}

fn stale(what: &str) -> Fault {
    Error::Conflict(format!("{what} since this page was loaded: reload it")).into()
}
