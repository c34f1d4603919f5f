//! Checks on the paths through a flow, which may only go forwards. Only an agent or a loop repeats.

use std::collections::HashSet;

use crate::fields::Notes;
use crate::problem::join;
use crate::{Kind, Node, NodeId, Plan, Problem};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    Ongoing,
    Done,
}

/// Where a step can lead, each with the key that says so.
fn exits(node: &Node) -> Vec<(&'static str, NodeId)> {
    let mut exits = Vec::from_iter(node.on_error.map(|to| ("on_error", to)));
    let mut next = node.next;
    if let Kind::Goto(goto) = &node.kind {
        exits.extend(goto.cases.iter().map(|(_, to)| ("cases", *to)));
        exits.extend(goto.default.map(|to| ("default", to)));
        next = next.filter(|_| goto.default.is_none());
    }
    exits.extend(next.map(|to| ("next", to)));
    exits
}

/// The steps that may run after `from`, or inside it.
fn reach(plan: &Plan, from: NodeId) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; plan.nodes.len()], vec![from]);
    while let Some(id) = pending.pop() {
        let node = &plan.nodes[id];
        let exits = exits(node).into_iter().map(|(_, to)| to);
        for to in exits.chain(node.kind.bodies().into_iter().map(|(_, first)| first)) {
            if !std::mem::replace(&mut reached[to], true) {
                pending.push(to);
            }
        }
    }
    reached
}

/// Warns of paths that are allowed, but seldom intended.
pub(crate) fn warn_of_odd_paths(plan: &Plan, warnings: &Notes) {
    // Reachability is computed separately for each step, which would be too slow for a huge flow.
    const MOST_TRACED: usize = 500;
    let falls_to = |node: &Node| node.next.filter(|_| node.source["next"].is_null());
    let name = |id: NodeId| &plan.nodes[id].reference;
    let warn = |node: &Node, why: String| warnings.add(Problem::new(&node.place, why));
    let reached = reach(plan, 0);
    for (id, node) in plan.nodes.iter().enumerate().take(MOST_TRACED) {
        if node.step.is_undo || node.kind.task_kind().is_lane() {
            continue;
        }
        if id > 0 && !reached[id] {
            warn(node, "never runs, since no step leads to it".to_owned());
        }
        if let Some(handler) = node.on_error.filter(|&to| falls_to(node) == Some(to)) {
            let handler = name(handler);
            warn(node, format!("goes on to \"{handler}\" when it succeeds too: give it a `next`"));
        }
        let is_beside_others =
            plan.ancestors(id).any(|it| !matches!(plan.nodes[it].kind, Kind::Repeat(_)));
        if matches!(node.kind, Kind::Return) && is_beside_others {
            let cure = "to end only the branch, let it run out of steps";
            warn(node, format!("ends the whole run, and stops the other branches: {cure}"));
        }
        if let Kind::Goto(goto) = &node.kind {
            let cases = || goto.cases.iter().map(|(_, to)| *to);
            let targets: HashSet<NodeId> = cases().chain(goto.default).collect();
            if let Some(to) =
                falls_to(node).filter(|to| goto.default.is_none() && targets.contains(to))
            {
                warn(
                    node,
                    format!("sends any other value to \"{}\" too: give it a `default`", name(to)),
                );
            }
            for case in cases().chain(goto.default).map(|case| &plan.nodes[case]) {
                if let Some(to) = falls_to(case).filter(|to| targets.contains(to)) {
                    warn(
                        case,
                        format!(
                            "goes on to \"{}\", another case of its switch: give it a `next`",
                            name(to)
                        ),
                    );
                }
            }
        }
        let later = reach(plan, id);
        for found in node.input.references().iter().filter(|it| it.text.starts_with("steps")) {
            if found
                .root
                .as_deref()
                .and_then(|root| plan.find(root))
                .is_some_and(|it| it == id || later[it])
            {
                warn(
                    node,
                    format!(
                        "{{{{{}}}}} is always null, since that step has not run yet",
                        found.text
                    ),
                );
            }
        }
    }
}

pub(super) fn refuse_cycles(nodes: &[Node], notes: &Notes) {
    let mut visits = vec![Visit::NotYet; nodes.len()];
    for first in 0..nodes.len() {
        let mut path = vec![(first, exits(&nodes[first]))];
        while let Some((from, untried)) =
            path.last_mut().filter(|(id, _)| visits[*id] != Visit::Done)
        {
            let from = *from;
            visits[from] = Visit::Ongoing;
            match untried.pop().map(|(key, to)| (key, to, visits[to])) {
                Some((_, to, Visit::NotYet)) => path.push((to, exits(&nodes[to]))),
                Some((_, _, Visit::Done)) => {}
                Some((key, to, Visit::Ongoing)) => {
                    let round =
                        path.iter().map(|(id, _)| *id).skip_while(|id| *id != to).chain([to]);
                    let names: Vec<&str> = round.map(|id| nodes[id].reference.as_str()).collect();
                    let why = format!(
                        "makes a cycle ({}): a step runs only once, unless it is in a loop",
                        names.join(" -> ")
                    );
                    return notes.add(Problem::new(join(&nodes[from].place, key), why));
                }
                None => {
                    visits[from] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
}
