//! Summaries of runs, for listing, and the totals of their costs. They decide nothing.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use async_trait::async_trait;
use convoke_engine::{Cause, Millis, RunId, RunStatus};
use serde::{Deserialize, Serialize};

use super::{Cost, PortResult, has_label};

#[async_trait]
pub trait Index: Send + Sync {
    /// Stores the summary unless one with a higher `seq` is there. It may return before the write
    /// is durable, but the write must become durable before any later `Wake::set` does.
    ///
    /// Those of its `costs` that are not in the totals yet are added to them, once.
    async fn put(&self, summary: Summary) -> PortResult<()>;

    /// Call it once the run's log is erased: no `put` that is still on its way lists the run again.
    /// Has the same durability as `put`.
    async fn remove(&self, run: RunId) -> PortResult<()>;

    /// Has every earlier `put` become durable before any later write to this back end does.
    async fn flush(&self) -> PortResult<()> {
        Ok(())
    }

    /// Of a namespace, on these days. They outlast their runs, and a group may come more than once.
    async fn totals(&self, namespace: &str, days: RangeInclusive<u64>) -> PortResult<Vec<Cost>>;

    /// Takes a label out of a namespace's totals. What was spent under it is then under none.
    async fn drop_label(&self, namespace: &str, key: &str, value: &str) -> PortResult<()>;

    /// On AWS it may lag behind writes, and stop early: see `Page::rest`.
    async fn search(&self, search: &Search) -> PortResult<Page>;

