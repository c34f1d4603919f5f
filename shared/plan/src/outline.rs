//! A plan as boxes and arrows, for whatever draws it.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Agent, FanOut, Kind, Lanes, Node, NodeId, Plan, StepType};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// A run begins with the first shape.
    pub shapes: Vec<Shape>,
    /// Without the `Way::Back` arrows, these form no cycle.
    pub arrows: Vec<Arrow>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub title: String,
    /// What sort of thing it is, in a word or two.
    pub caption: String,
    pub covers: Covers,
}

/// What a shape stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Covers {
    Node(NodeId),
    /// The tasks that this FORK_JOIN_DYNAMIC makes.
    Items(NodeId),
    /// Every node in the branches of a FORK_JOIN that is too wide to draw.
    Branches(Vec<NodeId>),
    /// These places in an agent's allowlist.
    Tools(NodeId, Range<usize>),
}

/// Between two places in `Outline::shapes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub way: Way,
    /// Empty if it needs none.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Onward,
    OnError,
    /// From the end of a loop's body to the loop.
    Back,
    /// From an agent to a tool.
    Uses,
    /// From a step to its undo.
    Undo,
}

impl Outline {
    /// More than `widest` branches of one FORK_JOIN, or tools of one agent, become one shape.
    pub fn of(plan: &Plan, widest: usize) -> Self {
        let is_wide: Vec<_> = plan.nodes.iter().map(|node| entries(node).len() > widest).collect();
        let mut tracer = Tracer {
            plan,
            outline: Self::default(),
            places: HashMap::new(),
            known: HashMap::new(),
        };
        let mut folded = HashMap::<NodeId, Vec<NodeId>>::new();
        let mut drawn = Vec::new();
        for id in (0..plan.nodes.len()).filter(|&id| !plan.nodes[id].kind.task_kind().is_lane()) {
            match plan.ancestors(id).filter(|&fork| is_wide[fork]).last() {
                Some(fork) => folded.entry(fork).or_default().push(id),
                None => drawn.push(id),
            }
        }
        for &id in &drawn {
            let node = &plan.nodes[id];
            let place = tracer.add(node.reference.clone(), &caption(node), Covers::Node(id));
            tracer.places.insert(id, place);
        }
        for (place, &id) in drawn.iter().enumerate() {
            tracer.trace(place, id, folded.remove(&id));
            if let Kind::AgentLoop(agent) = &plan.nodes[id].kind {
                tracer.add_tools(place, id, agent, widest);
            }
        }
        tracer.outline
    }
}

struct Tracer<'p> {
    plan: &'p Plan,
    outline: Outline,
    places: HashMap<NodeId, usize>,
    /// The arrows so far, so that cases which lead to one place share one.
    known: HashMap<(usize, usize, Way), usize>,
}

