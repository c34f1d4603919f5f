//! Every route there is. The server and the OpenAPI document are both built from this list.

use axum::http::Method;
use convoke_runtime::Scope::{A2a, Admin, Approve, Read, Run, Work};

use crate::access::Access::{self, Needs};
use crate::rest::{
    controls, costs, definitions, erasures, flows, keys, listing, releases, runs, server, starts,
    threads, transfer, trees, updates, upkeep, webhooks, workers,
};
use crate::route::Route;
use crate::{a2a, ag_ui, agents, mcp};

pub(crate) const GET: Method = Method::GET;
pub(crate) const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
pub(crate) const DELETE: Method = Method::DELETE;

pub(crate) fn routes() -> Vec<Route> {
    let plain = [
        (Access::Open, open()),
        (Access::ANY_CALLER, for_any_caller()),
        (Needs(&[Read]), reading()),
        (Needs(&[Read, Approve]), showing_approvals()),
        (Needs(&[Run]), starting().into_iter().map(Route::adding_work).collect()),
        (Needs(&[Run, A2a]), conversing()),
        (Needs(&[A2a]), chatting()),
        (Needs(&[Work]), working()),
        (Needs(&[Admin]), overseeing()),
    ];
    let audited = [
        (Needs(&[Run]), controlling()),
        (Needs(&[Run, Work]), answering()),
        (Needs(&[Approve]), approving()),
        (Needs(&[Run, Approve]), responding()),
        (Needs(&[Admin]), changing()),
    ];
    let ruled = |(access, routes): (Access, Vec<Route>)| {
        routes.into_iter().map(move |it| it.access(access))
    };
    let audited = audited.into_iter().flat_map(ruled).map(Route::audited);
    plain.into_iter().flat_map(ruled).chain(audited).chain(a2a::routes()).collect()
}

#[rustfmt::skip]
fn open() -> Vec<Route> {
    vec![
        Route::new(GET, "/health", server::health, "Say that the server is up")
            .also_at(&["/api/health"]),
        Route::new(GET, "/ready", server::ready, "Say that the server takes work; 503 while it stops"),
        Route::new(POST, "/api/token", server::token,
            "Trade the API key for a token; 404 if the server has no key"),
        Route::new(POST, "/api/webhooks/{name}", webhooks::receive,
            "Start a run for a signed event, once").adding_work(),
    ]
}

#[rustfmt::skip]
fn for_any_caller() -> Vec<Route> {
    vec![
        Route::new(GET, "/api/openapi.json", server::openapi, "Get this document"),
    ]
}

