"""Finding runs, and telling them what to do."""

from urllib.parse import quote

from support import Answer, attempts, eventually
from support.definitions import define, post, step, unique


def found(convoke, query):
    return {
        it["workflowId"] for it in convoke.api("GET", "/workflow/search", query=query)["results"]
    }


def test_search_finds_runs_by_name_status_and_correlation_id(convoke):
    flow = define(convoke, step("HUMAN", "ask"))
    waiting, stopped = (convoke.start(flow, correlationId=name) for name in ("first", "second"))
    convoke.api("DELETE", f"/workflow/{stopped}")
    ours = f"workflowType = '{flow}'"

    eventually(lambda: found(convoke, f"{ours} AND status = TERMINATED") == {stopped}, "the index")

    assert found(convoke, ours) == {waiting, stopped}
    assert found(convoke, f"{ours} AND status IN (RUNNING,PAUSED)") == {waiting}
    assert found(convoke, f"{ours} AND correlationId = 'second'") == {stopped}
    convoke.api("DELETE", f"/workflow/{waiting}")


def test_a_paused_run_schedules_nothing_until_it_is_resumed(convoke):
    run_id = convoke.start(define(convoke, step("HUMAN", "ask"), step("NOOP", "next")))

    convoke.api("PUT", f"/workflow/{run_id}/pause")
    convoke.api("POST", f"/tasks/{run_id}/ask/COMPLETED", {})

    paused = convoke.read(run_id)
    assert (paused["status"], attempts(paused, "next")) == ("PAUSED", [])
    convoke.api("PUT", f"/workflow/{run_id}/resume")
    assert len(attempts(convoke.ended(run_id), "next")) == 1


def test_retry_repeats_only_the_task_that_failed(convoke, mock):
    steady = mock.http("/steady", Answer())
    flaky = mock.http("/flaky", Answer(status=503), Answer())
    run_id = convoke.start(define(convoke, post("steady", steady.url), post("flaky", flaky.url)))
    convoke.ended(run_id, "FAILED")

    convoke.api("POST", f"/workflow/{run_id}/retry")

    run = convoke.ended(run_id)
    assert [each["status"] for each in attempts(run, "flaky")] == ["FAILED", "COMPLETED"]
    assert (len(steady.calls), len(flaky.calls)) == (1, 2)


def test_a_removed_run_cannot_be_read_or_found(convoke):
    flow = define(convoke, step("HUMAN", "ask"))
    run_id = convoke.start(flow)
    eventually(lambda: found(convoke, f"workflowType = '{flow}'") == {run_id}, "the index")

    convoke.api("DELETE", f"/workflow/{run_id}/remove")

    assert convoke.request("GET", f"/api/workflow/{run_id}").status == 404
    assert found(convoke, f"workflowType = '{flow}'") == set()


def test_execute_answers_with_the_finished_run(convoke, mock):
    greeting = mock.http("/greeting", Answer({"text": "grüß dich ✓"}))
    output = {"text": "${fetch.output.response.body.text}"}
    flow = define(convoke, post("fetch", greeting.url), output=output)

    run = convoke.api("POST", f"/workflow/execute/{flow}/1", {}, waitForSeconds=60)

    assert (run["status"], run["output"]) == ("COMPLETED", {"text": "grüß dich ✓"})


def test_a_path_keeps_its_spaces_and_accents(convoke):
    flow, label = define(convoke, step("NOOP", "only")), unique("café order")
    run_id = convoke.start(flow, correlationId=label)
    path = f"/workflow/{flow}/correlated/{quote(label)}"

    runs = eventually(lambda: convoke.api("GET", path, includeClosed="true"), "the index")

    assert [run["workflowId"] for run in runs] == [run_id]
