"""SIMPLE tasks, which workers poll for."""

from support import eventually, task
from support.agents import put_flow
from support.definitions import define, step, unique


def test_a_worker_gets_the_input_and_its_output_ends_the_run(convoke):
    kind = unique("resize")
    work = step("SIMPLE", "work", {"width": "${workflow.input.width}"}, name=kind)
    run_id = convoke.start(define(convoke, work), {"width": 640})

    polled = convoke.take(kind)
    assert polled["inputData"] == {"width": 640}
    assert convoke.poll(kind) is None
    convoke.finish(polled, {"done": True})
    convoke.finish(polled, {"done": "late"})

    run = convoke.ended(run_id)
    assert run["output"] == {"done": True}
    assert task(run, "work")["workerId"] == "tests"


def test_a_task_in_a_domain_goes_only_to_that_domains_workers(convoke):
    kind = unique("resize")
    flow = define(convoke, step("SIMPLE", "work", name=kind))
    run_id = convoke.start(flow, taskToDomain={kind: "gpu"})

    assert convoke.poll(kind) is None
    assert convoke.poll(kind, domain="cpu") is None
    convoke.finish(convoke.take(kind, domain="gpu"), {})

    assert task(convoke.ended(run_id), "work")["domain"] == "gpu"


def test_a_concurrency_limit_holds_across_runs(convoke):
    kind = unique("scarce")
    convoke.api("POST", "/metadata/taskdefs", [{"name": kind, "concurrentExecLimit": 2}])
    flow = define(convoke, step("SIMPLE", "work", name=kind))
    runs = [convoke.start(flow) for _ in range(3)]

    first, second = convoke.take(kind), convoke.take(kind)
    assert convoke.poll(kind) is None
    convoke.finish(first, {})
    third = convoke.take(kind)
    convoke.finish(second, {})
    convoke.finish(third, {})

    assert {each["workflowInstanceId"] for each in (first, second, third)} == set(runs)
    for run_id in runs:
        convoke.ended(run_id)


def test_typed_clients_get_objects_and_whole_numbers(convoke):
    """Go's and Java's clients fail on a whole reply if one of its values has another type."""
    kind, schema = unique("typed"), {"type": "object"}
    task_def = {"name": kind, "timeoutSeconds": 0.0, "retryCount": "3", "inputSchema": schema}
    convoke.api("POST", "/metadata/taskdefs", [task_def])
    read = convoke.request("GET", f"/api/metadata/taskdefs/{kind}")
    assert '"timeoutSeconds":0,' in read.text and read.json()["retryCount"] == 3
    assert (read.json()["inputSchema"]["type"], read.json()["inputSchema"]["data"]) == (
        "JSON",
        schema,
    )

    put_flow(convoke, kind, {"steps": [{"id": "done", "type": "return", "output": "Hi."}]})
    run = convoke.ended(convoke.start(kind, correlationId=kind))
    assert task(run, "done")["inputData"] == {"content": "Hi."}

    def correlated():
        batch = {"correlationIds": [kind], "workflowNames": [kind, "another"]}
        return convoke.api("POST", "/workflow/correlated/batch", batch, includeClosed="true")[kind]

    assert [it["workflowId"] for it in eventually(correlated, "the run")] == [run["workflowId"]]


def test_a_result_with_nan_or_half_an_emoji_is_taken_so_that_the_work_is_not_done_again(convoke):
    name = unique("measure")
    run = convoke.start(define(convoke, step("SIMPLE", name)))

    convoke.finish(convoke.take(name), {"mean": float("nan"), "note": "NaN \ud83d"})

    assert convoke.ended(run)["output"] == {"mean": "NaN", "note": "NaN \ufffd"}


def test_a_secret_that_a_worker_echoes_is_not_stored(convoke, secrets):
    kind, secret = unique("echo"), secrets["CONVOKE_SECRET_TOKEN"]
    work = step("SIMPLE", "work", {"token": "${workflow.secrets.TOKEN}"}, name=kind)
    run_id = convoke.start(define(convoke, work))
    polled = convoke.take(kind)
    assert polled["inputData"] == {"token": secret}

    convoke.api("POST", f"/tasks/{polled['taskId']}/log", f"using {secret}".encode())
    convoke.finish(polled, {"sent": f"Bearer {secret}"})

    assert convoke.ended(run_id)["output"] == {"sent": "Bearer [secret]"}
    events = convoke.request("GET", f"/api/workflow/{run_id}/events").text
    assert "using [secret]" in events and secret not in events


def test_a_flow_that_is_cancelled_and_retried_uses_the_result_of_the_worker_at_work(convoke):
    name, queue = unique("shop"), unique("pay")
    pay = {"id": "pay", "type": "task", "task_type": "SIMPLE", "name": queue}
    put_flow(convoke, name, {"steps": [pay]})
    run_id = convoke.start(name)
    taken = convoke.take(queue)
    convoke.api("DELETE", f"/workflow/{run_id}")
    convoke.api("POST", f"/workflow/{run_id}/retry")
    assert taken["taskId"] in task(convoke.read(run_id), "pay")["reasonForIncompletion"]

    convoke.finish(taken, {"paid": True})

    run = convoke.ended(run_id)
    assert (run["output"], task(run, "pay")["pollCount"]) == ({"paid": True}, 0)
