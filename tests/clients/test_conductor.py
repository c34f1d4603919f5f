"""conductor-python, with only its URL changed. Each test runs with and without a key."""

import sys

import pytest
from conductor.client.configuration.configuration import Configuration
from conductor.client.configuration.settings.authentication_settings import AuthenticationSettings
from conductor.client.http.models import StartWorkflowRequest, TaskDef, WorkflowDef, WorkflowTask
from conductor.client.http.rest import ApiException
from conductor.client.orkes_clients import OrkesClients
from conductor.client.workflow.conductor_workflow import ConductorWorkflow
from conductor.client.workflow.task.json_jq_task import JsonJQTask
from conductor.client.workflow.task.simple_task import SimpleTask

from support import Server, eventually
from support.definitions import define, step, unique

METADATA = {"a2a.enabled": True, "a2a.tags": ["risk"], "team": {"size": 3}}


def connect(url, key):
    login = AuthenticationSettings(key_id="tests", key_secret=key) if key else None
    return OrkesClients(Configuration(server_api_url=f"{url}/api", authentication_settings=login))


@pytest.fixture(scope="module", params=["", "the-tests-own-key"], ids=["open", "keyed"])
def client(request, tmp_path_factory):
    """The tests' own view of the server, to check the SDK's against."""
    env = {"CONVOKE_API_KEY": request.param} if request.param else {}
    server = Server(tmp_path_factory.mktemp("conductor"), env)
    try:
        server.restart()
        yield server.client
    finally:
        server.kill()


@pytest.fixture(scope="module")
def sdk(client):
    return connect(client.url, client.key)


@pytest.fixture(scope="module")
def runs(sdk):
    return sdk.get_workflow_client()


def built(sdk, *tasks):
    workflow = ConductorWorkflow(sdk.get_workflow_executor(), unique("built"), version=1)
    for each in tasks:
        workflow.add(each)
    return workflow


@pytest.mark.parametrize("way", ["register", "update", "executor"])
def test_metadata_survives_each_way_of_registering(client, sdk, way):
    rest = WorkflowTask(name="rest", task_reference_name="rest", type="NOOP")
    definition = WorkflowDef(name=unique("agent"), version=1, tasks=[rest], metadata=METADATA)
    definitions = sdk.get_metadata_client()
    {
        "register": definitions.register_workflow_def,
        "update": definitions.update_workflow_def,
        "executor": sdk.get_workflow_executor().register_workflow,
    }[way](definition)
    fetched = definitions.get_workflow_def(definition.name)
    assert fetched.metadata == METADATA

    # What the SDK read back, with every default that it adds, must be good to register too.
    fetched.version = 2
    definitions.register_workflow_def(fetched)
    assert definitions.get_workflow_def(definition.name, 2).metadata == METADATA
    card = client.request("GET", f"/a2a/{definition.name}/.well-known/agent-card.json")
    assert card.json()["name"] == definition.name


def test_a_task_def_is_registered_updated_and_read(sdk):
    definitions, name = sdk.get_metadata_client(), unique("slow")
    definitions.register_task_def(TaskDef(name=name))
    assert definitions.get_task_def(name).retry_count == 3
    definitions.update_task_def(TaskDef(name=name, retry_count=7))
    assert definitions.get_task_def(name).retry_count == 7


def test_a_built_workflow_executes_inline_and_once_registered(sdk, runs):
    double = JsonJQTask("double", ".n * 2").input_parameter("n", "${workflow.input.n}")
    workflow = built(sdk, double).output_parameters({"twice": double.output("result")})
    assert workflow.execute({"n": 4}, wait_for_seconds=60).output == {"twice": 8}

    workflow.register(overwrite=True)
    request = StartWorkflowRequest(name=workflow.name, version=1, input={"n": 5})
    executed = runs.execute_workflow(request)
    assert (executed.status, executed.output) == ("COMPLETED", {"twice": 10})
    assert [each.reference_task_name for each in executed.tasks] == ["double"]


