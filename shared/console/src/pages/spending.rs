//! What a namespace has spent on each day, beside its daily cap.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::response::Response;
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Budget, Usage};
use convoke_service::inspect::Spending;
use maud::{Markup, html};

use crate::parts::forms;
use crate::parts::frame::Page;
use crate::parts::paging::Paging;
use crate::parts::words::{cost, number, short};
use crate::visit::Visit;

const PAGE: usize = 50;
const MOST_DAYS: u64 = 366;
const SPANS: [(&str, &str); 4] =
    [("7", "Last 7 days"), ("30", "Last 30 days"), ("90", "Last 90 days"), ("365", "Last year")];
/// The groups that have a colour of their own. The rest share one.
const COLOURS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Dollars,
    Tokens,
    Calls,
}

impl Unit {
    /// Each with its name in a link and on the page.
    const ALL: [(Self, &str, &str); 3] = [
        (Self::Dollars, "usd", "Dollars"),
        (Self::Tokens, "tokens", "Tokens"),
        (Self::Calls, "calls", "Model calls"),
    ];

    fn of(self, usage: Usage) -> u64 {
        match self {
            Self::Dollars => usage.nanos,
            Self::Tokens => usage.tokens(),
            Self::Calls => usage.model_calls,
        }
    }

    fn limit(self, cap: Option<Budget>) -> Option<u64> {
        match self {
            Self::Dollars => cap?.usd.map(Usage::nanos_in),
            Self::Tokens => cap?.tokens,
            Self::Calls => cap?.model_calls,
        }
    }

    fn written(self, amount: u64) -> String {
        match self {
            Self::Dollars => cost(Usage { nanos: amount, ..Usage::default() }),
            Self::Tokens | Self::Calls => number(amount),
        }
    }
}

type Group<'a> = (&'a Option<String>, Usage);

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    let (query, days) = (&visit.query, visit.query.number("days")?.unwrap_or(30));
    if !(1..=MOST_DAYS).contains(&days) {
        return Err(Fault::invalid(format!("`days` must be from 1 to {MOST_DAYS}")));
    }
    let by = query.get("by").unwrap_or("workflow");
    let (unit, ..) =
        Unit::ALL.into_iter().find(|it| Some(it.1) == query.get("unit")).unwrap_or(Unit::ALL[0]);
    let spending = visit.session.costs().spending(days, by).await?;
    let mut sums = BTreeMap::<_, Usage>::new();
    for (name, usage) in spending.days.iter().flat_map(|(_, groups)| groups) {
        sums.entry(name).and_modify(|sum| *sum = sum.plus(*usage)).or_insert(*usage);
    }
    let mut groups = Vec::from_iter(sums);
    groups.sort_by_key(|(_, usage)| Reverse((unit.of(*usage), usage.tokens())));
    let labels = &visit.console.service.settings().config.cost.labels;
    let by_label = Vec::from_iter(labels.iter().map(|key| (format!("context.{key}"), key)));
    let dimensions = [("workflow", "Workflow"), ("model", "Model")].into_iter();
    let dimensions =
        dimensions.chain(by_label.iter().map(|(name, key)| (name.as_str(), key.as_str())));
    let body = html! {
        header #title.title { h1 { "Spending" } span.muted { "by UTC day" } }
        (today(&spending))
        form #filters.filters action=(visit.url("/spending", &[])) {
            (forms::choice("Period", "days", SPANS, Some(&days.to_string())))
            (forms::choice("By", "by", dimensions, Some(by)))
            (forms::choice("In", "unit", Unit::ALL.map(|(_, value, name)| (value, name)), query.get("unit")))
            button { "Show" }
        }
        @if groups.is_empty() { p #none.card.empty { "Nothing was spent in this period." } } @else {
            (chart(&spending, &groups, unit))
            (by_group(visit, &groups)?)
            (by_day(&spending, unit))
        }
        p.cut { "The calls of a run that is still going take up to two minutes to appear." }
        @if labels.is_empty() {
            p.cut { "To see spending by a label, name it in " code { "labels" } " under " code { "[cost]" } " in convoke.toml." }
        }
    };
    Page::still("Spending", body).show(visit)
}

fn total<'a>(usages: impl Iterator<Item = &'a Usage>) -> Usage {
    usages.copied().fold(Usage::default(), Usage::plus)
}

