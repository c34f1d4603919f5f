"""Times one workflow on the embedded back end, with a model that answers at once.

    cargo build --release && python3 bench/latency.py

Each figure is one POST /api/workflow/execute, from request to finished output, by a single caller.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import Mock, Server, openai  # noqa: E402

# One answer that suits every model call of the example.
ANSWER = {"level": "minor", "concerns": ["None."], "recommendation": "Go.", "conditions": []}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, default=ROOT / "examples/proposal-review")
    parser.add_argument("--workflow", default="proposal_review")
    parser.add_argument(
        "--input",
        default='{"proposal": "Adopt it.", "reviewId": "UNIQUE"}',
        help="UNIQUE stands for a new id each time, and SERVER for the server's URL",
    )
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    os.environ.setdefault("CONVOKE_BIN", str(ROOT / "target/release/convoke"))

    times: list[float] = []
    with Mock() as mock, tempfile.TemporaryDirectory(dir=ROOT / "target") as home:
        model = mock.model(openai(ANSWER))
        server = Server(Path(home), mock.model_env, (str(args.path.resolve()),))
        try:
            server.restart()
            for _ in range(args.runs + 1):
                text = args.input.replace("UNIQUE", uuid.uuid4().hex).replace("SERVER", server.url)
                route, request = f"/workflow/execute/{args.workflow}/0", {"input": json.loads(text)}
                started = time.perf_counter()
                run = server.client.api("POST", route, request)
                times.append((time.perf_counter() - started) * 1000)
                if run["status"] != "COMPLETED":
                    sys.exit(f"a run is {run['status']}: {json.dumps(run)[:2000]}")
        finally:
            server.kill()

    first, *rest = times
    median, p99 = statistics.median(rest), statistics.quantiles(rest, n=100, method="inclusive")[98]
    print(f"first {first:.1f} ms; then median {median:.1f}, p99 {p99:.1f}, max {max(rest):.1f}")
    print(f"{len(model.calls) / len(times):g} model calls a run")


if __name__ == "__main__":
    main()
