//! Turns a model's arguments into the input of the task that carries the call out. They are data:
//! nothing in them is expanded, and they cannot reach the inputs that the flow wrote.

use convoke_calls::json::{as_text, object, one_or_many, overlay};
use convoke_calls::{TaskStatus, agent};
use convoke_expr::{Resolved, SecretSite, Template, percent_encode};
use convoke_plan::{Node, Tool, ToolSource};
use serde_json::{Value, json};

use super::catalog::Offered;
use crate::decide::{Decision, Viewpoint};
use crate::state::{QUESTION, Role, Run, Task};

/// After this many failed answers a question is given up, since its task may be gone for good.
const MOST_ANSWERS: u32 = 2;

/// The inputs that a flow gets when it is called with text, whoever calls it.
pub fn text_input(text: &Value) -> Value {
    json!({ "message": text, "query": text, "_a2a_text": text })
}

impl Decision<'_> {
    pub(super) fn tool_input(
        &self,
        tool: &Tool,
        offered: &Offered,
        args: &Value,
    ) -> Result<Resolved, String> {
        let from = Viewpoint::of(self.task(offered.owner));
        let added = match &tool.source {
            ToolSource::Http { placed } => {
                return self.http_input(&tool.node, placed, from, args);
            }
            ToolSource::Function => args.clone(),
            ToolSource::SdkWorker { .. } => self.worker_input(offered.owner, args),
            ToolSource::SdkAgent { name, handoff } => {
                json!({ "subWorkflowName": name, "workflowInput": self.agent_input(offered.owner, *handoff, args) })
            }
            ToolSource::Lambda => json!({ "payload": args }),
            ToolSource::Ask => json!({ QUESTION: args["question"] }),
            ToolSource::A2a => {
                overlay(&json!({ "text": args["message"] }), &self.run.conversation(offered))
            }
            ToolSource::Mcp { .. } => json!({ "method": offered.method, "arguments": args }),
            ToolSource::Flow(name) => {
                json!({ "subWorkflowName": name, "workflowInput": text_input(&args["message"]) })
            }
            ToolSource::Spawn => {
                let text = args.get("task").filter(|task| !task.is_null()).map(text_input);
                let input = overlay(&args["input"], &text.unwrap_or_default());
                json!({ "subWorkflowName": args["flow_ref"], "workflowInput": input, "agent_type": args["agent_type"] })
            }
        };
        let written = self.resolve(&tool.node.input, from);
        written.fault.clone().map_or(Ok(()), Err)?;
        Ok(Resolved { value: overlay(&added, &written.value), ..written })
    }

    fn http_input(
        &self,
        node: &Node,
        placed: &[String],
        from: Viewpoint,
        args: &Value,
    ) -> Result<Resolved, String> {
        let mut input = self.resolve_with(&node.input, from, args);
        let written = as_text(&node.source["inputParameters"]["uri"]);
        let spread = self.with_query_spread(&written, args);
        let mut template = Template::parse_flow(&json!({ "uri": spread }));
        template.mark_url(&["uri"]);
        let for_url = self.resolve_with(&template, from, args);
        for_url.fault.map_or(Ok(()), Err)?;
        let mut url = as_text(&for_url.value["uri"]);
        let is_in_url = |site: &SecretSite| site.top_key() == Some("uri");
        input.secrets.retain(|site| !is_in_url(site));
        input.secrets.extend(for_url.secrets.into_iter().filter(is_in_url));
        let method = as_text(&input.value["method"]).to_uppercase();
        if matches!(method.as_str(), "GET" | "HEAD" | "DELETE") {
            let has = |url: &str, name: &str| {
                let query = url.split_once('?').map_or("", |(_, query)| query);
                query.split('&').any(|it| it.split('=').next() == Some(name))
            };
            for (name, value) in args.as_object().into_iter().flatten() {
                let key = percent_encode(name);
                if placed.contains(name) || has(&written, &key) || has(&url, &key) {
                    continue;
                }
                for value in one_or_many(value).iter().filter(|value| !value.is_null()) {
                    url.push(if url.contains('?') { '&' } else { '?' });
                    url.push_str(&format!("{key}={}", percent_encode(&as_text(value))));
                }
            }
        } else if input.value.get("body").is_none() {
            input.value["body"] = args.clone();
        }
        input.value["uri"] = url.into();
        Ok(input)
    }

    /// Rewrites each `key={{args.NAME}}` in a written URL's query: it goes if the argument is null,
    /// and is repeated for each item of a list.
    fn with_query_spread(&self, written: &str, args: &Value) -> String {
        let Some((base, query)) = written.split_once('?') else { return written.to_owned() };
        let spread = |pair: &str| {
            let (key, reference) = pair.split_once('=')?;
            let path = reference.strip_prefix("{{")?.strip_suffix("}}")?.trim();
            if !path.starts_with("args.") || path.contains("}}") {
                return None;
            }
            let template = Template::parse_flow(&reference.into());
            let items = match self.resolve_with(&template, Viewpoint::default(), args).value {
                Value::Null => Vec::new(),
                Value::Array(items) => items,
                _ => return None,
            };
            // Encoded text has no braces, so it cannot become a reference.
            let items = items.iter().filter(|item| !item.is_null());
            Some(items.map(|item| format!("{key}={}", percent_encode(&as_text(item)))).collect())
        };
        let pairs = query.split('&').flat_map(|it| spread(it).unwrap_or(vec![it.to_owned()]));
        match pairs.collect::<Vec<String>>().join("&") {
            query if query.is_empty() => base.to_owned(),
            query => format!("{base}?{query}"),
        }
    }
}

impl Run {
    /// The inputs by which a call to a remote agent stays in the step's context with it, and answers
    /// its oldest open question.
    fn conversation(&self, offered: &Offered) -> Value {
        let is_to_it = |task: &&Task| matches!(task.spec.role, Some(Role::Call { tool, .. }) if tool == Some(offered.tool));
        // Each open question, with the number of answers to it that failed.
        let (mut latest, mut questions) = (&Value::Null, Vec::<(&Value, u32)>::new());
        let calls = self.members(offered.owner).map(|(_, task)| task).filter(is_to_it);
        for call in calls.filter(|call| !call.retried && (call.is_open() || call.started.is_some()))
        {
            questions.retain_mut(|(asked, failures)| {
                let is_its_answer = asked["taskId"] == call.spec.input["taskId"];
                *failures += u32::from(is_its_answer);
                !is_its_answer || call.failed_to_send() && *failures < MOST_ANSWERS
            });
            if call.status == TaskStatus::Completed && agent::is_question(&call.output) {
                questions.push((&call.output, 0));
            }
            if call.output.get("contextId").is_some() {
                latest = &call.output;
            }
        }
        let question = questions.first().map(|(asked, _)| *asked);
        let from = question.unwrap_or(latest);
        object([
            ("taskId", question.map(|asked| asked["taskId"].clone()).unwrap_or_default()),
            ("contextId", from["contextId"].clone()),
            ("sessionId", from["sessionId"].clone()),
        ])
    }
}

impl Task {
    /// Whether it ended badly with no word from the agent's task.
    fn failed_to_send(&self) -> bool {
        let is_heard =
            self.delegation.as_ref().is_some_and(|it| it.has_failed || it.remote.is_some());
        self.outcome().is_some() && !is_heard
    }
}
