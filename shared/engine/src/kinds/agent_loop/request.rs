//! The request that a flow's model call makes.

use convoke_calls::model::flow::{Entry, FlowRequest, Purpose};
use convoke_calls::{Input, TaskNo};
use convoke_plan::{Agent, Plan};

use super::history::Window;
use crate::state::{Frame, Role, Run, Task};

/// After so many in a row, an answer that will not do fails its call, and a fallback is asked.
const MOST_CORRECTIONS: usize = 2;

impl Run {
    /// Every attempt gets the same, but for the model.
    pub fn model_request<'a>(&'a self, plan: &Plan, task: &'a Task) -> FlowRequest<'a> {
        let input = Input(&task.spec.input);
        let lone = |purpose, system, transcript| FlowRequest {
            input,
            purpose,
            system,
            transcript,
            tools: Vec::new(),
        };
        let Some((Frame { owner, pass }, agent)) = task.spec.frame.zip(self.agent_of(plan, task))
        else {
            let prompt = Vec::from_iter(Entry::of_step(input, "prompt"));
            return lone(Purpose::Step, input.text("system_prompt"), prompt);
        };
        let window = Window::of(task);
        let history = self.history(plan, owner, pass, window);
        if let Some(until) = window.summarize_until {
            return lone(Purpose::Summary, None, vec![history.request_for_summary(until)]);
        }
        let tools = Vec::from_iter(self.catalog(owner, agent).into_iter().map(|it| it.shown));
        let thread = self.thread_id().filter(|_| self.tasks[owner].has_memory());
        // With no tools and no thread there is seldom a second call.
        let of_step = || {
            (!tools.is_empty()).then(|| self.task_id(self.tasks[owner].first_attempt).to_string())
        };
        let cache_key = thread.map(|id| id.to_string()).or_else(of_step);
        FlowRequest {
            input,
            purpose: Purpose::Turn { cache_key, may_correct: self.may_correct(owner, agent, pass) },
            system: self.system_prompt(owner, agent),
            transcript: history.into_entries(),
            tools,
        }
    }

    pub(super) fn system_prompt(&self, owner: TaskNo, agent: &Agent) -> Option<String> {
        let own = Input(&self.tasks[owner].spec.input).text("system_prompt");
        let of_servers = self.tool_instructions(owner, agent).into_iter();
        let of_servers =
            of_servers.map(|text| format!("A server of your tools says of them:\n{text}"));
        own.into_iter().chain(of_servers).reduce(|all, next| format!("{all}\n\n{next}"))
    }

    fn may_correct(&self, owner: TaskNo, agent: &Agent, pass: usize) -> bool {
        let turns = Vec::from_iter(self.completed_before(owner, pass, Role::Turn));
        let corrected = turns.iter().rev().take_while(|(_, task)| task.turn().fault().is_some());
        corrected.count() < MOST_CORRECTIONS && turns.len() + 1 < self.most_turns(agent)
    }
}