    /// The first `most` runs of any namespace that started within `started`, oldest first, each
    /// with its start time. A store whose `search` reads every match should override this.
    async fn oldest(
        &self,
        started: Range<Millis>,
        most: usize,
    ) -> PortResult<Vec<(Millis, RunId)>> {
        let from = started.start.checked_sub(1).map(Comparison::Above);
        let bounds = from.into_iter().chain([Comparison::Below(started.end)]);
        let terms = bounds.map(|comparison| Term { field: Field::Started, comparison }).collect();
        let search =
            Search { terms, text: None, sort: Field::Started, descending: false, skip: 0, most };
        Ok(self.search(&search).await?.runs.iter().map(|it| (it.started, it.run)).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub run: RunId,
    /// The number of commits that this summary covers.
    pub seq: u64,
    pub namespace: String,
    pub name: String,
    pub version: u32,
    pub status: RunStatus,
    pub correlation_id: Option<String>,
    pub parent: Option<RunId>,
    pub priority: u8,
    pub started: Millis,
    pub updated: Millis,
    /// 0 while the run is open.
    pub ended: Millis,
    /// The input as JSON, cut short if it is long; `output` and `reason` likewise.
    pub input: String,
    pub output: String,
    pub reason: Option<String>,
    pub failed_refs: Vec<String>,
    /// The A2A client whose task the run is. Only then are `state` and `changed` set.
    pub client: Option<String>,
    pub state: Option<String>,
    /// When the task came to that state.
    pub changed: Millis,
    /// What the run waits for from people, as `views::Asks` names it.
    pub asks: Option<String>,
    /// Its context, flattened.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub costs: Vec<Cost>,
    /// The run that started it in whatever way, unless it is that run's successor.
    #[serde(default)]
    pub origin: Option<RunId>,
    #[serde(default)]
    pub outcome: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Run,
    Namespace,
    Name,
    Version,
    Status,
    CorrelationId,
    Parent,
    Origin,
    Started,
    Updated,
    Ended,
    /// The correlation id, or else the run's own.
    ContextId,
    Client,
    State,
    Changed,
    Asks,
    /// One of `labels`. No search is sorted by it.
    Label(String),
}

impl Field {
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Version | Self::Started | Self::Updated | Self::Ended | Self::Changed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// The field's text equals one of these. An absent field is the empty text. For a label, see `has_label`.
    OneOf(Vec<String>),
    /// The field's text matches, where `*` stands for any characters and nothing else is special.
    Like(String),
    /// For number fields only, as is `Below`.
    Above(u64),
    Below(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub field: Field,
    pub comparison: Comparison,
}

impl Term {
    pub fn one_of(field: Field, options: impl IntoIterator<Item = impl ToString>) -> Self {
        let options = options.into_iter().map(|option| option.to_string()).collect();
        Self { field, comparison: Comparison::OneOf(options) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    /// All must hold.
    pub terms: Vec<Term>,
    /// Must occur, in any letter case, in the id, name, correlation id, input, output, reason or a label's value.
    pub text: Option<String>,
    /// Ties are broken by run id, in the same direction.
    pub sort: Field,
    pub descending: bool,
    pub skip: usize,
    pub most: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// Matches in all, whatever `skip` and `most` are.
    pub total: u64,
    pub runs: Vec<Summary>,
    /// The start times of the runs that were not looked at, if the search stopped early. That is at
    /// its bound, or, in the order of start times, once it had a match beyond the page.
    pub rest: Option<Comparison>,
}

impl Summary {
    /// A field as a search sees it: its number, or 0, and its text.
    fn field(&self, field: &Field) -> (u64, String) {
        let number = |n: u64| (n, n.to_string());
        match field {
            Field::Run => (0, self.run.to_string()),
            Field::Namespace => (0, self.namespace.clone()),
            Field::Name => (0, self.name.clone()),
            Field::Status => (0, self.status.as_str().to_owned()),
            Field::CorrelationId => (0, self.correlation_id.clone().unwrap_or_default()),
            Field::Parent => (0, self.parent.map(|id| id.to_string()).unwrap_or_default()),
            Field::Origin => (0, self.origin.map(|id| id.to_string()).unwrap_or_default()),
            Field::Version => number(self.version.into()),
            Field::Started => number(self.started),
            Field::Updated => number(self.updated),
            Field::Ended => number(self.ended),
            Field::ContextId => {
                (0, self.correlation_id.clone().unwrap_or_else(|| self.run.to_string()))
            }
            Field::Client => (0, self.client.clone().unwrap_or_default()),
            Field::State => (0, self.state.clone().unwrap_or_default()),
            Field::Changed => number(self.changed),
            Field::Asks => (0, self.asks.clone().unwrap_or_default()),
            Field::Label(key) => (0, self.labels.get(key).cloned().unwrap_or_default()),
        }
    }
}

/// The reference implementation of a search, for stores that have no query language.
impl Search {
    pub fn matches(&self, summary: &Summary) -> bool {
        let holds = |term: &Term| {
            let (number, text) = summary.field(&term.field);
            match &term.comparison {
                Comparison::OneOf(options) if matches!(term.field, Field::Label(_)) => {
                    options.iter().any(|option| has_label(&text, option))
                }
                Comparison::OneOf(options) => options.contains(&text),
                Comparison::Like(pattern) => like(pattern, &text),
                Comparison::Above(bound) => number > *bound,
                Comparison::Below(bound) => number < *bound,
            }
        };
        let occurs = |needle: &str| {
            let Summary { name, input, output, correlation_id, reason, .. } = summary;
            let id = summary.run.to_string();
            let texts = [&id, name, input, output].into_iter().chain(correlation_id).chain(reason);
            texts.chain(summary.labels.values()).any(|text| has_text(text, needle))
        };
        self.terms.iter().all(holds) && self.text.as_deref().is_none_or(occurs)
    }

    /// Sorts all the matches and cuts out the page that was asked for.
    pub fn page(&self, mut matches: Vec<Summary>) -> Page {
        matches.sort_by_cached_key(|summary| (summary.field(&self.sort), summary.run));
        if self.descending {
            matches.reverse();
        }
        let total = matches.len() as u64;
        let runs = matches.into_iter().skip(self.skip).take(self.most).collect();
        Page { total, runs, rest: None }
    }

    /// The same search, among the runs with these start times.
    pub fn among(&self, started: Option<Comparison>) -> Self {
        let mut search = self.clone();
        search.terms.extend(started.map(|comparison| Term { field: Field::Started, comparison }));
        search
    }
}

/// Upper case has one form of letters such as ß and ς, and lower case has two.
pub fn has_text(text: &str, needle: &str) -> bool {
    text.to_uppercase().contains(&needle.to_uppercase())
}

fn like(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inside = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    let find_all = |inside| {
        middle.split('*').try_fold(inside, |rest: &str, piece| Some(rest.split_once(piece)?.1))
    };
    inside.and_then(find_all).is_some()
}
