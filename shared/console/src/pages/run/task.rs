//! One attempt of a task, beside its other attempts, with the form that forks the run there.

use convoke_runtime::{CallKind, Run, Task, TaskKind, TaskNo};
use maud::{Markup, html};

use super::parts;
use crate::parts::frame::fact;
use crate::parts::status::Status;
use crate::parts::words::{clip, moment, short, spend, spoken, tail, took};
use crate::visit::Visit;

/// On each side of the one that is shown.
const NEARBY_ATTEMPTS: u32 = 10;

/// The reference of the task that the reader has chosen, if the run can be forked there.
pub(super) fn fork_point(visit: &Visit, run: &Run) -> Option<String> {
    let task = &run.tasks[parts::chosen_task(visit, run).ok()??];
    let reference = run.full_reference(task);
    (!task.dropped && !task.is_in_undo && run.latest(&reference).is_some()).then_some(reference)
}

pub(super) fn panel(visit: &Visit, run: &Run, number: TaskNo, fork_form: Option<Markup>) -> Markup {
    let task = &run.tasks[number];
    let reference = run.full_reference(task);
    html! {
        section #task.card aria-label="Task" {
            header {
                h2 { (short(&reference)) }
                (Status::of_task(task))
                @if task.dropped { span.tag { "dropped by a rerun" } }
                a.end href=(visit.run_url(run.id)) { "Close" }
            }
            (facts(visit, run, number))
            (attempts(visit, run, task))
            @if let Some(form) = fork_form { details #fork.part { summary { "Fork from here" } (form) } }
            (parts::excerpts(visit, run, Some(number)))
        }
    }
}

fn facts(visit: &Visit, run: &Run, number: TaskNo) -> Markup {
    let task = &run.tasks[number];
    let delegation = task.delegation.as_deref().filter(|it| !it.is_local);
    let remote = delegation.and(task.remote_id());
    let agent = if task.kind() == TaskKind::AgentLoop {
        Some(number)
    } else {
        task.spec.role.and(task.spec.frame).map(|it| it.owner)
    };
    html! {
        dl #task-facts.facts {
            (fact("Type", spoken(task.type_name())))
            @if let Some(model) = task.model() { (fact("Model", short(&model))) }
            @else if task.spec.name != task.spec.reference { (fact("Name", short(&task.spec.name))) }
            (fact("Scheduled", moment(task.scheduled)))
            (fact("Took", took(task.scheduled, task.ended, visit.now())))
            @if task.is_reused() { (fact("Cost", "none, since the fork reused it")) }
            @else if let Some(usage) = task.usage { (fact("Cost", spend(usage))) }
            @if let Some(worker) = &task.worker_id { (fact("Worker", short(worker))) }
            @if let Some(remote) = remote { (fact("Remote taskId", html! { code { (clip(remote, 400)) } })) }
            @if let Some(child) = child(run, task) {
                (fact("Child", html! { a href=(visit.run_url(child)) { "run " (tail(child)) } }))
            }
            @if let Some(agent) = agent {
                (fact("Agent", html! { a href={ (visit.run_url(run.id)) "?view=transcript&task=" (agent) } { "its transcript" } }))
            }
            (fact("Task id", html! { code { (run.task_id(number)) } }))
        }
    }
}

/// A remote agent's task id can look like a run's, so only a run of this deployment counts.
pub(super) fn child(run: &Run, task: &Task) -> Option<convoke_runtime::RunId> {
    let is_remote = task.kind() == TaskKind::Call(CallKind::Agent)
        && task.delegation.as_ref().is_none_or(|it| !it.is_local);
    if is_remote { task.followed_run() } else { run.possible_child(task) }
}

fn attempts(visit: &Visit, run: &Run, shown: &Task) -> Markup {
    let is_sibling = |task: &Task| {
        task.first_attempt == shown.first_attempt
            && task.retry_count.abs_diff(shown.retry_count) <= NEARBY_ATTEMPTS
    };
    let all: Vec<_> = run.tasks.iter().enumerate().filter(|(_, task)| is_sibling(task)).collect();
    html! {
        @if all.len() > 1 {
            ol #attempts.attempts aria-label="Attempts" {
                @for (number, task) in all {
                    li {
                        a href=(visit.task_url(run.task_id(number))) aria-current=[std::ptr::eq(task, shown).then_some("true")] {
                            "Attempt " (task.retry_count + 1)
                        }
                        (Status::of_task(task))
                        span.fill.muted { (short(task.reason.as_deref().unwrap_or_default())) }
                    }
                }
            }
        }
    }
}
