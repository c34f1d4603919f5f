//! Questions for the caller, and their answers: HUMAN, `ask`, `ask_user` and a remote agent's.

use convoke_calls::json::{as_text, object, overlay};
use convoke_calls::{CallNo, Failure, TaskNo, agent};
use convoke_plan::{Node, OnQuestion, StepType};
use serde_json::{Value, json};

use crate::decide::{Decision, Refusal};
use crate::log::Event;
use crate::state::{Hold, Intent, QUESTION, Question, QuestionId};

/// The input of an `ask` step, whose prompt may have been a reference to anything.
pub(super) fn ask_input(input: &Value) -> Result<Value, String> {
    match &input[QUESTION] {
        prompt if prompt.is_null() || as_text(prompt).trim().is_empty() => {
            Err("the step's `prompt` is empty: check what it refers to".to_owned())
        }
        prompt => Ok(json!({ QUESTION: as_text(prompt) })),
    }
}

/// A message, or an object that staff gave, as `{content, data, files}`.
fn as_answer(given: &Value) -> Value {
    let text_keys = ["_a2a_text", "content", "message", "result", "answer", "text"];
    let content = text_keys.iter().map(|key| &given[key]).find(|it| it.is_string());
    let files = &given["_a2a_files"];
    // A flow is given a message's text and files under several keys.
    let is_data = |(key, value): &(&String, &Value)| match key.as_str() {
        "content" | "message" | "query" | "result" => Some(*value) != content && **value != "",
        "files" => *value != files,
        key => !key.starts_with("_a2a_"),
    };
    let data: Value = given
        .as_object()
        .into_iter()
        .flatten()
        .filter(is_data)
        .map(|(key, it)| (key, it.clone()))
        .collect();
    let data = if data == json!({}) { given["_a2a_data"][0].clone() } else { data };
    json!({ "content": content, "data": data, "files": files.as_array().unwrap_or(&Vec::new()) })
}

impl Decision<'_> {
    /// Answers the run's open question, once for each message id. With `or_staffs`, it may answer
    /// a task that asks nothing of the caller. False if nothing is asked.
    pub fn reply(&mut self, id: &str, output: Value, or_staffs: bool) -> Result<bool, Refusal> {
        if self.run.has_taken(id) {
            return Ok(true);
        }
        // A question whose time is up takes no answer just because its timer is late, and nor does the next.
        let shown = self.run.question();
        self.expire_deadlines();
        if self.run.status.is_final() {
            return Err(self.wrong_status("take a message"));
        }
        if self.run.question() != shown {
            return Ok(false);
        }
        let staffs = self.run.index.asking.first().filter(|_| or_staffs);
        let staffs = staffs.map(|&task| (task, self.run.question_id(task)));
        let Some((task, to)) = shown.map(|(task, it)| (task, it.id)).or(staffs) else {
            return Ok(false);
        };
        self.check_size("the answer", &output).map_err(Refusal::Invalid)?;
        self.emit(Event::MessageTaken(id.to_owned()));
        if to.asker.run == self.run.id {
            self.answer_question(to, output);
        } else {
            self.emit(Event::QuestionAnswered(task));
            self.emit(Event::Called(None, Intent::PassAnswer { to, answer: output.into() }));
        }
        Ok(true)
    }

    /// Does nothing once that question is closed.
    pub fn answer_question(&mut self, to: QuestionId, given: Value) {
        let number = to.asker.task;
        let task = self.run.tasks.get(number).filter(|it| it.awaits_answer() && !it.dropped);
        if task.is_none() || self.run.question_id(number) != to {
            return;
        }
        let Some(node) = self.node(number) else { return };
        match node.step.written_as {
            _ if self.task(number).delegation.is_some() => {
                self.answer_agent(number, &as_answer(&given))
            }
            Some(StepType::Ask) => self.complete(number, &node, as_answer(&given)),
            _ => self.complete(number, &node, given),
        }
    }

    /// What the child of `task` asks, as of its call `version`.
    pub fn note_childs_question(
        &mut self,
        task: TaskNo,
        version: CallNo,
        question: Option<Question>,
    ) {
        let known = self.run.questions.risen.get(&task).map(|risen| risen.version);
        if task < self.run.tasks.len() && known < Some(version) {
            self.emit(Event::QuestionRaised { task, version, question });
        }
    }

    /// Passes a remote agent's question on, or else fails the step, which has the remote task cancelled.
    pub(crate) fn take_agents_question(&mut self, task: TaskNo, node: &Node, output: Value) {
        let remote = agent::remote_task(&output);
        remote.into_iter().for_each(|remote| self.note_remote_task(task, remote));
        let asks = node.step.on_question == Some(OnQuestion::Ask);
        if asks && remote.is_some() && !self.run.status.is_final() {
            // A poll may find the next question, if the last was answered at the agent itself.
            let is_new = *self.task(task).output != output;
            self.change_delegation(task, |it| {
                it.round += u32::from(it.is_asking && is_new);
                (it.is_asking, it.answer, it.is_predecessors) = (true, None, false);
            });
            self.emit(Event::Progressed(task, is_new.then(|| output.into())));
            return self.hold(task, Hold::Person);
        }
        let cure = if asks { "" } else { "; set `on_question` to `ask`, or to `continue`" };
        let question = agent::question(&output).unwrap_or_default();
        let why =
            format!("the agent did not finish, but asks a question: \"{question:.500}\"{cure}");
        self.fail(task, Failure::terminal(why).with_output(output));
    }

    /// The answer is a message of its own, so until its reply no remote task is known to be at work.
    fn answer_agent(&mut self, task: TaskNo, answer: &Value) {
        let asked = &self.task(task).output;
        let context = asked.get("contextId").unwrap_or(&asked["context_id"]);
        let ids =
            object([("taskId", agent::remote_task(asked).into()), ("contextId", context.clone())]);
        let parts =
            json!({ "text": answer["content"], "data": answer["data"], "files": answer["files"] });
        let follow_up = overlay(&parts, &ids).into();
        self.change_delegation(task, |it| {
            (it.is_asking, it.remote, it.round) = (false, None, it.round + 1);
            it.answer = Some(follow_up);
        });
        self.hold(task, Hold::Nothing);
    }
}
