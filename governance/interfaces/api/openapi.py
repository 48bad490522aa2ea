"""The OpenAPI document, generated from the operations."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from governance.core.operation import Operation

_FAILURES = {
    "400": "The request is invalid.",
    "401": "The token is missing, unknown, revoked or expired.",
    "403": "The token's role doesn't allow this, or the instance is read-only.",
    "404": "Nothing has that name or id.",
    "409": "It changed since the given revision, or exists already.",
    "503": "The store can't answer. Try again.",
}


class Failure(BaseModel):
    error: str


def openapi_document(operations: Sequence[Operation[Any, Any]]) -> dict[str, Any]:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Failure, "serialization")]
    for each in operations:
        models += [(each.request_type, "validation"), (each.answer_type, "serialization")]
    references, top = models_json_schema(models, ref_template="#/components/schemas/{model}")
    schemas = top["$defs"]
    paths: dict[str, dict[str, Any]] = {}
    for each in sorted(operations, key=lambda each: (each.path, each.method)):
        request = schemas[references[each.request_type, "validation"]["$ref"].rpartition("/")[2]]
        answer = references[each.answer_type, "serialization"]
        paths.setdefault(each.path, {})[each.method.lower()] = _describe(each, request, answer)
    failure = _json(references[Failure, "serialization"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "Agent Sidecar", "version": version("agent-sidecar")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {code: {"description": why} | failure for code, why in _FAILURES.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(
    operation: Operation[Any, Any], request: dict[str, Any], answer: dict[str, Any]
) -> dict[str, Any]:
    summary, _, details = (inspect.getdoc(operation.run) or "").partition("\n\n")
    role = operation.access.name.lower()
    fields, required = dict(request.get("properties", {})), request.get("required", [])
    in_path = operation.path_fields
    described: dict[str, Any] = {
        "operationId": operation.run.__name__,
        "tags": [operation.path.split("/")[3]],
        "summary": summary,
        "description": f"{details}\n\nNeeds the {role} role.".strip(),
        "x-role": role,
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in in_path or name in required,
                "schema": fields.pop(name),
            }
            for name in (list(fields) if operation.method == "GET" else in_path)
        ],
        "responses": {"200": {"description": "Done."} | _json(answer)}
        | {code: {"$ref": f"#/components/responses/{code}"} for code in _FAILURES},
    }
    if fields:
        body = request | {"properties": fields, "required": [n for n in required if n in fields]}
        described["requestBody"] = {"required": bool(body["required"])} | _json(body)
    return described


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
