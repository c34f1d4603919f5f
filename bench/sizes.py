"""What long runs, large inputs and large results cost. Run it with bench/run.sh limits."""

import json
import secrets
import statistics
import time

from limits import REPEATS, Model, peak_mebibytes, serving
from support import Answer, Mock, eventually, openai
from support.agents import calling, put_flow, turn_of
from support.definitions import define, step

COLD_STEPS = 15
RESULTS, RESULT_BYTES = 10, 20_000


def cold_step(passes: int) -> float:
    """Seconds that a server which has just started takes over the answer to a loop's question."""
    ask = {"true": [step("HUMAN", "ask")]}
    gate = step("SWITCH", "gate", {"n": "${loop.output.iteration}"}, decisionCases=ask)
    gate |= {"evaluatorType": "javascript", "expression": f"$.n > {passes}"}
    loop = step("DO_WHILE", "loop", loopOver=[gate], loopCondition="true")
    spans = []
    with serving("", 0, Model(1)) as server:
        run = server.client.start(define(server.client, loop))

        def answer() -> bool:
            return (
                server.client.request("POST", f"/api/tasks/{run}/ask/COMPLETED", {}).status == 200
            )

        eventually(answer, "the passes", seconds=900)
        # A run that rests is not loaded as the server starts.
        for _ in range(COLD_STEPS):
            server.kill()
            server.sql("DELETE FROM wakes")
            server.restart()
            began = time.perf_counter()
            assert answer()
            spans.append(time.perf_counter() - began)
    return statistics.median(spans)


def large_input() -> float:
    rows = [{"id": n, "name": "A customer whose name is fairly long."} for n in range(330_000)]
    body = json.dumps({"order": 7, "rows": rows}, separators=(",", ":")).encode()
    assert len(body) > 19e6
    with serving("", 0, Model(1)) as server:
        name = define(
            server.client, step("NOOP", "idle"), output={"order": "${workflow.input.order}"}
        )
        run = server.client.ended(server.client.api("POST", f"/workflow/{name}", body))
        assert run["input"]["rows"] == rows and run["output"] == {"order": 7}
        return peak_mebibytes(server)


def agent(mock: Mock) -> tuple[float, float]:
    """The bytes of its commits for each of its tools' results: as JSON, and as they are stored."""
    tool = mock.http("/look", lambda _: Answer(secrets.token_urlsafe(RESULT_BYTES)[:RESULT_BYTES]))
    mock.model(lambda it: calling(("look", {})) if turn_of(it) < RESULTS else openai("Done."))
    work = {"id": "work", "type": "agent", "goal": "Look.", "max_iterations": RESULTS + 1}
    work["tools"] = [{"name": "look", "http": tool.url}]
    with serving("", 0, Model(1)) as server:
        server.env |= mock.model_env
        server.restart()
        put_flow(server.client, "looker", {"model": "openai/gpt-4o-mini", "steps": [work]})
        server.client.ended(server.client.start("looker"))
        [sizes] = server.sql("SELECT sum(length(decoded(body))), sum(length(body)) FROM commits")
    mock.reset()
    return sizes[0] / RESULTS / RESULT_BYTES, sizes[1] / RESULTS / RESULT_BYTES


def main() -> None:
    print(f"a 20 MB input: {statistics.median(large_input() for _ in range(REPEATS)):.0f} MiB")
    with Mock() as mock:
        plain, stored = map(
            statistics.median, zip(*(agent(mock) for _ in range(REPEATS)), strict=True)
        )
    print(f"an agent's log: {plain:.2f} times its tools' results, and {stored:.2f} as it is stored")
    for passes in (1000, 100_000):
        print(f"a cold step after {passes} passes: {cold_step(passes) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
