//! The nodes of the steps that hold others: `parallel`, `for_each` and `loop`.

use serde_json::json;

use super::nodes::Reach;
use super::steps::Builder;
use super::written::{self, Duration, ForEachStep, LoopStep, ParallelStep, Steps, Text};
use crate::problem::join;
use crate::{FanOut, Kind, Lane, Lanes, Need, Node, NodeId, Repeat};

const USUAL_CONCURRENCY: usize = 16;

impl Builder<'_> {
    pub fn parallel(&self, id: &str, step: &ParallelStep, place: &str) -> Node {
        if step.branches.is_empty() {
            self.refuse(&join(place, "branches"), "is empty: give at least one branch");
        }
        let branches = step.branches.iter().map(|(name, it)| (name.clone(), self.first_of(it)));
        if step.need.is_none() && !step.stop_early && step.deadline.is_none() {
            return self.new_node(
                id,
                Kind::Parallel(branches.collect()),
                &json!({}),
                place,
                Reach::Run,
            );
        }
        let count = step.branches.len();
        if step.need.is_some_and(|need| need.0.of(count) > count) {
            self.refuse(
                &join(place, "need"),
                format!("is more than the {count} branches: lower it"),
            );
        }
        let lane = |(name, first)| {
            self.lane(id, &format!("branch-{name}"), Kind::Branch(first), name, first)
        };
        let kind =
            fan_out(Lanes::Branches(branches.map(lane).collect()), step.need, step.stop_early);
        with_deadline(self.new_node(id, kind, &json!({}), place, Reach::Run), step.deadline)
    }

    pub fn for_each(&self, id: &str, step: &ForEachStep, place: &str) -> Node {
        if !step.items.is_array() && !step.items.as_str().is_some_and(|it| it.starts_with("{{")) {
            let why = "must be a list, or one reference to a list, as in \"{{trigger.orders}}\"";
            self.refuse(&join(place, "items"), why);
        }
        let concurrency = step.concurrency.map_or(USUAL_CONCURRENCY, |it| it.0);
        if concurrency == 0 {
            self.refuse(&join(place, "concurrency"), "must be 1 or more");
        }
        let first = self.first_of(&step.steps);
        let lane = self.lane(id, "item", Kind::Item(first), String::new(), first);
        let kind = fan_out(Lanes::Items { lane, concurrency }, step.need, step.stop_early);
        let input = json!({ "items": step.items });
        with_deadline(self.new_node(id, kind, &input, place, Reach::Run), step.deadline)
    }

    pub fn repeat(&self, id: &str, step: &LoopStep, place: &str) -> Node {
        if step.max.0 == 0 {
            self.refuse(&join(place, "max"), "must be 1 or more");
        }
        let kind = Kind::Repeat(Repeat {
            first_step: self.first_of(&step.steps),
            most_passes: step.max.0,
            until: step.until.as_ref().map(|until| self.program(until, &join(place, "until"))),
        });
        self.new_node(id, kind, &json!({}), place, Reach::Run)
    }

    /// Every list has been read by now, so none is empty.
    fn first_of(&self, steps: &Steps) -> NodeId {
        let id = steps.first().and_then(|it| serde_json::from_value(it.value["id"].clone()).ok());
        id.and_then(|Text(id)| self.ids.get(&id).copied()).unwrap_or_default()
    }

    fn lane(
        &self,
        owner: &str,
        suffix: &str,
        kind: Kind,
        name: String,
        first_step: NodeId,
    ) -> Lane {
        let mut lanes = self.lanes.borrow_mut();
        let node = self.new_node(&format!("{owner}:{suffix}"), kind, &json!({}), "", Reach::Run);
        lanes.push(Node { parent: self.ids.get(owner).copied(), ..node });
        Lane { name, node: self.steps.len() + lanes.len() - 1, first_step }
    }
}

fn fan_out(lanes: Lanes, need: Option<written::Need>, stops_early: bool) -> Kind {
    Kind::FanOut(FanOut { lanes, need: need.map_or(Need::ALL, |it| it.0), stops_early })
}

fn with_deadline(mut node: Node, deadline: Option<Duration>) -> Node {
    node.policy.timeouts.deadline = deadline.map(|it| it.0);
    node
}
