//! Lists a flow's steps, and links their nodes.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;

use super::model_steps::mentions_files;
use super::written::{Common, Flow, Later, Models, NamedStep, Number, Step, Text};
use crate::fields::Notes;
use crate::problem::{join, suggestion};
use crate::{Kind, Node, NodeId, OnDoubt, Problem, TaskDefs};

const LONGEST_ID: usize = 128;

pub(super) struct Listed {
    pub common: Common,
    pub step: Step,
    pub place: String,
    /// The place of the list that holds it, or an undo's own. A step leads only to others of its list.
    pub list: String,
    below: Option<String>,
    /// The id of the step that holds it.
    parent: Option<String>,
    /// The step's own retries, or else those of the step that holds it.
    pub retries: Option<Number<u32>>,
}

pub(super) struct Builder<'a> {
    pub model: Option<&'a Models>,
    pub mentions_files: bool,
    pub task_defs: &'a TaskDefs,
    pub notes: &'a Notes,
    pub refusals: &'a Notes,
    /// In the order of the nodes, which puts the entry first.
    pub steps: Vec<Listed>,
    pub ids: HashMap<String, NodeId>,
    /// The nodes of lanes, which follow those of the steps.
    pub lanes: RefCell<Vec<Node>>,
}

impl<'a> Builder<'a> {
    pub fn new(
        flow: &'a Flow,
        document: &serde_json::Value,
        task_defs: &'a TaskDefs,
        notes: &'a Notes,
        refusals: &'a Notes,
    ) -> Option<Self> {
        let (steps, ids, lanes) = Default::default();
        let (model, mentions_files) = (flow.model.as_ref(), mentions_files(document));
        let mut builder =
            Self { model, mentions_files, task_defs, notes, refusals, steps, ids, lanes };
        builder.check_models(flow.model.as_ref(), "");
        builder.list(&flow.steps, "steps", None, None);
        // A step that could not be read would make every mention of it a second problem.
        if !notes.is_empty() {
            return None;
        }
        let entry = flow
            .entry_step
            .as_ref()
            .map_or(Some(0), |id| builder.find(id, "steps", "entry_step"))?;
        builder.steps.swap(0, entry);
        builder.ids = builder.steps.iter().map(|it| it.common.id.0.clone()).zip(0..).collect();
        Some(builder)
    }

    fn list(
        &mut self,
        steps: &[Later<NamedStep>],
        list: &str,
        parent: Option<&str>,
        retries: Option<Number<u32>>,
    ) {
        if steps.is_empty() {
            self.refuse(list, "is empty: give at least one step");
        }
        let mut above: Option<NodeId> = None;
        for (index, written) in steps.iter().enumerate().take_while(|_| !self.notes.is_full()) {
            let place = format!("{list}[{index}]");
            let Some((common, step)) = Step::read(&written.value, &place, self.notes) else {
                continue;
            };
            let (id, number, retries) =
                (common.id.0.clone(), self.steps.len(), common.retries.or(retries));
            self.claim_id(&id, &join(&place, "id"));
            if let Some(above) = above.replace(number) {
                self.steps[above].below = Some(id.clone());
            }
            let (bodies, undo) = (step.bodies(), common.undo.clone());
            let (list, parent) = (list.to_owned(), parent.map(str::to_owned));
            self.steps.push(Listed {
                common,
                step,
                place: place.clone(),
                list,
                below: None,
                parent,
                retries,
            });
            for (keys, steps) in &bodies {
                self.list(steps, &join(&place, keys), Some(&id), retries);
            }
            if let Some(undo) = undo {
                self.list_undo(undo, number);
            }
        }
    }

    fn list_undo(&mut self, mut written: Value, undone: NodeId) {
        let Listed { common, place, parent, .. } = &self.steps[undone];
        let (id, place, parent) = (undo_id(&common.id.0), join(place, "undo"), parent.clone());
        if !written.is_object() {
            let why = "must be one step, with a `type` and no id: for several, write a subflow";
            return self.refuse(&place, why);
        }
        for key in
            ["id", "next", "on_error", "undo"].into_iter().filter(|key| !written[key].is_null())
        {
            self.refuse(&join(&place, key), "has no meaning in an undo: remove it");
        }
        written.as_object_mut().map(|keys| keys.insert("id".to_owned(), id.as_str().into()));
        let Some((common, step)) = Step::read(&written, &place, self.notes) else { return };
        if !step.bodies().is_empty() || matches!(step, Step::Switch(_) | Step::Return(_)) {
            let why = "an undo is one step that does work: for several, write a subflow";
            self.refuse(&join(&place, "type"), why);
        }
        let (list, retries) = (place.clone(), common.retries);
        self.ids.insert(id, self.steps.len());
        self.steps.push(Listed { common, step, place, list, below: None, parent, retries });
    }