def test_started_runs_are_found_by_search_and_by_correlation_id(client, runs):
    name = define(client, step("HUMAN", "ask"))
    kept = runs.start_workflow_by_name(name, {"n": 1}, correlationId="order-7")
    ended = runs.start_workflow(StartWorkflowRequest(name=name))
    runs.terminate_workflow(ended, reason="not needed")

    def found(status):
        page = runs.search(query=f"workflowType IN ({name}) AND status IN ({status})")
        return [each.workflow_id for each in page.results]

    eventually(lambda: (found("RUNNING"), found("TERMINATED")) == ([kept], [ended]), "the index")
    (correlated,) = runs.search(query="correlationId = 'order-7'").results
    assert correlated.workflow_id == kept
    by_id = runs.get_by_correlation_ids(name, ["order-7", "order-8"])
    assert [[run.workflow_id for run in by_id[key]] for key in sorted(by_id)] == [[kept], []]
    assert runs.get_workflow(ended).reason_for_incompletion == "not needed"


def test_a_paused_run_goes_no_further_until_it_is_resumed(client, sdk, runs):
    run = runs.start_workflow_by_name(define(client, step("WAIT", "gate"), step("NOOP", "on")), {})
    runs.pause_workflow(run)
    sdk.get_task_client().update_task_by_ref_name(run, "gate", "COMPLETED", {})
    paused = runs.get_workflow(run)
    assert (paused.status, [each.status for each in paused.tasks]) == ("PAUSED", ["COMPLETED"])
    runs.resume_workflow(run)
    assert len(client.ended(run)["tasks"]) == 2


def test_a_failed_run_is_retried_from_the_task_that_failed(client, sdk, runs):
    run = runs.start_workflow_by_name(define(client, step("NOOP", "a"), step("WAIT", "b")), {})
    tasks = sdk.get_task_client()
    assert tasks.update_task_sync(run, "b", "FAILED", {}).status == "FAILED"
    runs.retry_workflow(run)
    tasks.update_task_sync(run, "b", "COMPLETED", {"signed": True})
    retried = runs.get_workflow(run)
    assert (retried.status, retried.output) == ("COMPLETED", {"signed": True})
    assert [each.reference_task_name for each in retried.tasks] == ["a", "b", "b"]


def test_an_error_reaches_the_caller_with_its_status_and_words(runs):
    with pytest.raises(ApiException) as caught:
        runs.start_workflow_by_name("absent", {})
    assert caught.value.status == 404
    assert "absent" in caught.value.message


@pytest.mark.parametrize("key", [None, "another-key"])
def test_a_keyed_server_refuses_the_sdk_without_its_key(keyed_server, key):
    with pytest.raises(ApiException) as caught:
        connect(keyed_server.url, key).get_metadata_client().get_all_workflow_defs()
    assert caught.value.status == 401


def test_the_real_worker_registers_itself_completes_tasks_and_reports_errors(client, sdk, spawn):
    spawn(sys.executable, "conductor_worker.py", f"{client.url}/api", client.key or "")
    first = SimpleTask("greet", "first").input_parameter("name", "${workflow.input.name}")
    second = SimpleTask("greet", "second").input_parameter("name", first.output("result"))
    workflow = built(sdk, first, second)
    greeted = client.ended(workflow.start_workflow_with_input({"name": "Ada"}))
    assert greeted["output"] == {"result": "Hello, Hello, Ada"}
    logs = sdk.get_task_client().get_task_logs(greeted["tasks"][0]["taskId"])
    assert [line.log for line in logs] == ["greeting Ada"]
    assert sdk.get_metadata_client().get_task_def("greet").name == "greet"

    run = workflow.start_workflow_with_input({"name": ""})
    reason = eventually(
        lambda: client.read(run)["tasks"][0].get("reasonForIncompletion"), "a failure"
    )
    assert reason == "nobody to greet"
