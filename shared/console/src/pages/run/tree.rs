//! The run and all under it, with what each took and cost.

use convoke_api::gate::Answer;
use convoke_runtime::Usage;
use convoke_service::inspect::{Family, Relative};
use maud::{Markup, html};

use crate::parts::paging::Paging;
use crate::parts::status::{Status, Tone};
use crate::parts::words::{cost, count, gist, number, short, tail, took};
use crate::visit::Visit;

const PAGE: usize = 100;
const DEEPEST_INDENT: usize = 12;

pub(super) fn view(visit: &Visit, family: &Family) -> Answer<Markup> {
    let paging = Paging::of(visit, PAGE)?;
    Ok(html! {
        table #tree.card.list {
            thead {
                tr {
                    th { "Run" } th { "Status" } th.fill { "Error" }
                    @for name in ["Took", "Model calls", "Tokens in", "Tokens out", "Cost"] { th.figure { (name) } }
                }
            }
            tbody { @for run in paging.cut(&family.runs) { (row(visit, family, run)) } }
            tfoot { tr { td.subject colspan="4" { (count(family.runs.len(), "run")) } (figures(family.usage())) } }
        }
        @if !family.is_whole { p.cut { "The tree has more runs than these. Open a child to see those under it." } }
        (paging.links(visit, family.runs.len(), "run"))
    })
}

fn row(visit: &Visit, family: &Family, run: &Relative) -> Markup {
    html! {
        tr id={ "run-" (run.id) } {
            td.subject {
                @for _ in 0..run.level.min(DEEPEST_INDENT) { span.indent {} }
                a href=(visit.run_url(run.id)) { (short(&run.name)) " " code { (tail(run.id)) } }
            }
            td { (Status::of_run(run.status, run.outcome).unless_asking(family.needs_person(run.id))) }
            td.fill {
                @if run.failed_tools > 0 { (Status { tone: Tone::Warning, word: format!("{} failed", count(run.failed_tools, "tool call")) }) " " }
                (gist(run.reason.as_deref().unwrap_or_default()))
            }
            td.figure { (took(run.created, run.ended, visit.now())) }
            (figures(run.usage))
        }
    }
}

fn figures(usage: Usage) -> Markup {
    html! {
        @for figure in [usage.model_calls, usage.input_tokens, usage.output_tokens] { td.figure.minor { (number(figure)) } }
        td.figure { (cost(usage)) }
    }
}
