"""Passes ordinary records several times faster than Pydantic, which judges all the others.

The decoders are made from the models' JSON schemas, and refuse any field that those don't name.
"""

from collections.abc import Callable
from datetime import datetime
from functools import cache, reduce
from operator import or_
from types import GenericAlias
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel

from sidecar.events import OBSERVATIONS, Content, Event
from sidecar.parsing import MAX_NESTING

Schema = dict[str, Any]

_MAX_BYTES = 100_000
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_LIMITS = {"minLength": "min_length", "maxLength": "max_length", "maxItems": "max_length"}
_LIMITS |= {"minimum": "ge", "maximum": "le", "exclusiveMaximum": "lt"}
_NOTES = {"type", "title", "description", "default", "items"}


def plain_event(payload: bytes) -> Any:
    """The fields of `Event` where it is surely valid, or else None."""
    event = _decoded(payload, _event_decoder())
    return event if event and getattr(event.body, "stopped_at", event.time) == event.time else None


def plain_content(payload: bytes) -> Any:
    """The fields of `Content` where it is surely valid, or else None."""
    is_shallow = payload.count(b"{") + payload.count(b"[") < MAX_NESTING
    return _decoded(payload, _content_decoder()) if is_shallow else None


def _decoded(payload: bytes, decode: Callable[[bytes], Any]) -> Any:
    try:
        return decode(payload) if len(payload) <= _MAX_BYTES else None
    except (ValueError, RecursionError):
        return None


@cache
def _event_decoder() -> Callable[[bytes], Any]:
    kinds = []
    for body in OBSERVATIONS:
        fields = {name: each for name, *each in _fields_of(Event[body])}  # type: ignore[valid-type]
        del fields["type"]
        fields["version"] = [Literal[body.version]]
        named = [(name, *each) for name, each in fields.items()]
        kinds.append(_struct(named, tag_field="type", tag=body.type))
    return msgspec.json.Decoder(reduce(or_, kinds)).decode


@cache
def _content_decoder() -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(_struct(_fields_of(Content))).decode


def _fields_of(model: type[BaseModel]) -> list[Any]:
    schema = model.model_json_schema()
    return _fields(schema, schema.get("$defs", {}))


def _fields(schema: Schema, named: dict[str, Schema]) -> list[Any]:
    required = schema.get("required", ())
    return [
        (name, _type(field, named), *([] if name in required else [None]))
        for name, field in schema["properties"].items()
    ]


def _struct(fields: list[Any], **options: Any) -> Any:
    return msgspec.defstruct(
        "Record", fields, kw_only=True, forbid_unknown_fields=True, gc=False, **options
    )


def _type(schema: Schema, named: dict[str, Schema]) -> Any:
    """A rule that isn't known here raises KeyError, so that none is ever skipped."""
    if "$ref" in schema:
        return _type(named[schema["$ref"].rpartition("/")[2]], named)
    if choices := schema.get("anyOf"):
        return reduce(or_, (_type(each, named) for each in choices))
    if values := schema.get("enum"):
        return Literal[*values]
    if "properties" in schema:
        return _struct(_fields(schema, named))
    if schema.get("format") == "date-time":
        return Annotated[datetime, msgspec.Meta(tz=True)]
    if members := schema.get("prefixItems"):
        return GenericAlias(tuple, tuple(_type(each, named) for each in members))
    if schema["type"] == "object":
        key = _type({"type": "string"} | schema.get("propertyNames", {}), named)
        value = schema["additionalProperties"]
        return GenericAlias(dict, (key, Any if value is True else _type(value, named)))
    limits = {_LIMITS[rule]: limit for rule, limit in schema.items() if rule not in _NOTES}
    items = schema.get("items")
    plain: Any = GenericAlias(list, _type(items, named)) if items else _SCALARS[schema["type"]]
    return Annotated[plain, msgspec.Meta(**limits)] if limits else plain
