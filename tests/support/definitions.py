"""Short ways to write definitions."""

import uuid

from support.client import Client, Json

# An HTTP task's own limits are 3 s each, and 0 is none.
PATIENT = {"connectionTimeOut": 0, "readTimeOut": 0}


def unique(name: str) -> str:
    """Tests share a deployment, so each has names of its own."""
    return f"{name}_{uuid.uuid4().hex[:8]}"


def step(kind: str, ref: str, inputs: Json = None, **fields: Json) -> Json:
    return {
        "name": ref,
        "taskReferenceName": ref,
        "type": kind,
        "inputParameters": inputs or {},
        **fields,
    }


def post(ref: str, url: str, body: Json = None, **request: Json) -> Json:
    """An HTTP task that allows for a busy machine."""
    return step("HTTP", ref, {"uri": url, "method": "POST", "body": body, **PATIENT, **request})


def define(client: Client, *tasks: Json, output: Json = None, **fields: Json) -> str:
    """Registers a workflow under a new name, and returns the name."""
    name = str(fields.pop("name", None) or unique("flow"))
    client.register({"name": name, "tasks": tasks, "outputParameters": output or {}, **fields})
    return name