#[rustfmt::skip]
fn reading() -> Vec<Route> {
    vec![
        Route::new(POST, "/api/metadata/workflow/validate", definitions::validate,
            "Check a definition without registering it"),
        Route::new(GET, "/api/metadata/workflow", definitions::all,
            "List every version of every definition"),
        Route::new(GET, "/api/metadata/workflow/latest-versions", definitions::latest,
            "List the highest version of every definition"),
        Route::new(GET, "/api/metadata/workflow/names", definitions::names,
            "List the workflows' names"),
        Route::new(GET, "/api/metadata/workflow/names-and-versions", definitions::all_versions,
            "List the versions of every workflow"),
        Route::new(GET, "/api/metadata/workflow/{name}", definitions::one,
            "Get a definition, with its defaults filled in"),
        Route::new(GET, "/api/metadata/workflow/{name}/versions", definitions::versions,
            "List the versions of a workflow"),
        Route::new(GET, "/api/metadata/taskdefs", definitions::task_defs, "List the TaskDefs"),
        Route::new(GET, "/api/metadata/taskdefs/{name}", definitions::task_def, "Get a TaskDef"),
        Route::new(GET, "/api/workflow/{nameOrId}", runs::read, "Get the run with this id"),
        Route::new(GET, "/api/workflow/{id}/status", runs::status, "Get a run's status"),
        Route::new(GET, "/api/workflow/{id}/tasks", runs::tasks, "Get a page of a run's tasks"),
        Route::new(GET, "/api/workflow/{id}/events", runs::events,
            "Get a page of a run's commits, each with its raw events"),
        Route::new(GET, "/api/workflow/{id}/stream", ag_ui::listen,
            "Follow a run's text, tool calls and subagents as AG-UI events, until it ends or asks"),
        Route::new(GET, "/metrics", server::metrics,
            "Get the namespace's metrics for Prometheus; 404 on AWS, where CloudWatch has them"),
        Route::new(GET, "/api/workflow/running/{name}", listing::running,
            "List the ids of a workflow's open runs"),
        Route::new(GET, "/api/workflow/{name}/correlated/{correlationId}", listing::correlated,
            "List a workflow's runs that have a correlation id"),
        Route::new(POST, "/api/workflow/{name}/correlated", listing::correlated_with_each,
            "List a workflow's runs for each of several correlation ids"),
        Route::new(POST, "/api/workflow/correlated/batch", listing::correlated_in_any,
            "List several workflows' runs for each of several correlation ids"),
        Route::new(GET, "/api/workflow/search", listing::summaries, "Search for runs' summaries"),
        Route::new(GET, "/api/workflow/search-v2", listing::runs,
            "Search for runs, which come without their tasks"),
        Route::new(GET, "/api/tasks/queue/size", workers::queue_size,
            "Count the tasks of a type that wait for a worker"),
        Route::new(GET, "/api/tasks/queue/sizes", workers::queue_sizes,
            "Count the tasks of several types that wait for a worker"),
        Route::new(GET, "/api/tasks/queue/all", workers::all_queues,
            "Count the tasks in every queue, which is named TYPE or DOMAIN:TYPE"),
        Route::new(GET, "/api/tasks/{taskId}", runs::task, "Get a task"),
        Route::new(GET, "/api/tasks/{taskId}/log", runs::log, "Get a task's log"),
        Route::new(GET, "/api/flows/{ref}", flows::get, "Get a flow as it was written"),
        Route::new(GET, "/api/releases", releases::list, "List the releases, newest first"),
        Route::new(GET, "/api/workflow/{id}/evidence", trees::evidence,
            "List the artifacts of a run and all under it, oldest first"),
        Route::new(GET, "/api/workflow/{id}/fork", controls::repeated_calls,
            "List the calls that a fork from this step would make again"),
        Route::new(GET, "/api/workflow/{id}/usage", trees::usage,
            "Get the tokens and cost of a run, and of its tree"),
        Route::new(GET, "/api/cost", costs::sum, "Sum the tokens and cost of all runs, in groups"),
        Route::new(POST, "/api/agent/compile", agents::definitions::compile,
            "Check an SDK's agent, and get the flow that it runs as"),
        Route::new(GET, "/api/agent/list", agents::definitions::list, "List the deployed agents"),
        Route::new(GET, "/api/agent/{name}", agents::definitions::get, "Get a deployed agent's configuration"),
        Route::new(GET, "/api/agent/{id}/status", agents::status::status,
            "Get an agent's answer, or what it waits for"),
        Route::new(GET, "/api/agent/stream/{id}", agents::stream::stream, "Follow an agent's run until it ends"),
        Route::new(GET, "/api/agent/execution/{id}", agents::executions::read,
            "Get an agent's run, with its tasks and tokens").also_at(&["/api/agent/executions/{id}"]),
        Route::new(GET, "/api/agent/executions", agents::executions::search, "Search for agents' runs"),
    ]
}

#[rustfmt::skip]
fn showing_approvals() -> Vec<Route> {
    vec![
        Route::new(GET, "/api/workflow/{id}/approvals", trees::approvals,
            "List the approvals that wait in a run or under it"),
        Route::new(GET, "/api/approvals/{taskId}", trees::approval, "Get an approval that waits"),
    ]
}

#[rustfmt::skip]
fn starting() -> Vec<Route> {
    vec![
        Route::new(POST, "/api/workflow", starts::start, "Start a run"),
        // OpenAPI wants one name for this parameter under every method.
        Route::new(POST, "/api/workflow/{nameOrId}", starts::start_by_name,
            "Start a run of the workflow of this name, with the body as its input"),
        Route::new(POST, "/api/workflow/execute/{name}/{version}", starts::execute,
            "Start a run, and wait until it ends, stops at a WAIT task, or the time is up"),
        Route::new(POST, "/api/workflow/test", starts::test,
            "Try a workflow on mock results, with no outside call and no stored run"),
        Route::new(POST, "/api/agent/deploy", agents::definitions::deploy,
            "Register or replace an SDK's agent; unless it is deployed in that form, this needs the scope admin").audited(),
        Route::new(POST, "/api/agent/start", agents::start::start,
            "Start an SDK's agent; one that is not deployed in that form needs the scope admin"),
    ]
}

