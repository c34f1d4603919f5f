"""LocalStack cannot stream a reply. So the streamer runs here, on the stack's resources
and a stand-in for Lambda's runtime API, while the stack's worker relays the model's text to it.
"""

import json
import queue
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import clean_env
from support.conversations import Desk, Gate, recital, run_input, shown, until_text
from support.server import built
from support.stack import endpoint
from support.waiting import PATIENCE


class RuntimeApi(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.server.events.empty():
            self.server.finished.wait(PATIENCE)
            return
        event = json.dumps(self.server.events.get()).encode()
        self.send_response(200)
        self.send_header("Lambda-Runtime-Aws-Request-Id", "1")
        self.send_header("Lambda-Runtime-Deadline-Ms", str(int(time.time() + 900) * 1000))
        self.send_header("Content-Length", str(len(event)))
        self.end_headers()
        self.wfile.write(event)

    def do_POST(self):
        self.server.chunks.put((self.path, self.headers))
        while size := int(self.rfile.readline(), 16):
            self.server.chunks.put(self.rfile.read(size + 2)[:-2])
        self.server.chunks.put(None)


def test_text_passes_from_the_worker_through_the_relay_into_a_streamed_reply(stack, mock):
    desk, gate = Desk(stack.client, mock), Gate(mock, '"stop"')
    api = ThreadingHTTPServer(("127.0.0.1", 0), RuntimeApi)
    api.events, api.chunks, api.finished = queue.Queue(), queue.Queue(), threading.Event()
    headers = {"Host": "agents.example", "Authorization": f"Bearer {stack.client.key}"}
    api.events.put(
        {
            "httpMethod": "POST",
            "path": f"/ag-ui/{desk.name}",
            "pathParameters": {"proxy": desk.name},
            "headers": headers | {"Content-Type": "application/json"},
            "body": json.dumps(run_input("t", "Hello.")),
            "requestContext": {"httpMethod": "POST", "resourcePath": "/ag-ui/{proxy+}"},
        }
    )
    threading.Thread(target=api.serve_forever, daemon=True).start()
    env = clean_env() | stack.function("Gateway")["Environment"]["Variables"]
    env |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test")
    env |= {f"AWS_LAMBDA_FUNCTION_{it}": "1" for it in ("NAME", "VERSION", "MEMORY_SIZE")}
    env |= {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": endpoint(), "CONVOKE_STREAMS": "true"}
    env |= {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{api.server_port}"}

    with subprocess.Popen([built("gateway")], env=env) as function:
        try:
            chunks = iter(lambda: api.chunks.get(timeout=PATIENCE), None)
            (path, sent), prelude, delimiter = (next(chunks) for _ in range(3))
            lines = (line for chunk in chunks for line in chunk.splitlines())
            stream = (json.loads(it[5:]) for it in lines if it.startswith(b"data:"))
            heard = until_text(stream)
            gate.open()
            heard += stream
        finally:
            function.kill()
            api.finished.set()
            api.shutdown()
            api.server_close()

    assert path == "/2018-06-01/runtime/invocation/1/response"
    assert (sent["Lambda-Runtime-Function-Response-Mode"], delimiter) == ("streaming", bytes(8))
    assert json.loads(prelude)["statusCode"] == 200
    assert json.loads(prelude)["headers"]["content-type"] == "text/event-stream"
    assert (shown(heard), heard[-1]["type"]) == ([recital(["Hello."])], "RUN_FINISHED")
