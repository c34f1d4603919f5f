//! The agent loop. A turn is one pass of the agent's task: a model call, then the tool calls that
//! it asked for. Each is a task of its own, and the next move follows from those that exist. A pass may
//! instead make a summary, or have its prompt refused as too long, and is then no turn.

mod catalog;
mod compaction;
mod function;
mod history;
mod memory;
mod repeats;
mod request;
mod sdk;
mod tool_input;
mod tool_result;
mod transcript;

use convoke_calls::model::flow::{Entry, Turn};
use convoke_calls::model::{ToolCall, wire_name};
use convoke_calls::{Cause, Failure, TaskNo, TaskStatus};
use convoke_expr::Resolved;
use convoke_plan::{Agent, Kind, Node, Plan, Tool};
use serde_json::{Value, json};

use self::history::Window;
pub use self::tool_input::text_input;
use crate::decide::{Attempt, Decision, Member};
use crate::log::Event;
use crate::state::{Frame, Role, Run, Task, Usage, least};

impl Task {
    pub fn is_tool_call(&self) -> bool {
        matches!(self.spec.role, Some(Role::Call { tool: Some(_), .. }))
    }

    fn turn(&self) -> Turn<'_> {
        Turn(&self.output)
    }
}

impl Run {
    pub fn agent_of<'p>(&self, plan: &'p Plan, member: &Task) -> Option<&'p Agent> {
        let owner = &self.tasks[member.spec.role.and(member.spec.frame)?.owner];
        match &plan.nodes[plan.find(&owner.spec.reference)?].kind {
            Kind::AgentLoop(agent) => Some(agent),
            _ => None,
        }
    }

    pub fn tool_of<'p>(&self, plan: &'p Plan, member: &Task) -> Option<&'p Tool> {
        let Role::Call { tool, .. } = member.spec.role? else { return None };
        self.agent_of(plan, member)?.tools.get(tool?)
    }

    pub(crate) fn member_node<'p>(&self, plan: &'p Plan, member: &Task) -> Option<&'p Node> {
        let agent = self.agent_of(plan, member)?;
        match member.spec.role? {
            Role::Discovery { tool } => agent.tools.get(tool)?.discovery.as_ref(),
            Role::Turn | Role::Summary => Some(&agent.turn),
            Role::Call { tool: None, .. } => Some(&agent.refused),
            Role::Call { tool: Some(tool), .. } => Some(&agent.tools.get(tool)?.node),
        }
    }

    /// The call that this task carries out, as the model wrote it.
    pub fn tool_call(&self, task: &Task) -> Option<ToolCall> {
        let Role::Call { turn, index, .. } = task.spec.role? else { return None };
        self.tasks.get(turn)?.turn().call(index)
    }

    fn most_turns(&self, agent: &Agent) -> usize {
        least(Some(agent.max_iterations), self.inheritance.max_iterations).unwrap_or(1) as usize
    }

    fn turns_made(&self, owner: TaskNo) -> usize {
        self.completed_before(owner, usize::MAX, Role::Turn).count()
    }

    /// Every attempt that the agent's task `owner` has made, in order.
    fn members(&self, owner: TaskNo) -> impl Iterator<Item = (TaskNo, &Task)> {
        let all = self.tasks[owner].passes.iter().flat_map(|passes| &passes.all_members);
        all.map(|&number| (number, &self.tasks[number])).filter(|(_, task)| !task.dropped)
    }
}

/// Step ids have no colon, so no step has one of these references.
fn reference(plan: &Plan, agent: &Task, role: Role) -> String {
    let id = &agent.spec.reference;
    match role {
        // The SDKs know the task of a tool call by this prefix.
        Role::Call { index, tool: Some(_), .. } if plan.is_sdk_agent => {
            format!("call_{}:{id}", index + 1)
        }
        Role::Discovery { tool } => format!("{id}:discover{}", tool + 1),
        Role::Turn => format!("{id}:model"),
        Role::Summary => format!("{id}:summary"),
        Role::Call { index, .. } => format!("{id}:tool{}", index + 1),
    }
}

