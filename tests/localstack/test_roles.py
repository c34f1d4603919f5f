"""Each function's role against what it did in this session, since LocalStack enforces no IAM."""

import warnings

import pytest

from support.recorder import Right
from support.roles import Role
from support.stack import ACCOUNT, FUNCTIONS, PROGRAMS, WORKERS, aws

pytestmark = pytest.mark.last


def used_by_lambda(stack, function):
    """Lambda uses the role too: to log, and to poll the function's queues."""
    stream = f"arn:aws:logs:{ACCOUNT}:log-group:{stack['Logs']}:log-stream:any"
    mappings = aws("lambda").list_event_source_mappings(FunctionName=stack[function])
    return {Right(f"logs:{it}", stream) for it in ("CreateLogStream", "PutLogEvents")} | {
        Right(f"sqs:{action}", mapping["EventSourceArn"])
        for mapping in mappings["EventSourceMappings"]
        for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
    }


@pytest.fixture(scope="module")
def used(stack, recorder):
    # So that all have done something, even if no other test has run.
    stack.invoke("Sweeper", {})
    stack.client.api("POST", "/doctor", {"callModels": False})

    recorded = recorder.used()
    assert set(recorded) == {stack[name] for name in FUNCTIONS}
    return {name: recorded[stack[name]] | used_by_lambda(stack, name) for name in FUNCTIONS}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_role_allows_all_that_its_function_did(stack, used, function):
    role = Role(stack, function)

    # The workers share a role, whose unused rights are listed once.
    by_role = set().union(*map(used.get, WORKERS)) if function in WORKERS else used[function]
    unused = [it for it in role.grants if not any(map(it.covers, by_role))]
    # No failure, since it depends on which tests ran, and on races that they happened to lose.
    if unused and function not in WORKERS[1:]:
        listing = "".join(f"\n  {it.action} on {it.resource}" for it in unused)
        warnings.warn(f"{function} never used:{listing}", stacklevel=1)
    assert sorted(right for right in used[function] if not role.allows(right)) == []


def test_each_program_has_its_own_role_with_no_wildcard_action_or_resource(stack):
    roles = [Role(stack, name) for name in FUNCTIONS]

    assert len({role.name for role in roles}) == len(PROGRAMS)
    grants = [grant for role in roles for grant in role.grants]
    wide = [it.action for it in grants if {"*", "?"} & set(it.action) or it.resource == "*"]
    assert wide == ["lambda:GetAccountSettings"]  # It takes no resource.


@pytest.mark.parametrize(
    ("secret", "readers"), [("CONVOKE_API_KEY", ["Gateway"]), ("OPENAI_API_KEY", [*WORKERS])]
)
def test_a_key_can_be_read_only_by_the_function_that_needs_it(stack, secret, readers):
    arn = f"arn:aws:secretsmanager:{ACCOUNT}:secret:{stack.name}/{secret}"
    reading = Right("secretsmanager:GetSecretValue", arn)

    assert [name for name in FUNCTIONS if Role(stack, name).allows(reading)] == readers
