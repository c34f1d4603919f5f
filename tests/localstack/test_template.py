"""What the template asks AWS for, read from change sets, since LocalStack ignores most of it."""

import json
import uuid
from collections import defaultdict
from functools import cache

import pytest

from support.stack import ACCOUNT, TEMPLATE, aws, uploaded

KEY = f"arn:aws:kms:{ACCOUNT}:key/ours"
OPTIONS = {
    "AlarmTopicArn": f"arn:aws:sns:{ACCOUNT}:alarms",
    "BedrockModelArns": "arn:aws:bedrock:::foundation-model/a,arn:aws:bedrock:::foundation-model/b",
    "A2aPath": "/agents",
    "FunctionArns": f"arn:aws:lambda:{ACCOUNT}:function:shop-*",
    "KmsKeyArn": KEY,
    "MaxDepth": "9",
    "RateLimit": "0",
    "WorkerPolicyArns": "arn:aws:iam::000000000000:policy/a,arn:aws:iam::000000000000:policy/b",
    "LogRetentionDays": "400",
    "MaxConcurrency": "7",
    "MaxRequestsPerSecond": "70",
    "OtlpEndpoint": "http://127.0.0.1:4318",
    "PermissionsBoundaryArn": "arn:aws:iam::000000000000:policy/boundary",
    "SecurityGroupIds": "sg-1",
    "SubnetIds": "subnet-1,subnet-2",
}
NAME = f"planned-{uuid.uuid4().hex[:8]}"


@cache
def planned(**parameters):
    """The resources' properties by type, such as SQS::Queue. Nothing is created."""
    cloudformation, found = aws("cloudformation"), defaultdict(list)
    change_set = cloudformation.create_change_set(
        StackName=NAME,
        ChangeSetName="plan",
        ChangeSetType="CREATE",
        TemplateURL=uploaded(NAME, TEMPLATE.read_text().replace("../functions", "s3://unread/it")),
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
    )["Id"]
    plan = cloudformation.describe_change_set(ChangeSetName=change_set, IncludePropertyValues=True)
    cloudformation.delete_stack(StackName=NAME)
    for change in (each["ResourceChange"] for each in plan["Changes"]):
        kind = change["ResourceType"].removeprefix("AWS::")
        found[kind].append(json.loads(change["AfterContext"])["Properties"])
    return dict(found)


def at(properties, path):
    for step in path.split("."):
        if properties is not None:
            properties = properties[int(step)] if step.isdigit() else properties.get(step)
    return properties


ENCRYPTION = "BucketEncryption.ServerSideEncryptionConfiguration.0.ServerSideEncryptionByDefault"
VPC = {"SubnetIds": ["subnet-1", "subnet-2"], "SecurityGroupIds": ["sg-1"]}
OTLP = "Environment.Variables.OTEL_EXPORTER_OTLP_ENDPOINT"


@pytest.mark.parametrize(
    ("kind", "path", "by_default", "with_options"),
    [
        ("DynamoDB::Table", "SSESpecification.KMSMasterKeyId", None, KEY),
        ("S3::Bucket", f"{ENCRYPTION}.SSEAlgorithm", "AES256", "aws:kms"),
        ("S3::Bucket", f"{ENCRYPTION}.KMSMasterKeyID", None, KEY),
        ("SQS::Queue", "KmsMasterKeyId", None, KEY),
        ("SQS::Queue", "SqsManagedSseEnabled", True, None),  # SQS refuses the two together.
        ("SecretsManager::Secret", "KmsKeyId", None, KEY),
        ("Logs::LogGroup", "KmsKeyId", None, KEY),
        ("Logs::LogGroup", "RetentionInDays", "30", "400"),
        ("Lambda::Function", "VpcConfig", None, VPC),
        ("Lambda::Function", OTLP, None, OPTIONS["OtlpEndpoint"]),
        ("Lambda::Function", "Environment.Variables.CONVOKE_A2A_PATH", "", "/agents"),
        ("Lambda::Function", "Environment.Variables.CONVOKE_MAX_DEPTH", "", "9"),
        ("Lambda::Function", "Environment.Variables.CONVOKE_RATE_LIMIT", "", "0"),
        ("Lambda::EventSourceMapping", "ScalingConfig.MaximumConcurrency", "100", "7"),
        ("ApiGateway::Stage", "MethodSettings.0.ThrottlingRateLimit", "500", "70"),
        ("IAM::Role", "PermissionsBoundary", None, OPTIONS["PermissionsBoundaryArn"]),
        ("CloudWatch::Alarm", "AlarmActions", None, [OPTIONS["AlarmTopicArn"]]),
    ],
)
def test_an_option_reaches_every_resource_of_its_kind(kind, path, by_default, with_options):
    for plan, expected in ((planned(), by_default), (planned(**OPTIONS), with_options)):
        assert [at(each, path) for each in plan[kind]] == [expected] * len(plan[kind])


