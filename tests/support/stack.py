"""infra/template.yaml on LocalStack, with the debug builds of its functions."""

import io
import json
import os
import re
import subprocess
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import boto3
from botocore.config import Config

from support.client import Client, Json
from support.server import ROOT, built
from support.waiting import PATIENCE, eventually

WORKERS = ("Worker", "HeavyWorker", "QuickWorker")
FUNCTIONS = ("Gateway", "Orchestrator", *WORKERS, "Sweeper")
PROGRAMS = ("gateway", "orchestrator", "worker", "sweeper")
TEMPLATE = ROOT / "infra/template.yaml"
ACCOUNT = "us-east-1:000000000000"  # As ARNs have it, with the region.


def endpoint() -> str:
    url = os.environ.get("AWS_ENDPOINT_URL", "")
    is_loopback = re.fullmatch(r"http://127\.0\.0\.1:\d+", url)
    assert is_loopback, "AWS_ENDPOINT_URL must be LocalStack's: run tests/run.sh localstack"
    return url


@cache
def session() -> Any:
    """Uses nobody's real credentials."""
    return boto3.Session("test", "test", region_name="us-east-1")


@cache
def aws(service: str) -> Any:
    """Sends each request once."""
    config = Config(
        retries={"total_max_attempts": 1},
        read_timeout=PATIENCE,
        max_pool_connections=64,
        proxies={},
    )
    return session().client(service, endpoint_url=endpoint(), config=config)


def identity(access_key: str) -> str:
    """The ARN of whoever holds the key. LocalStack checks no signature."""
    sts = session().client(
        "sts", endpoint_url=endpoint(), aws_access_key_id=access_key, aws_secret_access_key="any"
    )
    return str(sts.get_caller_identity()["Arn"])


def item_key(name: str) -> Json:
    """Of an item that has a partition to itself."""
    return {"pk": {"S": name}, "sk": {"S": "-"}}


