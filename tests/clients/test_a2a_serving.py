"""The official A2A SDKs as Convoke's clients, over each binding that they share with it."""

from contextlib import ExitStack

import pytest

from support import Answer, Server, eventually
from support.definitions import define, step, unique
from support.sdk_client import RefusedError, SdkClient, message, sdk_process, state

SERVED = {"metadata": {"a2a.enabled": True}}
NEW = ["v1 JSONRPC", "v1 HTTP+JSON", "js JSONRPC", "js HTTP+JSON"]
FILE = {"raw": "aGVsbG8=", "filename": "hello.txt", "mediaType": "text/plain"}
LINK = {"url": "s3://bucket/chart.png", "filename": "chart.png", "mediaType": "image/png"}

since_1_0 = pytest.mark.parametrize("sdk", NEW, indirect=True)


@pytest.fixture(scope="module")
def convoke(tmp_path_factory):
    """Its public URL is on loopback, so it may push there."""
    server = Server(tmp_path_factory.mktemp("serving"), {"CONVOKE_API_KEY": "a-key"})
    server.args = ("--public-url", server.url)
    try:
        server.restart()
        yield server.client
    finally:
        server.kill()


@pytest.fixture(scope="module")
def processes():
    with ExitStack() as stack:
        yield {sdk: stack.enter_context(sdk_process(sdk)) for sdk in ("v03", "v1", "js")}


@pytest.fixture(params=["v03 JSONRPC", *NEW])
def sdk(request, processes, convoke):
    name, binding = request.param.split()
    return SdkClient(processes[name], convoke, binding)


@pytest.fixture
def slow(convoke):
    """An agent that works until the test calls the function that comes with its name."""
    kind = unique("work")
    work = step("SIMPLE", "work", name=kind)
    name = define(convoke, work, output={"made": "${work.output.made}"}, **SERVED)
    return name, lambda: convoke.finish(convoke.take(kind), {"made": "it"})


@pytest.fixture
def asking(convoke):
    ask = step("HUMAN", "ask", {"_a2a_message": "Which colour?"})
    return define(convoke, ask, output={"colour": "${ask.output._a2a_text}"}, **SERVED)


def giving(convoke, output):
    return define(convoke, step("NOOP", "rest"), output=output, **SERVED)


def data(task):
    return task["artifacts"][0]["parts"][0]["data"]


def outline(events):
    """Each event's state, or else its kind."""
    pairs = (pair for event in events for pair in event.items())
    return [state(content) if "status" in content else kind for kind, content in pairs]


def push_config(route):
    authentication = {"scheme": "Bearer", "credentials": "the-credentials"}
    return {"id": "mine", "url": route.url, "token": "the-token", "authentication": authentication}


def test_text_data_and_files_go_in_and_come_back_as_chosen_artifacts(convoke, sdk):
    said = [{"text": "${workflow.input._a2a_text}"}, {"data": {"n": "${workflow.input.n}"}}]
    files = {"name": "files", "parts": "${workflow.input._a2a_files}"}
    name = giving(convoke, {"_a2a_artifacts": [{"parts": said}, files]})
    task = sdk.send(name, message("héllo", {"data": {"n": 7}}, FILE, LINK, contextId="talk"))
    assert (state(task), task["contextId"]) == ("completed", "talk")
    parts = [artifact["parts"] for artifact in task["artifacts"]]
    assert parts == [[{"text": "héllo"}, {"data": {"n": 7}}], [FILE, LINK]]
    assert convoke.read(task["id"])["workflowName"] == name


def test_a_blocking_send_waits_for_slow_work(sdk, slow):
    name, finish = slow
    results = sdk.begin(name, "SendMessage", {"message": message("go")})
    finish()
    [result] = results
    assert (state(result["task"]), data(result["task"])) == ("completed", {"made": "it"})


def test_slow_work_is_polled(convoke, sdk, slow):
    name, finish = slow
    task = sdk.send(name, message("go"), poll=True)
    assert state(task) == "working"
    finish()
    convoke.ended(task["id"])
    assert data(sdk.call(name, "GetTask", {"id": task["id"]})) == {"made": "it"}


@pytest.mark.parametrize("method", ["SendMessage", "SubscribeToTask"])
def test_a_stream_begins_while_the_work_goes_on(sdk, slow, method):
    name, finish = slow
    params = {"message": message("go")}
    if method == "SubscribeToTask":
        params = {"id": sdk.send(name, message("go"), poll=True)["id"]}
    events = sdk.begin(name, method, params, stream=True)
    first = next(events)
    finish()
    rest = list(events)
    assert outline([first, *rest]) == ["working", "artifactUpdate", "completed"]
    assert rest[0]["artifactUpdate"]["artifact"]["parts"] == [{"data": {"made": "it"}}]


def test_a_failure_comes_with_its_reason(convoke, sdk):
    end = step("TERMINATE", "end", {"terminationStatus": "FAILED", "terminationReason": "no stock"})
    task = sdk.send(define(convoke, end, **SERVED), message("hi"))
    assert (state(task), task["status"]["message"]["parts"]) == ("failed", [{"text": "no stock"}])