def statements(plan):
    inline = [policy for role in plan["IAM::Role"] for policy in role["Policies"]]
    policies = [*plan["IAM::ManagedPolicy"], *inline]
    return [each for policy in policies for each in policy["PolicyDocument"]["Statement"]]


def test_options_add_only_named_actions_and_only_lambda_gets_any_on_every_resource():
    added = [it for it in statements(planned(**OPTIONS)) if it not in statements(planned())]

    assert "*" not in json.dumps([it["Action"] for it in added])
    allowed, denied = (it for it in added if it["Resource"] == "*")
    to_code = {"Effect": "Deny", "Condition": {"Null": {"lambda:SourceFunctionArn": "false"}}}
    assert denied == allowed | to_code
    assert all(
        at(it, "Condition.StringEquals.kms:ViaService") for it in added if it["Resource"] == KEY
    )
    assert OPTIONS["BedrockModelArns"].split(",") in [it["Resource"] for it in added]


def test_only_the_workers_get_further_policies():
    roles = planned(**OPTIONS)["IAM::Role"]
    further = {it["Policies"][0]["PolicyName"]: it["ManagedPolicyArns"][1:] for it in roles}

    assert further.pop("worker") == OPTIONS["WorkerPolicyArns"].split(",")
    assert not any(further.values())


def test_a_backlog_and_throttling_raise_an_alarm_within_five_minutes():
    watched = {
        (it["MetricStat"]["Metric"]["MetricName"], it["Id"])
        for alarm in planned()["CloudWatch::Alarm"]
        for it in alarm.get("Metrics", [])[1:]
        if it["MetricStat"]["Period"] * alarm["EvaluationPeriods"] <= 180
    }

    queues = ("results", "timers", "calls", "heavy", "quick", "events")
    functions = ("gateway", "orchestrator", "worker", "heavy", "quick")
    assert watched == {("ApproximateNumberOfMessagesVisible", it) for it in queues} | {
        ("Throttles", it) for it in functions
    }


def test_an_event_comes_again_within_90_seconds_if_its_function_cannot_start(stack):
    asked = {"QueueUrl": stack["EventsQueue"], "AttributeNames": ["VisibilityTimeout"]}
    hidden = int(aws("sqs").get_queue_attributes(**asked)["Attributes"]["VisibilityTimeout"])

    assert stack.function("QuickWorker")["Timeout"] <= hidden <= 90


def test_every_queue_and_the_bucket_refuse_plain_http(stack):
    queues = aws("sqs").list_queues(QueueNamePrefix=stack.name)["QueueUrls"]
    attributes = (
        aws("sqs").get_queue_attributes(QueueUrl=it, AttributeNames=["Policy"]) for it in queues
    )
    policies = [it["Attributes"]["Policy"] for it in attributes]
    policies.append(aws("s3").get_bucket_policy(Bucket=stack["Bucket"])["Policy"])

    assert len(policies) == len(planned(EventSources="shop")["SQS::Queue"]) + 1
    for policy in policies:
        it = json.loads(policy)["Statement"][0]
        assert (it["Effect"], it["Principal"], it["Action"][-2:]) == ("Deny", "*", ":*")
        assert it["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}


def test_the_dashboard_is_json_and_shows_the_runs_metrics_within_the_free_tier():
    [dashboard] = planned()["CloudWatch::Dashboard"]
    widgets = json.loads(dashboard["DashboardBody"])["widgets"]

    metrics = [metric for it in widgets for metric in it["properties"].get("metrics", [])]
    own = ("RunsStarted", "RunsCompleted", "RunsFailed", "Tokens", "CostUsd")
    assert [it for it in metrics if it[0] == "Convoke"] == [
        ["Convoke", it, "Stack", NAME] for it in own
    ]
    assert len(metrics) <= 50
    assert len(widgets[0]["properties"]["alarms"]) == len(planned()["CloudWatch::Alarm"])


@pytest.mark.parametrize("streaming", ["true", "false"])
def test_only_conversations_go_to_the_function_that_streams(streaming):
    plan = planned(Streaming=streaming)
    [api] = plan["ApiGateway::RestApi"]
    any_method = "x-amazon-apigateway-any-method.x-amazon-apigateway-integration"
    integrations = {path: at(it, any_method) for path, it in api["Body"]["paths"].items()}

    streamed = [path for path, it in integrations.items() if "responseTransferMode" in it]
    flags = [at(it, "Environment.Variables.CONVOKE_STREAMS") for it in plan["Lambda::Function"]]
    paths = [
        "/a2a/{proxy+}",
        "/ag-ui/{proxy+}",
        "/api/agent/stream/{id}",
        "/api/workflow/{id}/stream",
    ]
    assert (sorted(streamed), flags.count("true")) == (
        (paths, 1) if streaming == "true" else ([], 0)
    )
    assert len(plan["Lambda::Permission"]) == 2 + flags.count("true")
