"""How soon text reaches a listener, and what streams hold. Run it with bench/run.sh limits."""

import asyncio
import json
import re
import statistics
import time
from urllib.parse import urlsplit

from limits import REPEATS, Model, allow_many_files, peak_mebibytes, serving
from support import Json, Server
from support.agents import put_flow
from support.conversations import SERVED, run_input

STEP = {"id": "talk", "type": "agent", "goal": "{{trigger.message}}", "tools": []}
FLOW = {"model": "openai/gpt-4o-mini", "steps": [STEP | {"memory": True, "stream": True}]}
# Streams at once, the pieces of each, and the seconds between two.
LOADS = ((1, 200, 0.01), (1000, 40, 0.25))


class Speaker(Model):
    """Each piece of its text is the time at which it was sent."""

    def __init__(self, wanted: int, pieces: int, pause: float) -> None:
        self.pieces, self.pause, self.begun = pieces, pause, 0
        super().__init__(wanted)

    async def answer(self, writer: asyncio.StreamWriter) -> None:
        def send(delta: Json, reason: str | None = None, **more: Json) -> None:
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            writer.write(f"data: {json.dumps({'choices': [choice], **more})}\n\n".encode())

        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        # The streams are spread evenly over a pause.
        self.begun += 1
        await asyncio.sleep(self.pause * self.begun / self.wanted)
        for _ in range(self.pieces):
            await asyncio.sleep(self.pause)
            send({"content": f"<{time.monotonic():.6f}>"})
        send({}, "stop", usage={"prompt_tokens": 10, "completion_tokens": self.pieces})
        writer.write(b"data: [DONE]\n\n")
        writer.close()


async def listen(server: Server, thread: int) -> list[float]:
    """Each piece's delay, in milliseconds."""
    base, body = urlsplit(server.client.url), json.dumps(run_input(str(thread), "Hello"))
    reader, writer = await asyncio.open_connection(base.hostname, base.port)
    head = f"Host: {base.netloc}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"POST /ag-ui/talk HTTP/1.0\r\n{head}\r\n\r\n{body}".encode())
    delays: list[float] = []
    while b"RUN_FINISHED" not in (line := await reader.readuntil(b"\n")):
        now = time.monotonic()
        delays += [(now - float(sent)) * 1000 for sent in re.findall(rb"<([\d.]+)>", line)]
    writer.close()
    return delays


async def listen_to_all(server: Server, streams: int) -> list[float]:
    heard = await asyncio.gather(*(listen(server, thread) for thread in range(streams)))
    return [delay for delays in heard for delay in delays]


def main() -> None:
    allow_many_files()
    for streams, pieces, pause in LOADS:
        figures = []
        for _ in range(REPEATS):
            with serving("", streams, Speaker(streams, pieces, pause)) as server:
                put_flow(server.client, "talk", FLOW | SERVED)
                delays = asyncio.run(listen_to_all(server, streams))
                assert len(delays) == streams * pieces, f"{len(delays)} pieces came"
                percentiles = statistics.quantiles(delays, n=100)
                figures.append((percentiles[49], percentiles[98], peak_mebibytes(server)))
        median, worst, peak = map(statistics.median, zip(*figures, strict=True))
        print(f"{streams} streams: median {median:.2f} ms, 99th {worst:.2f} ms, {peak:.0f} MiB")


if __name__ == "__main__":
    main()
