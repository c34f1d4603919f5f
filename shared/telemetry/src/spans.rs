//! A span for each run and each attempt, named by OpenTelemetry's GenAI conventions.

use convoke_engine::{Cause, Millis, Run, Task, TaskNo, Trace};
use convoke_plan::TaskKind;
use convoke_plan::{CallKind, Kind, Plan};
use url::Url;

use crate::otlp::{CLIENT, ERROR, INTERNAL, SERVER, Span, Status};
use crate::{Happening, content};

/// Without `takes_content` no span holds a run's data, and so no reason either, which may quote it.
pub(crate) fn of(
    run: &Run,
    plan: &Plan,
    trace: Trace,
    happening: Happening,
    takes_content: bool,
) -> Option<Span> {
    let (mut span, outcome, reason) = match happening {
        Happening::RunEnded(_) => (of_run(run, trace), run.outcome(), &run.reason),
        Happening::TaskEnded(number, _) => {
            let (mut span, task) = (of_task(run, plan, number), &run.tasks[number]);
            if takes_content {
                content::add(&mut span, run, plan, task);
            }
            (span, task.outcome(), &task.reason)
        }
        Happening::RunStarted | Happening::Spent(..) => return None,
    };
    span.trace_id = trace.id.to_be_bytes().into();
    span.text("convoke.run.id", Some(run.id));
    span.text("error.type", outcome.map(Cause::as_str));
    let message = reason.clone().filter(|_| takes_content).unwrap_or_default();
    span.status = outcome.map(|_| Status { message, code: ERROR });
    Some(span)
}

fn begun(id: u64, parent: u64, from: Millis, to: Millis) -> Span {
    Span {
        span_id: id.to_be_bytes().into(),
        parent_span_id: if parent == 0 { Vec::new() } else { parent.to_be_bytes().into() },
        kind: INTERNAL,
        start_nanos: from.saturating_mul(1_000_000),
        end_nanos: to.saturating_mul(1_000_000),
        ..Span::default()
    }
}

fn of_run(run: &Run, trace: Trace) -> Span {
    let (start, id) = (&run.start, run.span_id(None, run.reopenings));
    let mut span = match run.resumed.filter(|_| run.reopenings > 0) {
        Some(reopened) => begun(id, run.span_id(None, 0), reopened, run.updated),
        None => begun(id, trace.parent, run.created, run.updated),
    };
    operation(&mut span, "invoke_workflow", Some(&start.name));
    if start.client.is_some() {
        span.kind = SERVER;
    }
    // The conventions have moved from the first of these to the second.
    span.text("gen_ai.workflow.name", Some(&start.name));
    span.text("gen_ai.agent.name", Some(&start.name));
    span.text("gen_ai.conversation.id", start.correlation_id.as_ref());
    span.whole("convoke.workflow.version", Some(start.version.into()));
    span.text("convoke.namespace", Some(run.namespace().as_str()));
    span.text("convoke.status", Some(run.status.as_str()));
    span.text("convoke.forked_from", start.forked_from);
    span
}

fn of_task(run: &Run, plan: &Plan, number: TaskNo) -> Span {
    let task = &run.tasks[number];
    let parent = run.span_id(task.spec.frame.map(|frame| frame.owner), 0);
    let id = run.span_id(Some(number), task.reopenings);
    let mut span = begun(id, parent, task.started.unwrap_or(task.scheduled), run.updated);
    span.name = task.spec.reference.clone();
    let node = run.node(plan, task).ok();
    if let Some(call) = run.tool_call(task) {
        operation(&mut span, "execute_tool", Some(&task.spec.name));
        span.text("gen_ai.tool.name", Some(&task.spec.name));
        span.text("gen_ai.tool.call.id", Some(&call.id));
    } else if let Some(model) = task.model() {
        describe_model_call(&mut span, task, &model);
    } else {
        match node.as_ref().map(|node| &node.kind) {
            Some(Kind::AgentLoop(_)) => describe_agent(&mut span, &task.spec.reference),
            Some(Kind::Call(CallKind::Agent)) => describe_delegation(&mut span, task),
            Some(Kind::Call(_)) => span.kind = CLIENT,
            _ => {}
        }
    }
    span.text("convoke.task.id", Some(run.task_id(number)));
    span.text("convoke.task.reference", Some(run.full_reference(task)));
    span.text("convoke.task.type", Some(task.type_name()));
    span.text("convoke.status", Some(task.status.as_str()));
    span.whole("convoke.task.retry", Some(task.retry_count.into()).filter(|count| *count > 0));
    span.text("convoke.remote.task_id", task.remote_id());
    span.real("convoke.cost_usd", task.usage.map(|usage| usage.usd()).filter(|usd| *usd > 0.0));
    span
}

fn operation(span: &mut Span, name: &str, subject: Option<&str>) {
    span.name = subject.map_or_else(|| name.to_owned(), |subject| format!("{name} {subject}"));
    span.text("gen_ai.operation.name", Some(name));
}

fn describe_model_call(span: &mut Span, task: &Task, model: &str) {
    let ((provider, name), input) =
        (model.split_once('/').unwrap_or(("", model)), &task.spec.input);
    let is_chat = task.kind() != TaskKind::Call(CallKind::TextComplete);
    operation(span, if is_chat { "chat" } else { "text_completion" }, Some(name));
    span.kind = CLIENT;
    let provider = match provider {
        "bedrock" => "aws.bedrock",
        "mistral" => "mistral_ai",
        "grok" => "x_ai",
        other => other,
    };
    span.text("gen_ai.provider.name", Some(provider));
    span.text("gen_ai.request.model", Some(name));
    span.whole(
        "gen_ai.request.max_tokens",
        input["max_tokens"].as_u64().or(input["maxTokens"].as_u64()),
    );
    span.real("gen_ai.request.temperature", input["temperature"].as_f64());
    span.whole("gen_ai.usage.input_tokens", task.usage.map(|usage| usage.input_tokens));
    span.whole("gen_ai.usage.output_tokens", task.usage.map(|usage| usage.output_tokens));
}

fn describe_agent(span: &mut Span, name: &str) {
    operation(span, "invoke_agent", Some(name));
    span.text("gen_ai.agent.name", Some(name));
}

/// An agent goes by its step's name, since its URL may come from data.
fn describe_delegation(span: &mut Span, task: &Task) {
    describe_agent(span, &task.spec.reference);
    span.kind = CLIENT;
    let url = task.spec.input["agentUrl"].as_str().and_then(|url| Url::parse(url).ok());
    span.text("gen_ai.provider.name", Some("a2a"));
    span.text("server.address", url.as_ref().and_then(Url::host_str));
    span.whole("server.port", url.as_ref().and_then(Url::port_or_known_default).map(u64::from));
}