fn today(Spending { days, daily_cap }: &Spending) -> Markup {
    let usage = total(days.last().into_iter().flat_map(|(_, groups)| groups.values()));
    html! {
        dl #today.facts.card {
            @for (unit, _, name) in Unit::ALL {
                @let spent = unit.of(usage);
                div {
                    dt { (name) " today" }
                    dd {
                        strong { @if unit == Unit::Dollars { (cost(usage)) } @else { (number(spent)) } }
                        @if let Some(limit) = unit.limit(*daily_cap) {
                            " of a cap of " (unit.written(limit))
                            meter value=(spent) max=(limit) high=(limit / 10 * 8) optimum="0" aria-label={ (name) " used of the cap" } {}
                        } @else { span.muted { ", with no cap" } }
                    }
                }
            }
        }
    }
}

fn chart(Spending { days, daily_cap }: &Spending, groups: &[Group], unit: Unit) -> Markup {
    let highest = days.iter().map(|(_, day)| unit.of(total(day.values()))).max().unwrap_or(0);
    let cap = unit.limit(*daily_cap);
    // Under a far higher cap, no bar could be seen.
    let drawn_cap = cap.filter(|cap| cap / 20 <= highest);
    let top = highest.max(drawn_cap.unwrap_or(0)).max(1);
    let share = |amount: u64| 100.0 * amount as f64 / top as f64;
    let bar = |place: usize, day: &BTreeMap<Option<String>, Usage>| {
        let named =
            groups.iter().take(COLOURS).map(|(name, _)| day.get(name).map_or(0, |it| unit.of(*it)));
        let others = unit.of(total(day.values())).saturating_sub(named.clone().sum());
        let stacked = named.chain([others]).scan(0, |below, amount| {
            *below += amount;
            Some((*below, amount))
        });
        html! {
            @for (colour, (upto, amount)) in stacked.enumerate().filter(|(_, (_, amount))| *amount > 0) {
                rect class={ "series" (colour) } x={ (place) ".1" } width="0.8"
                    y=(format!("{:.2}", 100.0 - share(upto))) height=(format!("{:.2}", share(amount))) {}
            }
        }
    };
    html! {
        figure #chart.card.chart {
            div.scale {
                span { (unit.written(top)) }
                @if let Some(cap) = cap { span.cap { "Daily cap: " (unit.written(cap)) @if drawn_cap.is_none() { ", far above" } } }
            }
            svg viewBox={ "0 0 " (days.len()) " 100" } preserveAspectRatio="none" role="img" aria-label="Spending on each day, which the table below lists" {
                @for (place, (date, day)) in days.iter().enumerate() {
                    g { title { (date) ": " (unit.written(unit.of(total(day.values())))) } (bar(place, day)) }
                }
                @if let Some(cap) = drawn_cap { path.cap d=(format!("M0 {:.2}H{}", 100.0 - share(cap), days.len())) {} }
            }
            div.scale { @for (date, _) in days.first().into_iter().chain(days.last()) { span { (date) } } }
        }
    }
}

fn by_group(visit: &Visit, groups: &[Group]) -> Answer<Markup> {
    let paging = Paging::of(visit, PAGE)?;
    Ok(html! {
        table #groups.card.list {
            thead { tr { th.wide { "Spent by" } (headings()) } }
            tbody {
                @for (place, (name, usage)) in (paging.skip..).zip(paging.cut(groups)) {
                    tr {
                        td.subject {
                            span class={ "swatch series" (place.min(COLOURS)) } {}
                            @if let Some(name) = name { (short(name)) } @else { span.muted { "none" } }
                        }
                        (figures(*usage))
                    }
                }
            }
            tfoot { tr { td.subject { "In all" } (figures(total(groups.iter().map(|(_, usage)| usage)))) } }
        }
        (paging.links(visit, groups.len(), "group"))
    })
}

fn by_day(Spending { days, daily_cap }: &Spending, unit: Unit) -> Markup {
    html! {
        table #days.card.list {
            thead { tr { th.wide { "Day" } (headings()) } }
            tbody {
                @for (date, day) in days.iter().rev().filter(|(_, day)| !day.is_empty()) {
                    @let usage = total(day.values());
                    tr {
                        td.subject {
                            (date)
                            @if let Some(cap) = unit.limit(*daily_cap).filter(|&cap| cap > 0) {
                                " " span.tag { (format!("{:.0}% of the cap", 100.0 * unit.of(usage) as f64 / cap as f64)) }
                            }
                        }
                        (figures(usage))
                    }
                }
            }
        }
    }
}

fn headings() -> Markup {
    html! { @for name in ["Model calls", "Tokens", "Cost"] { th.figure { (name) } } }
}

fn figures(usage: Usage) -> Markup {
    html! {
        td.figure.minor { (number(usage.model_calls)) } td.figure.minor { (number(usage.tokens())) }
        td.figure { (cost(usage)) }
    }
}
