//! The data of a run or a task, each part by the name that a link gives it.

use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Json, Run, TaskNo};
use maud::{Markup, html};
use serde_json::Value;

use crate::parts::data::{self, EXCERPT};
use crate::parts::words::short;
use crate::visit::Visit;

pub(super) fn chosen_task(visit: &Visit, run: &Run) -> Answer<Option<TaskNo>> {
    match visit.query.number("task")? {
        Some(number) if number >= run.tasks.len() => {
            Err(Fault::not_found(format!("there is no task {}", run.task_id(number))))
        }
        chosen => Ok(chosen),
    }
}

/// Each with its name in a link and its heading.
fn parts(run: &Run, task: Option<TaskNo>) -> Vec<(&'static str, &'static str, Json)> {
    let Some(task) = task.map(|number| &run.tasks[number]) else {
        return vec![
            ("output", "Output", run.output.clone()),
            ("input", "Input", run.start.input.to_json()),
            ("variables", "Variables", run.variables.clone()),
        ];
    };
    let log: Vec<&str> = task.logs.iter().map(|line| line.text.as_str()).collect();
    vec![
        ("error", "Error", Value::from(task.reason.clone()).into()),
        ("input", "Input", task.spec.input.clone()),
        ("output", "Output", task.output.clone()),
        ("late", "Output that came too late", task.late_output.clone().unwrap_or_default()),
        ("log", "Log", Value::from(log.join("\n")).into()),
    ]
}

pub(super) fn of_run(visit: &Visit, run: &Run) -> Markup {
    excerpts(visit, run, None)
}

pub(super) fn excerpts(visit: &Visit, run: &Run, task: Option<TaskNo>) -> Markup {
    let (path, number) =
        (format!("/runs/{}", run.id), task.map(|it| it.to_string()).unwrap_or_default());
    html! {
        @for (name, heading, value) in parts(run, task) {
            @if name == "input" || !data::is_blank(&value) {
                details.part.error[name == "error"] id={ "part-" (name) } open {
                    summary { (heading) }
                    (data::block(&value, EXCERPT, &visit.url(&path, &[("task", &number), ("part", name)])))
                }
            }
        }
    }
}

pub(super) fn whole(visit: &Visit, run: &Run, part: &str) -> Answer<Markup> {
    let task = chosen_task(visit, run)?;
    let found = parts(run, task).into_iter().find(|(name, ..)| *name == part);
    let missing =
        || Fault::not_found(format!("there is no part \"{part:.40}\": try `input` or `output`"));
    let (_, heading, value) = found.ok_or_else(missing)?;
    Ok(html! {
        h2 {
            (heading)
            @if let Some(number) = task {
                " of " a href=(visit.task_url(run.task_id(number))) { (short(&run.full_reference(&run.tasks[number]))) }
            }
        }
        (data::paged(visit, &value)?)
    })
}
