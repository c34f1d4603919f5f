"""A client on the official 0.3 SDK. It reads the card, sends a text, and reports the task."""

import asyncio
import uuid

import common
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import Message, Part, Role, TaskIdParams, TaskQueryParams, TaskState, TextPart
from a2a.utils import get_data_parts, get_text_parts


async def exchange(request, http):
    card = await A2ACardResolver(http, request.url).get_agent_card()
    config = ClientConfig(httpx_client=http, streaming=False, polling=request.poll)
    client = ClientFactory(config).create(card)
    message = Message(
        message_id=request.message_id or str(uuid.uuid4()),
        task_id=request.task_id,
        role=Role.user,
        parts=[Part(root=TextPart(text=request.text))],
    )
    ((task, _),) = [event async for event in client.send_message(message)]
    if request.cancel:
        task = await client.cancel_task(TaskIdParams(id=task.id))
    while request.poll and task.status.state in (TaskState.submitted, TaskState.working):
        await asyncio.sleep(common.POLL_SECONDS)
        task = await client.get_task(TaskQueryParams(id=task.id))
    return {
        "id": task.id,
        "state": task.status.state.value,
        "said": "".join(get_text_parts(task.status.message.parts if task.status.message else [])),
        "data": get_data_parts([part for each in task.artifacts or [] for part in each.parts]),
    }


if __name__ == "__main__":
    common.run_client(exchange)
