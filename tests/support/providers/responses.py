"""OpenAI's Responses API. No response is stored, as with `store: false`."""

import json
import uuid
from itertools import pairwise

from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from support.client import Json
from support.providers.prompt import Part, Prompt, Refusal, Said, Tool, file_at, require, result
from support.providers.shapes import check_shape
from support.providers.signatures import signed

ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
# The id of an item that follows reasoning ends in this and the reasoning's id.
AFTER = "-after-"


def read(provider: str, model: str, body: Json) -> Prompt:
    check_shape(body, ResponseCreateParamsNonStreaming, {})
    require(body.get("model") and body.get("input"), "Missing required parameter: model or input.")
    require(not body.get("previous_response_id"), "Previous response not found.")
    prompt = Prompt(provider, "responses", body["model"], body, body.get("max_output_tokens"))
    require(prompt.limit is None or prompt.limit >= 16, "'max_output_tokens' must be >= 16.")
    prompt.sampling = {it: body[it] for it in ("temperature", "top_p") if body.get(it) is not None}
    prompt.effort = (body.get("reasoning") or {}).get("effort")
    prompt.format = body.get("text", {}).get("format")
    prompt.forces_a_tool = body.get("tool_choice", "auto") not in ("auto", "none")
    require(
        prompt.family.efforts != "" or "reasoning.encrypted_content" not in body.get("include", ()),
        "Encrypted content is not supported with this model.",
    )
    prompt.tools = [
        Tool(it["name"], it.get("description") or "", it["parameters"], bool(it["strict"]))
        for it in body.get("tools", ())
        if it["type"] == "function"
    ]
    if body.get("instructions"):
        prompt.add("system", [Part("text", body["instructions"])])
    items = body["input"]
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    check_ids(items)
    for item in items:
        read_item(prompt, item)
    return prompt


def check_ids(items: list[Json]) -> None:
    ids = [it["id"] for it in items if it.get("id")]
    require(len(known := set(ids)) == len(ids), "Duplicate item found.")
    end: Json = {}
    for item, following in pairwise([*items, end]):
        kind, id = item.get("type", "message"), item.get("id")
        if not id or kind not in ID_PREFIXES:
            continue
        require(id.startswith(ID_PREFIXES[kind]), f"Invalid id {id!r} for a {kind} item.")
        without = f"Item '{id}' of type '{kind}' was provided without its required"
        reasoning = id.partition(AFTER)[2]
        require(not reasoning or reasoning in known, f"{without} 'reasoning' item.")
        if kind == "reasoning":
            is_followed = following.get("role") == "assistant" or following.get("type") in (
                "function_call",
                "reasoning",
                "web_search_call",
            )
            require(is_followed, f"{without} following item.")


def read_item(prompt: Prompt, item: Json) -> None:
    match item.get("type", "message"):
        case "reasoning":
            if not (sealed := item.get("encrypted_content")):
                raise Refusal(f"Item with id '{item['id']}' not found.", 404)
            prompt.add("assistant", [Part("thinking", "", item["id"], signature=sealed)])
        case "function_call":
            call = Part("call", item["arguments"], item["call_id"], item["name"])
            prompt.add("assistant", [call])
        case "function_call_output":
            prompt.add("user", [result(item["call_id"], read_content(item["output"], "user"))])
        case "message":
            prompt.add(item["role"], read_content(item["content"], item["role"]))
        case kind:
            raise Refusal(f"No item of type {kind!r} was ever made here.")


def read_content(content: Json, role: str) -> list[Part]:
    if isinstance(content, str):
        return [Part("text", content)]
    for part in content:
        is_input = part["type"].startswith("input_")
        require(is_input != (role == "assistant"), f"Invalid value: {part['type']!r} for {role}.")
    return list(map(read_part, content))


def read_part(part: Json) -> Part:
    match part["type"]:
        case "input_image":
            file = file_at(part["image_url"])
            require(file.name != "application/pdf", "Only image types are supported.")
            return file
        case "input_file" if "file_url" in part:
            require(not part["file_url"].startswith("data:"), "Failed to download file.")
            require("filename" not in part, "Mutually exclusive parameters: file_url, filename.")
            return file_at(part["file_url"])
        case "input_file":
            require("filename" in part, "Missing required parameter: 'filename'.")
            file = file_at(part["file_data"])
            require(file.name == "application/pdf", "Invalid 'file_data'.")
            return file
    return Part("text", part["refusal" if part["type"] == "refusal" else "text"])


def write(prompt: Prompt, said: Said) -> Json:
    bill, is_cut = said.bill, said.ending == "cut"
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": prompt.model,
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "error": None,
        "output": write_items(prompt, said),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": prompt.body.get("tools", []),
        "usage": {
            "input_tokens": bill.input,
            "input_tokens_details": {
                "cached_tokens": bill.cache_read,
                "cache_write_tokens": bill.cache_written,
            },
            "output_tokens": bill.output,
            "output_tokens_details": {"reasoning_tokens": bill.thinking},
            "total_tokens": bill.input + bill.output,
        },
    }


def write_items(prompt: Prompt, said: Said) -> list[Json]:
    items: list[Json] = []
    status = "incomplete" if said.ending == "cut" else "completed"

    def new(kind: str, **fields: Json) -> Json:
        after = AFTER + items[0]["id"] if items and said.bill.thinking else ""
        return {"type": kind, "id": f"{ID_PREFIXES[kind]}_{uuid.uuid4().hex[:16]}{after}", **fields}

    if said.bill.thinking:
        items.append(new("reasoning", summary=[]))
        items[0]["encrypted_content"] = signed(prompt, items[0]["id"])
    if said.text:
        text: Json = {"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}
        part = {"type": "refusal", "refusal": said.text} if said.ending == "refused" else text
        items.append(new("message", role="assistant", status=status, content=[part]))
    for use in said.uses:
        call = {"call_id": use.id or f"call_{uuid.uuid4().hex[:24]}", "name": use.name}
        items.append(
            new("function_call", **call, arguments=json.dumps(use.arguments), status=status)
        )
    return items
