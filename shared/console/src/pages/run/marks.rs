//! Which of a run's tasks each shape of its graph stands for, and how they are doing.

use std::collections::HashMap;

use convoke_api::gate::Answer;
use convoke_runtime::{Plan, Role, Run, Task, TaskNo};
use convoke_service::inspect::{Covers, Outline};

use crate::graph::{self, LONGEST_CAPTION, Mark};
use crate::parts::status::Status;
use crate::parts::words::{clip, number, took};
use crate::visit::Visit;

pub(super) struct Placed {
    pub outline: Outline,
    /// For each shape, in scheduling order.
    pub tasks: Vec<Vec<TaskNo>>,
}

impl Placed {
    pub fn of(run: &Run, plan: &Plan) -> Self {
        let outline = graph::outline(plan);
        let (mut steps, mut items, mut tools) = (HashMap::new(), HashMap::new(), HashMap::new());
        let name = |node: &usize| plan.nodes[*node].reference.as_str();
        for (place, shape) in outline.shapes.iter().enumerate() {
            match &shape.covers {
                Covers::Node(node) => steps.extend([(name(node), place)]),
                Covers::Branches(nodes) => {
                    steps.extend(nodes.iter().map(|node| (name(node), place)))
                }
                Covers::Items(fork) => items.extend([(name(fork), place)]),
                Covers::Tools(agent, range) => {
                    tools.extend(range.clone().map(|tool| ((name(agent), tool), place)))
                }
            }
        }
        let mut tasks = vec![Vec::new(); outline.shapes.len()];
        for (number, task) in run.shown_tasks() {
            let reference = task.spec.reference.as_str();
            if let Some(&place) = items.get(reference) {
                let forked = task.spec.input["forkedTasks"].as_array().into_iter().flatten();
                steps.extend(forked.filter_map(|item| Some((item.as_str()?, place))));
            }
            let place = match task.spec.role.zip(task.spec.frame) {
                Some((Role::Call { tool: Some(tool), .. }, frame)) => {
                    tools.get(&(run.tasks[frame.owner].spec.reference.as_str(), tool))
                }
                _ => steps.get(reference),
            };
            place.into_iter().for_each(|&place| tasks[place].push(number));
        }
        Self { outline, tasks }
    }

    pub fn marks(
        &self,
        visit: &Visit,
        run: &Run,
        chosen: Option<TaskNo>,
    ) -> Answer<Vec<Option<Mark>>> {
        let chosen_shape = visit.query.number::<usize>("shape")?;
        let mark = |(place, numbers): (usize, &Vec<TaskNo>)| {
            let (shape, last) = (&self.outline.shapes[place], *numbers.last()?);
            let is_chosen =
                chosen_shape == Some(place) || chosen.is_some_and(|it| numbers.contains(&it));
            let standing =
                numbers.iter().map(|&number| &run.tasks[number]).filter(|task| !task.retried);
            let (status, caption, url) = if standing.clone().count() > 1 {
                let (status, caption) = tally(standing)?;
                (status, caption, format!("{}?shape={place}#timeline", visit.run_url(run.id)))
            } else {
                let task = &run.tasks[last];
                let note = match numbers.len() {
                    1 if task.is_reused() => "reused".to_owned(),
                    1 if task.ended == Some(task.scheduled) => String::new(),
                    1 => took(task.scheduled, task.ended, visit.now()),
                    attempts => format!("try {attempts}"),
                };
                (
                    Status::of_task(task),
                    caption(&shape.caption, &note),
                    visit.task_url(run.task_id(last)),
                )
            };
            Some(Mark { status, caption, url, is_chosen })
        };
        Ok(self.tasks.iter().enumerate().map(mark).collect())
    }
}

fn caption(kind: &str, note: &str) -> String {
    match note.len() {
        0 => kind.to_owned(),
        taken => format!("{} · {note}", clip(kind, LONGEST_CAPTION.saturating_sub(taken + 4))),
    }
}

/// The status that matters most among many, and how many have it.
fn tally<'a>(tasks: impl Iterator<Item = &'a Task>) -> Option<(Status, String)> {
    let counts = Status::tally(tasks);
    let (total, (status, &count)) = (counts.values().sum::<usize>(), counts.first_key_value()?);
    let word = match count == total {
        true => format!("{} {}", number(count), status.word),
        false => format!("{} of {} {}", number(count), number(total), status.word),
    };
    Some((Status { tone: status.tone, word: word.clone() }, word))
}
