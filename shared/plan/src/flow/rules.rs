//! Compiles budgets, hooks and the terms of approvals, for flows and Conductor definitions alike.

use convoke_expr::{Language, check_syntax};
use serde_json::Value;

use super::written::{self, Duration, Number, Verdict};
use crate::fields::Notes;
use crate::problem::{join, suggestion};
use crate::{Act, Approval, Budget, Endpoint, Hook, Judge, Kind, Phase, Plan, Problem, Rules};

pub(super) fn of_flow(flow: &written::Flow, notes: &Notes, refusals: &Notes) -> Rules {
    rules(flow.budget, flow.max_depth, &flow.hooks, "", notes, refusals)
}

/// A hook that names a tool wrongly guards nothing. A name that is like none of the flow's tools may
/// be that of a child's tool, or of an MCP server's.
pub(crate) fn warn_of_misspelt_tools(plan: &Plan, warnings: &Notes) {
    let tools = || {
        let agents = plan.nodes.iter().filter_map(|node| match &node.kind {
            Kind::AgentLoop(agent) => Some(agent),
            _ => None,
        });
        agents.flat_map(|agent| &agent.tools).map(|tool| tool.name.as_str())
    };
    for (index, hook) in plan.rules.hooks.iter().enumerate() {
        let after_key = hook.when.iter().flat_map(|when| when.split(".tool").skip(1));
        let named = after_key.filter_map(|rest| {
            let quoted = rest.trim_start().strip_prefix("==")?.trim_start().strip_prefix('"')?;
            Some(quoted.split_once('"')?.0)
        });
        for name in named.filter(|name| tools().all(|tool| tool != *name)) {
            let cure = suggestion(name, tools());
            if !cure.is_empty() {
                let why = format!("this flow has no tool \"{name}\"{cure}");
                warnings.add(Problem::new(format!("hooks[{index}].when"), why));
            }
        }
    }
}

/// `metadata` is free-form in Conductor, so a key whose value has another type is taken to be meant
/// for another tool.
pub(crate) fn of_metadata(metadata: &Value, notes: &Notes, refusals: &Notes) -> Rules {
    let is_ours = |(key, value): &(&String, &Value)| match key.as_str() {
        "budget" => value.is_object(),
        "hooks" => value.get(0).is_some_and(Value::is_object),
        "max_depth" => value.is_number(),
        _ => false,
    };
    let ours = metadata.as_object().into_iter().flatten().filter(is_ours);
    let ours: Value = ours.map(|(key, value)| (key.clone(), value.clone())).collect();
    let read = written::read::<written::Metadata>(&ours, "metadata", notes);
    read.map(|it| rules(it.budget, it.max_depth, &it.hooks, "metadata", notes, refusals))
        .unwrap_or_default()
}

fn rules(
    spending: Option<written::Budget>,
    max_depth: Option<Number<u32>>,
    hooks: &[written::Hook],
    outer: &str,
    notes: &Notes,
    refusals: &Notes,
) -> Rules {
    let compile = |(index, written)| {
        let place = join(outer, &format!("hooks[{index}]"));
        hook(written, &place, refusals).map_err(|why| notes.add(Problem::new(place, why))).ok()
    };
    Rules {
        budget: budget(spending),
        max_depth: max_depth.map(|levels| levels.0),
        hooks: hooks.iter().enumerate().filter_map(compile).collect(),
    }
}

impl Budget {
    /// Reads one as a flow writes it.
    pub fn read(value: &Value) -> Result<Self, String> {
        let notes = Notes::default();
        match budget(written::read(value, "budget", &notes)) {
            _ if let Some(problem) = notes.into_vec().first() => Err(problem.to_string()),
            none if none == Self::default() => {
                Err("give at least one of usd, tokens, model_calls and time".to_owned())
            }
            budget => Ok(budget),
        }
    }
}

pub(super) fn budget(written: Option<written::Budget>) -> Budget {
    written.map_or_else(Budget::default, |it| Budget {
        usd: it.usd.map(|most| most.0),
        tokens: it.tokens.map(|most| most.0),
        model_calls: it.model_calls.map(|most| most.0),
        time: it.time.map(|most| most.0),
    })
}

fn hook(written: &written::Hook, place: &str, refusals: &Notes) -> Result<Hook, &'static str> {
    let (phase, on) = match (written.before, written.after) {
        (Some(act), None) => (Phase::Before, act),
        (None, Some(act)) => (Phase::After, act),
        _ => return Err("needs exactly one of `before` and `after`"),
    };
    let judge = match (written.then, &written.http) {
        (Some(Verdict::Allow), None) => Judge::Allow,
        (Some(Verdict::Deny), None) => Judge::Deny,
        (Some(Verdict::Ask), None) => Judge::Ask,
        (None, Some(http)) => Judge::Http(endpoint(http, &join(place, "http"), refusals)),
        _ => return Err("needs exactly one of `then` and `http`"),
    };
    if !written.editable.is_empty() && (phase == Phase::After || on == Act::ModelCall) {
        return Err("can have `editable` only `before` a tool_call, a spawn or a task");
    }
    let when = written.when.as_ref().map(|when| when.0.clone());
    if let Some(Err(why)) = when.as_ref().map(|when| check_syntax(Language::Jq, when)) {
        refusals.add(Problem::new(join(place, "when"), format!("does not compile as jq: {why}")));
    }
    let written::Hook { approvers, expires, notify, allow_self, reason, .. } = written;
    let terms = approval(approvers, *expires, notify, *allow_self, place, refusals);
    let approval = Approval { editable: written.editable.clone(), ..terms };
    Ok(Hook { phase, on, when, judge, reason: reason.as_ref().map(|it| it.0.clone()), approval })
}

pub(super) fn approval(
    approvers: &[String],
    expires: Option<Duration>,
    notify: &Option<written::Endpoint>,
    allow_self: bool,
    place: &str,
    refusals: &Notes,
) -> Approval {
    approvers.iter().for_each(|name| refuse_reference(name, &join(place, "approvers"), refusals));
    let notify = notify.as_ref().map(|notify| endpoint(notify, &join(place, "notify"), refusals));
    let (approvers, expires) = (approvers.to_vec(), expires.map(|it| it.0));
    Approval { approvers, expires, notify, allow_self, editable: Vec::new() }
}

pub(super) fn refuse_reference(name: &str, place: &str, refusals: &Notes) {
    if name.contains("{{") {
        refusals.add(Problem::new(place, "takes no reference: write the name itself"));
    }
}

fn endpoint(written: &written::Endpoint, place: &str, refusals: &Notes) -> Endpoint {
    let endpoint = match written {
        written::Endpoint::Url(url) => Endpoint { url: url.clone(), headers: Default::default() },
        written::Endpoint::WithHeaders { url, headers } => Endpoint {
            url: url.clone(),
            headers: headers.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
        },
    };
    let references = endpoint.template().references();
    let is_conductors = |text: &String| text.contains("${");
    if references.iter().any(|found| !found.is_secret || found.malformed.is_some())
        || endpoint.headers.values().chain([&endpoint.url]).any(is_conductors)
    {
        refusals.add(Problem::new(place, "may hold {{secrets.NAME}}, and no other reference"));
    } else if !["http://", "https://", "{{"].iter().any(|start| endpoint.url.starts_with(start)) {
        refusals.add(Problem::new(place, "must be a full http:// or https:// URL"));
    }
    endpoint
}
