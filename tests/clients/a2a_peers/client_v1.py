"""A client on the official 1.x SDK. It reads the card, sends a text, and reports the task."""

import asyncio
import uuid

import common
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.helpers import get_data_parts, get_text_parts
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    TaskState,
)


def state_of(task):
    """In the 0.3 spelling."""
    name = TaskState.Name(task.status.state)
    return name.removeprefix("TASK_STATE_").lower().replace("_", "-")


async def exchange(request, http):
    # The factory adds A2A-Version to `http`, so the card request carries it, as in create_client().
    factory = ClientFactory(ClientConfig(httpx_client=http, streaming=False, polling=request.poll))
    client = factory.create(await A2ACardResolver(http, request.url).get_agent_card())
    message = Message(
        message_id=request.message_id or str(uuid.uuid4()),
        task_id=request.task_id,
        role=Role.ROLE_USER,
        parts=[Part(text=request.text)],
    )
    sent = SendMessageRequest(message=message)
    (task,) = [event.task async for event in client.send_message(sent)]
    if request.cancel:
        task = await client.cancel_task(CancelTaskRequest(id=task.id))
    while request.poll and state_of(task) in ("submitted", "working"):
        await asyncio.sleep(common.POLL_SECONDS)
        task = await client.get_task(GetTaskRequest(id=task.id))
    return {
        "id": task.id,
        "state": state_of(task),
        "said": "".join(get_text_parts(task.status.message.parts)),
        "data": get_data_parts([part for each in task.artifacts for part in each.parts]),
    }


if __name__ == "__main__":
    common.run_client(exchange)