@cache
def package(program: Path) -> bytes:
    """Stripped, since LocalStack takes no zip over 50 MB."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        stripped = Path(scratch, "bootstrap")
        subprocess.run(["strip", "-o", stripped, program], check=True)
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            zipped.write(stripped, "bootstrap")
    return archive.getvalue()


def marked(code: bytes, release: str) -> bytes:
    """The same program in a different zip, which Lambda takes for new code."""
    archive = io.BytesIO(code)
    with zipfile.ZipFile(archive, "a") as zipped:
        zipped.writestr("release", release)
    return archive.getvalue()


def uploaded(bucket: str, template: str) -> str:
    """Its URL. It is too large to be sent in a request."""
    aws("s3").create_bucket(Bucket=bucket)
    key = f"{uuid.uuid4().hex}.yaml"
    aws("s3").put_object(Bucket=bucket, Key=key, Body=template)
    return f"{endpoint()}/{bucket}/{key}"


def packaged_template(bucket: str, variables: Mapping[str, str], checkout: Path | None) -> str:
    """Does what `sam build` and `sam package` would, with new code each time."""
    release = uuid.uuid4().hex
    programs = [checkout / "target/debug" / it if checkout else built(it) for it in PROGRAMS]
    aws("s3").create_bucket(Bucket=bucket)
    with ThreadPoolExecutor() as pool:
        for name, code in zip(PROGRAMS, pool.map(package, programs), strict=True):
            aws("s3").put_object(Bucket=bucket, Key=f"{release}/{name}", Body=marked(code, release))
    written = (checkout / "infra/template.yaml" if checkout else TEMPLATE).read_text()
    source, stored = r"(Binary: (\w+).*?CodeUri: )\S+", rf"\1s3://{bucket}/{release}/\2"
    first = "        CONVOKE_TABLE:"
    added = "".join(f"        {name}: {value}\n" for name, value in variables.items())
    return re.sub(source, stored, written, flags=re.DOTALL).replace(first, added + first)


def deploy(
    name: str,
    change: str,
    parameters: Mapping[str, str],
    variables: Mapping[str, str],
    checkout: Path | None = None,
) -> None:
    """`change` is CREATE or UPDATE. `checkout` holds another version, already built."""
    change_set = aws("cloudformation").create_change_set(
        StackName=name,
        ChangeSetName=f"change-{uuid.uuid4().hex}",
        ChangeSetType=change,
        TemplateURL=uploaded(name, packaged_template(name, variables, checkout)),
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        Parameters=[
            {"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()
        ],
    )
    aws("cloudformation").execute_change_set(ChangeSetName=change_set["Id"])
    wait(name, change)


def wait(name: str, change: str) -> None:
    waiter = aws("cloudformation").get_waiter(f"stack_{change.lower()}_complete")
    waiter.wait(StackName=name, WaiterConfig={"Delay": 0.25, "MaxAttempts": 1200})


class Stack:
    """`stack["Worker"]` is a resource's physical id, and `stack["Url"]` where LocalStack serves."""

    def __init__(self, name: str) -> None:
        """Of a stack that is deployed, and has had no request."""
        self.name = name
        cloudformation = aws("cloudformation")
        outputs = cloudformation.describe_stacks(StackName=name)["Stacks"][0]["Outputs"]
        self.outputs: dict[str, str] = {it["OutputKey"]: it["OutputValue"] for it in outputs}
        resources = cloudformation.describe_stack_resources(StackName=name)["StackResources"]
        self.resources: dict[str, str] = {
            it["LogicalResourceId"]: it["PhysicalResourceId"] for it in resources
        }
        # The Url output names a host that is not on loopback.
        url = f"{endpoint()}/_aws/execute-api/{self.outputs['ApiId']}/v1"
        aws("secretsmanager").put_secret_value(SecretId=self["PublicUrl"], SecretString=url)
        self.client = Client(url, self.secret("CONVOKE_API_KEY"))

    @classmethod
    def create(
        cls,
        parameters: Mapping[str, str],
        variables: Mapping[str, str] | None = None,
        config: str = "",
        checkout: Path | None = None,
    ) -> Self:
        """Every function also gets `variables`, and `config` as its convoke.toml."""
        name = f"convoke-{uuid.uuid4().hex[:8]}"
        # Each invocation at once is a process on this machine.
        usual = {"MaxConcurrency": "5", "Streaming": "false"}
        deploy(name, "CREATE", {**usual, **parameters}, variables or {}, checkout)
        stack = cls(name)
        if config:
            stack.configure(config)
        eventually(lambda: stack.client.request("GET", "/health").status == 200, "the gateway")
        return stack

    def update(self, changed: Mapping[str, str]) -> None:
        """Deploys new code, and keeps the other parameters."""
        [now] = aws("cloudformation").describe_stacks(StackName=self.name)["Stacks"]
        kept = {it["ParameterKey"]: it["ParameterValue"] for it in now["Parameters"]}
        deploy(self.name, "UPDATE", {**kept, **changed}, {})

    def __getitem__(self, name: str) -> str:
        return self.client.url if name == "Url" else self.resources[name]

    def function(self, name: str) -> Json:
        """The configuration of a function, named as in the template."""
        return aws("lambda").get_function_configuration(FunctionName=self[name])

    def secret(self, name: str) -> str:
        found = aws("secretsmanager").get_secret_value(SecretId=f"{self.name}/{name}")
        return str(found["SecretString"])

    def add_secret(self, name: str, value: str) -> None:
        aws("secretsmanager").create_secret(Name=f"{self.name}/{name}", SecretString=value)

    def configure(self, toml: str) -> None:
        """A function that has already run sees it only after a minute."""
        secret = f"{self.name}/CONVOKE_CONFIG"
        aws("secretsmanager").put_secret_value(SecretId=secret, SecretString=toml)

    def invoke(self, function: str, event: Json) -> Json:
        """Invokes a function, named as in the template, which must succeed."""
        name = self.resources[function]
        reply = aws("lambda").invoke(FunctionName=name, Payload=json.dumps(event))
        payload = json.load(reply["Payload"])
        assert "FunctionError" not in reply, f"{function} failed: {payload}"
        return payload

    def depth(self, queue: str) -> int:
        """How many of a queue's messages are due or in flight."""
        counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        found = aws("sqs").get_queue_attributes(QueueUrl=self[queue], AttributeNames=counts)
        return sum(map(int, found["Attributes"].values()))

    def items(self) -> list[Json]:
        pages = aws("dynamodb").get_paginator("scan")
        return list(pages.paginate(TableName=self["Table"], ConsistentRead=True).search("Items[]"))

    def objects(self) -> dict[str, bytes]:
        """What the bucket holds, by key."""
        s3, bucket = aws("s3"), self["Bucket"]
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        keys = [each["Key"] for page in pages for each in page.get("Contents", [])]
        return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}

    def awake(self) -> set[str]:
        """The runs that have a wake record."""
        pages = aws("dynamodb").get_paginator("scan")
        keys = pages.paginate(TableName=self["Table"], ProjectionExpression="pk")
        found = keys.search("Items[?starts_with(pk.S, 'wake#')].pk.S")
        return {key.removeprefix("wake#") for key in found}

    def make_due(self, run_id: str) -> None:
        """Spares a test the minute after which the run's wake record, if any, falls due."""
        with suppress(aws("dynamodb").exceptions.ConditionalCheckFailedException):
            aws("dynamodb").update_item(
                TableName=self["Table"],
                Key=item_key(f"wake#{run_id}"),
                UpdateExpression="SET time_ms = time_ms - :minute",
                ConditionExpression="attribute_exists(pk)",
                ExpressionAttributeValues={":minute": {"N": "60000"}},
            )

    def stop_sweeping(self) -> Json:
        """LocalStack fires a disabled rule, so its target goes. Returns that."""
        [target] = aws("events").list_targets_by_rule(Rule=self["SweeperEachMinute"])["Targets"]
        aws("events").remove_targets(Rule=self["SweeperEachMinute"], Ids=[target["Id"]])
        return target

    @contextmanager
    def unswept(self) -> Iterator[None]:
        """Only the test sweeps meanwhile."""
        target = self.stop_sweeping()
        try:
            yield
        finally:
            aws("events").put_targets(Rule=self["SweeperEachMinute"], Targets=[target])

    def logs(self, function: str) -> list[str]:
        """Oldest first. LocalStack ignores the template's log group, and makes one for each."""
        group = f"/aws/lambda/{self.resources[function]}"
        if not aws("logs").describe_log_groups(logGroupNamePrefix=group)["logGroups"]:
            return []
        pages = aws("logs").get_paginator("filter_log_events").paginate(logGroupName=group)
        events = sorted(pages.search("events[]"), key=lambda event: event["timestamp"])
        return [event["message"] for event in events]

    def delete(self) -> None:
        aws("cloudformation").delete_stack(StackName=self.name)
        wait(self.name, "DELETE")
