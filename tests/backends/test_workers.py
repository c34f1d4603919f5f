"""SIMPLE tasks, which workers poll for."""

from support import task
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
