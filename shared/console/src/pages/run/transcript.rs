//! What an agent was told, said and called.

use convoke_api::gate::Answer;
use convoke_runtime::TaskKind;
use convoke_runtime::{Plan, Run, TaskNo};
use maud::{Markup, html};
use serde_json::Value;

use super::parts::chosen_task;
use super::task::child;
use crate::parts::data::{self, GLIMPSE};
use crate::parts::paging::Paging;
use crate::parts::status::Status;
use crate::parts::words::{clip, short, spend};
use crate::visit::Visit;

const PAGE: usize = 50;
const MOST_LISTED: usize = 100;

pub(super) fn view(visit: &Visit, run: &Run, plan: &Plan) -> Answer<Markup> {
    let agents: Vec<_> =
        run.shown_tasks().filter(|(_, task)| task.kind() == TaskKind::AgentLoop).collect();
    let wanted = chosen_task(visit, run)?;
    let Some(&(owner, agent)) =
        agents.iter().find(|(it, _)| Some(*it) == wanted).or(agents.first())
    else {
        return Ok(html! {
            p.card.empty { "No agent step has run here. A single model call shows its messages as its task's input and output." }
        });
    };
    let (own, paging) = (run.transcript(plan, owner), Paging::of(visit, PAGE)?);
    // A reused agent has no tasks here, and its output has what was said.
    let reused = agent.output["messages"].as_array().filter(|_| agent.is_reused());
    let total = reused.map_or(own.len(), Vec::len);
    let messages: Vec<(TaskNo, Value)> = match reused {
        Some(said) => paging.cut(said).iter().map(|it| (owner, it.clone())).collect(),
        None => paging
            .cut(&own)
            .iter()
            .map(|(task, it)| (task.unwrap_or(owner), it.to_json()))
            .collect(),
    };
    let (system, own_url) =
        (&agent.spec.input["system_prompt"], visit.task_url(run.task_id(owner)));
    Ok(html! {
        nav #agents.chips aria-label="Agents" {
            @for (number, task) in agents.iter().take(MOST_LISTED) {
                a href=(visit.vary(&[("task", &number.to_string()), ("page", "")])) aria-current=[(*number == owner).then_some("true")] {
                    (Status::of_task(task).tone.sign()) (short(&run.full_reference(task)))
                }
            }
        }
        @if reused.is_some() { p #reused.muted { "This agent's result was reused, so none of these calls was made again." } }
        ol #messages.card.messages {
            @if paging.skip == 0 && !data::is_blank(system) {
                li { span.speaker { "system" } div { (data::block(system, GLIMPSE, &own_url)) } }
            }
            @for (source, message) in &messages { (item(visit, run, *source, message, owner)) }
            @if paging.skip + PAGE >= total && !agent.status.is_successful() {
                li #ending {
                    span.speaker { (Status::of_task(agent)) }
                    div.prose { (clip(agent.reason.as_deref().unwrap_or_default(), GLIMPSE)) }
                }
            }
        }
        (paging.links(visit, total, "message"))
    })
}

fn item(visit: &Visit, run: &Run, source: TaskNo, message: &Value, owner: TaskNo) -> Markup {
    let (task, url) = (&run.tasks[source], visit.task_url(run.task_id(source)));
    let role = message["role"].as_str().unwrap_or_default();
    let calls = message["tool_calls"].as_array().into_iter().flatten();
    let names: Vec<_> = calls.filter_map(|call| call["name"].as_str()).collect();
    html! {
        li.tool[role == "tool"] {
            span.speaker { (clip(role, 20)) }
            div {
                @if source != owner {
                    header {
                        a href=(url) { (short(&task.model().unwrap_or_else(|| task.spec.name.clone()))) }
                        @if role == "tool" || task.is_reused() { (Status::of_task(task)) }
                        @if let Some(child) = child(run, task) {
                            a href={ (visit.run_url(child)) "?view=transcript" } { "↳ the child's transcript" }
                        }
                        @if let Some(usage) = task.usage { span.muted.end { (spend(usage)) } }
                    }
                }
                @if let Some(call) = run.tool_call(task) { (data::block(&call.arguments, GLIMPSE, &url)) }
                @if !data::is_blank(&message["content"]) && (source == owner || !task.is_open()) {
                    @if run.tool_call(task).is_some() { h3 { "The model was told" } }
                    (data::block(&message["content"], GLIMPSE, &url))
                }
                @if !names.is_empty() { p.muted { "Calls " (clip(&names.join(", "), 300)) } }
            }
        }
    }
}
