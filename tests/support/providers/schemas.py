"""The JSON Schemas that OpenAI and Anthropic take."""

import json
from collections.abc import Iterator
from functools import cache

from jsonschema import Draft202012Validator, SchemaError

from support.client import Json
from support.providers.prompt import Refusal, canonical, require

UNIONS = {"anyOf", "oneOf", "allOf"}
NOT_STRICT_AT_OPENAI = {
    *("oneOf", "allOf", "not", "if", "patternProperties", "propertyNames", "minProperties"),
    *("maxProperties", "unevaluatedProperties", "unevaluatedItems", "contains", "uniqueItems"),
}
NOT_STRICT_AT_ANTHROPIC = {
    *("oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems"),
}


def nodes(schema: Json) -> Iterator[dict[str, Json]]:
    if not isinstance(schema, dict):
        return
    yield schema
    below = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("properties", "$defs", "definitions"):
        below += schema.get(key, {}).values()
    for key in (*UNIONS, "prefixItems"):
        below += schema.get(key, [])
    for each in below:
        yield from nodes(each)


@cache
def draft_2020_12_fault(text: str) -> str | None:
    try:
        Draft202012Validator.check_schema(json.loads(text))
    except SchemaError as error:
        return str(error.message)
    return None


def check_root(name: str, schema: Json) -> None:
    if fault := draft_2020_12_fault(canonical(schema)):
        raise Refusal(
            f"{name}: JSON schema is invalid. It must match JSON Schema draft 2020-12: {fault}"
        )
    require(schema.get("type") == "object", f"{name}: schema must have type 'object'")
    require(
        not UNIONS & schema.keys(),
        f"{name}: schema does not support oneOf, allOf, or anyOf at the top level",
    )


def check_closed(name: str, schema: Json, unsupported: set[str]) -> None:
    for node in nodes(schema):
        require(not (keys := unsupported & node.keys()), f"{name}: {keys} is not permitted")
        require(
            node.get("type") != "object" or node.get("additionalProperties") is False,
            f"{name}: 'additionalProperties' is required to be supplied and to be false",
        )


def check_for_openai(name: str, schema: Json, is_strict: bool) -> None:
    check_root(name, schema)
    require(not {"enum", "not"} & schema.keys(), f"{name}: no enum or not at the top level")
    require("properties" in schema, f"{name}: object schema missing properties")
    for node in nodes(schema):
        require(
            node.get("type") != "array" or "items" in node, f"{name}: array schema missing items"
        )
        require(
            not is_strict or set(node.get("properties", ())) == set(node.get("required", ())),
            f"{name}: 'required' must include every key in properties",
        )
    if is_strict:
        check_closed(name, schema, NOT_STRICT_AT_OPENAI)


def check_for_claude(name: str, schema: Json, is_strict: bool) -> None:
    check_root(name, schema)
    if is_strict:
        check_closed(name, schema, NOT_STRICT_AT_ANTHROPIC)