    fn claim_id(&mut self, id: &str, place: &str) {
        let is_plain = id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        if id.is_empty() || id.len() > LONGEST_ID || !is_plain || id.contains("__") {
            self.refuse(
                place,
                format!(
                    "must be 1 to {LONGEST_ID} letters, digits, hyphens and single underscores"
                ),
            );
        } else if id == "workflow" {
            self.refuse(place, "\"workflow\" is reserved: choose another id");
        } else if let Some(other) = self.ids.insert(id.to_owned(), self.steps.len()) {
            let other = &self.steps[other].place;
            self.refuse(
                place,
                format!("\"{id}\" is already the id of {other}: rename one of them"),
            );
        }
    }

    pub fn refuse(&self, place: &str, why: impl Into<String>) {
        self.notes.add(Problem::new(place, why));
    }

    /// The steps around `step`, innermost first.
    pub fn holders<'s>(&'s self, step: &'s Listed) -> impl Iterator<Item = &'s Listed> {
        let holder = |it: &Listed| Some(&self.steps[*self.ids.get(it.parent.as_ref()?)?]);
        std::iter::successors(holder(step), move |it| holder(it))
    }

    pub fn no_step(&self, id: &str) -> String {
        let named = self.steps.iter().filter(|it| it.list != it.place);
        let hint = suggestion(id, named.map(|it| it.common.id.0.as_str()));
        format!("no step has the id \"{id}\"{hint}")
    }

    pub fn find(&self, Text(id): &Text, list: &str, place: &str) -> Option<NodeId> {
        match self.ids.get(id) {
            Some(&found) if self.steps[found].list == list => return Some(found),
            Some(_) => self.refuse(
                place,
                format!("\"{id}\" is not in {list}: no step leads into or out of a branch, a for_each or a loop"),
            ),
            None if self.notes.is_full() => {}
            None => self.refuse(place, self.no_step(id)),
        }
        None
    }

    pub fn nodes(&self) -> Option<Vec<Node>> {
        let mut nodes = Vec::from_iter(self.steps.iter().map(|listed| self.node(listed)));
        nodes.append(&mut self.lanes.borrow_mut());
        self.notes.is_empty().then_some(nodes)
    }

    /// Refuses it where it would protect nothing.
    pub fn set_on_doubt(&self, node: &mut Node, written: Option<OnDoubt>, place: &str) {
        match (written, &node.kind) {
            (None, _) => {}
            (Some(on_doubt), Kind::Call(_) | Kind::Simple) => node.policy.on_doubt = on_doubt,
            (Some(_), _) => self.refuse(
                &join(place, "on_doubt"),
                "is for a call that Convoke sends: put it on an http, lambda or a2a step or tool, an mcp or worker tool, an llm_call, or a task that calls out or has a worker",
            ),
        }
    }

    fn node(&self, listed: &Listed) -> Node {
        let Listed { common, place, list, .. } = listed;
        let find = |id: &Option<Text>, key| self.find(id.as_ref()?, list, &join(place, key));
        let known = |id: &Option<String>| self.ids.get(id.as_ref()?).copied();
        let mut node = self.bare_node(listed);
        node.reference.clone_from(&common.id.0);
        node.policy.adjust(
            listed.retries.map(|it| it.0),
            common.timeout.map(|it| it.0),
            &node.kind,
        );
        self.set_on_doubt(&mut node, common.on_doubt, place);
        node.next =
            if common.next.is_some() { find(&common.next, "next") } else { known(&listed.below) };
        (node.on_error, node.parent) = (find(&common.on_error, "on_error"), known(&listed.parent));
        node.step.when = common.when.as_ref().map(|when| self.program(when, &join(place, "when")));
        node.step.undo = self.ids.get(&undo_id(&common.id.0)).copied();
        node.step.is_undo = list == place;
        if matches!(node.kind, Kind::Return) && common.when.is_none() {
            node.next = None;
            common.next.iter().for_each(|_| {
                self.refuse(&join(place, "next"), "nothing follows a return: remove this")
            });
        }
        let source = std::sync::Arc::make_mut(&mut node.source);
        source["taskReferenceName"] = common.id.0.as_str().into();
        if let Some(Text(next)) = &common.next {
            source["next"] = next.as_str().into();
        }
        node
    }
}

/// Step ids have no colon, so no step has this one.
fn undo_id(step: &str) -> String {
    format!("{step}:undo")
}
