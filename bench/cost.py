"""What the benchmark's review costs on AWS, counted on LocalStack. Run it with bench/run.sh aws."""

import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

from meter import Meter
from support import eventually
from support.server import free_port
from support.stack import FUNCTIONS, Stack, aws

HERE = Path(__file__).parent
Units = dict[str, float]
# Dollars for a million, from the list prices of us-east-1, on x86-64.
PRICES = {
    "gateway requests": 3.50,
    "invocations": 0.20,
    "GB-seconds": 16.6667,
    "write units": 0.625,
    "read units": 0.125,
    "sqs requests": 0.40,
    "FIFO sqs requests": 0.50,
    "state transitions": 25.00,
    "s3 requests": 5.00,
    "secretsmanager requests": 5.00,
    "KB of logs": 0.50,
}
# Dollars a month for one. An account's first 10 alarm metrics and 3 dashboards are free.
RENTS = {"secrets": 0.40, "alarm metrics": 0.10, "dashboards": 3.00}
AGENT_SECONDS, MODEL_SECONDS = 30, 10
MINUTES_IN_A_MONTH = 730 * 60
# Lambda keeps five long polls of 20 s open on a capped queue. One is FIFO, and five are standard.
IDLE_POLLS_IN_A_MINUTE = {"FIFO sqs requests": 5 * 3, "sqs requests": 5 * 5 * 3}
# START, END and a full REPORT, as Lambda writes them.
LOG_KB_OF_AN_INVOCATION = 0.3
REPORT = re.compile(r"Billed Duration: (\d+) ms\sMemory Size: (\d+) MB")


@dataclass(frozen=True)
class Invocation:
    function: str
    seconds: float
    gigabytes: float


def invocations(stack: Stack, function: str) -> list[Invocation]:
    """Every one so far, oldest first."""
    reports = filter(None, map(REPORT.search, stack.logs(function)))
    return [Invocation(function, int(it[1]) / 1000, int(it[2]) / 1024) for it in reports]


@contextmanager
def mock(port: int, *delays_in_seconds: int) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}"
    delay = [str(it * 1000) for it in delays_in_seconds]
    with subprocess.Popen(["node", HERE / "mock.mjs", str(port), "salt", *delay]) as process:

        def is_up() -> bool:
            try:
                return bool(urlopen(f"{url}/counts").read())
            except OSError:
                return False

        try:
            eventually(is_up, "the mock")
            yield url
        finally:
            process.kill()


def review_input(url: str) -> dict[str, str]:
    job = f"job-{time.time_ns()}"
    agents = {"riskAgentUrl": f"{url}/agents/risk", "costAgentUrl": f"{url}/agents/cost"}
    proposal = f"Migrate the billing service to a new payments provider in Q3 ({job})."
    return {"proposal": proposal, "requestId": job, **agents}


def instant_review(stack: Stack, url: str) -> None:
    """Its one request waits for the result."""
    run = stack.client.api("POST", "/workflow/execute/review/1", {"input": review_input(url)})
    assert run["status"] == "COMPLETED", run


def realistic_review(stack: Stack, url: str) -> None:
    """Its caller reads the result once, as one that is sent a notice would."""
    run = stack.client.start("review", review_input(url))
    time.sleep(AGENT_SECONDS + MODEL_SECONDS)
    eventually(lambda: not stack.awake(), "the run to end")
    assert stack.client.status(run) == "COMPLETED"