def test_a_question_is_answered_and_both_are_in_the_history(sdk, asking):
    asked = sdk.send(asking, message("paint it"))
    assert state(asked) == "input_required"
    assert asked["status"]["message"]["parts"] == [{"text": "Which colour?"}]
    task = sdk.send(asking, message("blue", taskId=asked["id"]))
    assert (task["id"], state(task), data(task)) == (asked["id"], "completed", {"colour": "blue"})
    history = sdk.call(asking, "GetTask", {"id": task["id"], "historyLength": 2})["history"]
    said = [(each["role"], each["parts"][0]["text"]) for each in history]
    assert said == [("ROLE_AGENT", "Which colour?"), ("ROLE_USER", "blue")]


def test_a_stream_stops_at_a_question_and_another_carries_the_answer(sdk, asking):
    def stream(sent):
        return list(sdk.begin(asking, "SendMessage", {"message": sent}, stream=True))

    first = stream(message("paint it"))
    assert outline(first) == ["working", "input_required"]
    second = stream(message("blue", taskId=first[0]["task"]["id"]))
    assert outline(second) == ["working", "artifactUpdate", "completed"]


@pytest.mark.parametrize("stream", [False, True], ids=["sent", "streamed"])
def test_the_answer_may_be_a_plain_message(convoke, sdk, stream):
    name = giving(convoke, {"_a2a_message": "echo: ${workflow.input._a2a_text}"})
    said = sdk.call(name, "SendMessage", {"message": message("hi")}, stream=stream)["message"]
    assert (said["role"], said["parts"]) == ("ROLE_AGENT", [{"text": "echo: hi"}])


def test_a_task_is_cancelled_once(convoke, sdk, slow):
    name, _ = slow
    which = {"id": sdk.send(name, message("go"), poll=True)["id"]}
    assert state(sdk.call(name, "CancelTask", which)) == "canceled"
    convoke.ended(which["id"], "TERMINATED")
    with pytest.raises(RefusedError, match="already ended"):
        sdk.call(name, "CancelTask", which)


@pytest.mark.parametrize("when", ["with the message", "later"])
def test_the_result_is_pushed_with_the_clients_credentials(sdk, slow, mock, when):
    (name, finish), path = slow, f"/{unique('hook')}"
    mock.http(path, Answer())
    hook = mock.http(path, Answer(), contains="artifacts")
    config, params = push_config(hook), {"message": message("go")}
    if when == "with the message":
        params["configuration"] = {"taskPushNotificationConfig": config, "returnImmediately": True}
    task_id = sdk.call(name, "SendMessage", params, poll=True)["task"]["id"]
    if when == "later":
        sdk.call(name, "CreateTaskPushNotificationConfig", config | {"taskId": task_id})
    kept = sdk.call(name, "GetTaskPushNotificationConfig", {"taskId": task_id, "id": "mine"})
    assert kept["url"] == hook.url

    finish()
    push = hook.called()
    assert push.headers["authorization"] == "Bearer the-credentials"
    assert push.headers["x-a2a-notification-token"] == "the-token"
    is_old = sdk.process.args[-1].endswith("v03.py")
    task = push.json() if is_old else push.json()["task"]
    assert task["status"]["state"] == ("completed" if is_old else "TASK_STATE_COMPLETED")
    assert (task["id"], data(task)) == (task_id, {"made": "it"})


@since_1_0
def test_push_configurations_are_listed_and_deleted(sdk, asking, mock):
    which = {"taskId": sdk.send(asking, message("hi"))["id"]}
    config = push_config(mock.http("/hook", Answer())) | which
    assert sdk.call(asking, "CreateTaskPushNotificationConfig", config) == config
    assert sdk.call(asking, "ListTaskPushNotificationConfigs", which) == {"configs": [config]}
    sdk.call(asking, "DeleteTaskPushNotificationConfig", which | {"id": "mine"})
    assert sdk.call(asking, "ListTaskPushNotificationConfigs", which) == {}


@since_1_0
def test_tasks_are_listed_in_pages(sdk, asking):
    def page(**params):
        return sdk.call(asking, "ListTasks", {"pageSize": 2, **params})

    ids = {sdk.send(asking, message("hi"))["id"] for _ in range(3)}
    eventually(lambda: page(status="TASK_STATE_INPUT_REQUIRED").get("totalSize") == 3, "the index")
    first = page()
    last = page(pageToken=first["nextPageToken"])
    assert sorted(task["id"] for task in first["tasks"] + last["tasks"]) == sorted(ids)
    assert "nextPageToken" not in last


def test_a_repeated_message_gets_the_same_task(convoke, sdk):
    name, sent = giving(convoke, {"heard": "${workflow.input._a2a_text}"}), message("first")
    first = sdk.send(name, sent)
    assert data(first) == {"heard": "first"}
    assert sdk.send(name, sent) == first
    with pytest.raises(RefusedError, match="other content"):
        sdk.send(name, message("second", messageId=sent["messageId"]))


def test_the_extended_card_has_the_workflows_inputs(convoke, sdk):
    name = define(convoke, step("NOOP", "rest"), inputParameters=["proposal"], **SERVED)
    [extension] = sdk.call(name, "GetExtendedAgentCard", {})["capabilities"]["extensions"]
    assert extension["params"] == {"inputParameters": ["proposal"]}


def test_a_missing_key_and_an_unknown_task_are_errors(sdk, asking):
    with pytest.raises(RefusedError, match="401"):
        sdk.send(asking, message("hi"), key=None)
    with pytest.raises(RefusedError, match="has no task"):
        sdk.call(asking, "GetTask", {"id": "nonsense"})
