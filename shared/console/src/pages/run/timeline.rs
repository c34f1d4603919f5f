//! Every attempt as a bar on one time axis, so that what overlaps is plain.

use std::collections::BTreeMap;

use convoke_api::gate::Answer;
use convoke_runtime::Form;
use convoke_runtime::{Millis, Role, Run, Task, TaskNo};
use maud::{Markup, html};

use super::marks::Placed;
use super::task::child;
use crate::parts::paging::Paging;
use crate::parts::status::Status;
use crate::parts::words::{count, number, short, span, took};
use crate::visit::Visit;

const PAGE: usize = 50;
const COLUMNS: usize = 120;

/// From when the first of the listed tasks was scheduled until the last one ended.
struct Axis {
    from: Millis,
    length: Millis,
    now: Millis,
}

impl Axis {
    fn of<'a>(tasks: impl Iterator<Item = &'a Task> + Clone, now: Millis) -> Self {
        let from = tasks.clone().map(|task| task.scheduled).min().unwrap_or(now);
        let to = tasks.map(|task| task.ended.unwrap_or(now)).max().unwrap_or(now);
        Self { from, length: to.saturating_sub(from).max(1), now }
    }

    fn share(&self, at: Millis) -> f64 {
        at.saturating_sub(self.from) as f64 / self.length as f64
    }

    /// The briefest is still wide enough to see.
    fn bar(&self, class: &str, from: Millis, to: Millis) -> Markup {
        let left = self.share(from) * 99.4;
        let width = (self.share(to) * 99.4 - left).max(0.0) + 0.6;
        html! { rect class=(class) x=(format!("{left:.2}%")) width=(format!("{width:.2}%")) rx="2" {} }
    }
}

pub(super) fn panel(
    visit: &Visit,
    run: &Run,
    placed: &Placed,
    chosen: Option<TaskNo>,
) -> Answer<Markup> {
    let shape = visit.query.number::<usize>("shape")?.filter(|&place| place < placed.tasks.len());
    let of_shape = |number: &TaskNo| {
        shape.is_none_or(|place| placed.tasks[place].binary_search(number).is_ok())
    };
    let mut tasks: Vec<_> = run.shown_tasks().filter(|(number, _)| of_shape(number)).collect();
    let axis = Axis::of(tasks.iter().map(|(_, task)| *task), visit.now());
    let (total, load) = (tasks.len(), load(&tasks, &axis));
    let statuses = Status::tally(tasks.iter().map(|(_, task)| *task));
    let only = visit.query.get("only");
    tasks.retain(|(_, task)| only.is_none_or(|word| Status::of_task(task).word == word));
    let paging = Paging::of(visit, PAGE)?;
    let filter = |word: &str| format!("{}#timeline", visit.vary(&[("only", word), ("page", "")]));
    let peak = load.iter().copied().max().unwrap_or_default();
    Ok(html! {
        section #timeline.card.timeline {
            header {
                h2 { "Timeline" @if let Some(place) = shape { " of " (short(&placed.outline.shapes[place].title)) } }
                @if shape.is_some() { a href=(visit.run_url(run.id)) { "Whole run" } }
                @if peak > 1 { span.muted { "up to " (number(peak)) " at once" } }
                nav.chips.end aria-label="Filter by status" {
                    a href=(filter("")) aria-current=[only.is_none().then_some("true")] { (count(total, "task")) }
                    @for (Status { tone, word }, tasks) in &statuses {
                        a href=(filter(word)) aria-current=[(only == Some(word)).then_some("true")] {
                            (tone.sign()) (number(tasks)) " " (word)
                        }
                    }
                }
            }
            @if total > PAGE { div #load.row { span.muted { "Open at once" } (histogram(&load, peak)) } }
            div #axis.row.axis aria-hidden="true" {
                span {} span.ticks { span { "0" } span { (span(axis.length / 2)) } span { (span(axis.length)) } }
            }
            ol #rows { @for (number, _) in paging.cut(&tasks) { (row(visit, run, *number, &axis, chosen)) } }
            (paging.links(visit, tasks.len(), "task"))
        }
    })
}

fn row(visit: &Visit, run: &Run, number: TaskNo, axis: &Axis, chosen: Option<TaskNo>) -> Markup {
    let task = &run.tasks[number];
    let (status, ended) = (Status::of_task(task), task.ended.unwrap_or(axis.now));
    let began = task.started.unwrap_or(ended);
    let name = match task.spec.role {
        Some(Role::Turn) => format!("turn {}", task.iteration()),
        Some(Role::Call { .. }) => task.spec.name.clone(),
        Some(Role::Summary | Role::Discovery { .. }) | None => run.full_reference(task),
    };
    let path = format!("/runs/{}", run.id);
    let kept =
        ["shape", "only", "page"].map(|name| (name, visit.query.get(name).unwrap_or_default()));
    let url = visit.url(&path, &[&[("task", number.to_string().as_str())], &kept[..]].concat());
    html! {
        li.row.(status.tone.class()).member[task.spec.frame.is_some()] id={ "row-" (number) } {
            span.name {
                a href={ (url) "#task" } title={ (short(&run.full_reference(task))) ": " (status.word) }
                    aria-current=[(chosen == Some(number)).then_some("true")] {
                    (status.tone.sign()) (short(&name)) span.unseen { ": " (status.word) }
                }
                @if task.retry_count > 0 { span.tag { "try " (task.retry_count + 1) } }
                @if let Some(child) = child(run, task) {
                    a.child href=(visit.run_url(child)) { "↳ " (short(task.spec.input["subWorkflowName"].as_str().unwrap_or("child"))) }
                }
            }
            svg.bar.holder[is_holder(task)] aria-hidden="true" {
                @if began > task.scheduled { (axis.bar("queued", task.scheduled, began)) }
                @if task.started.is_some() || !task.is_open() { (axis.bar("worked", began, ended)) }
            }
            span.figure { @if task.is_reused() { "reused" } @else { (took(task.scheduled, task.ended, axis.now)) } }
        }
    }
}

/// It only waits for other tasks of the run.
fn is_holder(task: &Task) -> bool {
    task.last_member().is_some() || task.kind().form() == Form::Joining
}

/// The most tasks that were open at one moment, in each column of the axis.
fn load(tasks: &[(TaskNo, &Task)], axis: &Axis) -> [usize; COLUMNS] {
    let mut changes = BTreeMap::<Millis, isize>::new();
    for (_, task) in tasks.iter().filter(|(_, task)| !is_holder(task)) {
        *changes.entry(task.scheduled).or_default() += 1;
        *changes.entry(task.ended.unwrap_or(axis.now).max(task.scheduled)).or_default() -= 1;
    }
    let column = |at: Millis| ((axis.share(at) * COLUMNS as f64) as usize).min(COLUMNS - 1);
    let (mut load, mut open) = ([0; COLUMNS], 0_usize);
    for ((&from, &change), &to) in changes.iter().zip(changes.keys().skip(1)) {
        open = open.saturating_add_signed(change);
        load[column(from)..=column(to)].iter_mut().for_each(|most| *most = open.max(*most));
    }
    load
}

fn histogram(load: &[usize], peak: usize) -> Markup {
    let steps: String = load.iter().map(|open| format!("V{}h1", peak - open)).collect();
    html! {
        svg.load viewBox={ "0 0 " (COLUMNS) " " (peak.max(1)) } preserveAspectRatio="none" aria-hidden="true" {
            path d={ "M0 " (peak) (steps) "V" (peak) "z" } {}
        }
    }
}