def usage(stack: Stack, meter: Meter, times: int, act: Callable[[], object]) -> Units:
    """Of the time whose price is the median. It prints the last time's requests and invocations."""
    time.sleep(2)  # Logs come a little after their invocations.
    seen, samples = {name: len(invocations(stack, name)) for name in FUNCTIONS}, []
    for _ in range(times):
        meter.reset()
        act()
        time.sleep(2)
        new = {name: invocations(stack, name)[count:] for name, count in seen.items()}
        seen = {name: count + len(new[name]) for name, count in seen.items()}
        billed = [each for own in new.values() for each in own]
        samples.append(
            meter.units | {"gateway requests": len(new["Gateway"])} | of_invocations(billed)
        )
    print("\n" + "; ".join(f"{name} {count}" for name, count in sorted(meter.requests.items())))
    for name, own in filter(lambda it: it[1], new.items()):
        millis = sum(each.seconds for each in own) * 1000
        print(f"{name}: {len(own)} invocations, {millis:.0f} ms in all, at {own[0].gigabytes:g} GB")
    samples.sort(key=lambda units: sum(PRICES[name] * it for name, it in units.items()))
    return {name: it for name, it in samples[times // 2].items() if it}


def step_functions(polls: int, waiting_seconds: int) -> Units:
    """The same work as a Standard workflow, whose calls are functions of 256 MB that take 50 ms.

    A poll is a Wait, a Task and a Choice.
    """
    calls = 4 + polls
    return {
        "state transitions": 9 + 3 * polls,
        "invocations": calls,
        "GB-seconds": (calls * 0.05 + waiting_seconds) / 4,
    }


def of_invocations(billed: list[Invocation]) -> Units:
    return {
        "invocations": len(billed),
        "GB-seconds": sum(each.seconds * each.gigabytes for each in billed),
        "KB of logs": len(billed) * LOG_KB_OF_AN_INVOCATION,
    }


def rented(stack: Stack) -> Units:
    """What is billed for being there."""
    resources = aws("cloudformation").describe_stack_resources(StackName=stack.name)
    kinds = [each["ResourceType"] for each in resources["StackResources"]]
    alarms = aws("cloudwatch").describe_alarms(AlarmNamePrefix=stack.name)["MetricAlarms"]
    # An alarm on an expression pays for each metric in it.
    metrics = (sum("MetricStat" in it for it in each.get("Metrics", [])) or 1 for each in alarms)
    return {
        "secrets": kinds.count("AWS::SecretsManager::Secret"),
        "alarm metrics": sum(metrics),
        "dashboards": kinds.count("AWS::CloudWatch::Dashboard"),
    }


def price(title: str, units: Units, times: float) -> float:
    return bill(title, units, {name: each * times / 1e6 for name, each in PRICES.items()})


def bill(title: str, units: Units, prices: Units) -> float:
    print(f"\n{title}")
    dollars = {name: amount * prices[name] for name, amount in units.items()}
    for name, amount in units.items():
        print(f"  {amount:8.2f} {name:24} ${dollars[name]:6.2f}")
    print(f"  {'':8} {'in all':24} ${sum(dollars.values()):6.2f}")
    return sum(dollars.values())


def main() -> None:
    meter, port = Meter(), free_port()
    stack = Stack.create({"OpenAiBaseUrl": f"http://127.0.0.1:{port}/v1"}, meter.variables)
    try:
        stack.add_secret("OPENAI_API_KEY", "unused")
        stack.configure("[network]\nallow_private = true")
        # Its requests belong to the idle stack.
        stack.stop_sweeping()
        stack.client.register(json.loads((HERE / "review.json").read_text()))
        with mock(port) as url:
            for _ in range(5):
                instant_review(stack, url)
            units = usage(stack, meter, 15, lambda: instant_review(stack, url))
        instant = price("The instant review, and a million of them", units, 1e6)
        price("The same on Step Functions", step_functions(0, 0), 1e6)
        with mock(port, MODEL_SECONDS, AGENT_SECONDS) as url:
            units = usage(stack, meter, 5, lambda: realistic_review(stack, url))
        realistic = price("The realistic review, and a million of them", units, 1e6)
        price(
            "The same on Step Functions", step_functions(2 * AGENT_SECONDS // 5, MODEL_SECONDS), 1e6
        )
        units = usage(stack, meter, 5, lambda: stack.client.api("GET", "/tasks/poll/batch/none"))
        price("An empty poll, and a month of one a second", units, 60 * MINUTES_IN_A_MONTH)
        units = usage(stack, meter, 5, lambda: stack.invoke("Sweeper", {})) | IDLE_POLLS_IN_A_MINUTE
        # The sweeper reads its configuration again after a minute, which has not passed.
        units["secretsmanager requests"] = 1
        idle = price("Each idle minute, and a month of them", units, MINUTES_IN_A_MONTH)
        idle += bill("What the stack holds, for a month", rented(stack), RENTS)
        dollars = {"instant": instant, "realistic": realistic, "idle": idle}
        print("\n" + json.dumps({name: round(it, 2) for name, it in dollars.items()}))
    finally:
        stack.delete()


if __name__ == "__main__":
    main()