impl Decision<'_> {
    /// Makes the agent's next move. None of its tasks is open.
    pub(crate) fn move_agent(&mut self, owner: TaskNo, node: &Node, agent: &Agent) {
        let pass = self.task(owner).passes.as_ref().map_or(0, |passes| passes.current);
        if pass == 0 {
            return match transcript::opening(self.task(owner)).map(drop) {
                Ok(()) => self.emit(Event::PassBegan(owner)),
                Err(why) => self.fail(owner, Failure::terminal(why)),
            };
        }
        if pass == 1 && self.discover(owner, agent) {
            return;
        }
        let Some(turn) = self.member(owner, Role::Turn).or(self.member(owner, Role::Summary))
        else {
            if let Err(why) = self.run.check_only(owner, agent) {
                return self.fail(owner, Failure::terminal(why));
            }
            let window = self.next_window(owner, agent);
            let role = if window.summarize_until.is_some() { Role::Summary } else { Role::Turn };
            let attempt = self.member_attempt(owner, role, &agent.turn.name);
            return self.schedule(&agent.turn, Attempt { input: window.to_input(), ..attempt });
        };
        let (call, most) = (self.task(turn), self.run.most_turns(agent));
        let (reply, asked) = (call.turn(), call.turn().calls().len());
        if call.spec.role == Some(Role::Summary) || call.status != TaskStatus::Completed {
            self.emit(Event::PassBegan(owner));
        } else if asked == 0 && !reply.is_paused() && reply.fault().is_none() {
            self.complete(owner, node, self.agent_output(owner, turn));
        } else if self.run.turns_made(owner) >= most {
            // The last turn's tool calls are not run, since no model would see their results.
            let why = format!("the agent had not answered after {most} turns, its limit");
            let output = self.agent_output(owner, turn);
            self.fail(owner, Cause::MaxIterations.failure(&why).with_output(output));
        } else if let Err(why) = self.cx.limits.check_fork_width(asked) {
            self.fail(owner, Failure::terminal(format!("of the model's tool calls, {why}")));
        } else if !self.call_tools(owner, agent, turn) {
            match self.run.handed_answer(self.cx.plan, owner) {
                Some(_) => self.complete(owner, node, self.agent_output(owner, turn)),
                None => self.emit(Event::PassBegan(owner)),
            }
        }
    }

    fn member(&self, owner: TaskNo, role: Role) -> Option<TaskNo> {
        let frame = Frame { owner, pass: self.task(owner).iteration() };
        self.run.seen_from(Some(frame), &reference(self.cx.plan, self.task(owner), role))
    }

    fn member_attempt(&self, owner: TaskNo, role: Role, name: &str) -> Attempt {
        let agent = self.task(owner);
        let member =
            Member { role, reference: reference(self.cx.plan, agent, role), name: name.to_owned() };
        let frame = Some(Frame { owner, pass: agent.iteration() });
        Attempt { frame, member: Some(member), ..Attempt::default() }
    }

    /// Schedules the listing of MCP servers' tools. True if any server had yet to be asked.
    fn discover(&mut self, owner: TaskNo, agent: &Agent) -> bool {
        let before = self.run.tasks.len();
        for (place, tool) in agent.tools.iter().enumerate() {
            let role = Role::Discovery { tool: place };
            let is_wanted = tool.name.is_empty() || self.run.inheritance.allows_tool(&tool.name);
            if let Some(node) = tool.discovery.as_ref().filter(|_| is_wanted)
                && self.member(owner, role).is_none()
            {
                self.schedule(node, self.member_attempt(owner, role, &node.name));
            }
        }
        self.run.tasks.len() > before
    }

    /// The input of a tool call's task, for other arguments than the model gave.
    pub(crate) fn tool_input_with(
        &self,
        task: &Task,
        arguments: Value,
    ) -> Option<Result<Resolved, String>> {
        let (agent, call) = (self.run.agent_of(self.cx.plan, task)?, self.run.tool_call(task)?);
        let (catalog, call) =
            (self.run.catalog(task.spec.frame?.owner, agent), ToolCall { arguments, ..call });
        let offered = catalog::find(&catalog, &call);
        Some(offered.and_then(|it| self.tool_input(&agent.tools[it.tool], it, &call.arguments)))
    }

    /// True if any of the turn's calls had no task yet.
    fn call_tools(&mut self, owner: TaskNo, agent: &Agent, turn: TaskNo) -> bool {
        let (before, reply) = (self.run.tasks.len(), self.task(turn).output.clone());
        let catalog = self.run.catalog(owner, agent);
        let mut is_handed_over = false;
        for (index, call) in Turn(&reply).calls().enumerate() {
            let role = |tool| Role::Call { turn, index, tool };
            if [None, Some(0)].into_iter().any(|tool| self.member(owner, role(tool)).is_some()) {
                continue;
            }
            let checked = catalog::find(&catalog, &call).and_then(|offered| {
                if sdk::is_final_handoff(&agent.tools[offered.tool])
                    && std::mem::replace(&mut is_handed_over, true)
                {
                    return Err("the request was already handed to another agent".to_owned());
                }
                Ok((
                    offered,
                    self.tool_input(&agent.tools[offered.tool], offered, &call.arguments)?,
                ))
            });
            let (node, attempt, given) = match checked {
                Ok((offered, input)) => {
                    let node = &agent.tools[offered.tool].node;
                    // A worker's task is named for its queue.
                    let name = if matches!(node.kind, Kind::Simple) {
                        &node.name
                    } else {
                        &offered.shown.name
                    };
                    (node, self.member_attempt(owner, role(Some(offered.tool)), name), Ok(input))
                }
                Err(why) => {
                    let name = wire_name(&call.name);
                    (&agent.refused, self.member_attempt(owner, role(None), &name), Err(why))
                }
            };
            self.schedule(node, Attempt { given: Some(given), ..attempt });
        }
        self.run.tasks.len() > before
    }

    fn agent_output(&self, owner: TaskNo, last_turn: TaskNo) -> Value {
        let members = || self.run.members(owner).map(|(_, task)| task);
        let was_run = |task: &&Task| {
            task.is_tool_call() && task.spec.retry_of.is_none() && task.started.is_some()
        };
        let called = members().filter(was_run).filter_map(|task| self.run.tool_call(task));
        let usage = members().filter_map(|task| task.usage).fold(Usage::default(), Usage::plus);
        let window = Window::of(self.task(last_turn));
        let messages = self.run.history(self.cx.plan, owner, usize::MAX, window);
        let messages = messages.without_memory(self.run.remembered(owner).len()).into_entries();
        let handed = self.run.handed_answer(self.cx.plan, owner);
        let mut output = json!({
            "content": handed.unwrap_or(self.task(last_turn).turn().content()),
            "tools_called": called.map(|call| call.name).collect::<Vec<_>>(),
            "messages": messages.iter().map(Entry::to_json).collect::<Value>(),
            "iterations": self.run.turns_made(owner),
            "usage": usage.to_json(),
        });
        if self.cx.plan.is_sdk_agent {
            output["context"] = self.run.shared_context(self.cx.plan, owner);
        }
        output
    }
}
