# mypy: disable-error-code="import-not-found, import-untyped"
"""Updates an API's stage and an alarm in place, as CloudFormation does.

LocalStack replaces whatever refers to a changed resource, though the reference keeps its value,
and the new stage then clashes with the old one. It forgets the name of an alarm that changed.
"""

from collections.abc import Callable
from typing import Any

from localstack.services.apigateway.resource_providers.aws_apigateway_stage import (
    ApiGatewayStageProvider,
)
from localstack.services.cloudformation.engine.v2.change_set_model import ChangeSetModel
from localstack.services.cloudformation.resource_provider import OperationStatus, ProgressEvent
from localstack.services.cloudwatch.resource_providers.aws_cloudwatch_alarm import (
    CloudWatchAlarmProvider,
)
from localstack.utils.patch import Patch, patch


def apply() -> None:
    patch(ChangeSetModel._resolve_requires_replacement)(_unless_a_stage)
    Patch(ApiGatewayStageProvider, "update", _update_stage).apply()
    Patch(CloudWatchAlarmProvider, "update", _update_alarm).apply()


def _unless_a_stage(
    is_replaced: Callable[..., bool], model: Any, node_properties: Any, resource_type: Any
) -> bool:
    is_stage = resource_type.value == ApiGatewayStageProvider.TYPE
    return not is_stage and is_replaced(model, node_properties, resource_type)


def _update_stage(_: Any, request: Any) -> Any:
    stage = request.desired_state
    deployed = {"op": "replace", "path": "/deploymentId", "value": stage["DeploymentId"]}
    request.aws_client_factory.apigateway.update_stage(
        restApiId=stage["RestApiId"], stageName=stage["StageName"], patchOperations=[deployed]
    )
    return ProgressEvent(status=OperationStatus.SUCCESS, resource_model=stage)


def _update_alarm(provider: Any, request: Any) -> Any:
    request.desired_state["AlarmName"] = request.previous_state["AlarmName"]
    return provider.create(request)
