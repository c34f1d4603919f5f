"""Stands between a stack's functions and LocalStack, and notes the rights that they use."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from support.stack import ACCOUNT, endpoint, identity


@dataclass(frozen=True, order=True)
class Right:
    action: str
    resource: str


@dataclass(frozen=True)
class Request:
    service: str
    method: str
    target: str  # The path and the query.
    operation: str  # Empty unless the body is JSON.
    body: bytes


def rights(request: Request) -> set[Right]:
    """What IAM asks of a request. One that is not known here gets a right that no role has."""
    asked = json.loads(request.body) if request.operation else {}
    action = f"{request.service}:{request.operation}"
    arn = f"arn:aws:{request.service}:{ACCOUNT}"
    match request.service, asked:
        case "dynamodb", {"TableName": table, "IndexName": index}:
            return {Right(action, f"{arn}:table/{table}/index/{index}")}
        case "dynamodb", {"TableName": table}:
            return {Right(action, f"{arn}:table/{table}")}
        case "dynamodb", {"RequestItems": tables}:
            return {Right(action, f"{arn}:table/{table}") for table in tables}
        case "dynamodb", {"TransactItems": items}:
            # A transaction needs the right to each of its writes, and none of its own.
            writes = [(kind, it["TableName"]) for item in items for kind, it in item.items()]
            return {Right(f"dynamodb:{kind}Item", f"{arn}:table/{name}") for kind, name in writes}
        case "sqs", {"QueueUrl": queue} | {"QueueName": queue}:
            return {Right(action.removesuffix("Batch"), f"{arn}:{queue.rpartition('/')[2]}")}
        case "sqs", {"SourceArn": dead, "DestinationArn": live}:
            # SQS moves the messages with its caller's rights.
            moving = (
                "StartMessageMoveTask",
                "ReceiveMessage",
                "DeleteMessage",
                "GetQueueAttributes",
            )
            return {Right(f"sqs:{it}", dead) for it in moving} | {Right("sqs:SendMessage", live)}
        case "events", {"Entries": entries}:
            return {Right(action, f"{arn}:event-bus/{it['EventBusName']}") for it in entries}
        case "secretsmanager", {"SecretId": name}:
            return {Right(action, f"{arn}:secret:{name}")}
        case "sts", _ if "RoleArn" in (form := parse_qs(request.body.decode())):
            return {Right(f"sts:{form['Action'][0]}", form["RoleArn"][0])}
        case "lambda", _ if request.target.rstrip("/").endswith("/account-settings"):
            return {Right("lambda:GetAccountSettings", "*")}
        case "lambda", _ if request.target.endswith("/invocations"):
            name = unquote(request.target.split("/")[-2]).rpartition(":function:")[2]
            return {Right("lambda:InvokeFunction", f"{arn}:function:{name}")}
        case "s3", _ if found := s3_rights(request):
            return found
    return {Right(f"{action}(unknown)", f"{request.method} {request.target}")}


def s3_rights(request: Request) -> set[Right]:
    target = urlsplit(request.target)
    query = parse_qs(target.query, keep_blank_values=True)
    bucket, _, key = unquote(target.path).removeprefix("/").partition("/")
    listing = Right("s3:ListBucket", f"arn:aws:s3:::{bucket}")
    # The Rust SDK names each operation on an object.
    match query.get("x-id"):
        case ["GetObject"]:
            # Without the listing, a missing object would be a 403, and no NoSuchKey.
            return {Right("s3:GetObject", f"{listing.resource}/{key}"), listing}
        case [operation]:
            return {Right(f"s3:{operation}", f"{listing.resource}/{key}")}
    return {listing} if "list-type" in query else set()


class Recorder(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._by_key: defaultdict[str, set[Right]] = defaultdict(set)
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def note(self, key: str, request: Request) -> None:
        with self._lock:
            self._by_key[key] |= rights(request)

    def used(self) -> dict[str, set[Right]]:
        """By session name, which for a function's credentials is the function's name."""
        with self._lock:
            by_key = {key: set(used) for key, used in self._by_key.items()}
        found: defaultdict[str, set[Right]] = defaultdict(set)
        for key, used in by_key.items():
            found[identity(key).rpartition("/")[2]] |= used
        return dict(found)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Recorder

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key, _, _, service, *_ = self.headers["Authorization"].split("Credential=")[1].split("/")
        operation = self.headers.get("X-Amz-Target", "").rpartition(".")[2]
        self.server.note(key, Request(service, self.command, self.path, operation, body))
        upstream = HTTPConnection(urlsplit(endpoint()).netloc)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        answer = reply.read()
        upstream.close()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
