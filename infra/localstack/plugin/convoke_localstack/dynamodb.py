# mypy: disable-error-code="import-not-found, import-untyped"
"""Puts dynoxide behind LocalStack's DynamoDB provider in place of DynamoDB Local."""

import os
import subprocess
from typing import Any

from localstack.http import Response
from localstack.http.proxy import Proxy
from localstack.services.dynamodb.server import DynamodbServer
from localstack.services.dynamodbstreams.v2.provider import DynamoDBStreamsProvider
from localstack.utils.aws.arns import parse_arn
from localstack.utils.patch import Patch
from localstack.utils.threads import TMP_THREADS, FuncThread

# LocalStack turns DynamoDB Local's placeholder region into the caller's. dynoxide has its own.
DYNOXIDE_ARN = "arn:aws:dynamodb:dynoxide:"
DYNAMODB_LOCAL_ARN = "arn:aws:dynamodb:ddblocal:"


def apply() -> None:
    Patch(DynamodbServer, "do_start_thread", _start_dynoxide).apply()
    Patch(DynamoDBStreamsProvider, "modify_stream_arn_for_ddb_local", _dynoxide_stream_arn).apply()


class _RegionMappingProxy(Proxy):  # type: ignore[misc]
    def forward(self, *args: Any, **kwargs: Any) -> Response:
        response = super().forward(*args, **kwargs)
        response.data = response.data.replace(DYNOXIDE_ARN.encode(), DYNAMODB_LOCAL_ARN.encode())
        return response


def _start_dynoxide(server: DynamodbServer) -> FuncThread:
    server.proxy.proxy = _RegionMappingProxy(forward_base_url=server.url)
    # With no --db-path the tables live in memory, like the rest of LocalStack's state.
    command = [os.environ["DYNOXIDE_BIN"], "--host", "127.0.0.1", "--port", str(server.port)]
    # A plain child stays in LocalStack's process group, where stop.sh finds it.
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    thread = FuncThread(lambda _: process.wait(), on_stop=lambda _: process.kill(), name="dynoxide")
    TMP_THREADS.append(thread)
    thread.start()
    return thread


def _dynoxide_stream_arn(_provider: DynamoDBStreamsProvider, stream_arn: str) -> str:
    if not stream_arn.startswith("arn:"):  # Shard iterators pass here too; dynoxide's are opaque.
        return stream_arn
    return f"{DYNOXIDE_ARN}000000000000:{parse_arn(stream_arn)['resource']}"
