//! Which MCP session each task uses. The sessions themselves are kept outside the log.

use convoke_calls::{Cause, RunId, RunStatus, TaskNo, TaskStatus};
use convoke_plan::{CallKind, TaskKind};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::state::{Run, Task};

const TOOL_CALL: TaskKind = TaskKind::Call(CallKind::CallMcpTool);

/// A session that a call was made for, and that is yet to be ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenSession {
    /// The first task to use it, whose input reaches the server.
    pub task: TaskNo,
    pub has_completed_calls: bool,
}

/// One task's use of a session.
pub struct McpUse {
    pub key: String,
    pub task: TaskNo,
    pub is_agents: bool,
    /// Earlier tool calls may have left state in the session.
    pub follows_calls: bool,
    /// How many tasks the run has. If the session is found lost, all of these were scheduled unaware of that.
    pub task_count: usize,
}

impl Task {
    pub(crate) fn is_mcp(&self) -> bool {
        self.kind() == TOOL_CALL || self.kind() == TaskKind::Call(CallKind::ListMcpTools)
    }

    fn may_have_left_state(&self) -> bool {
        self.kind() == TOOL_CALL
            && self.status == TaskStatus::Completed
            && !self.spec.has_own_session
    }

    /// The agent that the task works for.
    pub fn agent(&self) -> Option<TaskNo> {
        self.spec.role.and(self.spec.frame).map(|frame| frame.owner)
    }
}

impl Run {
    /// Tasks share a session if they work for the same agent, or for none, and reach the server in
    /// the same way. A secret counts by its name, so a session outlasts its rotation.
    pub(crate) fn mcp_session_key(&self, task: &Task) -> Option<String> {
        if !task.is_mcp() {
            return None;
        }
        let input = &task.spec.input;
        let headers = input["headers"].as_object().into_iter().flatten();
        let mut headers: Vec<_> = headers.map(|(name, it)| (name.to_lowercase(), it)).collect();
        headers.sort_by(|(a, _), (b, _)| a.cmp(b));
        let secrets = task.spec.secrets.iter();
        let secrets =
            secrets.filter(|site| matches!(site.top_key(), Some("mcpServer" | "headers")));
        let mut secrets: Vec<&str> = secrets.map(|site| site.name()).collect();
        secrets.sort_unstable();
        let identity = json!([self.id, task.agent(), input["mcpServer"], headers, secrets]);
        Some(RunId::derive(&["mcp", &identity.to_string()]).to_string())
    }

    pub fn mcp_use(&self, number: TaskNo) -> Option<McpUse> {
        let task = &self.tasks[number];
        let key = self.mcp_session_key(task)?;
        // After a fork or a retry the session is new, but the model still reads of its earlier calls.
        let follows_calls = match task.agent().and_then(|it| self.tasks[it].passes.as_ref()) {
            Some(passes) => passes.all_members.iter().map(|&it| &self.tasks[it]).any(|earlier| {
                earlier.may_have_left_state()
                    && !earlier.dropped
                    && earlier.spec.input["mcpServer"] == task.spec.input["mcpServer"]
            }),
            None => self.mcp_sessions.get(&key).is_some_and(|it| it.has_completed_calls),
        };
        let (is_agents, task_count) = (task.agent().is_some(), self.tasks.len());
        Some(McpUse { key, task: number, is_agents, follows_calls, task_count })
    }

    pub fn has_open_mcp_session(&self, key: &str) -> bool {
        self.mcp_sessions.contains_key(key)
    }

    /// Whether the task's MCP call is to be cancelled: the run was killed, or the task's time is up,
    /// or that of a step or the run around it. After any other ending, the call may finish.
    pub fn cancels_mcp_call(&self, task: TaskNo) -> bool {
        let task = &self.tasks[task];
        let around = self.frames_from(task.spec.frame).map(|(owner, _)| &self.tasks[owner]);
        let is_timed_out = |it: &Task| it.outcome() == Some(Cause::TimedOut);
        let is_late = around.chain([task]).any(is_timed_out) || self.status == RunStatus::TimedOut;
        task.is_mcp() && !task.is_open() && (is_late || self.is_killed)
    }

    pub(crate) fn note_mcp_call(&mut self, task: TaskNo) {
        if let Some(key) = self.mcp_session_key(&self.tasks[task]) {
            self.mcp_sessions
                .entry(key)
                .or_insert(OpenSession { task, has_completed_calls: false });
        }
    }

    pub(crate) fn note_mcp_result(&mut self, task: TaskNo) {
        let task = &self.tasks[task];
        if task.may_have_left_state()
            && task.has_called
            && let Some(key) = self.mcp_session_key(task)
            && let Some(session) = self.mcp_sessions.get_mut(&key)
        {
            session.has_completed_calls = true;
        }
    }

    pub(crate) fn note_mcp_session_ended(&mut self, task: TaskNo) {
        if let Some(key) = self.mcp_session_key(&self.tasks[task]) {
            self.mcp_sessions.remove(&key);
        }
    }

    /// A task of each session whose step or run has ended, and that has no call in flight.
    pub(crate) fn finished_mcp_sessions(&self) -> Vec<TaskNo> {
        let is_finished = |(key, session): &(&String, &OpenSession)| {
            let agent = self.tasks[session.task].agent();
            let mut in_flight = self.calls.values().filter_map(|call| call.task);
            agent.map_or(self.status.is_final(), |agent| !self.tasks[agent].is_open())
                && !in_flight.any(|it| self.mcp_session_key(&self.tasks[it]).as_ref() == Some(key))
        };
        self.mcp_sessions.iter().filter(is_finished).map(|(_, session)| session.task).collect()
    }
}
