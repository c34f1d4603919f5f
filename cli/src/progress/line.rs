//! How a task, or a run's end, reads as a line of progress.

use std::time::{SystemTime, UNIX_EPOCH};

use console::{StyledObject, truncate_str};
use convoke_runtime::views::is_approval;
use convoke_runtime::{Millis, Plan, Role, Run, RunStatus, Task, TaskKind, TaskStatus};
use serde_json::Value;

use crate::say::{count, printable, styled};

const STATUS_WIDTH: usize = 9;
const WIDEST_REFERENCE: usize = 32;
const LONGEST_DATA: usize = 70;
const LONGEST_REASON: usize = 500;

#[derive(Clone, Copy)]
pub struct Columns {
    reference: usize,
    /// How many runs stand above this one.
    depth: usize,
}

impl Columns {
    pub fn fitting(plan: Option<&Plan>, depth: usize) -> Self {
        // The runs of a tree line up.
        let is_in_tree = plan.is_none_or(|plan| plan.is_flow) || depth > 0;
        let reference = if is_in_tree { WIDEST_REFERENCE.saturating_sub(2 * depth) } else { 0 };
        let mut columns = Self { reference, depth };
        plan.iter()
            .flat_map(|plan| &plan.nodes)
            .for_each(|node| columns.make_room(&node.reference));
        columns
    }

    /// Loops and FORK_JOIN_DYNAMIC make references that the plan does not have.
    pub fn make_room(&mut self, reference: &str) {
        self.reference = self
            .reference
            .max(reference.chars().count().min(WIDEST_REFERENCE.saturating_sub(2 * self.depth)));
    }

    /// The line above a child's tasks.
    pub fn heading(self, run: &Run) -> Option<String> {
        let indent = styled(format!("{}┌ ", "│ ".repeat(self.depth.checked_sub(1)?))).dim();
        Some(format!("{:STATUS_WIDTH$} {indent}{}", "", title(run)))
    }

    pub fn open(self, run: &Run, task: &Task, with_clock: bool) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let now = now as Millis;
        let due = task.scheduled.saturating_add(task.spec.delay);
        let (status, time) = match task.started {
            _ if is_approval(task) => ("asking", None),
            Some(started) => ("running", with_clock.then(|| span(now.saturating_sub(started)))),
            None => ("waiting", (due > now).then(|| format!("in {}", span(due - now)))),
        };
        self.row(run, task, styled(status).cyan(), &time.unwrap_or_default())
    }

    /// A reason goes on a second line.
    pub fn ended(self, run: &Run, task: &Task) -> String {
        let status = match task.status {
            _ if task.is_reused() => styled("reused").dim(),
            TaskStatus::Completed => styled("completed").green(),
            TaskStatus::CompletedWithErrors if run.tool_call(task).is_some() => {
                styled("error").yellow()
            }
            TaskStatus::CompletedWithErrors => styled("tolerated").yellow(),
            TaskStatus::Skipped => styled("skipped").dim(),
            TaskStatus::Canceled => styled("canceled").yellow(),
            TaskStatus::TimedOut => styled("timed out").red(),
            TaskStatus::Failed | TaskStatus::FailedWithTerminalError => styled("failed").red(),
            TaskStatus::Scheduled | TaskStatus::InProgress => styled("running").cyan(),
        };
        let took = task.started.zip(task.ended).map(|(from, to)| span(to.saturating_sub(from)));
        let row = self.row(run, task, status, &took.unwrap_or_default());
        match task.reason.as_deref().map(|reason| printable(&without_ids(reason, run, Some(task))))
        {
            Some(reason) => {
                format!(
                    "{row}\n{:STATUS_WIDTH$} {}",
                    "",
                    truncate_str(&reason, LONGEST_REASON, "…")
                )
            }
            None => row,
        }
    }

    fn row(self, run: &Run, task: &Task, status: StyledObject<&str>, time: &str) -> String {
        let mut detail = match (task.remote_id(), task.kind()) {
            _ if let Some(detail) = of_agents_call(run, task) => detail,
            (Some(child), TaskKind::SubWorkflow) => format!("run {child}"),
            (Some(remote), _) => format!("taskId {remote}"),
            (None, _) => task.type_name().to_owned(),
        };
        if task.retry_count > 0 {
            detail = format!("retry {}, {detail}", task.retry_count);
        }
        if let Some(lost @ 1..) = task.usage.map(|usage| usage.calls_in_doubt as usize) {
            detail = format!("{} in doubt, {detail}", count(lost, "call"));
        }
        let (reference, width) = (printable(&label(run, task)), self.reference);
        let indent = styled("│ ".repeat(self.depth)).dim();
        let detail = styled(printable(&detail)).dim();
        format!("{status:STATUS_WIDTH$} {indent}{reference:width$} {time:>8}  {detail}")
    }
}