impl Tracer<'_> {
    fn add(&mut self, title: String, caption: &str, covers: Covers) -> usize {
        self.outline.shapes.push(Shape { title, caption: caption.to_owned(), covers });
        self.outline.shapes.len() - 1
    }

    fn join(&mut self, from: usize, to: usize, way: Way, label: &str) {
        let arrows = &mut self.outline.arrows;
        let place = *self.known.entry((from, to, way)).or_insert(arrows.len());
        match arrows.get_mut(place) {
            Some(arrow) => arrow.label.extend([", ", label]),
            None => arrows.push(Arrow { from, to, way, label: label.to_owned() }),
        }
    }

    fn point(&mut self, from: usize, to: NodeId, way: Way, label: &str) {
        if let Some(&to) = self.places.get(&to) {
            self.join(from, to, way, label);
        }
    }

    /// Points to `first`, or with none to whatever comes once node `id` is over.
    fn lead(&mut self, from: usize, id: NodeId, first: Option<NodeId>, label: &str) {
        if let Some(first) = first {
            return self.point(from, first, Way::Onward, label);
        }
        let plan = self.plan;
        for around in std::iter::once(id).chain(plan.ancestors(id)) {
            let node = &plan.nodes[around];
            if around != id && matches!(node.kind, Kind::Loop(_) | Kind::Repeat(_)) {
                self.point(from, around, Way::Back, "");
            }
            if let Some(next) = node.next {
                return self.point(from, next, Way::Onward, label);
            }
        }
    }

    fn trace(&mut self, place: usize, id: NodeId, folded: Option<Vec<NodeId>>) {
        let node = &self.plan.nodes[id];
        match (&node.kind, folded) {
            (_, Some(members)) => {
                let title = format!("{} branches", entries(node).len());
                self.add_group(place, id, title, Covers::Branches(members));
            }
            (Kind::ForkJoinDynamic, _) => {
                self.add_group(place, id, "each item".to_owned(), Covers::Items(id));
            }
            _ if node.step.is_undo => {}
            (Kind::FanOut(FanOut { lanes: Lanes::Items { lane, .. }, .. }), _) => {
                self.lead(place, id, Some(lane.first_step), "each item");
            }
            (Kind::ForkJoin(_) | Kind::Parallel(_) | Kind::FanOut(_) | Kind::Repeat(_), _) => {
                for (name, first) in entries(node) {
                    self.lead(place, id, Some(first), name);
                }
            }
            (Kind::Switch(switch), _) => {
                for (case, branch) in &switch.cases {
                    let branch = branch.or_else(|| switch.branch_for(case));
                    self.lead(place, id, branch.map(|it| it.first), case);
                }
                self.lead(place, id, switch.default.map(|it| it.first), "otherwise");
            }
            (Kind::Goto(goto), _) => {
                for (case, step) in &goto.cases {
                    self.lead(place, id, Some(*step), case);
                }
                self.lead(place, id, goto.default, "otherwise");
            }
            (Kind::Loop(repeated), _) => self.lead(place, id, Some(repeated.body.first), ""),
            (Kind::Terminate | Kind::Return, _) => {}
            _ => self.lead(place, id, None, ""),
        }
        if let Some(handler) = node.on_error {
            self.point(place, handler, Way::OnError, "on error");
        }
        if let Some(undo) = node.step.undo {
            self.point(place, undo, Way::Undo, "undo");
        }
    }

    fn add_group(&mut self, place: usize, fork: NodeId, title: String, covers: Covers) {
        let group = self.add(title, "in parallel", covers);
        self.join(place, group, Way::Onward, "");
        self.lead(group, fork, None, "");
    }

    fn add_tools(&mut self, place: usize, id: NodeId, agent: &Agent, widest: usize) {
        let count = agent.tools.len();
        if count > widest {
            let all = self.add(format!("{count} tools"), "tools", Covers::Tools(id, 0..count));
            return self.join(place, all, Way::Uses, "");
        }
        for (index, tool) in agent.tools.iter().enumerate() {
            let title = if tool.name.is_empty() { "MCP server" } else { &tool.name };
            let one = self.add(title.to_owned(), "tool", Covers::Tools(id, index..index + 1));
            self.join(place, one, Way::Uses, "");
        }
    }
}

/// The name and the first node of each branch that runs beside others.
fn entries(node: &Node) -> Vec<(&str, NodeId)> {
    match &node.kind {
        Kind::ForkJoin(branches) => branches.iter().map(|branch| ("", branch.first)).collect(),
        other => other.bodies(),
    }
}

fn caption(node: &Node) -> String {
    let kind = match node.kind {
        Kind::Simple => "worker".to_owned(),
        Kind::Program(_) => "jq".to_owned(),
        _ if node.step.written_as == Some(StepType::A2a) => "a2a".to_owned(),
        _ => node.kind.task_kind().name().to_lowercase().replace('_', " "),
    };
    if node.step.when.is_some() { format!("{kind}, conditional") } else { kind }
}
