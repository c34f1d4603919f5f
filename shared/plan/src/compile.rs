//! Builds a plan's nodes from Conductor's nested lists of tasks.

use std::collections::HashMap;

use convoke_expr::{Template, reads_history, snug_copy};
use serde_json::Value;

use crate::fields::{Fields, Notes, sort};
use crate::problem::{join, suggestion};
use crate::{
    Branch, CallKind, Kind, Loop, Members, Node, NodeId, Policy, Problem, Selector, Switch,
    TaskDefs, type_names,
};

pub(crate) struct Compiler<'a> {
    task_defs: &'a TaskDefs,
    notes: &'a Notes,
    nodes: Vec<Node>,
    by_reference: HashMap<String, NodeId>,
    /// Each join, with the task before it. Its members are looked up once all nodes exist.
    joins: Vec<(NodeId, Option<NodeId>)>,
    /// Whether the task came from data, and so may read no secret.
    is_from_data: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(task_defs: &'a TaskDefs, notes: &'a Notes) -> Self {
        let (nodes, by_reference, joins) = Default::default();
        Self { task_defs, notes, nodes, by_reference, joins, is_from_data: false }
    }

    pub fn workflow(mut self, workflow: &Fields) -> (Vec<Node>, HashMap<String, NodeId>) {
        self.required_branch(workflow, "tasks", None);
        for (id, before) in std::mem::take(&mut self.joins) {
            self.nodes[id].kind = self.join(id, before);
        }
        (self.nodes, self.by_reference)
    }

    pub fn lone_task(mut self, written: &Value, is_from_data: bool) -> Option<Node> {
        self.is_from_data = is_from_data;
        let task = Fields::of(written, String::new(), "a task", self.notes)?;
        let id = self.task(&task, None, None);
        if self.nodes[id].kind.task_kind().is_structure() {
            let cure =
                "a task made at run time cannot hold or join others: put it in a sub-workflow";
            task.refuse("type", cure);
        }
        Some(self.nodes.swap_remove(id))
    }

    fn required_branch(
        &mut self,
        owner: &Fields,
        key: &str,
        parent: Option<NodeId>,
    ) -> Option<Branch> {
        let tasks = owner.get(key);
        if tasks.is_null() || tasks.as_array().is_some_and(Vec::is_empty) {
            owner.refuse(key, "is missing or empty: give at least one task");
        }
        self.branch(tasks, join(&owner.place, key), parent)
    }

    fn branch(&mut self, tasks: &Value, place: String, parent: Option<NodeId>) -> Option<Branch> {
        if !tasks.is_array() && !tasks.is_null() {
            let message = format!("must be a list of tasks, not {}", sort(tasks));
            self.notes.add(Problem::new(&place, message));
        }
        let first = self.nodes.len();
        let mut last = None;
        for (index, written) in tasks.as_array()?.iter().enumerate() {
            let place = format!("{place}[{index}]");
            if self.notes.is_full() {
                break;
            }
            let Some(task) = Fields::of(written, place, "a task", self.notes) else { continue };
            let id = self.task(&task, parent, last);
            if let Some(before) = last.replace(id) {
                self.check_fork_is_joined(before, Some(id));
                self.link(before, id);
            }
        }
        self.check_fork_is_joined(last?, None);
        Some(Branch { first, last: last?, end: self.nodes.len() })
    }

    /// Makes `next` follow `node`, and follow the end of each of its cases.
    fn link(&mut self, node: NodeId, next: NodeId) {
        self.nodes[node].next = Some(next);
        if let Kind::Switch(switch) = &self.nodes[node].kind {
            let branches = switch.cases.iter().filter_map(|case| case.1).chain(switch.default);
            for branch in branches.collect::<Vec<_>>() {
                self.link(branch.last, next);
            }
        }
    }

    fn check_fork_is_joined(&self, node: NodeId, after: Option<NodeId>) {
        let node = &self.nodes[node];
        let is_joined = after.is_some_and(|id| matches!(self.nodes[id].kind, Kind::Join(_)));
        if matches!(node.kind, Kind::ForkJoin(_) | Kind::ForkJoinDynamic) && !is_joined {
            let message =
                format!("the fork \"{}\" needs a JOIN task right after it", node.reference);
            self.notes.add(Problem::new(&node.place, message));
        }
    }

    fn task(&mut self, task: &Fields, parent: Option<NodeId>, before: Option<NodeId>) -> NodeId {
        let id = self.nodes.len();
        let name = task.name("name", "the task's name");
        let reference = task.name("taskReferenceName", "a name that is unique in the workflow");
        if let Some(other) = self.by_reference.insert(reference.clone(), id)
            && !reference.is_empty()
        {
            let place = &self.nodes[other].place;
            let message = format!("\"{reference}\" is already used at {place}: rename one of them");
            task.refuse("taskReferenceName", message);
        }
        let written_type = task.text("type").unwrap_or_else(|| "SIMPLE".to_owned());
        // Reserve the node's index before those of the nodes nested in it, and fill it in after
        // them.
        self.nodes.push(Node {
            name,
            optional: task.flag("optional").unwrap_or(false),
            permissive: task.flag("permissive").unwrap_or(false),
            async_complete: task.flag("asyncComplete").unwrap_or(false),
            start_delay: task.seconds("startDelay").unwrap_or(0),
            parent,
            source: snug_copy(task.value).into(),
            place: task.place.clone(),
            ..Node::bare(&reference, Kind::Noop)
        });
        let kind = self.kind(task, &written_type, id, before);
        let policy = self.policy(task, &self.nodes[id], &kind);
        let input = self.input(task, &kind, &policy);
        self.nodes[id].template_defaults = self.template_defaults(task, &kind, &policy);
        let node = &mut self.nodes[id];
        (node.kind, node.policy, node.input) = (kind, policy, input);
        id
    }

    fn template(&self, written: &Value) -> Template {
        if self.is_from_data { Template::parse_data(written) } else { Template::parse(written) }
    }

    /// A task that FORK_JOIN_DYNAMIC makes comes from data, which may name any TaskDef and any URL.
    /// So it gets secrets only from a registered TaskDef, and only if it goes to that name's
    /// workers.
    fn template_defaults(&self, task: &Fields, kind: &Kind, policy: &Policy) -> Option<Template> {
        let given = task.get("inputParameters");
        let mut absent = policy.input_template.clone();
        absent.retain(|key, _| self.is_from_data && given.get(key).is_none());
        let is_trusted = matches!(kind, Kind::Simple) && task.get("taskDefinition").is_null();
        let parse = if is_trusted { Template::parse } else { Template::parse_data };
        (!absent.is_empty()).then(|| parse(&absent.into()))
    }

    fn input(&self, task: &Fields, kind: &Kind, policy: &Policy) -> Template {
        let mut input = task.map("inputParameters");
        for (key, value) in policy.input_template.iter().filter(|_| !self.is_from_data) {
            input.entry(key).or_insert_with(|| value.clone());
        }
        if let (Kind::Call(CallKind::Agent), Some(schema)) = (kind, task.object("outputSchema")) {
            input.entry("outputSchema").or_insert_with(|| schema.clone().into());
        }
        self.template(&input.into())
    }

    fn policy(&self, task: &Fields, node: &Node, kind: &Kind) -> Policy {
        let registered = self.task_defs.get(&node.name).map(|value| Fields {
            value,
            place: format!("(the TaskDef \"{}\")", node.name),
            notes: self.notes,
        });
        let mut policy = match task.inner("taskDefinition").or(registered) {
            Some(def) => Policy::read(&def),
            None => Policy::without_task_def(kind, self.is_from_data),
        };
        if !task.get("retryCount").is_null()
            && let Some(retries) = task.number("retryCount")
        {
            (policy.retries, policy.is_patient) = (retries, false);
        }
        policy.fitted(kind, node.async_complete)
    }

    fn kind(&mut self, task: &Fields, written: &str, id: NodeId, before: Option<NodeId>) -> Kind {
        match written {
            "SWITCH" | "DECISION" => Kind::Switch(self.switch(task, id, written == "DECISION")),
            "FORK_JOIN" => Kind::ForkJoin(self.fork(task, id)),
            "FORK_JOIN_DYNAMIC" => Kind::ForkJoinDynamic,
            "JOIN" => {
                self.joins.push((id, before));
                Kind::Join(Members::Listed(Vec::new()))
            }
            "EXCLUSIVE_JOIN" => {
                self.joins.push((id, before));
                Kind::ExclusiveJoin(Vec::new())
            }
            "DO_WHILE" => self.do_while(task, id).map_or(Kind::Noop, Kind::Loop),
            "SUB_WORKFLOW" => Kind::SubWorkflow(self.sub_workflow(task)),
            "DYNAMIC" => Kind::Dynamic(
                task.required("dynamicTaskNameParam", "the input that names the task"),
            ),
            "EVENT" => {
                let sink = task.required("sink", "\"conductor\" or \"sqs:QUEUE\"");
                Kind::Event { sink: self.template(&sink.into()) }
            }
            other => type_names::plain(other).unwrap_or_else(|| {
                task.refuse("type", type_names::refusal(other));
                Kind::Noop
            }),
        }
    }

    fn switch(&mut self, task: &Fields, id: NodeId, is_decision: bool) -> Switch {
        let selector = if is_decision {
            task.text("caseExpression").map(Selector::Script).unwrap_or_else(|| {
                Selector::Input(task.required("caseValueParam", "the input that holds the case"))
            })
        } else {
            task.required("evaluatorType", "\"value-param\" or \"javascript\"");
            let evaluators = [("value-param", false), ("javascript", true), ("graaljs", true)];
            let expression = task.required("expression", "an input's name, or a script");
            match task.choice("evaluatorType", &evaluators) {
                Some(true) => Selector::Script(expression),
                Some(false) | None => Selector::Input(expression),
            }
        };
        let written = task.object("decisionCases").into_iter().flatten();
        let cases: Vec<_> = written
            .map(|(key, tasks)| {
                let place = join(&task.place, &format!("decisionCases.{key}"));
                (key.clone(), self.branch(tasks, place, Some(id)))
            })
            .collect();
        if cases.is_empty() {
            task.refuse("decisionCases", "is missing or empty: give at least one case");
        }
        let place = join(&task.place, "defaultCase");
        let default = self.branch(task.get("defaultCase"), place, Some(id));
        Switch { selector, cases, default, is_decision }
    }

    fn fork(&mut self, task: &Fields, id: NodeId) -> Vec<Branch> {
        let written = task.list("forkTasks");
        if written.is_empty() {
            task.refuse("forkTasks", "is missing or empty: give a list of tasks for each branch");
        }
        let place = |index| join(&task.place, &format!("forkTasks[{index}]"));
        let branches = written.iter().enumerate();
        branches.filter_map(|(index, tasks)| self.branch(tasks, place(index), Some(id))).collect()
    }

    fn do_while(&mut self, task: &Fields, id: NodeId) -> Option<Loop> {
        let condition = task.text("loopCondition");
        let items = Some(task.get("items")).filter(|items| !items.is_null() && *items != "");
        let inputs = task.get("inputParameters");
        let has_list = items.is_some() || !inputs["_items"].is_null() || !inputs["items"].is_null();
        if condition.is_none() && !has_list {
            task.refuse("loopCondition", "is missing: give a condition, or `items` to go over");
        }
        let reference = &self.nodes[id].reference;
        Some(Loop {
            reads_history: condition.as_ref().is_some_and(|code| reads_history(code, reference)),
            condition,
            items: items.map(Template::parse),
            body: self.required_branch(task, "loopOver", Some(id))?,
        })
    }

    fn sub_workflow(&self, task: &Fields) -> Template {
        let mut param = task.map("subWorkflowParam");
        match task.inner("subWorkflowParam") {
            None => task.refuse("subWorkflowParam", "is missing: give the child's name in it"),
            Some(fields) if fields.get("workflowDefinition").is_null() => {
                fields.name("name", "the name of the workflow to run");
            }
            Some(fields) if fields.get("workflowDefinition").is_object() => {
                param.shift_remove("workflowDefinition");
            }
            Some(_) => {}
        }
        self.template(&param.into())
    }

    fn join(&self, id: NodeId, before: Option<NodeId>) -> Kind {
        let node = &self.nodes[id];
        let task = Fields { value: &node.source, place: node.place.clone(), notes: self.notes };
        let fork = before.map(|fork| (fork, &self.nodes[fork].kind));
        let only_listed = task.get("metadata")["convoke.join"] == "listed";
        match (&node.kind, fork) {
            (Kind::ExclusiveJoin(_), _) => Kind::ExclusiveJoin(
                [self.members(&task, "joinOn"), self.members(&task, "defaultExclusiveJoinTask")]
                    .concat(),
            ),
            (_, Some((fork, Kind::ForkJoinDynamic))) => Kind::Join(Members::Forked(fork)),
            (_, Some((_, Kind::ForkJoin(branches))))
                if task.list("joinOn").is_empty() && !only_listed =>
            {
                Kind::Join(Members::Listed(branches.iter().map(|branch| branch.last).collect()))
            }
            _ => Kind::Join(Members::Listed(self.members(&task, "joinOn"))),
        }
    }

    fn members(&self, task: &Fields, key: &str) -> Vec<NodeId> {
        let find = |(index, name): (usize, String)| {
            let found = self.by_reference.get(&name).copied();
            if found.is_none() && !self.notes.is_full() {
                let hint = suggestion(&name, self.nodes.iter().map(|node| node.reference.as_str()));
                task.refuse(
                    &format!("{key}[{index}]"),
                    format!("no task is named \"{name}\"{hint}"),
                );
            }
            found
        };
        task.texts(key).into_iter().enumerate().filter_map(find).collect()
    }
}