#[rustfmt::skip]
fn conversing() -> Vec<Route> {
    vec![
        Route::new(GET, "/api/threads/{flow}/{thread}", threads::read, "Get the messages of a thread"),
        Route::new(DELETE, "/api/threads/{flow}/{thread}", threads::erase, "Erase a thread, with its runs").audited_without_name(),
    ]
}

#[rustfmt::skip]
fn chatting() -> Vec<Route> {
    vec![
        Route::new(POST, "/ag-ui/{name}", ag_ui::run, "Send a flow a message or an answer, as AG-UI specifies").adding_work(),
        Route::new(POST, "/mcp", mcp::http::post, "List and call the workflows that are tools, as MCP specifies").adding_work(),
    ]
}

#[rustfmt::skip]
fn controlling() -> Vec<Route> {
    vec![
        Route::new(PUT, "/api/workflow/{id}/pause", controls::pause,
            "Pause a run: open tasks may finish, and no new one is scheduled").also_at(&["/api/agent/{id}/pause"]),
        Route::new(PUT, "/api/workflow/{id}/resume", controls::resume, "Resume a paused run")
            .also_at(&["/api/agent/{id}/resume"]),
        Route::new(POST, "/api/agent/{id}/stop", agents::status::stop, "Cancel an agent's run, unless it has ended"),
        Route::new(POST, "/api/agent/{id}/signal", agents::status::signal, "Is refused, and says what to do instead"),
        Route::new(POST, "/api/workflow/{id}/retry", controls::retry,
            "Give the failed tasks of an ended run another attempt"),
        Route::new(POST, "/api/workflow/{id}/restart", controls::restart,
            "Run an ended run again from the top, under the same id"),
        Route::new(POST, "/api/workflow/{id}/rerun", controls::rerun,
            "Run an ended run again from one of its tasks, under the same id"),
        Route::new(POST, "/api/workflow/{id}/fork", controls::fork,
            "Start a new run from one of this run's steps, with the results before that step"),
        Route::new(PUT, "/api/workflow/{id}/skiptask/{ref}", controls::skip,
            "Skip a task that the run has not come to yet"),
        Route::new(DELETE, "/api/workflow/{nameOrId}", controls::terminate,
            "Terminate the run with this id").also_at(&["/api/agent/{id}/cancel"]),
        Route::new(POST, "/api/workflow/{id}/cancel", controls::cancel,
            "End a run and all under it; calls in flight finish"),
        Route::new(POST, "/api/workflow/{id}/kill", controls::kill,
            "End a run and all under it, and cut off calls in flight"),
        Route::new(POST, "/api/tasks/{workflowId}/{ref}/{status}/sync", updates::by_reference_sync,
            "Update an open task, and get its run"),
        Route::new(POST, "/api/tasks/{workflowId}/{status}/signal", updates::signal,
            "Update the first open WAIT task of a run or of its children"),
        Route::new(POST, "/api/tasks/{workflowId}/{status}/signal/sync", updates::signal_sync,
            "Update the first open WAIT task, and then wait as execute does"),
    ]
}

#[rustfmt::skip]
fn working() -> Vec<Route> {
    vec![
        Route::new(GET, "/api/tasks/poll/{taskType}", workers::poll, "Take a task"),
        Route::new(GET, "/api/tasks/poll/batch/{taskType}", workers::poll_batch,
            "Take tasks, waiting if there is none"),
        Route::new(POST, "/api/tasks", workers::report, "Report a task's result or progress"),
        Route::new(POST, "/api/tasks/update-v2", workers::report_and_poll,
            "Report a task's result, and take the next task of its type and domain"),
        Route::new(POST, "/api/tasks/{taskId}/log", workers::add_log, "Add to a task's log"),
    ]
}

#[rustfmt::skip]
fn answering() -> Vec<Route> {
    vec![
        Route::new(POST, "/api/tasks/{workflowId}/{ref}/{status}", updates::by_reference,
            "Update an open task, laying the body over its output"),
    ]
}

