//! `for_each`, and a `parallel` with a quorum. Each item or branch is a lane: a scope that holds its steps.

use convoke_calls::{Cause, Failure, TaskNo, TaskStatus};
use convoke_plan::{FanOut, Kind, Lanes, Node, NodeId};
use serde_json::{Value, json};

use crate::decide::{Attempt, Decision};
use crate::log::Event;
use crate::state::{Frame, Task};

impl Task {
    fn lane_index(&self) -> usize {
        self.spec.frame.map_or(0, |frame| frame.pass.saturating_sub(1))
    }

    /// A fork keeps a lane that its fan-out had cancelled, so as not to run it after all.
    fn is_failed_lane(&self) -> bool {
        self.status.is_bad() && !(self.is_reused && self.status == TaskStatus::Canceled)
    }
}

impl Decision<'_> {
    pub(super) fn move_lane(&mut self, task: TaskNo, node: &Node, first: NodeId) {
        let frame = self.only_pass(task);
        if self.finish_steps(first, frame).is_some() {
            self.complete(task, node, json!({}));
        }
    }

    pub(crate) fn conclude_lane(&mut self, lane: TaskNo, owner: TaskNo) {
        self.emit(Event::Passed(lane));
        if let Some(node) = self.node(owner)
            && let Kind::FanOut(fan_out) = &node.kind
        {
            self.move_fan_out(owner, &node, fan_out);
        }
    }

    /// Begins lanes while there is room, and ends once the result is known.
    pub(super) fn move_fan_out(&mut self, owner: TaskNo, node: &Node, fan_out: &FanOut) {
        let (count, most_open) = match self.lane_count(owner, fan_out) {
            Ok(count) => (count, fan_out.most_open()),
            Err(why) => return self.fail(owner, Failure::terminal(why)),
        };
        let need = fan_out.need.of(count);
        let kept = self.task(owner).kept_passes.filter(|kept| kept.are_all);
        let to_begin = kept.map_or(count, |kept| kept.count.min(count));
        loop {
            let passes = self.task(owner).passes.as_deref();
            let (begun, open, succeeded, failed) = passes
                .map_or((0, 0, 0, 0), |it| (it.current, it.unpassed, it.succeeded, it.failed));
            if count.saturating_sub(failed) < need || fan_out.stops_early && succeeded >= need {
                break;
            }
            let next = fan_out.lanes.get(begun).filter(|_| begun < to_begin);
            match (passes.and_then(|it| it.stopped.first()), next) {
                _ if open >= most_open => return,
                (Some(&stopped), _) => self.revive_lane(stopped),
                (None, Some(lane)) => {
                    let frame = Some(Frame { owner, pass: begun + 1 });
                    self.schedule(
                        &self.cx.plan.nodes[lane.node],
                        Attempt { frame, ..Attempt::default() },
                    );
                }
                (None, None) if open > 0 => return,
                (None, None) => break,
            }
        }
        self.end_fan_out(owner, node, fan_out, false);
    }

    /// Has a fan-out make do with the results that it has.
    pub fn reach_deadline(&mut self, owner: TaskNo) {
        if let Some(node) = self.node(owner)
            && let Kind::FanOut(fan_out) = &node.kind
        {
            self.end_fan_out(owner, &node, fan_out, true);
        }
    }

    fn lane_count(&self, owner: TaskNo, fan_out: &FanOut) -> Result<usize, String> {
        let count = match (&fan_out.lanes, &self.task(owner).spec.input["items"]) {
            (Lanes::Branches(lanes), _) => lanes.len(),
            (Lanes::Items { .. }, Value::Array(items)) => items.len(),
            (Lanes::Items { .. }, other) => {
                let found = other.to_string();
                return Err(format!(
                    "`items` must be a list, and is {found:.80}: check what it refers to"
                ));
            }
        };
        self.cx.limits.check_fork_width(count).map(|()| count)
    }

    /// The lanes that are still open are cancelled with it.
    fn end_fan_out(&mut self, owner: TaskNo, node: &Node, fan_out: &FanOut, is_late: bool) {
        let count = self.lane_count(owner, fan_out).unwrap_or(0);
        let (mut results, mut succeeded, mut failed) = (vec![Value::Null; count], 0, Vec::new());
        let passes = self.task(owner).passes.as_deref();
        for &number in passes.into_iter().flat_map(|passes| &passes.members) {
            let (lane, frame) = (self.task(number), Frame { owner: number, pass: 1 });
            let slot = results.get_mut(lane.lane_index()).zip(fan_out.lanes.get(lane.lane_index()));
            if let Some((result, written)) = slot.filter(|_| lane.status.is_successful()) {
                (*result, succeeded) = (self.last_output(written.first_step, frame), succeeded + 1);
            } else if lane.is_failed_lane()
                && passes.is_some_and(|it| !it.stopped.contains(&number))
            {
                failed.push(lane);
            }
        }
        let (what, output) = match &fan_out.lanes {
            Lanes::Items { .. } => {
                let error =
                    |lane: &&Task| json!({ "index": lane.lane_index(), "error": lane.reason });
                let mut output = json!({ "results": null, "succeeded": succeeded });
                (output["results"], output["failed"]) =
                    (results.into(), failed.iter().map(error).collect());
                ("items", output)
            }
            Lanes::Branches(lanes) => {
                ("branches", lanes.iter().map(|it| &it.name).zip(results).collect())
            }
        };
        let need = fan_out.need.of(count);
        if succeeded >= need {
            return self.complete(owner, node, output);
        }
        let last = failed.iter().max_by_key(|lane| lane.task_count_at_end).filter(|_| !is_late);
        let tally = format!("it needs {need} of its {count} {what}");
        let failure = match last {
            Some(lane) => {
                let why = format!("{tally}, and {} failed: {}", failed.len(), lane.why());
                lane.outcome().unwrap_or(Cause::Failed).failure(&why)
            }
            None if is_late => {
                Failure::retryable(format!("{tally}, and had {succeeded} at its deadline"))
            }
            None => Failure::retryable(format!("{tally}, and has {succeeded}")),
        };
        self.fail(owner, failure.with_output(output));
    }
}
