"""Stands between a stack's functions and LocalStack, and counts what AWS would bill."""

import json
import math
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support import Json
from support.stack import endpoint

SERVICES = ("DYNAMODB", "SQS", "S3", "SECRETS_MANAGER")
READS = ("GetItem", "BatchGetItem", "Query")


class Meter(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.requests: Counter[str] = Counter()
        self.units: dict[str, float] = {}
        self.lock = threading.Lock()
        url = f"http://127.0.0.1:{self.server_port}"
        self.variables = {f"AWS_ENDPOINT_URL_{service}": url for service in SERVICES}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self) -> None:
        self.requests, self.units = Counter(), {}

    def count(self, service: str, action: str, asked: Json, answer: Json) -> None:
        is_fifo = asked.get("QueueUrl", "").endswith(".fifo")
        unit, amount = "FIFO sqs requests" if is_fifo else f"{service} requests", 1.0
        if service == "dynamodb":
            unit = "read units" if action in READS else "write units"
            amount = capacity(asked, answer)
        elif action == "SendMessageBatch":
            # Lambda receives and deletes each message. Batches would share those two requests.
            amount += 2 * len(asked["Entries"])
        with self.lock:
            self.requests[f"{service} {action}"] += 1
            self.units[unit] = self.units.get(unit, 0) + amount


def capacity(asked: Json, answer: Json) -> float:
    """The table's and its index's. A refused write gives none, and is billed by the item there."""
    consumed = answer.get("ConsumedCapacity")
    if consumed is None:
        return max(1, math.ceil(len(json.dumps(answer.get("Item", ""))) / 1024))
    parts = consumed if isinstance(consumed, list) else [consumed]
    least = 1 if asked.get("ConsistentRead") else 0.5
    return float(max(least, sum(part["CapacityUnits"] for part in parts)))


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Meter

    def setup(self) -> None:
        super().setup()
        self.upstream, self.used_at = HTTPConnection(urlsplit(endpoint()).netloc), 0.0

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        service = self.headers["Authorization"].split("/")[3]
        action = self.headers.get("X-Amz-Target", self.command).rpartition(".")[2]
        is_json = "X-Amz-Target" in self.headers
        asked = json.loads(body) if is_json else {}
        if service == "dynamodb":
            body = json.dumps(asked | {"ReturnConsumedCapacity": "INDEXES"}).encode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        # LocalStack closes an idle connection.
        if time.monotonic() > self.used_at + 1:
            self.upstream.close()
        self.used_at = time.monotonic()
        self.upstream.request(
            self.command, self.path, body, headers | {"content-length": str(len(body))}
        )
        reply = self.upstream.getresponse()
        answer = reply.read()
        self.server.count(service, action, asked, json.loads(answer) if is_json else {})
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        # A function drops a request that it no longer needs, which is still billed.
        with suppress(BrokenPipeError):
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