/// An agent's tasks are labelled by what they do.
pub fn label(run: &Run, task: &Task) -> String {
    let agent = task.agent().map_or("", |agent| &run.tasks[agent].spec.reference);
    match (task.spec.role, run.tool_call(task).map(|call| call.name)) {
        (Some(Role::Turn), _) => format!("{agent}: turn {}", task.iteration()),
        (_, Some(tool)) => format!("{agent}: {tool:.64}"),
        _ => run.full_reference(task),
    }
}

fn of_agents_call(run: &Run, task: &Task) -> Option<String> {
    let short = |value: &Value| truncate_str(&value.to_string(), LONGEST_DATA, "…").into_owned();
    if let Some(call) = run.tool_call(task) {
        let result = task.output.get("result").map(|result| format!(" = {}", short(result)));
        return Some(short(&call.arguments) + &result.unwrap_or_default());
    }
    let model = task.model().filter(|_| task.has_fallbacks())?;
    let tokens = task.usage.map(|usage| usage.tokens()).filter(|tokens| *tokens > 0);
    Some(tokens.map_or(model.clone(), |tokens| format!("{model}, {tokens} tokens")))
}

/// Reasons carry ids for looking things up on a server. Here they are on the lines above.
pub fn without_ids(reason: &str, run: &Run, task: Option<&Task>) -> String {
    let (own, remote) = (run.id.to_string(), task.and_then(Task::remote_id));
    let is_aside = |word: &str| {
        let inside = word.strip_prefix('(').and_then(|word| word.strip_suffix(')'));
        let of_run = inside.and_then(|id| id.rsplit_once('.')).map(|(run, _)| run);
        of_run.is_some_and(|id| id == own || Some(id) == remote)
    };
    let rest = reason.split(' ').filter(|word| !is_aside(word)).collect::<Vec<_>>().join(" ");
    remote.map_or(rest.clone(), |id| rest.replacen(&format!("its task {id}:"), "its task:", 1))
}

pub fn title(run: &Run) -> String {
    format!(
        "{} {}",
        styled(printable(&run.start.name)).bold(),
        styled(format!("run {}", run.id)).dim()
    )
}

/// Formats usage as the API gives it.
pub fn usage(usage: &Value) -> String {
    let number = |key: &str| usage[key].as_u64().unwrap_or(0) as usize;
    let usd = usage["usd"].as_f64().unwrap_or(0.0);
    let cost = format!("${usd:.*}", if usd < 1.0 { 5 } else { 2 });
    let cost =
        if usage["estimated_usd"].as_f64() > Some(0.0) { format!("up to {cost}") } else { cost };
    let cost = match number("calls_in_doubt") {
        0 => cost,
        some => format!("{cost}, {} in doubt", count(some, "call")),
    };
    let cost = match number("unpriced_calls") {
        0 => cost,
        some => format!("{cost} and {} with no price", count(some, "call")),
    };
    format!("{}, {} tokens, {cost}", count(number("model_calls"), "model call"), number("tokens"))
}

pub fn verdict(run: &Run) -> String {
    let (name, status) = (printable(&run.start.name), run.status);
    let took = run.updated.saturating_sub(run.created);
    let words = styled(status.as_str().to_lowercase().replace('_', " ")).bold();
    let words = if status == RunStatus::Completed { words.green() } else { words.red() };
    format!("{} {words} after {}", styled(name).bold(), span(took))
}

pub fn span(millis: Millis) -> String {
    let seconds = millis / 1000;
    match seconds {
        0 => format!("{millis} ms"),
        1..60 => format!("{seconds}.{} s", millis % 1000 / 100),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}