#[rustfmt::skip]
fn approving() -> Vec<Route> {
    vec![
        Route::new(POST, "/api/approvals/{taskId}/approve", trees::approve, "Say yes"),
        Route::new(POST, "/api/approvals/{taskId}/deny", trees::deny, "Say no"),
    ]
}

#[rustfmt::skip]
fn responding() -> Vec<Route> {
    vec![
        Route::new(POST, "/api/agent/{id}/respond", agents::status::respond,
            "Answer the approval that the caller was shown, with the scope approve, or a question, with the scope run"),
    ]
}

#[rustfmt::skip]
fn changing() -> Vec<Route> {
    vec![
        Route::new(POST, "/api/metadata/workflow", definitions::create,
            "Register a definition; 409 if that version exists"),
        Route::new(PUT, "/api/metadata/workflow", definitions::upsert,
            "Register or replace definitions: all of them, or none"),
        Route::new(DELETE, "/api/metadata/workflow/{name}/{version}", definitions::delete,
            "Unregister a version; its runs go on"),
        Route::new(POST, "/api/metadata/taskdefs", definitions::upsert_task_defs,
            "Register or replace TaskDefs"),
        Route::new(PUT, "/api/metadata/taskdefs", definitions::upsert_task_defs,
            "Register or replace TaskDefs"),
        Route::new(DELETE, "/api/metadata/taskdefs/{name}", definitions::delete_task_def,
            "Unregister a TaskDef"),
        Route::new(DELETE, "/api/workflow/{id}/remove", erasures::remove,
            "Erase a run and the runs that it waited for, terminating those that are open")
            .also_at(&["/api/workflow/{id}/terminate-remove"]),
        Route::new(POST, "/api/workflow/{id}/erasure", erasures::erase,
            "Erase a run with every run that it started, and their forks"),
        Route::new(POST, "/api/erasures", erasures::erase_label,
            "Erase the runs that have a label, and take it out of the totals and the audit log"),
        Route::new(POST, "/api/workflow/{id}/budget", controls::raise_budget,
            "Raise the budgets that stopped a run to this `usd`, `tokens`, `model_calls` or `time`, and retry it"),
        Route::new(PUT, "/api/flows/{ref}", flows::put, "Register or replace a YAML flow"),
        Route::new(DELETE, "/api/flows/{ref}", flows::delete, "Unregister a flow; its runs go on"),
        Route::new(DELETE, "/api/agent/{name}", agents::definitions::delete, "Unregister an agent; its runs go on"),
        Route::new(POST, "/api/releases", releases::apply,
            "Make one release of definitions, flows and TaskDefs, and give the difference"),
        Route::new(POST, "/api/releases/rollback", releases::roll_back,
            "Make an earlier release current, and give the difference"),
        Route::new(POST, "/api/keys", keys::create, "Make a key"),
        Route::new(DELETE, "/api/keys/{id}", keys::revoke, "Revoke a key"),
        Route::new(POST, "/api/workflow/{id}/freeze", transfer::freeze,
            "Stop a run for a move; false while it has calls in flight, so ask again"),
        Route::new(POST, "/api/imports", transfer::import,
            "Store one entry of an export file; a run is stored frozen"),
        Route::new(POST, "/api/workflow/{id}/thaw", transfer::thaw, "Have a frozen run go on"),
        Route::new(POST, "/api/doctor", upkeep::doctor,
            "Check the deployment, with small runs that are then removed; needs its own key"),
        Route::new(POST, "/api/redrive", upkeep::redrive,
            "Have dead letters delivered again, and count them by queue; needs the deployment's own key"),
    ]
}

#[rustfmt::skip]
fn overseeing() -> Vec<Route> {
    vec![
        Route::new(GET, "/api/keys", keys::list, "List the keys, without their secrets"),
        Route::new(GET, "/api/workflow/{id}/erasure", erasures::reach, "List the runs that erasing this one would take"),
        Route::new(GET, "/api/workflow/{id}/origin", transfer::origin,
            "Get the id of the run that started this one, or null"),
        Route::new(GET, "/api/workflow/{id}/export", transfer::export,
            "Get a piece of a run's entry in an export file"),
        Route::new(POST, "/api/imports/parts", transfer::part,
            "Keep a part of an entry that is too large for one request, and get its id"),
        Route::new(GET, "/api/audit", keys::audit,
            "List who registered, controlled or approved what, newest first"),
    ]
}
