"""An expression that runs away fails its own task, and nothing else."""

import pytest

from support import task
from support.definitions import define, step

RUNAWAYS = {
    "endless jq": step("JSON_JQ_TRANSFORM", "bad", {"queryExpression": "last(repeat(1))"}),
    "huge jq": step("JSON_JQ_TRANSFORM", "bad", {"queryExpression": '"x" * 2000000000'}),
    "endless script": step("INLINE", "bad", {"expression": "while (true) {}"}),
    "recursive script": step("INLINE", "bad", {"expression": "(function f() { return f() })()"}),
}


@pytest.mark.parametrize("runaway", RUNAWAYS.values(), ids=RUNAWAYS.keys())
def test_the_run_goes_on_to_its_next_expression(convoke, runaway):
    after = step("JSON_JQ_TRANSFORM", "after", {"queryExpression": "1 + 1"})
    run = convoke.ended(convoke.start(define(convoke, {**runaway, "optional": True}, after)))
    assert task(run, "bad")["status"] == "COMPLETED_WITH_ERRORS"
    assert "limit" in task(run, "bad")["outputData"]["error"]
    assert run["output"]["result"] == 2
