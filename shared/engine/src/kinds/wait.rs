//! WAIT.

use convoke_calls::{Failure, TaskNo};
use convoke_plan::{Node, WaitFor};

use crate::decide::Decision;
use crate::state::Hold;

impl Decision<'_> {
    pub(super) fn wait(&mut self, task: TaskNo, node: &Node, is_new: bool) {
        let (input, now) = (&self.task(task).spec.input, self.cx.now);
        let read = if node.step.written_as.is_some() { WaitFor::read_step } else { WaitFor::read };
        let until = match read(&input["duration"], &input["until"]) {
            Err(why) => return self.fail(task, Failure::terminal(why)),
            Ok(WaitFor::Update) => return self.hold(task, Hold::Person),
            Ok(WaitFor::Span(span)) => now.saturating_add(span),
            Ok(WaitFor::Time(time)) => time,
        };
        if is_new && until > now {
            self.hold(task, Hold::Alarm(until));
        } else {
            self.complete(task, node, (*self.task(task).output).clone());
        }
    }
}
